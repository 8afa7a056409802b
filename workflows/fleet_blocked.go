package workflows

import (
	"slices"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// skipBlocked skips the blocked clusters, and turns their blockers into warnings. If that would leave the first stage
// with no cluster, nothing could run, so the plan stays blocked.
func (f *fleetRun) skipBlocked() {
	blocked, planning, first := f.membersIn(api.ClusterBlocked), &f.state.Planning, f.stages()[0]
	if len(blocked) == 0 {
		return
	}
	if len(first.members(api.ClusterBlocked)) > 0 && !first.hasClusters() {
		planning.Findings = append(planning.Findings, api.Finding{
			Check: "plan", Severity: api.SeverityBlocker, Object: "stage " + first.Name,
			Message: "skipping its blocked clusters would leave none to prove the versions on",
			Fix:     "fix one of them, or add a cluster to the stage",
		})
		return
	}
	var labels []string
	for _, m := range blocked {
		m.row.State = api.ClusterSkipped
		m.row.Blocked = true
		m.row.Detail = detailOf("blocked: " + m.row.Detail)
		labels = append(labels, m.row.Label())
	}
	for i, finding := range planning.Findings {
		if finding.IsBlocking() {
			planning.Findings[i].Severity = api.SeverityWarning
		}
	}
	planning.Notes = append(planning.Notes, "Blocked, and skipped: "+text.JoinFirst(labels, 20)+".")
	if reachable := f.reachableStages(); len(reachable) < len(f.Status.Stages) {
		planning.Notes = append(planning.Notes, "Then "+noClusterLeft(reachable[len(reachable)-1].Name)+".")
	}
}

// hasClusters reports whether any of the stage's clusters has passed its check, or still may.
func (s fleetStage) hasClusters() bool {
	return len(s.members(api.ClusterPlanned, api.ClusterCurrent, api.ClusterUpgraded, api.ClusterHealthy)) > 0
}

// provesNothing reports whether the stage has lost clusters to blockers or failures, and has no others left.
func (s fleetStage) provesNothing() bool {
	return !s.hasClusters() && slices.ContainsFunc(s.status.Clusters, func(c *api.FleetCluster) bool {
		return c.Blocked || c.State == api.ClusterFailed
	})
}

// reachableStages returns the stages up to the first that proves nothing.
func (f *fleetRun) reachableStages() []fleetStage {
	stages := f.stages()
	if last := slices.IndexFunc(stages, fleetStage.provesNothing); last >= 0 {
		return stages[:last+1]
	}
	return stages
}
