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

// FleetGoal says in words what a fleet's run is for.
func FleetGoal(in FleetInput) string {
	return fmt.Sprintf("Upgrade fleet %s to %s", in.Fleet.Name, in.Fleet.Version)
}

// FleetState is what a fleet hands on when it continues as new. Callers leave it out.
type FleetState struct {
	Status Status      `json:"status"`
	Offers spec.Offers `json:"offers"`
	// Differed is set if clusters were offered different add-on versions, and Fixed once all are planned with the same.
	Differed bool           `json:"differed,omitempty"`
	Fixed    bool           `json:"fixed,omitempty"`
	Findings []plan.Finding `json:"findings,omitempty"`
}

// fleet is one run of UpgradeFleet. All that it has done is in the status, so it can continue as new between any two clusters.
type fleet struct {
	*run
	in    FleetInput
	state *FleetState
	// halted is set once no more clusters may start, and those that run are to stop.
	halted bool
	// skipping holds the running clusters that a person has skipped.
	skipping map[*FleetCluster]bool
	// started counts this run's children.
	started int
}

// UpgradeFleet upgrades many clusters in stages, each as a child UpgradeCluster. It holds no lock.
func UpgradeFleet(ctx workflow.Context, in FleetInput, carried *FleetState) (*Result, error) {
	f := &fleet{in: in, state: &FleetState{Offers: spec.Offers{}}, skipping: map[*FleetCluster]bool{}}
	book := runbook{
		goal:    FleetGoal(in),
		reached: fmt.Sprintf("Fleet %s is on %s", in.Fleet.Name, in.Fleet.Version),
		cluster: ClusterRef{Name: in.Fleet.Name}, options: in.RunOptions, validate: in.Validate,
		steps: f.roll,
	}
	if carried != nil && workflow.GetInfo(ctx).ContinuedExecutionRunID != "" {
		f.state, book.carried = carried, &carried.Status
	}
	book.next = func(status Status) error {
		f.state.Status = status
		return workflow.NewContinueAsNewError(ctx, UpgradeFleetType, in, f.state)
	}
	return execute(ctx, book)
}

// roll is the order. A stage has passed its health check before the next is touched.
func (f *fleet) roll(ctx workflow.Context, r *run) error {
	f.run = r
	if f.status.Stages == nil {
		f.status.Stages = stagesOf(f.in.Fleet)
	}
	if err := f.listenForSkips(ctx); err != nil {
		return err
	}
	if err := when(f.status.Phase == Planning, f.agree)(ctx); err != nil || f.options.DryRun {
		return err
	}
	for _, s := range f.stages() {
		if s.status.Passed {
			continue
		}
		index(ctx, StageAttribute, s.Name)
		if err := inOrder(ctx, s.getApproval, s.upgrade, s.soak, s.check); err != nil {
			return err
		}
		s.status.Passed = true
	}
	f.noteExceptions()
	return nil
}

func stagesOf(file spec.Fleet) (stages []*StageStatus) {
	for _, stage := range file.Stages {
		status := &StageStatus{Name: stage.Name}
		for _, m := range stage.Clusters {
			row := &FleetCluster{Name: m.Name, Region: m.Region, Account: m.KnownAccount(), State: ClusterPending}
			if m.Skip {
				row.State, row.Detail = ClusterSkipped, "the file says so"
			}
			status.Clusters = append(status.Clusters, row)
		}
		stages = append(stages, status)
	}
	return stages
}

// fleetStage is one stage's rules and its progress.
type fleetStage struct {
	*fleet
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
	s.enter(ctx, Running)
	return nil
}

func (s fleetStage) upgrade(ctx workflow.Context) error {
	return s.work(ctx, "upgrade", batch{members: s.members(ClusterPlanned), limit: s.MaxParallel, windows: s.Windows, do: s.upgradeOne})
}

func (s fleetStage) check(ctx workflow.Context) error {
	return s.work(ctx, "check health", batch{members: s.members(ClusterUpgraded, ClusterCurrent), limit: max(s.MaxParallel, lookParallel), do: s.checkOne})
}

// work does a batch as one step.
func (s fleetStage) work(ctx workflow.Context, what string, b batch) error {
	if len(b.members) == 0 {
		return nil
	}
	return s.record(ctx, "Stage "+s.Name+": "+what, func(step step) error { return s.runBatch(ctx, step, b) })
}

// runBatch fails the stage as soon as more clusters have failed than it tolerates.
func (s fleetStage) runBatch(ctx workflow.Context, step step, b batch) error {
	b.failed = func() bool { return len(s.members(ClusterFailed)) > s.ToleratedFailures }
	if err := s.each(ctx, step, b); err != nil || !s.halted {
		return err
	}
	var causes []string
	for _, m := range s.members(ClusterFailed) {
		causes = append(causes, "\n- "+m.row.label()+": "+m.row.Detail)
	}
	return problem.New(problem.Failed, "stage %s failed, so no later stage was touched:%s", s.Name, firstLines(causes))
}

// needsSoak is true unless every cluster that counts has been proven for that long.
func (s fleetStage) needsSoak() bool {
	return slices.ContainsFunc(s.members(ClusterPlanned, ClusterUpgraded, ClusterCurrent), func(m member) bool { return m.row.Soaked < s.Soak })
}

// soak watches the stage's clusters. It is elapsed time, so a change of the clocks neither stretches nor shortens it.
func (s fleetStage) soak(ctx workflow.Context) error {
	now := workflow.Now(ctx)
	if s.status.SoakUntil.IsZero() && s.needsSoak() {
		s.status.SoakUntil = now.Add(time.Duration(s.Soak))
	}
	if !s.status.SoakUntil.After(now) {
		return nil
	}
	title := fmt.Sprintf("Stage %s: soak for %s", s.Name, s.Soak)
	return s.record(ctx, title, func(step step) error {
		step.waitFor(ctx, "the soak to end", spec.Duration(s.status.SoakUntil.Sub(now)))
		watch := func(ctx workflow.Context, m member) { s.watchOne(ctx, m, s.status.SoakUntil) }
		if err := s.runBatch(ctx, step, batch{members: s.members(ClusterUpgraded, ClusterCurrent), limit: watchParallel, do: watch}); err != nil {
			return err
		}
		// A watch that failed within what is tolerated leaves the rest of the time.
		for left := s.status.SoakUntil.Sub(workflow.Now(ctx)); left > 0; left = s.status.SoakUntil.Sub(workflow.Now(ctx)) {
			step.waitFor(ctx, "the soak to end", spec.Duration(left))
			if _, err := await(ctx, left, title, s.interrupted); err != nil {
				return err
			}
			if err := s.sitOutPause(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// noteExceptions keeps a fleet with a cluster left behind from being plain success.
func (f *fleet) noteExceptions() {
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
			f.status.Attention = append(f.status.Attention, text.Count(len(labels), "cluster")+" "+what+": "+text.Some(labels, 20))
		}
	}
	note("failed, within what was tolerated", failed)
	note("skipped", skipped)
	note("left with something that needs attention", unfinished)
	if len(failed)+len(skipped) > 0 {
		f.reached = "Fleet " + f.in.Fleet.Name + " has been through every stage"
	}
}
