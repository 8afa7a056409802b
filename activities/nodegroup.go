package activities

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// CreateNodeGroup creates a managed node group, and waits for it to be ACTIVE and for its nodes to be Ready.
func (a *Activities) CreateNodeGroup(ctx context.Context, call Call, want plan.NewNodeGroup) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		group, err := attempt.AWS.NodeGroup(ctx, attempt.Name, want.Name)
		err = ensureCreated("node group "+want.Name, group, err, observe.NodeGroupOf, func() error {
			return nodes.CreateGroup(ctx, attempt, want)
		})
		if err != nil {
			return err
		}
		return nodes.CheckGroupReady(ctx, attempt, want.Name)
	})
}

// AwaitNodes waits until a managed node group has its desired number of Ready nodes.
func (a *Activities) AwaitNodes(ctx context.Context, call Call, name string) (Done, error) {
	return runNoResult(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return nodes.CheckGroupReady(ctx, attempt, name)
	})
}

// StartNodeGroupUpdate starts changing a node group's configuration, after it has set want's tags. It returns nil if
// the configuration does not differ.
func (a *Activities) StartNodeGroupUpdate(ctx context.Context, call Call, want api.NodeGroup) (*api.Operation, error) {
	resource := api.Resource{Kind: api.ResourceNodeGroup, Name: want.Name}
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*api.Operation, error) {
		return startUpdate(ctx, attempt, resource, matchType(types.UpdateTypeConfigUpdate),
			func() (*types.Update, error) {
				group, err := attempt.AWS.NodeGroup(ctx, attempt.Name, want.Name)
				if err != nil {
					return nil, err
				}
				have := observe.NodeGroupOf(*group).Spec.NodeConfig
				if len(plan.ConfigDiff(want.NodeConfig, have)) == 0 {
					return nil, nil
				}
				if len(want.Tags) > 0 {
					if err := attempt.AWS.TagEKSResource(ctx, *group.NodegroupArn, want.Tags); err != nil {
						return nil, err
					}
				}
				return attempt.AWS.UpdateNodeGroupConfig(ctx, attempt.Name, want.Name, have,
					plan.ConfigAfter(have, want.NodeConfig), attempt.RequestToken())
			})
	})
}

// CopyAttachments gives a successor's Auto Scaling group the old group's target groups, Classic Load Balancers and
// tags, and waits for the target groups to check a new node.
func (a *Activities) CopyAttachments(ctx context.Context, call Call, old plan.Retirement) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return nodes.CopyAttachments(ctx, attempt, old)
	})
}

// CordonNodeGroup cordons all of a managed node group's nodes, and returns the waves in which to drain them.
func (a *Activities) CordonNodeGroup(ctx context.Context, call Call, old plan.Retirement) ([]nodes.Wave, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) ([]nodes.Wave, error) {
		return nodes.CordonGroup(ctx, attempt, old)
	})
}

// SizeSuccessor returns the size that a successor must grow to before a wave is drained, or zero if it has enough
// capacity.
func (a *Activities) SizeSuccessor(ctx context.Context, call Call, request nodes.SuccessorRequest) (int32, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (int32, error) {
		return nodes.RequiredSize(ctx, attempt, request)
	})
}

// FinishDrain waits for a node group's drained nodes to leave their load balancers.
func (a *Activities) FinishDrain(ctx context.Context, call Call, group string) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return nodes.FinishDrain(ctx, attempt, group)
	})
}
