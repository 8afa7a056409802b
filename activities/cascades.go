package activities

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/cleanup"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
)

// cascade lists what goes, inside the cluster, with an add-on or with a node group's nodes.
func (t *attempt) cascade(ctx context.Context, resource plan.Resource) (deletions []guard.Deletion, err error) {
	client, err := t.Kube(ctx)
	if err != nil {
		return nil, err
	}
	switch resource.Part {
	case plan.AddonPart:
		deletions, err = client.AddonDeletions(ctx, resource.Name)
	case plan.NodeGroupPart:
		deletions, err = cleanup.LostWithNodes(ctx, client, labels.Set{kube.NodeGroupLabel: resource.Name})
	}
	for i := range deletions {
		deletions[i].Via = resource.String()
	}
	return deletions, err
}

// planWithCascades plans an apply, and again with what its deletions take along.
func (t *attempt) planWithCascades(ctx context.Context, request plan.ApplyRequest, live plan.Live) (*plan.Plan, error) {
	p, err := plan.ForApply(request, live)
	if err != nil || live.Blind || len(p.Cascading()) == 0 {
		return p, err
	}
	live.Cascades = map[plan.Resource][]guard.Deletion{}
	for _, resource := range p.Cascading() {
		if live.Cascades[resource], err = t.cascade(ctx, resource); err != nil {
			return nil, err
		}
	}
	return plan.ForApply(request, live)
}

// CheckCascade holds what would go with a resource to the approved plan. EKS does those deletes, so no transport sees them.
func (a *Activities) CheckCascade(ctx context.Context, call Call, resource plan.Resource) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		deletions, err := t.cascade(ctx, resource)
		if err != nil {
			return err
		}
		own := guard.Deletion{Ref: guard.InAWS(resource.Part, resource.Name)}
		return guard.Check(ctx, guard.Request{Deletions: append([]guard.Deletion{own}, deletions...)})
	})
}
