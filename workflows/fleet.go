package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// FleetState is what a fleet passes to itself when it continues as new. Callers leave it out.
type FleetState struct {
	Status Status      `json:"status"`
	Offers spec.Offers `json:"offers"`
	// VersionsDiffered is set if regions offered different add-on versions. VersionsPinned is set once all clusters are planned with
	// the same ones.
	VersionsDiffered bool           `json:"differed,omitempty"`
	VersionsPinned   bool           `json:"fixed,omitempty"`
	Findings         []plan.Finding `json:"findings,omitempty"`
}

// fleetRun is one run of UpgradeFleet. Its progress is all in the status, so it can continue as new between any two
// clusters.
type fleetRun struct {
	*run
	in    FleetInput
	state *FleetState
	// halted is set once no more clusters may start, and running ones must stop.
	halted bool
	// skipping has the running clusters that an operator has skipped.
	skipping map[*FleetCluster]bool
	// started counts this run's children.
	started int
}

// UpgradeFleet upgrades many clusters in stages, each as a child UpgradeCluster. It holds no lock.
func UpgradeFleet(ctx workflow.Context, input spec.Input[FleetInput], carried *FleetState) (*Result, error) {
	in := input.Value
	f := &fleetRun{in: in, state: &FleetState{Offers: spec.Offers{}}, skipping: map[*FleetCluster]bool{}}
	book := runbook{
		goal:           in.Goal(),
		successMessage: fmt.Sprintf("Fleet %s is on %s", in.Fleet.Name, in.Fleet.Version),
		cluster:        ClusterRef{Name: in.Fleet.Name}, options: in.RunOptions, validate: input.Validate,
		steps: f.runStages,
	}
	if carried != nil && workflow.GetInfo(ctx).ContinuedExecutionRunID != "" {
		f.state, book.carriedStatus = carried, &carried.Status
	}
	book.continueAsNew = func(status Status) error {
		f.state.Status = status
		return workflow.NewContinueAsNewError(ctx, UpgradeFleetType, in, f.state)
	}
	return execute(ctx, book)
}

// runStages is the fleet's runbook. A stage passes its health check before the next one starts.
func (f *fleetRun) runStages(ctx workflow.Context, r *run) error {
	f.run = r
	if f.status.Stages == nil {
		f.status.Stages = initialStages(f.in.Fleet)
	}
	if err := f.handleSkips(ctx); err != nil {
		return err
	}
	if err := when(f.status.Phase == Planning, f.planAndApprove)(ctx); err != nil || f.options.DryRun {
		return err
	}
	for _, s := range f.stages() {
		if s.status.Passed {
			continue
		}
		setSearchAttribute(ctx, StageAttribute, s.Name)
		if err := inOrder(ctx, s.getApproval, s.upgrade, s.soak, s.check); err != nil {
			return err
		}
		s.status.Passed = true
	}
	f.noteUnfinishedClusters()
	return nil
}

func initialStages(file spec.Fleet) (stages []*StageStatus) {
	for _, stage := range file.Stages {
		status := &StageStatus{Name: stage.Name}
		for _, m := range stage.Clusters {
			row := &FleetCluster{Name: m.Name, Region: m.Region, Account: m.KnownAccount(), State: ClusterPending}
			if m.Skip {
				row.State, row.Detail = ClusterSkipped, "skipped in the fleet file"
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
	spec.Stage
	status *StageStatus
}

func (s fleetStage) members(states ...ClusterState) (members []member) {
	for i, row := range s.status.Clusters {
		if slices.Contains(states, row.State) {
			members = append(members, member{Member: s.Clusters[i], row: row, stage: s.Stage})
		}
	}
	return members
}

func (s fleetStage) getApproval(ctx workflow.Context) error {
	if !s.Approval || s.status.Approved || len(s.members(ClusterPlanned)) == 0 {
		return nil
	}
	whole := s.run.status.Approved
	s.run.status.Approved = nil
	err := s.askApproval(ctx, "Stage "+s.Name+": get approval")
	if s.run.status.Approved = whole; err != nil {
		return err
	}
	s.status.Approved = true
	s.setPhase(ctx, Running)
	return nil
}

func (s fleetStage) upgrade(ctx workflow.Context) error {
	return s.runStep(ctx, "upgrade", batch{members: s.members(ClusterPlanned), limit: s.MaxParallel, windows: s.Windows, do: s.upgradeOne})
}

func (s fleetStage) check(ctx workflow.Context) error {
	return s.runStep(ctx, "check health", batch{members: s.members(ClusterUpgraded, ClusterCurrent), limit: max(s.MaxParallel, readParallel), do: s.checkOne})
}

// runStep runs a batch as one step.
func (s fleetStage) runStep(ctx workflow.Context, what string, b batch) error {
	if len(b.members) == 0 {
		return nil
	}
	return s.recordStep(ctx, "Stage "+s.Name+": "+what, func(step step) error { return s.runBatch(ctx, step, b) })
}

// runBatch runs a batch, and fails the stage as soon as more clusters have failed than it tolerates.
func (s fleetStage) runBatch(ctx workflow.Context, step step, b batch) error {
	b.failed = func() bool { return len(s.members(ClusterFailed)) > s.ToleratedFailures }
	if err := s.runMembers(ctx, step, b); err != nil || !s.halted {
		return err
	}
	var causes []string
	for _, m := range s.members(ClusterFailed) {
		causes = append(causes, "\n- "+m.row.label()+": "+m.row.Detail)
	}
	return problem.New(problem.Failed, "stage %s failed, so no later stage was touched:%s", s.Name, firstLines(causes))
}

// needsSoak reports whether any of the stage's clusters has soaked for less than the stage requires.
func (s fleetStage) needsSoak() bool {
	return slices.ContainsFunc(s.members(ClusterPlanned, ClusterUpgraded, ClusterCurrent), func(m member) bool { return m.row.Soaked < s.Soak })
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
	return s.recordStep(ctx, title, func(step step) error {
		step.showWait(ctx, "the soak to end", spec.Duration(s.status.SoakUntil.Sub(now)))
		watch := func(ctx workflow.Context, m member) { s.watchOne(ctx, m, s.status.SoakUntil) }
		if err := s.runBatch(ctx, step, batch{members: s.members(ClusterUpgraded, ClusterCurrent), limit: watchParallel, do: watch}); err != nil {
			return err
		}
		// A tolerated failure can end the watches early. The soak still lasts its full time.
		for left := s.status.SoakUntil.Sub(workflow.Now(ctx)); left > 0; left = s.status.SoakUntil.Sub(workflow.Now(ctx)) {
			step.showWait(ctx, "the soak to end", spec.Duration(left))
			if _, err := await(ctx, left, title, s.interrupted); err != nil {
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
	for _, stage := range f.status.Stages {
		for _, row := range stage.Clusters {
			switch {
			case row.State == ClusterFailed:
				failed = append(failed, row.label())
			case row.State == ClusterSkipped:
				skipped = append(skipped, row.label())
			case row.Attention:
				unfinished = append(unfinished, row.label())
			}
		}
	}
	note := func(what string, labels []string) {
		if len(labels) > 0 {
			f.status.Attention = append(f.status.Attention, text.Count(len(labels), "cluster")+" "+what+": "+text.JoinFirst(labels, 20))
		}
	}
	note("failed, within what was tolerated", failed)
	note("skipped", skipped)
	note("left with something that needs attention", unfinished)
	if len(failed)+len(skipped) > 0 {
		f.successMessage = "Fleet " + f.in.Fleet.Name + " has been through every stage"
	}
}
