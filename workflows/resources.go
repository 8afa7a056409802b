package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

func createNodeGroup(ctx workflow.Context, s step, want plan.NewNodeGroup) error {
	return s.write(ctx, AWSWrite, s.run.timeouts.NodeGroup, act.CreateNodeGroup, nil, want)
}

func deleteResource(ctx workflow.Context, s step, removal plan.DeleteIntent) error {
	b := s.run.timeouts
	timeout := map[plan.ResourceKind]spec.Bound{
		plan.ResourceCluster: b.ControlPlane, plan.ResourceNodeGroup: b.NodeGroup, plan.ResourceFargateProfile: b.Fargate,
		plan.ResourceAddon: b.Addon, plan.ResourceCapability: b.Addon,
	}[removal.Kind]
	return s.write(ctx, AWSWrite, timeout, act.DeleteResource, nil, removal, (*spec.Mapping)(nil))
}
