package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

func deleteResource(ctx workflow.Context, s run.Step, removal plan.DeleteIntent) error {
	b := s.Run.Timeouts
	timeout := map[api.ResourceKind]spec.Timeout{
		api.ResourceCluster: b.ControlPlane, api.ResourceNodeGroup: b.NodeGroup, api.ResourceFargateProfile: b.Fargate,
		api.ResourceAddon: b.Addon, api.ResourceCapability: b.Addon,
	}[removal.Kind]
	return s.Write(ctx, run.AWSWrite, timeout, run.Act.DeleteResource, nil, removal, (*api.Mapping)(nil))
}
