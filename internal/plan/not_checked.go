package plan

import (
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// AddFindings adds a preflight's findings, and what it did not check. A waiver names a check and an object, so of two
// findings for the same pair only the more severe is kept.
func (p *Plan) AddFindings(findings []api.Finding) {
	for _, f := range findings {
		i := slices.IndexFunc(p.Findings, func(known api.Finding) bool {
			return known.Check == f.Check && known.Object == f.Object
		})
		switch {
		case f.Severity == api.SeverityOutOfScope:
			p.AddNotChecked(asNotChecked(f))
		case i < 0:
			p.Findings = append(p.Findings, f)
		case findingRank(f) < findingRank(p.Findings[i]):
			p.Findings[i] = f
		}
	}
	p.recordSkippedChecks()
}

// findingRank returns 0 for a finding that stops the run, and more for less important ones.
func findingRank(f api.Finding) int {
	switch {
	case f.IsBlocking():
		return 0
	case f.MayBeFixedBy != "":
		return 1
	case f.Waived:
		return 2
	case f.CuredBy != "":
		return 4
	}
	return 3
}

// recordSkippedChecks adds to NotChecked the checks that could not run, whether they stop the run, are waived or are
// deferred.
func (p *Plan) recordSkippedChecks() {
	for _, f := range p.Findings {
		if f.Severity == api.SeverityCouldNotCheck {
			p.AddNotChecked(asNotChecked(f))
		}
	}
}

func asNotChecked(f api.Finding) api.NotChecked {
	return api.NotChecked{Check: f.Check, Object: f.Object, Reason: f.Message}
}

// AddNotChecked adds an entry unless the plan has it, and keeps the standing limits last.
func (p *Plan) AddNotChecked(entry api.NotChecked) {
	if slices.Contains(p.NotChecked, entry) {
		return
	}
	at := slices.IndexFunc(p.NotChecked, func(known api.NotChecked) bool { return known.Standing })
	if at < 0 || entry.Standing {
		at = len(p.NotChecked)
	}
	p.NotChecked = slices.Insert(p.NotChecked, at, entry)
}

// The standing limits of the checks.
var (
	controlPlaneLimits = []api.NotChecked{{
		Check: "removed-api", Object: wholeCluster, Standing: true,
		Reason: "whether workloads, and controllers outside the table, support the new version, " +
			"beyond the APIs that it removes",
	}}
	nodeLimits = []api.NotChecked{{
		Check: CheckPlacement, Object: wholeCluster, Standing: true,
		Reason: "whether pods fit by CPU, memory, other resources and host ports, or by pod affinity, " +
			"anti-affinity and topology spread",
	}, {
		Check: CheckPlacement, Object: wholeCluster, Standing: true,
		Reason: "whether EC2 has the capacity, quota and addresses for new nodes, " +
			"and what a new image or user data changes on them",
	}}
	poolLimits = []api.NotChecked{{
		Check: CheckPlacement, Object: wholeCluster, Standing: true,
		Reason: "where the pods of a NodePool that is removed will go, and what data is on its nodes",
	}}
)

// wholeCluster is the Object of an entry that concerns no single object.
const wholeCluster = "cluster"

// recordStandingLimits adds to NotChecked what no check covers, where the plan's actions make it relevant.
func (p *Plan) recordStandingLimits() {
	var limits []api.NotChecked
	if p.HasAction(UpdateControlPlane.Is, RunFleetStage.Is) {
		limits = controlPlaneLimits
	}
	rolls := func(a api.Action) bool { return a.Hop != 0 && a.Disruptive && !MoveRelease.Is(a) }
	drifts := p.Upgrade != nil && len(p.HopScope.NodeKinds) > 0 && p.HasChanges()
	if drifts || p.HasAction(rolls, RunFleetStage.Is) || p.NodeChanges != (NodeChanges{}) {
		limits = slices.Concat(limits, nodeLimits)
	}
	if p.Teardown == nil && p.HasAction(MayRemoveNodePool) {
		limits = slices.Concat(limits, poolLimits)
	}
	for _, limit := range limits {
		p.AddNotChecked(limit)
	}
}

// GroupedNotChecked returns one entry for each reason, which lists the checks and objects that share it.
func GroupedNotChecked(p *api.Plan) (folded []api.NotChecked) {
	for i, entry := range p.NotChecked {
		same := func(other api.NotChecked) bool { return other.Reason == entry.Reason }
		if slices.ContainsFunc(p.NotChecked[:i], same) {
			continue
		}
		var checks, objects []string
		for _, other := range p.NotChecked[i:] {
			if same(other) {
				checks = append(checks, other.Check)
				objects = append(objects, other.Object)
			}
		}
		checks = SortedUnique(checks)
		objects = slices.DeleteFunc(SortedUnique(objects), func(o string) bool { return o == wholeCluster })
		if len(objects) > 0 {
			entry.Reason = text.JoinFirst(objects, 10) + ": " + entry.Reason
		}
		folded = append(folded, api.NotChecked{Check: strings.Join(checks, ", "), Reason: entry.Reason})
	}
	return folded
}

// NotCheckedLines formats NotChecked for display.
func NotCheckedLines(p *api.Plan) (lines []string) {
	for _, entry := range GroupedNotChecked(p) {
		lines = append(lines, text.OneLine(entry.Check+": "+entry.Reason))
	}
	return lines
}
