package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// member is a cluster as the file gives it, with its row in the table.
type member struct {
	spec.Member
	stage spec.Stage
	row   *FleetCluster
}

// batch is the same work for several clusters.
type batch struct {
	members []member
	limit   int
	windows []spec.Window
	do      func(workflow.Context, member)
	// failed, if set, says when to start no more.
	failed func() bool
}

// each starts a batch's clusters in order, and returns only when none runs.
func (f *fleet) each(ctx workflow.Context, s step, b batch) error {
	running, done := 0, 0
	count := func() {
		s.WaitingFor = fmt.Sprintf("%s, with %d running", text.Count(len(b.members)-done, "cluster"), running)
		f.show(ctx)
	}
	s.WaitingSince = workflow.Now(ctx)
	var err error
	for _, m := range b.members {
		if err = f.awaitTurn(ctx, b.windows, func() bool { return running < max(b.limit, 1) }); err != nil || f.halted {
			break
		}
		if m.row.State == ClusterSkipped {
			done++ // It was skipped meanwhile.
			continue
		}
		if f.started > 0 && historyIsLong(ctx) {
			err = errContinue
			break
		}
		running, f.started = running+1, f.started+1
		count()
		workflow.Go(ctx, func(ctx workflow.Context) {
			b.do(ctx, m)
			running, done, f.halted = running-1, done+1, f.halted || b.failed != nil && b.failed()
			count()
		})
	}
	if err == nil || errors.Is(err, errContinue) {
		err = cmp.Or(f.awaitTurn(ctx, nil, func() bool { return running == 0 }), err)
	}
	if errors.Is(err, errContinue) && f.halted {
		err = nil
	}
	// Whatever ended the batch, its clusters are seen to their end.
	f.halted = f.halted || running > 0
	waitCtx, _ := workflow.NewDisconnectedContext(ctx)
	return cmp.Or(workflow.Await(waitCtx, func() bool { return running == 0 }), ctx.Err(), err)
}

func historyIsLong(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	return info.GetContinueAsNewSuggested() || info.GetCurrentHistoryLength() > 4000 || info.GetCurrentHistorySize() > 8<<20
}

// awaitTurn returns when there is room, no pause and an open window, all at once; or when the fleet has halted.
func (f *fleet) awaitTurn(ctx workflow.Context, windows []spec.Window, room func() bool) error {
	for {
		if err := workflow.Await(ctx, func() bool { return room() || f.interrupted() }); err != nil || f.halted {
			return err
		}
		if f.paused() {
			if err := f.sitOutPause(ctx); err != nil {
				return err
			}
			continue
		}
		if waited, err := f.awaitWindow(ctx, windows, f.interrupted); err != nil || !waited {
			return err
		}
	}
}

// paused is false while the fleet plans, which changes nothing.
func (f *fleet) paused() bool { return f.pausing && f.status.Phase != Planning }

func (f *fleet) interrupted() bool { return f.paused() || f.halted }

func (f *fleet) sitOutPause(ctx workflow.Context) (err error) {
	if f.paused() {
		_, err = f.hold(ctx, nil)
	}
	return err
}

// child is one run on one cluster.
type child struct {
	workflow, suffix string
	input            any
	// limit is zero for a run that may take any time.
	limit spec.Duration
	// steered runs are told of the fleet's pauses and halts.
	steered bool
}

// child returns a run's result, however it ended.
func (f *fleet) child(ctx workflow.Context, m member, c child) Result {
	id := strings.Join([]string{workflow.GetInfo(ctx).WorkflowExecution.ID, c.suffix, cmp.Or(m.KnownAccount(), "-"), m.Region, m.Name}, "/")
	future := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: id, TaskQueue: m.TaskQueue, WorkflowExecutionTimeout: time.Duration(c.limit),
		ParentClosePolicy: enums.PARENT_CLOSE_POLICY_REQUEST_CANCEL, WaitForCancellation: true,
		StaticSummary: text.Markdown(fmt.Sprintf("Stage %s: %s %s", m.stage.Name, c.suffix, m.row.label())),
	}), c.workflow, c.input)

	ctx, _ = workflow.NewDisconnectedContext(ctx)
	var execution workflow.Execution
	if future.GetChildWorkflowExecution().Get(ctx, &execution) == nil {
		if c.workflow == UpgradeClusterType {
			m.row.WorkflowID, m.row.RunID = execution.ID, execution.RunID
		}
		if c.steered {
			f.steer(ctx, m.row, future)
		}
	}
	var result Result
	err := future.Get(ctx, &result)
	if carried, ok := ResultIn(err); ok {
		result = carried
	} else if temporal.IsTimeoutError(err) {
		result = Result{Outcome: Failed, Message: fmt.Sprintf("its run did not end within %s; see that its task queue has a worker", c.limit)}
	} else if err != nil {
		result = Result{Outcome: Failed, Message: "its run was ended by Temporal: " + cmp.Or(errors.Unwrap(err), err).Error()}
	}
	m.row.Account = cmp.Or(result.Cluster.Account, m.row.Account)
	return result
}

// steer passes the fleet's word on to a child until that ends.
func (f *fleet) steer(ctx workflow.Context, row *FleetCluster, future workflow.ChildWorkflowFuture) {
	wanted := func() string {
		switch {
		case f.halted || f.skipping[row]:
			return stopSignal
		case f.pausing:
			return PauseName
		}
		return ResumeName
	}
	for told := ResumeName; workflow.Await(ctx, func() bool { return future.IsReady() || wanted() != told }) == nil && !future.IsReady(); {
		told = wanted()
		// It fails only if the child has just ended.
		_ = future.SignalChildWorkflow(ctx, told, Pause{By: "fleet " + f.in.Fleet.Name}).Get(ctx, nil)
	}
}

func (f *fleet) upgradeInput(m member) UpgradeInput {
	file := f.in.Fleet
	return UpgradeInput{
		Cluster: m.ClusterRef, Version: file.Version, UpgradeOptions: file.Options(m.Member), Windows: m.stage.Windows,
		Rollout:    &spec.Rollout{Stage: m.stage.Name, Addons: file.Upgrade.Addons, Offers: f.state.Offers},
		RunOptions: RunOptions{LockTimeout: f.options.LockTimeout, Timeouts: f.options.Timeouts},
	}
}

func (f *fleet) upgradeOne(ctx workflow.Context, m member) {
	in, row := f.upgradeInput(m), m.row
	if in.AutoApprove = f.blanketApproval(); !in.AutoApprove {
		in.PlanHash = row.PlanHash
	}
	f.wrote = true
	row.State, row.StartedAt, row.Soaked = ClusterUpgrading, workflow.Now(ctx), 0
	result := f.child(ctx, m, child{workflow: UpgradeClusterType, suffix: "upgrade", input: in, steered: true})
	row.EndedAt = workflow.Now(ctx)
	f.settle(ctx, row, result, ClusterUpgraded)
}

func (f *fleet) checkInput(m member) CheckInput {
	file := f.in.Fleet
	options := file.Options(m.Member)
	return CheckInput{
		Cluster: m.ClusterRef, Version: file.Version, Stage: m.stage.Name, Timeouts: f.options.Timeouts,
		HealthChecks: options.HealthChecks, Steady: options.Steady, Waive: options.Waive,
	}
}

// watchOne watches a cluster until a time. Only a failure changes its row.
func (f *fleet) watchOne(ctx workflow.Context, m member, until time.Time) {
	in := f.checkInput(m)
	if in.Watch = spec.Duration(until.Sub(workflow.Now(ctx)).Round(time.Second)); in.Watch <= 0 {
		return
	}
	result := f.child(ctx, m, child{workflow: CheckClusterType, suffix: "soak", input: in, steered: true})
	if result.Outcome != Done && result.Outcome != Stopped && ctx.Err() == nil {
		f.settle(ctx, m.row, result, m.row.State)
	}
}

func (f *fleet) checkOne(ctx workflow.Context, m member) {
	in, b := f.checkInput(m), f.bounds
	in.Soaked = m.stage.Soak
	limit := 3*b.Read.Limit + b.Verify.Limit + 5*b.Health.Limit + spec.SteadyOrDefault(in.Steady)
	result := f.child(ctx, m, child{workflow: CheckClusterType, suffix: "check", input: in, limit: limit})
	if f.settle(ctx, m.row, result, ClusterHealthy); m.row.State == ClusterHealthy {
		m.row.Soaked = max(m.row.Soaked, m.stage.Soak)
	}
}

// settle puts a child's result in its row.
func (f *fleet) settle(ctx workflow.Context, row *FleetCluster, result Result, well ClusterState) {
	switch outcome := result.Outcome; {
	case f.skipping[row] || row.State == ClusterSkipped:
		row.State = ClusterSkipped
	case outcome == Done, outcome == Unchanged:
		row.State = well
	case outcome == NeedsAttention:
		row.State, row.Attention, row.Detail = well, true, detailOf(strings.Join(result.Attention, "; "))
	case outcome == Stopped, ctx.Err() != nil:
		row.State, row.Detail = ClusterStopped, detailOf(result.Message)
	default:
		row.State, row.Detail = ClusterFailed, detailOf(result.Message)
	}
}

// detailOf keeps a thousand rows within a payload.
func detailOf(message string) string { return text.Clip(text.Line(message), 400) }
