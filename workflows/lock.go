package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/fence"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// lockID returns the ID of the workflow that is the cluster's lock while it is open.
func lockID(cluster ClusterRef) string {
	return fmt.Sprintf("eksflow/%s/%s/%s", cluster.Account, cluster.Region, cluster.Name)
}

// ClusterLock is a cluster's lock: it only stays open. Temporal terminates it when its parent closes, for whatever
// reason.
func ClusterLock(ctx workflow.Context) error {
	// A cancel must not free the cluster while its holder is still stopping.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return workflow.Await(ctx, func() bool { return false })
}

// checkUnlocked fails early if another run holds the lock, so that nobody reviews a plan that could not run.
func (r *run) checkUnlocked(ctx workflow.Context, s step) error {
	if r.options.DryRun || r.options.LockTimeout > 0 {
		return nil
	}
	if err := r.findHolder(ctx, s); err != nil || r.status.Holder == nil {
		return err
	}
	return r.lockedError()
}

func (r *run) findHolder(ctx workflow.Context, s step) error {
	r.status.Holder = nil
	return s.schedule(ctx, AWSRead, r.timeouts.Read, "Check whether another run holds the lock", act.FindLockHolder, lockID(r.status.Cluster)).
		Get(ctx, &r.status.Holder)
}

func (r *run) lockedError() error {
	return problem.New(problem.Locked, "cluster %s is held by the run with workflow ID %s. Wait for it, cancel it, or queue behind it with lockTimeout (--lock-timeout)",
		r.status.Cluster.Name, r.status.Holder.WorkflowID)
}

// lock takes the cluster's lock, which the run keeps until it closes.
func (r *run) lock(ctx workflow.Context) error {
	return r.step(ctx, "Lock the cluster", func(s step) error {
		r.setPhase(ctx, Running)
		deadline := workflow.Now(ctx).Add(time.Duration(r.options.LockTimeout))
		for {
			err := r.startLock(ctx)
			if err == nil {
				break
			}
			if !temporal.IsWorkflowExecutionAlreadyStartedError(err) {
				return err
			}
			if err := r.waitForLock(ctx, s, deadline); err != nil {
				return err
			}
		}
		err := sleep(ctx, fence.Window, "Wait for any last write by the previous lock holder")
		r.locked = err == nil
		return err
	})
}

func (r *run) startLock(ctx workflow.Context) error {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	lockCtx := workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:        lockID(r.status.Cluster),
		ParentClosePolicy: enums.PARENT_CLOSE_POLICY_TERMINATE,
		StaticSummary:     shortSummary("Lock on cluster " + r.status.Cluster.Name),
		StaticDetails:     "Keeps other runs off the cluster. It always ends as Terminated, when the run that holds it closes.",
	})
	return workflow.ExecuteChildWorkflow(lockCtx, ClusterLock).GetChildWorkflowExecution().Get(ctx, nil)
}

// waitForLock waits until the lock's holder has released it, or fails at the deadline.
func (r *run) waitForLock(ctx workflow.Context, s step, deadline time.Time) error {
	if err := r.findHolder(ctx, s); err != nil || r.status.Holder == nil {
		return err
	}
	left := spec.Duration(deadline.Sub(workflow.Now(ctx)))
	if left <= 0 {
		return r.lockedError()
	}
	s.showWait(ctx, "run "+r.status.Holder.WorkflowID+" to release the cluster", left)
	r.setPhase(ctx, Queued)
	err := s.schedule(ctx, AWSWait, spec.Bound{Name: "lock", Limit: left}, "Queue for the cluster", act.AwaitLockRelease, lockID(r.status.Cluster)).Get(ctx, nil)
	if hasKind(err, problem.TimedOut) {
		return r.lockedError()
	}
	r.status.Holder = nil
	r.setPhase(ctx, Running)
	return err
}
