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

// act only names activities. Its methods run on the worker's own value.
var act *activities.Activities

// run is what all workflows on one cluster share.
type run struct {
	status  Status
	options spec.RunOptions
	bounds  spec.Bounds
	// identity is the cluster as it was first found.
	identity plan.Identity
	gate     gate
	// locked is set once the run holds the cluster.
	locked bool
	// wrote is set once anything may have changed.
	wrote bool
	// unreachable is set if the Kubernetes API did not answer at all.
	unreachable bool
	// stripAfter is zero without consent to strip finalizers.
	stripAfter spec.Duration
	// reached starts as the runbook's.
	reached string

	// isFleet is set in a fleet's own run, and inFleet in its children, which never wait for a person.
	isFleet, inFleet bool
	// stopping is set once the run's fleet wants it to end at a safe point.
	stopping bool
	// pausing is set until a pause is resumed, and resumed while a resume has yet to be acted on.
	pausing bool
	resumed *Resumption
	// abandoned is set once nobody has resumed the run in time.
	abandoned error
	// unwinds is set while hops run, which plan again after a pause.
	unwinds bool
	// cordoned is set if a drain may be unfinished, and surged names the groups that may have a spare node.
	cordoned bool
	surged   []string
	// leftOver needs attention however the run ends.
	leftOver []string
	// withProfiles is set in a run that may touch Fargate profiles, which an upgrade never does.
	withProfiles bool
}

// runbook is one workflow's own part.
type runbook struct {
	goal string
	// reached is the message of a run that did its job.
	reached  string
	cluster  spec.ClusterRef
	options  spec.RunOptions
	validate func() error
	steps    func(workflow.Context, *run) error

	// stage is set in a fleet's child.
	stage string
	// A fleet continues as new with the error that next makes, and its status comes back as carried.
	next    func(Status) error
	carried *Status
}

// execute surrounds a runbook with what every run needs: the status query,
// approval, the memo, and a Result however it ends.
func execute(ctx workflow.Context, book runbook) (*Result, error) {
	requireCurrentFormat(ctx)
	r := &run{reached: book.reached, options: book.options, bounds: book.options.Timeouts.Bounds()}
	r.gate.run = r
	r.status.Goal, r.status.Phase, r.isFleet, r.inFleet = book.goal, Planning, book.next != nil, book.stage != ""
	if book.carried != nil {
		r.status, r.pausing, r.wrote = *book.carried, book.carried.PauseRequested, book.carried.Phase != Planning
	}
	err := workflow.SetQueryHandlerWithOptions(ctx, StatusQuery, func() (Status, error) { return r.status, nil },
		workflow.QueryHandlerOptions{Description: "The plan, each step, and what is being waited for"})
	if err == nil && book.carried == nil {
		err = r.checkRequest(ctx, book.validate)
	}
	if err == nil {
		r.status.Cluster = book.cluster
		err = r.listen(ctx)
	}
	if err == nil {
		r.enter(ctx, r.status.Phase)
		if !r.isFleet {
			index(ctx, ClusterAttribute, book.cluster.Name)
		}
		if r.inFleet {
			index(ctx, StageAttribute, book.stage)
		}
		err = book.steps(ctx, r)
	}
	if errors.Is(err, errContinue) {
		if err = awaitHandlers(ctx); err == nil {
			return nil, book.next(r.status)
		}
	}

	// A cancelled run still has to report.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if err != nil {
		r.uncordonNodes(ctx)
	}
	r.status.Attention, r.status.PauseRequested = append(r.status.Attention, r.leftOver...), false
	if err == nil {
		r.succeed()
	} else {
		err = r.fail(ctx, err)
	}
	r.enter(ctx, Finished)
	if waitErr := workflow.Await(ctx, func() bool { return workflow.AllHandlersFinished(ctx) }); waitErr != nil {
		return nil, waitErr
	}
	if err != nil {
		return nil, err
	}
	return &r.status.Result, nil
}

// checkRequest records its verdict, so that a worker with stricter rules still replays the run.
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

// errContinue ends a run whose history has grown long, for another to go on.
var errContinue = errors.New("the run continues as new")

// awaitHandlers returns when no person's word would be lost with this run.
func awaitHandlers(ctx workflow.Context) error {
	unread := func(name string) bool { return workflow.GetSignalChannel(ctx, name).Len() > 0 }
	return workflow.Await(ctx, func() bool {
		return workflow.AllHandlersFinished(ctx) && !slices.ContainsFunc([]string{ApproveName, PauseName, ResumeName, SkipName}, unread)
	})
}

func (r *run) listen(ctx workflow.Context) error {
	workflow.Go(ctx, func(ctx workflow.Context) {
		notes := workflow.GetSignalChannelWithOptions(ctx, activities.NoteSignal,
			workflow.SignalChannelOptions{Description: "Progress from this run's own activities; not for people"})
		for {
			var note activities.Note
			notes.Receive(ctx, &note)
			r.status.Annotate(note)
			r.show(ctx)
		}
	})
	return errors.Join(r.listenForApproval(ctx), r.listenForPauses(ctx))
}

// enter moves to a phase, and records it where lists of runs can see it.
func (r *run) enter(ctx workflow.Context, phase Phase) {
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
	r.show(ctx)
}
