package run

import (
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// A history of this many events or bytes is long. Temporal warns at 10,240 events or 10 MB, and ends a run at five
// times that.
const (
	longHistoryEvents = 4000
	longHistoryBytes  = 4 << 20
)

// Loop is the state of work that a step repeats, such as a group's waves. It must survive encoding as JSON.
type Loop interface {
	// Next does one round, and reports whether that was the last. A round that fails may be run again.
	Next(ctx workflow.Context, s Step) (done bool, err error)
}

// Repeat runs a loop to its end. Once the run's history is long, the rounds go to child workflows of childType, each
// of which takes as many as its own history allows. childType must call ExecuteChild.
func Repeat[L Loop](
	ctx workflow.Context, s Step, loop L, childType func(workflow.Context, ChildInput[L]) (ChildResult[L], error),
) (err error) {
	for done := false; !done && err == nil; {
		if isHistoryLong(ctx) {
			loop, done, err = delegate(ctx, s, loop, childType)
		} else {
			done, err = loop.Next(ctx, s)
		}
	}
	return err
}

func isHistoryLong(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	return info.GetCurrentHistoryLength() >= longHistoryEvents || info.GetCurrentHistorySize() >= longHistoryBytes
}

// ChildInput is the input of a child workflow that continues a step's loop. The parent keeps the lock, the health
// watch and all dealings with the operator.
type ChildInput[L Loop] struct {
	Loop L `json:"loop"`

	Cluster  api.ClusterRef      `json:"cluster"`
	Identity api.ClusterIdentity `json:"identity"`
	Timeouts spec.Timeouts       `json:"timeouts"`
	Locked   bool                `json:"locked,omitempty"`

	Action       string         `json:"action,omitempty"`
	Title        string         `json:"title"`
	Resumable    bool           `json:"resumable,omitempty"`
	WindowCloses time.Time      `json:"windowCloses,omitzero"`
	Deletes      guard.Approval `json:"deletes,omitzero"`

	Health healthCheck `json:"health"`
}

// ChildResult is how far a child has taken its loop.
type ChildResult[L Loop] struct {
	Loop L    `json:"loop"`
	Done bool `json:"done,omitempty"`
	// Kind and Failure describe the error that ended the child. For a health check's, FailedCheck says after what.
	Kind        problem.Kind `json:"kind,omitempty"`
	Failure     string       `json:"failure,omitempty"`
	FailedCheck string       `json:"failedCheck,omitempty"`
}

// failedCheckError carries a failed health check from a child to its parent, which knows the operator's options.
type failedCheckError struct {
	after string
	cause error
}

func (e *failedCheckError) Error() string { return e.cause.Error() }

func (e *failedCheckError) Unwrap() error { return e.cause }

// delegate runs one child. It asks the child to stop at its next safe point if the run should.
func delegate[L Loop](
	ctx workflow.Context, s Step, loop L, childType func(workflow.Context, ChildInput[L]) (ChildResult[L], error),
) (_ L, done bool, err error) {
	r := s.run
	r.wrote = true
	r.children++
	id := fmt.Sprintf("eksflow-part/%s/%d", workflow.GetInfo(ctx).WorkflowExecution.RunID, r.children)
	s.ShowWait(ctx, "the next waves, in workflow "+id, r.Timeouts.NodeGroup.Limit)
	s.Deadline = time.Time{} // Each of the child's activities has its own.
	child := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: id, WaitForCancellation: true, StaticSummary: shortSummary(s.Title),
	}), childType, ChildInput[L]{
		Loop: loop, Cluster: r.Status.Cluster, Identity: r.Identity, Timeouts: r.Timeouts, Locked: r.locked,
		Action: s.Action, Title: s.Title, Resumable: s.Resumable && !r.inFleet, WindowCloses: s.WindowCloses,
		Deletes: s.Deletes, Health: r.Gate.nodeCheck(),
	})
	if workflow.Await(ctx, func() bool { return child.IsReady() || r.isInterrupted() }) == nil && !child.IsReady() {
		// This fails only if the child has ended meanwhile.
		_ = child.SignalChildWorkflow(ctx, StopSignal, nil).Get(ctx, nil)
	}
	var result ChildResult[L]
	if err := child.Get(ctx, &result); err != nil {
		return loop, false, err
	}
	failure := temporal.NewNonRetryableApplicationError(result.Failure, string(result.Kind), nil)
	switch {
	case result.Kind == "":
	case result.Kind == problem.Stopped:
		err = s.SafePoint(ctx)
	case result.FailedCheck != "":
		err = r.Gate.afterNodeCheck(ctx, s, result.FailedCheck, failure)
	default:
		err = failure
	}
	return result.Loop, result.Done, err
}

// ExecuteChild runs rounds of a loop until it ends or fails, the history is long, or the parent asks it to stop.
func ExecuteChild[L Loop](ctx workflow.Context, in ChildInput[L]) (result ChildResult[L], err error) {
	requireCurrentFormat(ctx)
	if workflow.GetInfo(ctx).ParentWorkflowExecution == nil {
		return result, temporal.NewNonRetryableApplicationError(
			"this workflow is part of an upgrade or an apply; start one of those", string(problem.Refused), nil)
	}
	r := &Run{Identity: in.Identity, Timeouts: in.Timeouts, locked: in.Locked, delegated: &in.Health}
	r.Gate.run = r
	r.Status.Goal, r.Status.Cluster, r.Status.Phase = in.Title, in.Cluster, api.PhaseRunning
	if err := workflow.UpsertMemo(ctx, map[string]any{protocol.MemoFormat: protocol.HistoryFormat}); err != nil {
		return result, err
	}
	r.receiveProgress(ctx)
	r.receiveStop(ctx)
	result.Loop = in.Loop
	err = r.trackStep(ctx, &api.Step{Action: in.Action, Title: in.Title}, func(s Step) (err error) {
		s.Resumable, s.WindowCloses, s.Deletes = in.Resumable, in.WindowCloses, in.Deletes
		for more := true; more; more = err == nil && !result.Done && !isHistoryLong(ctx) {
			result.Done, err = result.Loop.Next(ctx, s)
		}
		return err
	})
	if temporal.IsCanceledError(err) {
		return result, err
	}
	if check, ok := errors.AsType[*failedCheckError](err); ok {
		result.FailedCheck = check.after
	}
	result.Kind, result.Failure = DescribeError(err)
	return result, nil
}
