package activities

import (
	"cmp"
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/cleanup/sweep"
	"github.com/eksflow/eksflow/internal/network"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// PutNetworkPart creates one part of the cluster's network, or finishes it, and returns its ID.
func (a *Activities) PutNetworkPart(
	ctx context.Context, call Call, want plan.NetworkIntent, ids plan.NetworkIDs,
) (string, error) {
	var builder *network.Builder
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (string, error) {
		if builder == nil {
			builder = network.NewBuilder(network.Request{
				Cluster: attempt.Name, Want: want, IDs: ids, Token: attempt.RequestToken(), IsRetry: attempt.IsRetry,
			})
		}
		return builder.Poll(ctx, attempt.AWS)
	})
}

// runRemover polls a Remover, and returns the parts that it could not delete.
func runRemover(ctx context.Context, a *Activities, call Call, remover *network.Remover) ([]api.Survivor, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) ([]api.Survivor, error) {
		left, err := remover.Pass(ctx, attempt.AWS, attempt.IsExpired())
		return left, step.KeepPolling(err)
	})
}

// PruneNATGateway deletes a NAT gateway, its address and the routes to it. It returns what it could not delete.
func (a *Activities) PruneNATGateway(
	ctx context.Context, call Call, removal plan.NetworkRemoval,
) ([]api.Survivor, error) {
	return runRemover(ctx, a, call,
		&network.Remover{Cluster: call.Cluster.Name, Choose: network.Named(removal), DropsRoutes: true})
}

// DeleteDuplicates deletes the unused copies of the parts in ids. It returns what it could not delete.
func (a *Activities) DeleteDuplicates(ctx context.Context, call Call, ids plan.NetworkIDs) ([]api.Survivor, error) {
	choose := func(n plan.Network) []plan.NetworkPart { return n.Duplicates(ids) }
	return runRemover(ctx, a, call, &network.Remover{Cluster: call.Cluster.Name, Choose: choose})
}

// DeleteNetworkParts deletes parts of a deleted cluster's network, and returns those that it could not. It touches
// nothing in a VPC that somebody else has moved into since the plan.
func (a *Activities) DeleteNetworkParts(
	ctx context.Context, call Call, removal plan.NetworkRemoval,
) ([]api.Survivor, error) {
	remover := &network.Remover{Cluster: call.Cluster.Name, Choose: network.Named(removal)}
	checked := false
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) ([]api.Survivor, error) {
		if !checked {
			if kept, err := keptForTenants(ctx, attempt, removal); err != nil || len(kept) > 0 {
				return kept, err
			}
			checked = true
		}
		left, err := remover.Pass(ctx, attempt.AWS, attempt.IsExpired())
		return left, step.KeepPolling(err)
	})
}

// keptForTenants returns all of a removal's parts, and the VPC, if one of them is in a VPC that has tenants.
func keptForTenants(
	ctx context.Context, attempt *step.Attempt, removal plan.NetworkRemoval,
) (kept []api.Survivor, _ error) {
	n, err := network.Read(ctx, attempt.AWS, attempt.Name)
	if err != nil {
		return nil, err
	}
	tenants, err := attempt.ReadTenants(ctx, n)
	if err = cmp.Or(err, checkClusterGone(ctx, attempt)); err != nil {
		return nil, err
	}
	parts := network.Named(removal)(n)
	i := slices.IndexFunc(parts, func(p plan.NetworkPart) bool { return len(tenants[p.VPC]) > 0 })
	if i < 0 {
		return nil, nil
	}
	vpc := parts[i].VPC
	kept = []api.Survivor{{Kind: api.AWSVPC, ID: vpc, Reason: teardown.TenantReason(tenants[vpc])}}
	for _, part := range parts {
		if part.ID != vpc {
			kept = append(kept, api.Survivor{Kind: part.Kind, ID: part.ID, Reason: "it stays with VPC " + vpc})
		}
	}
	return kept, nil
}

// checkClusterGone keeps a teardown from deleting what a new cluster of the same name has begun to use.
func checkClusterGone(ctx context.Context, attempt *step.Attempt) error {
	if _, err := attempt.AWS.Cluster(ctx, attempt.Name); !aws.IsNotFound(err) {
		return cmp.Or(err, sweep.RecreatedError(attempt.Name))
	}
	return nil
}
