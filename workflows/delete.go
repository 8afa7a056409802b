package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

func deleteResource(ctx workflow.Context, s run.Step, removal plan.DeleteIntent) error {
	timeouts := s.Timeouts
	timeout := map[api.ResourceKind]spec.Timeout{
		api.ResourceCluster:        timeouts.ControlPlane,
		api.ResourceNodeGroup:      timeouts.NodeGroup,
		api.ResourceFargateProfile: timeouts.Fargate,
		api.ResourceAddon:          timeouts.Addon,
		api.ResourceCapability:     timeouts.Addon,
	}[removal.Kind]
	return s.Write(ctx, run.AWSWrite, timeout, acts.DeleteResource, nil, removal, (*api.AwsAuthMapping)(nil))
}
