package api

import "fmt"

// Severity says whether a finding stops the run.
type Severity string

// The severities.
const (
	// SeverityBlocker stops the run, unless it is waived.
	SeverityBlocker Severity = "blocker"
	// SeverityWarning does not stop the run.
	SeverityWarning Severity = "warning"
	// SeverityCouldNotCheck marks a check that could not run. That is not a pass, so it stops the run too.
	SeverityCouldNotCheck Severity = "couldNotCheck"
	// SeverityOutOfScope marks something that a check does not cover. A plan lists it under NotChecked,
	// not as a finding.
	SeverityOutOfScope Severity = "notChecked"
)

// Finding is something that the operator should know before the run starts.
type Finding struct {
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Object   string   `json:"object"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
	// Waiver is the --waive value that lets the run pass this finding. It is empty if the finding cannot be waived.
	Waiver string `json:"waiver,omitempty"`
	Waived bool   `json:"waived,omitempty"`
	// Deferred marks a check that cannot run yet. The run makes it before the change that it guards.
	Deferred bool `json:"deferred,omitempty"`
	// MayBeFixedBy names an earlier step of the same run that may fix this. The finding is a warning until it is
	// checked again after that step.
	MayBeFixedBy string `json:"mayBeCuredBy,omitempty"`
	// CuredBy names a step of the plan that is known to fix this in time. The finding is then a warning.
	CuredBy string `json:"curedBy,omitempty"`
}

// String returns the object, the cause, the check and the fix in one line.
func (f Finding) String() string {
	return fmt.Sprintf("%s: %s (%s). Fix: %s.", f.Object, f.Message, f.Check, f.Fix)
}

// IsBlocking reports whether the finding stops the run.
func (f Finding) IsBlocking() bool {
	return f.Severity != SeverityWarning && f.Severity != SeverityOutOfScope && !f.Waived && !f.Deferred
}

// Label returns the severity for display.
func (f Finding) Label() string {
	switch {
	case f.Waived:
		return "waived"
	case f.Deferred:
		return "still to check"
	case f.CuredBy != "":
		return "cured"
	case f.MayBeFixedBy != "":
		return "to check again"
	case f.Severity == SeverityCouldNotCheck:
		return "could not check"
	}
	return string(f.Severity)
}

// NotChecked is something that a plan has not verified: a check that could not run or runs later, or something that no
// check covers.
type NotChecked struct {
	Check  string `json:"check"`
	Object string `json:"object"`
	Reason string `json:"reason"`
	// Standing marks a limit of the check itself, which applies to every cluster.
	Standing bool `json:"standing,omitempty"`
}
