package plan

import (
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/text"
)

// NotChecked is something that a plan does not vouch for: a check that could not run or is still to come,
// or something that no check looks at.
type NotChecked struct {
	Check  string `json:"check"`
	Object string `json:"object"`
	Reason string `json:"reason"`
	// Standing is set on a limit of the check itself, which holds for every cluster.
	Standing bool `json:"standing,omitempty"`
}

// AddFindings adds a preflight's findings, and what it left out. One waiver names a check and an object,
// so where the plan has such a finding already, the graver one stays.
func (p *Plan) AddFindings(findings []Finding) {
	for _, f := range findings {
		i := slices.IndexFunc(p.Findings, func(known Finding) bool { return known.Check == f.Check && known.Object == f.Object })
		switch {
		case f.Severity == Limit:
			p.addNotChecked(f.notChecked())
		case i < 0:
			p.Findings = append(p.Findings, f)
		case f.rank() < p.Findings[i].rank():
			p.Findings[i] = f
		}
	}
	p.listUnchecked()
}

// rank is 0 for what stops the run, and higher for what matters less.
func (f Finding) rank() int {
	switch {
	case f.Stops():
		return 0
	case f.MayBeCuredBy != "":
		return 1
	case f.Waived:
		return 2
	}
	return 3
}

// listUnchecked lists the checks that could not be made, whether they stop the run, are waived or are deferred.
func (p *Plan) listUnchecked() {
	for _, f := range p.Findings {
		if f.Severity == Unchecked {
			p.addNotChecked(f.notChecked())
		}
	}
}

func (f Finding) notChecked() NotChecked {
	return NotChecked{Check: f.Check, Object: f.Object, Reason: f.Message}
}

// addNotChecked keeps the standing limits last.
func (p *Plan) addNotChecked(entry NotChecked) {
	if slices.Contains(p.NotChecked, entry) {
		return
	}
	at := slices.IndexFunc(p.NotChecked, func(known NotChecked) bool { return known.Standing })
	if at < 0 || entry.Standing {
		at = len(p.NotChecked)
	}
	p.NotChecked = slices.Insert(p.NotChecked, at, entry)
}

// The standing limits of the checks.
var (
	controlPlaneLimits = []NotChecked{{
		Check: "removed-api", Object: wholeCluster, Standing: true,
		Reason: "whether workloads and controllers support the new version, beyond the APIs that it removes",
	}}
	nodeLimits = []NotChecked{{
		Check: CheckPlacement, Object: wholeCluster, Standing: true,
		Reason: "whether pods fit by CPU, memory, other resources and host ports, or by pod affinity, anti-affinity and topology spread",
	}, {
		Check: CheckPlacement, Object: wholeCluster, Standing: true,
		Reason: "whether EC2 has the capacity, quota and addresses for new nodes, and what a new image or user data changes on them",
	}}
	poolLimits = []NotChecked{{
		Check: CheckPlacement, Object: wholeCluster, Standing: true,
		Reason: "where the pods of a NodePool that is removed will go, and what data is on its nodes",
	}}
)

// wholeCluster is the object of what concerns no one thing.
const wholeCluster = "cluster"

// listLimits lists what no check looks at, as far as the plan's actions call for it.
func (p *Plan) listLimits() {
	var limits []NotChecked
	if p.has(MoveControlPlane.Is, RunFleetStage.Is) {
		limits = controlPlaneLimits
	}
	rolls := func(a Action) bool { return a.Hop != 0 && a.Disruptive }
	drifts := p.Upgrade != nil && len(p.Upgrade.Reach.Kinds) > 0 && p.HasChanges()
	if drifts || p.has(rolls, RunFleetStage.Is) || p.NodeChanges != (NodeChanges{}) {
		limits = slices.Concat(limits, nodeLimits)
	}
	if p.Teardown == nil && p.has(MayRemoveNodePool) {
		limits = slices.Concat(limits, poolLimits)
	}
	for _, limit := range limits {
		p.addNotChecked(limit)
	}
}

// FoldedNotChecked has one entry for each reason, with the checks that it holds for, and the objects before the reason.
func (p *Plan) FoldedNotChecked() (folded []NotChecked) {
	for i, entry := range p.NotChecked {
		same := func(other NotChecked) bool { return other.Reason == entry.Reason }
		if slices.ContainsFunc(p.NotChecked[:i], same) {
			continue
		}
		var checks, objects []string
		for _, other := range p.NotChecked[i:] {
			if same(other) {
				checks, objects = append(checks, other.Check), append(objects, other.Object)
			}
		}
		checks, objects = distinct(checks), slices.DeleteFunc(distinct(objects), func(o string) bool { return o == wholeCluster })
		if len(objects) > 0 {
			entry.Reason = text.Some(objects, 10) + ": " + entry.Reason
		}
		folded = append(folded, NotChecked{Check: strings.Join(checks, ", "), Reason: entry.Reason})
	}
	return folded
}

// NotCheckedLines is the list as a person reads it.
func (p *Plan) NotCheckedLines() (lines []string) {
	for _, entry := range p.FoldedNotChecked() {
		lines = append(lines, text.Line(entry.Check+": "+entry.Reason))
	}
	return lines
}
