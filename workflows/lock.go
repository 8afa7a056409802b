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

// lockID is the workflow ID whose one open run is the lock on a cluster.
func lockID(cluster ClusterRef) string {
	return fmt.Sprintf("eksflow/%s/%s/%s", cluster.Account, cluster.Region, cluster.Name)
}

// ClusterLock does nothing but be open. Temporal terminates it when the run
// that started it closes, however that happens.
func ClusterLock(ctx workflow.Context) error {
	// A cancel must not free the cluster while its holder is still stopping.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return workflow.Await(ctx, func() bool { return false })
}

// checkUnlocked spares a person from reviewing a plan that could not run.
func (r *run) checkUnlocked(ctx workflow.Context, s step) error {
	if r.options.DryRun || r.options.LockTimeout > 0 {
		return nil
	}
	if err := r.findHolder(ctx, s); err != nil || r.status.Holder == nil {
		return err
	}
	return r.lockedOut()
}

func (r *run) findHolder(ctx workflow.Context, s step) error {
	r.status.Holder = nil
	return s.schedule(ctx, awsRead, r.bounds.Read, "See whether another run holds the cluster", act.FindLockHolder, lockID(r.status.Cluster)).
		Get(ctx, &r.status.Holder)
}

func (r *run) lockedOut() error {
	return problem.New(problem.Locked, "cluster %s is held by the run with workflow ID %s. Wait for it, cancel it, or queue behind it with lockTimeout (--lock-timeout)",
		r.status.Cluster.Name, r.status.Holder.WorkflowID)
}

// lock makes this run the cluster's only writer, until it closes.
func (r *run) lock(ctx workflow.Context) error {
	return r.step(ctx, "Lock the cluster", func(s step) error {
		r.enter(ctx, Running)
		deadline := workflow.Now(ctx).Add(time.Duration(r.options.LockTimeout))
		for {
			err := r.startLock(ctx)
			if err == nil {
				break
			}
			if !temporal.IsWorkflowExecutionAlreadyStartedError(err) {
				return err
			}
			if err := r.queue(ctx, s, deadline); err != nil {
				return err
			}
		}
		err := sleep(ctx, fence.Window, "Let any write by the last holder land")
		r.locked = err == nil
		return err
	})
}

func (r *run) startLock(ctx workflow.Context) error {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	lockCtx := workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:        lockID(r.status.Cluster),
		ParentClosePolicy: enums.PARENT_CLOSE_POLICY_TERMINATE,
		StaticSummary:     summaryOf("Lock on cluster " + r.status.Cluster.Name),
		StaticDetails:     "Keeps other runs off the cluster. It always ends as Terminated, when the run that holds it closes.",
	})
	return workflow.ExecuteChildWorkflow(lockCtx, ClusterLock).GetChildWorkflowExecution().Get(ctx, nil)
}

// queue returns when the lock is worth another try.
func (r *run) queue(ctx workflow.Context, s step, deadline time.Time) error {
	if err := r.findHolder(ctx, s); err != nil || r.status.Holder == nil {
		return err
	}
	left := spec.Duration(deadline.Sub(workflow.Now(ctx)))
	if left <= 0 {
		return r.lockedOut()
	}
	s.waitFor(ctx, "run "+r.status.Holder.WorkflowID+" to release the cluster", left)
	r.enter(ctx, Queued)
	err := s.schedule(ctx, awsWait, spec.Bound{Name: "lock", Limit: left}, "Queue for the cluster", act.AwaitLockRelease, lockID(r.status.Cluster)).Get(ctx, nil)
	if is(err, problem.TimedOut) {
		return r.lockedOut()
	}
	r.status.Holder = nil
	r.enter(ctx, Running)
	return err
}
