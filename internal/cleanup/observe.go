package cleanup

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

// Observe reads what a teardown would act on. It computes cascades only for what the options could delete.
func (c *Cleaner) Observe(ctx context.Context, options api.TeardownOptions) (state teardown.KubeState, err error) {
	deployments, err := c.listDeployments(ctx)
	if err != nil {
		return state, err
	}
	for _, observe := range []func() error{
		func() error { return c.observeKarpenter(ctx, &state) },
		func() error { return c.observeLoadBalancers(ctx, &state) },
		func() error { return c.observeDNS(ctx, deployments, &state.DNS) },
		func() error { return c.observeVolumes(ctx, options, &state) },
		func() error { return c.observeWorkloads(ctx, deployments, &state) },
		func() error { return c.observeReconcilers(ctx, &state) },
		func() error { return c.observeCustomResources(ctx, options, &state) },
	} {
		if err := observe(); err != nil {
			return state, err
		}
	}
	state.RestorableKinds = append(state.RestorableKinds, "persistentvolume")
	if state.HasKarpenter {
		state.RestorableKinds = append(state.RestorableKinds, "deployment", kubectlName(webhookKinds[0]),
			kubectlName(webhookKinds[1]))
	}
	return state, nil
}

func kubectlName(kind schema.GroupKind) string { return strings.ToLower(kind.String()) }

func (c *Cleaner) observeReconcilers(ctx context.Context, state *teardown.KubeState) error {
	for _, kind := range reconcilers {
		objects, err := c.list(ctx, nil, kind.GroupKind)
		if err != nil {
			return err
		}
		if len(objects) > 0 {
			state.RestorableKinds = append(state.RestorableKinds, kubectlName(kind.GroupKind))
		}
		for _, object := range objects {
			if kind.suspendPatch(object) != "" {
				state.Reconcilers = append(state.Reconcilers, manifest.RefOf(object))
			}
		}
	}
	return nil
}

// deletionsOf returns an object's deletion with its cascade, or nothing if the object is gone.
func (c *Cleaner) deletionsOf(ctx context.Context, ref api.ObjectRef) ([]api.Deletion, error) {
	object, err := c.kube.Get(ctx, ref)
	if err != nil || object == nil {
		return nil, err
	}
	return c.kube.Deletions(ctx, object)
}
