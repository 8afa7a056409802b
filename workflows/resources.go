package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

func (r *run) createNodeGroup(ctx workflow.Context, s step, want plan.NewGroup) error {
	return s.write(ctx, AWSWrite, r.timeouts.NodeGroup, act.CreateNodeGroup, nil, want)
}

func (r *run) deleteResource(ctx workflow.Context, s step, removal plan.Removal) error {
	b := r.timeouts
	timeout := map[plan.Part]spec.Bound{
		plan.ClusterPart: b.ControlPlane, plan.NodeGroupPart: b.NodeGroup, plan.FargatePart: b.Fargate,
		plan.AddonPart: b.Addon, plan.CapabilityPart: b.Addon,
	}[removal.Part]
	return s.write(ctx, AWSWrite, timeout, act.DeleteResource, nil, removal, (*spec.Mapping)(nil))
}
