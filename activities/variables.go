package activities

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/deploy"
	"github.com/eksflow/eksflow/internal/observe/planning"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/step"
)

// planWithVariables plans an apply, with the variables in its add-ons' values expanded.
func planWithVariables(
	ctx context.Context, attempt *step.Attempt, request apply.Request, noKubeAccess bool,
) (p *plan.Plan, err error) {
	request.Spec.Addons = slices.Clone(request.Spec.Addons) // The activity may poll, and an escape is undone once.
	for i, addon := range request.Spec.Addons {
		if request.Spec.Addons[i].AddonSettings, err = attempt.ExpandAddonValues(ctx, addon.AddonSettings); err != nil {
			return nil, err
		}
	}
	if p, err = planning.Apply(ctx, attempt, request, noKubeAccess); err != nil {
		return nil, err
	}
	for _, action := range p.Actions {
		deploy.ShowUnknownVPC(action.Fields)
	}
	return p, nil
}
