package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/cleanup"
	"github.com/eksflow/eksflow/internal/cleanup/sweep"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// runCleaner is runOnKube with a Cleaner that keeps its state between polls.
func runCleaner(
	ctx context.Context, a *Activities, call Call, do func(context.Context, *step.Attempt, *cleanup.Cleaner) error,
) (Done, error) {
	var cleaner *cleanup.Cleaner
	return runOnKube(ctx, a, call, func(ctx context.Context, attempt *step.Attempt, client *kube.Client) error {
		if cleaner == nil {
			cleaner = cleanup.New(client, attempt.StripAfter)
		}
		return do(ctx, attempt, cleaner)
	})
}

// SuspendGitOps stops GitOps controllers from recreating what is deleted, and from deleting resources elsewhere.
func (a *Activities) SuspendGitOps(ctx context.Context, call Call, _ struct{}) (Done, error) {
	return runCleaner(ctx, a, call, func(ctx context.Context, _ *step.Attempt, cleaner *cleanup.Cleaner) error {
		return cleaner.SuspendGitOps(ctx)
	})
}

// DenyRecreation makes the API server refuse new objects of the kinds that the teardown deletes.
func (a *Activities) DenyRecreation(ctx context.Context, call Call, kinds []string) (Done, error) {
	return runCleaner(ctx, a, call, func(ctx context.Context, _ *step.Attempt, cleaner *cleanup.Cleaner) error {
		return cleaner.DenyRecreation(ctx, kinds)
	})
}

// AllowRecreation undoes DenyRecreation, for a teardown that ends early.
func (a *Activities) AllowRecreation(ctx context.Context, call Call) (Done, error) {
	return runCleaner(ctx, a, call, func(ctx context.Context, _ *step.Attempt, cleaner *cleanup.Cleaner) error {
		return cleaner.AllowRecreation(ctx)
	})
}

// DeleteFinalized deletes custom resources that have finalizers, and waits for their controllers to finish.
func (a *Activities) DeleteFinalized(ctx context.Context, call Call, waves [][]api.ResourceRef) (Done, error) {
	return runCleaner(ctx, a, call, func(ctx context.Context, _ *step.Attempt, cleaner *cleanup.Cleaner) error {
		return cleaner.DeleteCustomResources(ctx, waves)
	})
}

// DeleteKarpenterNodes deletes Karpenter's nodes, and waits for it to terminate their instances.
func (a *Activities) DeleteKarpenterNodes(ctx context.Context, call Call, _ struct{}) (Done, error) {
	return runCleaner(ctx, a, call, func(ctx context.Context, _ *step.Attempt, cleaner *cleanup.Cleaner) error {
		return cleaner.DeleteKarpenterNodes(ctx)
	})
}

// Sweep deletes the AWS resources that a deleted cluster's controllers created, and returns every survivor. A resource
// that is not gone by the timeout is a survivor, not an error.
func (a *Activities) Sweep(ctx context.Context, call Call, request teardown.SweepIntent) ([]api.Survivor, error) {
	sweeper := sweep.New(call.Cluster.Name, request)
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) ([]api.Survivor, error) {
		survivors, err := sweeper.Pass(ctx, attempt.AWS, attempt.IsExpired())
		return survivors, step.KeepPolling(err)
	})
}
