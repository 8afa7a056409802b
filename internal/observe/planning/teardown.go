package planning

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/cleanup/sweep"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/preflight"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// Teardown plans a teardown of whatever remains of the cluster.
func Teardown(
	ctx context.Context, attempt *step.Attempt, options api.TeardownOptions, noKubeAccess bool,
) (*plan.Plan, error) {
	state, err := attempt.ReadTeardownState(ctx, options, noKubeAccess)
	switch {
	case err != nil:
		return nil, err
	case !state.Exists:
		state.Identity.ARN = attempt.AWS.ClusterARN(attempt.Name)
	case attempt.Pinned.ARN == "":
		return nil, sweep.RecreatedError(attempt.Name)
	}
	state.Principal = attempt.Principal()
	if err := readItems(ctx, attempt, &state); err != nil {
		return nil, err
	}
	p := teardown.Plan(options, state)
	return p, preflight.TeardownPermissions(ctx, preflight.PermissionsRequest{
		Cluster: &attempt.Cluster, Plan: p, DryRun: attempt.DryRun, Waivers: options.Waive,
		Network: state.Network, IAM: state.IAM,
	})
}

// readItems adds what removing each of eksflow's items would delete, and which items need running nodes for that.
func readItems(ctx context.Context, attempt *step.Attempt, state *teardown.State) error {
	if len(state.Inventory) == 0 {
		return nil
	}
	work, err := attempt.ItemWork(ctx, false)
	if err != nil {
		return err
	}
	records, err := inventory.NewStore(work.Kube).List(ctx)
	if err != nil {
		return err
	}
	for _, record := range records {
		hasHooks, err := work.HasDeleteHooks(ctx, record.ID)
		switch {
		case err != nil:
			return err
		case hasHooks:
			state.WithDeleteHooks = append(state.WithDeleteHooks, record.ID)
		case record.Patch != nil && record.Patch.Target.Namespace == metav1.NamespaceSystem:
			state.SystemPatches = append(state.SystemPatches, record.ID)
		}
	}
	return planRemovals(ctx, attempt, state.Inventory, nil)
}
