package workflows

import (
	"errors"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// act is nil, and is only used to name activities. The worker calls them on its own value.
var act *activities.Activities

// run is the state of one workflow execution that every runbook shares.
type run struct {
	status   Status
	options  spec.RunOptions
	timeouts spec.Bounds
	// identity pins the cluster, so that a later one of the same name is never written to.
	identity plan.Identity
	gate     gate
	// locked is set once the run holds the cluster's lock.
	locked bool
	// wrote is set once anything may have changed.
	wrote bool
	// kubeUnreachable is set if the Kubernetes API did not answer at all.
	kubeUnreachable bool
	// stripFinalizersAfter is how long a finalizer may block a delete before it is removed. Zero means never.
	stripFinalizersAfter spec.Duration
	// successMessage is the message of a successful run. A runbook may reword it as it goes.
	successMessage string

	// isFleet is set in a fleet's own run. inFleet is set in its children, which fail where other runs would block.
	isFleet, inFleet bool
	// stopRequested is set once the run's fleet has asked it to stop at a safe point.
	stopRequested bool
	// pauseRequested is set from a pause until its resume. resumed holds a resume that the run has yet to act on.
	pauseRequested bool
	pendingResume  *Resumption
	// resumeTimedOut is set once the wait for a resume has timed out.
	resumeTimedOut error
	// inHops is set while hops run. A pause or a block then ends the hop, which is planned again after the resume.
	inHops bool
	// mayHaveCordons is set if a drain may be unfinished. surged names the groups that may have a surge node.
	mayHaveCordons bool
	surgedGroups   []string
	// leftovers lists what needs attention, however the run ends.
	leftovers []string
	// touchesProfiles is set in a run that may touch Fargate profiles, which an upgrade never does.
	touchesProfiles bool
}

// runbook describes one workflow type to execute.
type runbook struct {
	goal string
	// successMessage is the message of a successful run.
	successMessage string
	cluster        spec.ClusterRef
	options        spec.RunOptions
	validate       func() error
	steps          func(workflow.Context, *run) error

	// fleetStage is set in a fleet's child.
	fleetStage string
	// continueAsNew returns the error with which a fleet continues as new. The next execution gets that status as carried.
	continueAsNew func(Status) error
	carriedStatus *Status
}

// execute runs a runbook with what every run needs: the status query, the approve, pause and resume handlers, the
// memo, and a Result however it ends.
func execute(ctx workflow.Context, book runbook) (*Result, error) {
	requireCurrentFormat(ctx)
	r := &run{successMessage: book.successMessage, options: book.options, timeouts: book.options.Timeouts.Bounds()}
	r.gate.run = r
	r.status.Goal, r.status.Phase, r.isFleet, r.inFleet = book.goal, Planning, book.continueAsNew != nil, book.fleetStage != ""
	if book.carriedStatus != nil {
		r.status, r.pauseRequested, r.wrote = *book.carriedStatus, book.carriedStatus.PauseRequested, book.carriedStatus.Phase != Planning
	}
	err := workflow.SetQueryHandlerWithOptions(ctx, StatusQuery, func() (Status, error) { return r.status, nil },
		workflow.QueryHandlerOptions{Description: "The plan, each step, and what is being waited for"})
	if err == nil && book.carriedStatus == nil {
		err = r.checkRequest(ctx, book.validate)
	}
	if err == nil {
		r.status.Cluster = book.cluster
		err = r.registerHandlers(ctx)
	}
	if err == nil {
		r.setPhase(ctx, r.status.Phase)
		if !r.isFleet {
			setSearchAttribute(ctx, ClusterAttribute, book.cluster.Name)
		}
		if r.inFleet {
			setSearchAttribute(ctx, StageAttribute, book.fleetStage)
		}
		err = book.steps(ctx, r)
	}
	if errors.Is(err, errContinueAsNew) {
		if err = awaitHandlers(ctx); err == nil {
			return nil, book.continueAsNew(r.status)
		}
	}

	// A cancelled run must still clean up and report.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if err != nil {
		r.uncordonNodes(ctx)
	}
	r.status.Attention, r.status.PauseRequested = append(r.status.Attention, r.leftovers...), false
	if err == nil {
		r.succeed()
	} else {
		err = r.fail(ctx, err)
	}
	r.setPhase(ctx, Finished)
	if waitErr := workflow.Await(ctx, func() bool { return workflow.AllHandlersFinished(ctx) }); waitErr != nil {
		return nil, waitErr
	}
	if err != nil {
		return nil, err
	}
	return &r.status.Result, nil
}

// checkRequest validates the request in a side effect, so that a worker with stricter rules still replays the run.
func (r *run) checkRequest(ctx workflow.Context, validate func() error) error {
	var mistakes string
	err := workflow.SideEffectWithOptions(ctx, workflow.SideEffectOptions{Summary: "Check the request"}, func(workflow.Context) any {
		if err := validate(); err != nil {
			return err.Error()
		}
		return ""
	}).Get(&mistakes)
	if err != nil || mistakes == "" {
		return err
	}
	r.status.Goal = "Check the request"
	return problem.New(problem.BadInput, "%s", mistakes)
}

// errContinueAsNew makes a run with a long history continue as new.
var errContinueAsNew = errors.New("the run continues as new")

// awaitHandlers waits until every update and signal has been handled, so that continuing as new loses none.
func awaitHandlers(ctx workflow.Context) error {
	unread := func(name string) bool { return workflow.GetSignalChannel(ctx, name).Len() > 0 }
	return workflow.Await(ctx, func() bool {
		return workflow.AllHandlersFinished(ctx) && !slices.ContainsFunc([]string{ApproveName, PauseName, ResumeName, SkipName}, unread)
	})
}

func (r *run) registerHandlers(ctx workflow.Context) error {
	workflow.Go(ctx, func(ctx workflow.Context) {
		notes := workflow.GetSignalChannelWithOptions(ctx, activities.ProgressSignal,
			workflow.SignalChannelOptions{Description: "Progress from this run's own activities; internal"})
		for {
			var note activities.Progress
			notes.Receive(ctx, &note)
			r.status.Annotate(note)
			r.showDetails(ctx)
		}
	})
	return errors.Join(r.handleApprovals(ctx), r.handlePauseAndResume(ctx))
}

// setPhase sets the phase, and records it in the memo, where lists of runs can see it.
func (r *run) setPhase(ctx workflow.Context, phase Phase) {
	r.status.Phase = phase
	state := string(phase)
	if phase == Finished {
		state = string(r.status.Outcome)
	}
	cluster := r.status.Cluster
	//workflowcheck:ignore
	err := workflow.UpsertMemo(ctx, map[string]any{
		MemoName: cluster.Name, MemoRegion: cluster.Region, MemoAccount: cluster.Account, MemoDryRun: r.options.DryRun, MemoState: state,
		MemoFormat: HistoryFormat,
	})
	if err != nil {
		workflow.GetLogger(ctx).Error("Could not record the run's memo", "Error", err)
	}
	r.showDetails(ctx)
}
