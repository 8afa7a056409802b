package cleanup

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// Survey reads what the passes would act on. It follows cascades only from what the options could delete.
func (c *Cleaner) Survey(ctx context.Context, options spec.TeardownOptions) (inside plan.Inside, err error) {
	deployments, err := c.deployments(ctx)
	if err != nil {
		return inside, err
	}
	for _, survey := range []func() error{
		func() error { return c.surveyKarpenter(ctx, &inside) },
		func() error { return c.surveyExposed(ctx, &inside) },
		func() error { return c.surveyDNS(ctx, deployments, &inside.DNS) },
		func() error { return c.surveyVolumes(ctx, options, &inside) },
		func() error { return c.surveyWorkloads(ctx, deployments, &inside) },
		func() error { return c.surveyReconcilers(ctx, &inside) },
		func() error { return c.surveyExternal(ctx, options, &inside) },
	} {
		if err := survey(); err != nil {
			return inside, err
		}
	}
	inside.Changed = append(inside.Changed, "persistentvolume")
	if inside.HasKarpenter {
		inside.Changed = append(inside.Changed, "deployment", kubectlName(webhookKinds[0]), kubectlName(webhookKinds[1]))
	}
	return inside, nil
}

func kubectlName(kind schema.GroupKind) string { return strings.ToLower(kind.String()) }

func (c *Cleaner) surveyReconcilers(ctx context.Context, inside *plan.Inside) error {
	for _, kind := range reconcilers {
		objects, err := c.list(ctx, nil, kind.GroupKind)
		if err != nil {
			return err
		}
		if len(objects) > 0 {
			inside.Changed = append(inside.Changed, kubectlName(kind.GroupKind))
		}
		for _, object := range objects {
			if kind.suspension(object) != "" {
				inside.Reconcilers = append(inside.Reconcilers, manifest.RefOf(object))
			}
		}
	}
	return nil
}

// deletionsOf returns what goes with an object, or nothing if it is gone.
func (c *Cleaner) deletionsOf(ctx context.Context, ref spec.ObjectRef) ([]guard.Deletion, error) {
	object, err := c.kube.Get(ctx, ref)
	if err != nil || object == nil {
		return nil, err
	}
	return c.kube.Deletions(ctx, object)
}
