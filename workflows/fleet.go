package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/problem"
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
		Cluster:        api.ClusterRef{Name: in.Fleet.Name}, Options: in.RunOptions, Validate: input.Validate,
		Steps: f.runStages,
	}
	if carried != nil && workflow.GetInfo(ctx).ContinuedExecutionRunID != "" {
		f.state, book.CarriedStatus = carried, &carried.Status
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
	if err := run.When(f.Status.Phase == api.Planning, f.planAndApprove)(ctx); err != nil || f.Options.DryRun {
		return err
	}
	for _, s := range f.stages() {
		if s.status.Passed {
			continue
		}
		run.SetSearchAttribute(ctx, api.StageAttribute, s.Name)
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
				row.State, row.Detail = api.ClusterSkipped, "skipped in the fleet file"
			}
			status.Clusters = append(status.Clusters, row)
		}
		stages = append(stages, status)
	}
	return stages
}

// fleetStage is one stage's rules and its progress.
type fleetStage struct {
	*fleetRun
	api.Stage
	status *api.StageStatus
}

func (s fleetStage) members(states ...api.ClusterState) (members []member) {
	for i, row := range s.status.Clusters {
		if slices.Contains(states, row.State) {
			members = append(members, member{Member: s.Clusters[i], row: row, stage: s.Stage})
		}
	}
	return members
}

func (s fleetStage) getApproval(ctx workflow.Context) error {
	if !s.Approval || s.status.Approved || len(s.members(api.ClusterPlanned)) == 0 {
		return nil
	}
	whole := s.Run.Status.Approved
	s.Run.Status.Approved = nil
	err := s.AskApproval(ctx, "Stage "+s.Name+": get approval")
	if s.Run.Status.Approved = whole; err != nil {
		return err
	}
	s.status.Approved = true
	s.SetPhase(ctx, api.Running)
	return nil
}

func (s fleetStage) upgrade(ctx workflow.Context) error {
	return s.runStep(ctx, "upgrade", batch{
		members: s.members(api.ClusterPlanned), limit: s.MaxParallel, windows: s.Windows, do: s.upgradeOne,
	})
}

func (s fleetStage) check(ctx workflow.Context) error {
	return s.runStep(ctx, "check health", batch{
		members: s.members(api.ClusterUpgraded, api.ClusterCurrent), limit: max(s.MaxParallel, readParallel),
		do: s.checkOne,
	})
}

// runStep runs a batch as one step.
func (s fleetStage) runStep(ctx workflow.Context, what string, b batch) error {
	if len(b.members) == 0 {
		return nil
	}
	return s.RecordStep(ctx, "Stage "+s.Name+": "+what, func(step run.Step) error { return s.runBatch(ctx, step, b) })
}

// runBatch runs a batch, and fails the stage as soon as more clusters have failed than it tolerates.
func (s fleetStage) runBatch(ctx workflow.Context, step run.Step, b batch) error {
	b.failed = func() bool { return len(s.members(api.ClusterFailed)) > s.ToleratedFailures }
	if err := s.runMembers(ctx, step, b); err != nil || !s.halted {
		return err
	}
	var causes []string
	for _, m := range s.members(api.ClusterFailed) {
		causes = append(causes, "\n- "+m.row.Label()+": "+m.row.Detail)
	}
	return problem.New(problem.Failed, "stage %s failed, so no later stage was touched:%s", s.Name, firstLines(causes))
}

// needsSoak reports whether any of the stage's clusters has soaked for less than the stage requires.
func (s fleetStage) needsSoak() bool {
	return slices.ContainsFunc(s.members(api.ClusterPlanned, api.ClusterUpgraded, api.ClusterCurrent),
		func(m member) bool { return m.row.Soaked < s.Soak })
}

// soak watches the stage's clusters. It counts elapsed time, so daylight saving does not change its length.
func (s fleetStage) soak(ctx workflow.Context) error {
	now := workflow.Now(ctx)
	if s.status.SoakUntil.IsZero() && s.needsSoak() {
		s.status.SoakUntil = now.Add(time.Duration(s.Soak))
	}
	if !s.status.SoakUntil.After(now) {
		return nil
	}
	title := fmt.Sprintf("Stage %s: soak for %s", s.Name, s.Soak)
	return s.RecordStep(ctx, title, func(step run.Step) error {
		step.ShowWait(ctx, "the soak to end", api.Duration(s.status.SoakUntil.Sub(now)))
		watch := func(ctx workflow.Context, m member) { s.watchOne(ctx, m, s.status.SoakUntil) }
		if err := s.runBatch(ctx, step, batch{
			members: s.members(api.ClusterUpgraded, api.ClusterCurrent), limit: watchParallel, do: watch,
		}); err != nil {
			return err
		}
		// A tolerated failure can end the watches early. The soak still lasts its full time.
		for left := s.status.SoakUntil.Sub(workflow.Now(ctx)); left > 0; left = s.status.SoakUntil.Sub(
			workflow.Now(ctx)) {
			step.ShowWait(ctx, "the soak to end", api.Duration(left))
			if _, err := run.Await(ctx, left, title, s.interrupted); err != nil {
				return err
			}
			if err := s.waitIfPaused(ctx); err != nil {
				return err
			}
		}
		return nil
	})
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
