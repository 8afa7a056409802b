// Package run is the engine under every runbook. A runbook decides the order of the work, and this package provides
// the rest:
//
//   - Execute starts and ends a run, and gives the runbook a Run.
//   - Run.Connect and Run.PlanApproveAndLock are how most runbooks begin.
//   - Stages is a runbook's order. Each, Parallel, Gated and their kin build the stages.
//   - Step is one line of the status. It calls activities, each under a RetryPolicy.
//   - Repeat runs a step's loop, in child workflows once the history is long.
//   - Gate checks the workloads' health between changes.
//   - Run.LoopOverHops, Run.SafePoint and AsBlocked decide where a run waits for an operator.
//   - SendNotification tells people that a run waits for them, or has ended.
//
// All of it is workflow code, and must stay deterministic.
package run

import (
	"errors"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// acts is nil, and only names activities. The worker calls them on its own value.
var acts *activities.Activities

// Run is the state of one workflow execution that every runbook shares.
type Run struct {
	// Status answers the status query, and becomes the result. A runbook adds what it learns to it.
	Status api.Status
	// Options and Timeouts come from the request, and do not change.
	Options  api.RunOptions
	Timeouts spec.Timeouts
	// Identity pins the cluster, so that a later one of the same name is never written to.
	Identity api.ClusterIdentity
	// Roles has the ARNs of the file's roles, by their names in it.
	Roles map[string]string
	// SuccessMessage is the message of a successful run. A runbook may reword it as it goes.
	SuccessMessage string
	// Gate is the run's health gate.
	Gate Gate
	// Holds tracks the holds on NodePools.
	Holds Holds
	// Freezes close every maintenance window while they last.
	Freezes []api.Freeze

	// isFleet is set in a fleet's own run, and inFleet in its children.
	isFleet, inFleet bool
	touchesProfiles  bool
	// requested is the cluster or fleet that the request names, even if the request is invalid.
	requested api.ClusterRef
	// stripFinalizersAfter is how long a finalizer may block a delete before it is removed. Zero means never.
	stripFinalizersAfter api.Duration

	locked bool
	// wrote is set once anything may have changed.
	wrote bool
	// stopRequested is set once the run's fleet has asked it to stop at a safe point.
	stopRequested bool
	// pendingResume is a resume that the run has yet to act on.
	pendingResume *api.Resume
	// resumeTimedOut is set once the wait for a resume has timed out.
	resumeTimedOut error
	// inHops is set during LoopOverHops.
	inHops bool
	// idleSteps counts the running steps that wait at a safe point of their own.
	idleSteps int
	// mayHaveCordons is set if a drain may be unfinished. surgedGroups names the groups that may have a surge node.
	mayHaveCordons bool
	surgedGroups   []string
	// turnTaken is set during Step.InTurn.
	turnTaken bool
	// children counts the child workflows to which steps have given their loops. delegated is set in such a child.
	children  int
	delegated *healthCheck
	// leftovers lists what needs attention, however the run ends.
	leftovers []string
}

// InFleet reports whether the run is a fleet's child, which fails where other runs would block.
func (r *Run) InFleet() bool { return r.inFleet }

// NoteWrite records that something may have changed. Step.Write does that for activities.
func (r *Run) NoteWrite() { r.wrote = true }

// NoteLeftover records something that needs attention, however the run ends.
func (r *Run) NoteLeftover(what string) { r.leftovers = append(r.leftovers, what) }

// Runbook describes one run of a workflow type to Execute.
type Runbook struct {
	// Goal describes the request in one line.
	Goal string
	// SuccessMessage is the message of a successful run.
	SuccessMessage string
	Cluster        api.ClusterRef
	Options        api.RunOptions
	// Validate reports the request's mistakes. Steps is called only if there are none.
	Validate func() error
	// Steps does the workflow's work.
	Steps func(workflow.Context, *Run) error

	// TouchesProfiles is set if the run may touch Fargate profiles, which an upgrade never does.
	TouchesProfiles bool
	// StripFinalizers lets activities remove finalizers that have blocked a delete for timeouts.finalizer.
	StripFinalizers bool

	// FleetStage is set in a fleet's child.
	FleetStage string
	// ContinueAsNew is set in a fleet. It returns the error with which the fleet continues as new.
	ContinueAsNew func(api.Status) error
	// CarriedStatus is the status that the previous execution gave to ContinueAsNew, if there was one.
	CarriedStatus *api.Status
}

// Execute runs a runbook with what every run needs: the status query, the approve, pause and resume handlers, the
// memo, and a Result however it ends.
func Execute(ctx workflow.Context, book Runbook) (*api.Result, error) {
	requireCurrentFormat(ctx)
	r := newRun(book)
	err := r.start(ctx, book)
	if err == nil {
		err = orCancelled(ctx, book.Steps(ctx, r))
	}
	if errors.Is(err, ErrContinueAsNew) {
		if err = awaitHandlers(ctx); err == nil {
			return nil, book.ContinueAsNew(r.Status)
		}
	}
	return r.finish(ctx, err)
}

func newRun(book Runbook) *Run {
	r := &Run{
		Status:          api.Status{Phase: api.PhasePlanning, Result: api.Result{Goal: book.Goal}},
		Options:         book.Options,
		Timeouts:        spec.TimeoutsOf(book.Options.Timeouts),
		SuccessMessage:  book.SuccessMessage,
		isFleet:         book.ContinueAsNew != nil,
		inFleet:         book.FleetStage != "",
		touchesProfiles: book.TouchesProfiles,
		requested:       book.Cluster,
	}
	r.Gate.run = r
	r.Holds.run = r
	if book.StripFinalizers {
		r.stripFinalizersAfter = r.Timeouts.Finalizer.Limit
	}
	if book.CarriedStatus != nil {
		r.Status = *book.CarriedStatus
		r.wrote = book.CarriedStatus.Phase != api.PhasePlanning
	}
	return r
}

// start checks the request, registers the handlers, and records the memo and the search attributes.
func (r *Run) start(ctx workflow.Context, book Runbook) error {
	status := func() (api.Status, error) { return r.answerStatus(ctx), nil }
	options := workflow.QueryHandlerOptions{Description: "The plan, each step, and what is being waited for"}
	if err := workflow.SetQueryHandlerWithOptions(ctx, api.StatusQuery, status, options); err != nil {
		return err
	}
	if book.CarriedStatus == nil {
		if err := r.checkRequest(ctx, book.Validate); err != nil {
			return err
		}
	}
	r.Status.Cluster = book.Cluster
	if err := r.registerHandlers(ctx); err != nil {
		return err
	}
	r.SetPhase(ctx, r.Status.Phase)
	if !r.isFleet {
		setSearchAttribute(ctx, api.ClusterAttribute, book.Cluster.Name)
	}
	if r.inFleet {
		SetStageAttribute(ctx, book.FleetStage)
	}
	return nil
}

// finish cleans up and records the outcome. err is what ended the run, or nil.
func (r *Run) finish(ctx workflow.Context, err error) (*api.Result, error) {
	// A cancelled run must still clean up and report.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if err != nil {
		r.uncordonNodes(ctx)
	}
	r.Holds.report(ctx, err == nil)
	r.Status.Attention = append(r.Status.Attention, r.leftovers...)
	if err == nil {
		r.succeed()
	} else {
		err = r.fail(ctx, err)
	}
	// This comes before the phase, since a command takes a finished run's lock to be free.
	r.notifyOutcome(ctx)
	r.Status.PauseRequested = false
	r.SetPhase(ctx, api.PhaseFinished)
	if waitErr := workflow.Await(ctx, func() bool { return workflow.AllHandlersFinished(ctx) }); waitErr != nil {
		return nil, waitErr
	}
	if err != nil {
		return nil, err
	}
	return &r.Status.Result, nil
}

// checkRequest validates the request in a side effect, so that a worker with stricter rules still replays the run.
func (r *Run) checkRequest(ctx workflow.Context, validate func() error) error {
	var mistakes string
	err := workflow.SideEffectWithOptions(ctx, workflow.SideEffectOptions{Summary: "Check the request"},
		func(workflow.Context) any {
			if err := validate(); err != nil {
				return err.Error()
			}
			return ""
		}).Get(&mistakes)
	if err != nil || mistakes == "" {
		return err
	}
	r.Status.Goal = "Check the request"
	return problem.New(problem.BadInput, "%s", mistakes)
}

// ErrContinueAsNew makes a run with a long history continue as new.
var ErrContinueAsNew = errors.New("the run continues as new")
