package plan

import (
	"fmt"
	"slices"
)

// Severity says whether a finding stops the run.
type Severity string

// The severities.
const (
	Blocker Severity = "blocker"
	Warning Severity = "warning"
	// Unchecked is a check that could not be made. It is no pass, so it stops the run too.
	Unchecked Severity = "couldNotCheck"
	// Limit is something that a check leaves out. AddFindings moves it to the plan's NotChecked.
	Limit Severity = "notChecked"
)

// Checks that both the planner and the preflight know.
const (
	CheckInsights  = "eks-insights"
	CheckSkew      = "kubelet-skew"
	CheckPlacement = "placement"
)

// InsightObject begins the object of a finding that is one of EKS's insights.
const InsightObject = "insight "

// Finding is something that a person should know before the run starts.
type Finding struct {
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Object   string   `json:"object"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
	// Waiver is what would let the run past this finding. It is empty where nothing would.
	Waiver string `json:"waiver,omitempty"`
	Waived bool   `json:"waived,omitempty"`
	// Deferred is a check that cannot be made yet, and that the run makes before the change that it guards.
	Deferred bool `json:"deferred,omitempty"`
	// MayBeCuredBy names an earlier step of the same apply. The finding is a warning until the check after that step.
	MayBeCuredBy string `json:"mayBeCuredBy,omitempty"`
}

func (f Finding) String() string {
	return fmt.Sprintf("%s: %s (%s). Fix: %s.", f.Object, f.Message, f.Check, f.Fix)
}

// Stops is true of a finding that the run may not pass.
func (f Finding) Stops() bool { return f.waivable() && !f.Waived && !f.Deferred }

func (f Finding) waivable() bool { return f.Severity != Warning && f.Severity != Limit }

// Label is the severity as a person reads it.
func (f Finding) Label() string {
	switch {
	case f.Waived:
		return "waived"
	case f.Deferred:
		return "still to check"
	case f.MayBeCuredBy != "":
		return "to check again"
	case f.Severity == Unchecked:
		return "could not check"
	}
	return string(f.Severity)
}

// Waive makes the findings waivable, and marks those that a waiver names as CHECK:OBJECT.
func Waive(findings []Finding, waivers []string) {
	for i := range findings {
		if f := &findings[i]; f.waivable() {
			f.Waiver = f.Check + ":" + f.Object
			f.Waived = slices.Contains(waivers, f.Waiver)
		}
	}
}

// Blockers are the findings that stop the run.
func (p *Plan) Blockers() []Finding {
	return slices.DeleteFunc(slices.Clone(p.Findings), func(f Finding) bool { return !f.Stops() })
}

func (p *Plan) find(severity Severity, check, object, fix, format string, args ...any) {
	p.Findings = append(p.Findings, Finding{
		Check: check, Severity: severity, Object: object, Message: fmt.Sprintf(format, args...), Fix: fix,
	})
}
