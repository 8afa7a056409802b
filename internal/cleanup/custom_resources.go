package cleanup

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

// observeCustomResources finds the custom resources that may own something outside the cluster, whoever created them.
func (c *Cleaner) observeCustomResources(
	ctx context.Context, options api.TeardownOptions, state *teardown.KubeState,
) error {
	found, unlisted, err := c.kube.ListCustomResources(ctx, func(ref api.ObjectRef, finalized bool) bool {
		return teardown.MayOwnExternal(plan.RefOf(ref), finalized)
	})
	if err != nil {
		return err
	}
	state.UnlistedKinds = unlisted
	for _, resource := range found {
		external := teardown.ExternalResource{Ref: plan.RefOf(resource.ObjectRef), Dependent: resource.Dependent}
		if external.ShouldDelete(options) {
			external.Deletes, err = c.deletionsOf(ctx, resource.ObjectRef)
			if err != nil {
				return err
			}
		}
		state.External = append(state.External, external)
	}
	return nil
}

// DeleteCustomResources deletes custom resources in waves, and waits for each wave to be gone before the next.
func (c *Cleaner) DeleteCustomResources(ctx context.Context, waves [][]api.ResourceRef) error {
	for _, wave := range waves {
		objects, err := c.find(ctx, wave)
		if err != nil {
			return err
		}
		if err := c.deleteObjects(ctx, objects); err != nil {
			return err
		}
	}
	return nil
}

// find returns those of the given objects that exist, with one list for each kind.
func (c *Cleaner) find(ctx context.Context, refs []api.ResourceRef) ([]*kube.Object, error) {
	var kinds []schema.GroupKind
	for _, ref := range refs {
		if kind := (schema.GroupKind{Group: ref.Group, Kind: ref.Kind}); !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	wanted := sets.New(refs...)
	return c.list(ctx, func(object *kube.Object) bool { return wanted.Has(kube.GuardRef(object)) }, kinds...)
}
