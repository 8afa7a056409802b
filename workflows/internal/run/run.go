// Package run is the engine under every runbook: steps and stages, approval, the lock, pause and resume, the health
// gate, the outcome and the Web UI's details.
package run

import (
	"errors"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// Act is nil, and is only used to name activities. The worker calls them on its own value.
var Act *activities.Activities

// Run is the state of one workflow execution that every runbook shares.
type Run struct {
	Status   api.Status
	Options  api.RunOptions
	Timeouts spec.Timeouts
	// Identity pins the cluster, so that a later one of the same name is never written to.
	Identity api.ClusterIdentity
	Gate     gate
	// Locked is set once the run holds the cluster's lock.
	Locked bool
	// Wrote is set once anything may have changed.
	Wrote bool
	// KubeUnreachable is set if the Kubernetes API did not answer at all.
	KubeUnreachable bool
	// StripFinalizersAfter is how long a finalizer may block a delete before it is removed. Zero means never.
	StripFinalizersAfter api.Duration
	// SuccessMessage is the message of a successful run. A runbook may reword it as it goes.
	SuccessMessage string

	// isFleet is set in a fleet's own run. InFleet is set in its children, which fail where other runs would block.
	isFleet, InFleet bool
	// StopRequested is set once the run's fleet has asked it to stop at a safe point.
	StopRequested bool
	// PauseRequested is set from a pause until its resume. resumed holds a resume that the run has yet to act on.
	PauseRequested bool
	pendingResume  *api.Resume
	// resumeTimedOut is set once the wait for a resume has timed out.
	resumeTimedOut error
	// InHops is set while hops run. A pause or a block then ends the hop, which is planned again after the resume.
	InHops bool
	// MayHaveCordons is set if a drain may be unfinished. surged names the groups that may have a surge node.
	MayHaveCordons bool
	SurgedGroups   []string
	// Leftovers lists what needs attention, however the run ends.
	Leftovers []string
	// TouchesProfiles is set in a run that may touch Fargate profiles, which an upgrade never does.
	TouchesProfiles bool
}

// Runbook describes one workflow type to execute.
type Runbook struct {
	Goal string
	// SuccessMessage is the message of a successful run.
	SuccessMessage string
	Cluster        api.ClusterRef
	Options        api.RunOptions
	Validate       func() error
	Steps          func(workflow.Context, *Run) error

	// FleetStage is set in a fleet's child.
	FleetStage string
	// ContinueAsNew returns the error with which a fleet continues as new. The next execution gets that
	// status as carried.
	ContinueAsNew func(api.Status) error
	CarriedStatus *api.Status
}

// Execute runs a runbook with what every run needs: the status query, the approve, pause and resume handlers, the
// memo, and a Result however it ends.
func Execute(ctx workflow.Context, book Runbook) (*api.Result, error) {
	requireCurrentFormat(ctx)
	r := &Run{
		SuccessMessage: book.SuccessMessage, Options: book.Options, Timeouts: spec.TimeoutsOf(book.Options.Timeouts),
	}
	r.Gate.run = r
	r.Status.Goal = book.Goal
	r.Status.Phase = api.Planning
	r.isFleet = book.ContinueAsNew != nil
	r.InFleet = book.FleetStage != ""
	if book.CarriedStatus != nil {
		r.Status = *book.CarriedStatus
		r.PauseRequested = book.CarriedStatus.PauseRequested
		r.Wrote = book.CarriedStatus.Phase != api.Planning
	}
	err := workflow.SetQueryHandlerWithOptions(ctx, api.StatusQuery, func() (api.Status, error) {
		return r.Status, nil
	},
		workflow.QueryHandlerOptions{Description: "The plan, each step, and what is being waited for"})
	if err == nil && book.CarriedStatus == nil {
		err = r.checkRequest(ctx, book.Validate)
	}
	if err == nil {
		r.Status.Cluster = book.Cluster
		err = r.registerHandlers(ctx)
	}
	if err == nil {
		r.SetPhase(ctx, r.Status.Phase)
		if !r.isFleet {
			SetSearchAttribute(ctx, api.ClusterAttribute, book.Cluster.Name)
		}
		if r.InFleet {
			SetSearchAttribute(ctx, api.StageAttribute, book.FleetStage)
		}
		err = book.Steps(ctx, r)
	}
	if errors.Is(err, ErrContinueAsNew) {
		if err = awaitHandlers(ctx); err == nil {
			return nil, book.ContinueAsNew(r.Status)
		}
	}

	// A cancelled run must still clean up and report.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if err != nil {
		r.UncordonNodes(ctx)
	}
	r.Status.Attention = append(r.Status.Attention, r.Leftovers...)
	r.Status.PauseRequested = false
	if err == nil {
		r.succeed()
	} else {
		err = r.fail(ctx, err)
	}
	r.SetPhase(ctx, api.Finished)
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

// awaitHandlers waits until every update and signal has been handled, so that continuing as new loses none.
func awaitHandlers(ctx workflow.Context) error {
	unread := func(name string) bool { return workflow.GetSignalChannel(ctx, name).Len() > 0 }
	return workflow.Await(ctx, func() bool {
		return workflow.AllHandlersFinished(ctx) &&
			!slices.ContainsFunc([]string{api.ApproveName, api.PauseName, api.ResumeName, api.SkipName}, unread)
	})
}

func (r *Run) registerHandlers(ctx workflow.Context) error {
	workflow.Go(ctx, func(ctx workflow.Context) {
		notes := workflow.GetSignalChannelWithOptions(ctx, protocol.ProgressSignal,
			workflow.SignalChannelOptions{Description: "Progress from this run's own activities; internal"})
		for {
			var note protocol.Progress
			notes.Receive(ctx, &note)
			protocol.ApplyProgress(&r.Status, note)
			r.ShowDetails(ctx)
		}
	})
	return errors.Join(r.handleApprovals(ctx), r.handlePauseAndResume(ctx))
}

// SetPhase sets the phase, and records it in the memo, where lists of runs can see it.
func (r *Run) SetPhase(ctx workflow.Context, phase api.Phase) {
	r.Status.Phase = phase
	state := string(phase)
	if phase == api.Finished {
		state = string(r.Status.Outcome)
	}
	cluster := r.Status.Cluster
	//workflowcheck:ignore
	err := workflow.UpsertMemo(ctx, map[string]any{
		protocol.MemoName: cluster.Name, protocol.MemoRegion: cluster.Region, protocol.MemoAccount: cluster.Account,
		protocol.MemoDryRun: r.Options.DryRun, protocol.MemoState: state,
		protocol.MemoFormat: protocol.HistoryFormat,
	})
	if err != nil {
		workflow.GetLogger(ctx).Error("Could not record the run's memo", "Error", err)
	}
	r.ShowDetails(ctx)
}
