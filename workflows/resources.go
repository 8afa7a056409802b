package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

func (r *run) createNodeGroup(ctx workflow.Context, s step, want plan.NewGroup) error {
	return s.write(ctx, awsWrite, r.bounds.NodeGroup, act.CreateNodeGroup, nil, want)
}

func (r *run) remove(ctx workflow.Context, s step, removal plan.Removal) error {
	b := r.bounds
	bound := map[plan.Part]spec.Bound{
		plan.ClusterPart: b.ControlPlane, plan.NodeGroupPart: b.NodeGroup, plan.FargatePart: b.Fargate,
		plan.AddonPart: b.Addon, plan.CapabilityPart: b.Addon,
	}[removal.Part]
	return s.write(ctx, awsWrite, bound, act.Delete, nil, removal, (*spec.Mapping)(nil))
}
