package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/cleanup"
	"github.com/eksflow/eksflow/internal/cleanup/sweep"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// DeleteLoadBalancers deletes the objects that own load balancers, and waits for them and their load balancers to be
// gone.
func (a *Activities) DeleteLoadBalancers(ctx context.Context, call Call, ids teardown.LoadBalancerIDs) (Done, error) {
	var balancers []teardown.AWSResource
	for _, id := range ids {
		balancers = append(balancers, teardown.AWSResource{Kind: api.AWSLoadBalancer, ID: id})
	}
	return runCleaner(ctx, a, call, func(ctx context.Context, attempt *step.Attempt, cleaner *cleanup.Cleaner) error {
		// Once finalizers are removed, no controller will delete the load balancers, so the sweep must.
		if err := cleaner.DeleteLoadBalancers(ctx); err != nil || call.StripAfter > 0 {
			return err
		}
		remaining, err := sweep.Refresh(ctx, attempt.AWS, balancers)
		if err != nil || len(remaining) == 0 {
			return err
		}
		balancers = remaining
		return problem.Await("its controller to delete %s", remaining[0])
	})
}

// AwaitDNS waits until no Route 53 record points at a deleted load balancer, or external-dns has had its interval.
func (a *Activities) AwaitDNS(ctx context.Context, call Call, dns teardown.DNS) (Done, error) {
	records := sweep.DNSWait{DNS: dns}
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		if attempt.IsExpired() {
			return nil
		}
		return step.KeepPolling(records.Poll(ctx, attempt.AWS, attempt.Elapsed()))
	})
}

// CheckLoadBalancersDeleted is a teardown's last read of Kubernetes. It checks that no object owns a
// load balancer any more.
func (a *Activities) CheckLoadBalancersDeleted(ctx context.Context, call Call) (Done, error) {
	return runCleaner(ctx, a, call, func(ctx context.Context, _ *step.Attempt, cleaner *cleanup.Cleaner) error {
		return cleaner.CheckLoadBalancersDeleted(ctx)
	})
}
