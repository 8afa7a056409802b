package cleanup

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// surveyExternal finds the custom resources that may own something outside the cluster, whoever made them.
func (c *Cleaner) surveyExternal(ctx context.Context, options spec.TeardownOptions, inside *plan.Inside) error {
	found, unlisted, err := c.kube.CustomResources(ctx, func(ref spec.ObjectRef, finalized bool) bool {
		return plan.OwnsOutside(plan.RefOf(ref), finalized)
	})
	if err != nil {
		return err
	}
	inside.Unlisted = unlisted
	for _, resource := range found {
		external := plan.External{Ref: plan.RefOf(resource.ObjectRef), Dependent: resource.Dependent}
		if external.GoesUnder(options) {
			if external.Deletes, err = c.deletionsOf(ctx, resource.ObjectRef); err != nil {
				return err
			}
		}
		inside.External = append(inside.External, external)
	}
	return nil
}

// DeleteFinalized deletes custom resources wave by wave, and sees each wave gone before the next.
func (c *Cleaner) DeleteFinalized(ctx context.Context, waves [][]guard.Ref) error {
	for _, wave := range waves {
		objects, err := c.find(ctx, wave)
		if err == nil {
			err = c.remove(ctx, objects)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// find returns those of some objects that exist, with one list for each kind.
func (c *Cleaner) find(ctx context.Context, refs []guard.Ref) ([]*kube.Object, error) {
	var kinds []schema.GroupKind
	wanted, listed := map[guard.Ref]bool{}, map[schema.GroupKind]bool{}
	for _, ref := range refs {
		wanted[ref] = true
		if kind := (schema.GroupKind{Group: ref.Group, Kind: ref.Kind}); !listed[kind] {
			listed[kind], kinds = true, append(kinds, kind)
		}
	}
	return c.list(ctx, func(object *kube.Object) bool { return wanted[kube.GuardRef(object)] }, kinds...)
}
