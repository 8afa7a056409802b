package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// FleetState is what a fleet passes to itself when it continues as new. Callers leave it out.
type FleetState struct {
	Status        api.Status        `json:"status"`
	AddonVersions api.AddonVersions `json:"offers"`
	// VersionsDiffered is set if regions offered different add-on versions. VersionsPinned is set once all clusters are
	// planned with the same ones.
	VersionsDiffered bool          `json:"differed,omitempty"`
	VersionsPinned   bool          `json:"fixed,omitempty"`
	Findings         []api.Finding `json:"findings,omitempty"`
}

// fleetRun is one run of UpgradeFleet. Its progress is all in the status, so it can continue as new between any two
// clusters.
type fleetRun struct {
	*run.Run
	in    api.FleetInput
	state *FleetState
	// halted is set once no more clusters may start, and running ones must stop.
	halted bool
	// skipping has the running clusters that an operator has skipped.
	skipping map[*api.FleetCluster]bool
	// started counts this run's children.
	started int
}

// UpgradeFleet upgrades many clusters in stages, each as a child UpgradeCluster. It holds no lock.
func UpgradeFleet(
	ctx workflow.Context, input validate.Input[api.FleetInput], carried *FleetState,
) (*api.Result, error) {
	in := input.Value
	f := &fleetRun{
		in: in, state: &FleetState{AddonVersions: api.AddonVersions{}}, skipping: map[*api.FleetCluster]bool{},
	}
	book := run.Runbook{
		Goal:           in.Goal(),
		SuccessMessage: fmt.Sprintf("Fleet %s is on %s", in.Fleet.Name, in.Fleet.Version),
		Cluster:        api.ClusterRef{Name: in.Fleet.Name},
		Options:        in.RunOptions,
		Validate:       input.Validate,
		Steps:          f.runStages,
	}
	if carried != nil && workflow.GetInfo(ctx).ContinuedExecutionRunID != "" {
		f.state = carried
		book.CarriedStatus = &carried.Status
	}
	book.ContinueAsNew = func(status api.Status) error {
		f.state.Status = status
		return workflow.NewContinueAsNewError(ctx, api.UpgradeFleetType, in, f.state)
	}
	return run.Execute(ctx, book)
}

// runStages is the fleet's runbook. A stage passes its health check before the next one starts.
func (f *fleetRun) runStages(ctx workflow.Context, r *run.Run) error {
	f.Run = r
	if f.Status.Stages == nil {
		f.Status.Stages = initialStages(f.in.Fleet)
	}
	if err := f.handleSkips(ctx); err != nil {
		return err
	}
	if err := run.When(f.Status.Phase == api.PhasePlanning, f.planAndApprove)(ctx); err != nil || f.Options.DryRun {
		return err
	}
	for _, s := range f.stages() {
		if s.status.Passed {
			continue
		}
		run.SetStageAttribute(ctx, s.Name)
		if err := run.InOrder(ctx, s.getApproval, s.upgrade, s.soak, s.check); err != nil {
			return err
		}
		s.status.Passed = true
	}
	f.noteUnfinishedClusters()
	return nil
}

func initialStages(file api.Fleet) (stages []*api.StageStatus) {
	for _, stage := range file.Stages {
		status := &api.StageStatus{Name: stage.Name}
		for _, m := range stage.Clusters {
			row := &api.FleetCluster{
				Name: m.Name, Region: m.Region, Account: m.KnownAccount(), State: api.ClusterPending,
			}
			if m.Skip {
				row.State = api.ClusterSkipped
				row.Detail = "skipped in the fleet file"
			}
			status.Clusters = append(status.Clusters, row)
		}
		stages = append(stages, status)
	}
	return stages
}

// noteUnfinishedClusters lists failed and skipped clusters under attention, so that such a run is not a plain success.
func (f *fleetRun) noteUnfinishedClusters() {
	var failed, skipped, unfinished []string
	for _, stage := range f.Status.Stages {
		for _, row := range stage.Clusters {
			switch {
			case row.State == api.ClusterFailed:
				failed = append(failed, row.Label())
			case row.State == api.ClusterSkipped:
				skipped = append(skipped, row.Label())
			case row.Attention:
				unfinished = append(unfinished, row.Label())
			}
		}
	}
	note := func(what string, labels []string) {
		if len(labels) > 0 {
			f.Status.Attention = append(f.Status.Attention,
				text.Count(len(labels), "cluster")+" "+what+": "+text.JoinFirst(labels, 20))
		}
	}
	note("failed, within what was tolerated", failed)
	note("skipped", skipped)
	note("left with something that needs attention", unfinished)
	if len(failed)+len(skipped) > 0 {
		f.SuccessMessage = "Fleet " + f.in.Fleet.Name + " has been through every stage"
	}
}

func (f *fleetRun) stages() (stages []fleetStage) {
	for i, status := range f.Status.Stages {
		stages = append(stages, fleetStage{fleetRun: f, Stage: f.in.Fleet.Stages[i], status: status})
	}
	return stages
}

func (f *fleetRun) membersIn(states ...api.ClusterState) (members []member) {
	for _, stage := range f.stages() {
		members = append(members, stage.members(states...)...)
	}
	return members
}
