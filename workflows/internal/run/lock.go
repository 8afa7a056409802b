package run

import (
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard/fence"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// ClusterLock is a cluster's lock: it only stays open. Temporal terminates it when its parent closes, for whatever
// reason.
func ClusterLock(ctx workflow.Context) error {
	// A cancel must not free the cluster while its holder is still stopping.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return workflow.Await(ctx, func() bool { return false })
}

// checkUnlocked fails early if another run holds the lock, so that nobody reviews a plan that could not run.
func (r *Run) checkUnlocked(ctx workflow.Context, s Step) error {
	if r.Options.DryRun || r.locked || r.Options.LockTimeout > 0 {
		return nil
	}
	if err := r.findHolder(ctx, s); err != nil || r.Status.Holder == nil {
		return err
	}
	return r.lockedError()
}

func (r *Run) findHolder(ctx workflow.Context, s Step) error {
	r.Status.Holder = nil
	return s.Schedule(ctx, AWSRead, r.Timeouts.Read,
		"Check whether another run holds the lock", acts.FindLockHolder, protocol.LockID(r.Status.Cluster)).
		Get(ctx, &r.Status.Holder)
}

func (r *Run) lockedError() error {
	return problem.New(problem.Locked, "cluster %s is held by the run with workflow ID %s. Wait for it, cancel it, "+
		"or queue behind it with lockTimeout (--lock-timeout)",
		r.Status.Cluster.Name, r.Status.Holder.WorkflowID)
}

// Lock takes the cluster's lock, which the run keeps until it closes.
func (r *Run) Lock(ctx workflow.Context) error {
	_, err := r.lock(ctx)
	return err
}

// lock takes the lock, and reports whether another run held it first.
func (r *Run) lock(ctx workflow.Context) (queued bool, err error) {
	if r.locked {
		r.SetPhase(ctx, api.PhaseRunning)
		return false, nil
	}
	err = r.Step(ctx, "Lock the cluster", func(s Step) error {
		r.SetPhase(ctx, api.PhaseRunning)
		deadline := workflow.Now(ctx).Add(time.Duration(r.Options.LockTimeout))
		for {
			err := r.startLock(ctx)
			if err == nil {
				break
			}
			if !temporal.IsWorkflowExecutionAlreadyStartedError(err) {
				return err
			}
			queued = true
			if err := r.waitForLock(ctx, s, deadline); err != nil {
				return err
			}
		}
		err := Sleep(ctx, fence.Window, "Wait for any last write by the previous lock holder")
		r.locked = err == nil
		return err
	})
	return queued, err
}

func (r *Run) startLock(ctx workflow.Context) error {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	lockCtx := workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:        protocol.LockID(r.Status.Cluster),
		ParentClosePolicy: enums.PARENT_CLOSE_POLICY_TERMINATE,
		StaticSummary:     shortSummary("Lock on cluster " + r.Status.Cluster.Name),
		StaticDetails: "Keeps other runs off the cluster. It always ends as Terminated, " +
			"when the run that holds it closes.",
	})
	return workflow.ExecuteChildWorkflow(lockCtx, ClusterLock).GetChildWorkflowExecution().Get(ctx, nil)
}

// waitForLock waits until the lock's holder has released it, or fails at the deadline.
func (r *Run) waitForLock(ctx workflow.Context, s Step, deadline time.Time) error {
	if err := r.findHolder(ctx, s); err != nil || r.Status.Holder == nil {
		return err
	}
	left := api.Duration(deadline.Sub(workflow.Now(ctx)))
	if left <= 0 {
		return r.lockedError()
	}
	s.ShowWait(ctx, "run "+r.Status.Holder.WorkflowID+" to release the cluster", left)
	r.SetPhase(ctx, api.PhaseQueued)
	err := s.Schedule(ctx, AWSWait, spec.Timeout{Name: "lock", Limit: left}, "Queue for the cluster",
		acts.AwaitLockRelease, protocol.LockID(r.Status.Cluster)).Get(ctx, nil)
	if HasKind(err, problem.TimedOut) {
		return r.lockedError()
	}
	r.Status.Holder = nil
	r.SetPhase(ctx, api.PhaseRunning)
	return err
}

// IsLocked reports whether the run holds the cluster's lock.
func (r *Run) IsLocked() bool { return r.locked }
