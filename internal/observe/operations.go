package observe

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/plan"
)

// Scope is where EKS keeps a resource's updates.
func (c *Cluster) Scope(resource plan.Resource) cloud.UpdateScope {
	scope := cloud.UpdateScope{Cluster: c.Name}
	switch resource.Part {
	case plan.NodeGroupPart:
		scope.NodeGroup = &resource.Name
	case plan.AddonPart:
		scope.Addon = &resource.Name
	}
	return scope
}

// OperationOf says what an update does.
func OperationOf(resource plan.Resource, update types.Update) plan.Operation {
	op := plan.Operation{Resource: resource, UpdateID: aws.ToString(update.Id), Type: string(update.Type)}
	for _, param := range update.Params {
		switch param.Type {
		case types.UpdateParamTypeVersion, types.UpdateParamTypeAddonVersion:
			op.Version = aws.ToString(param.Value)
		case types.UpdateParamTypeLaunchTemplateVersion:
			op.TemplateVersion = aws.ToString(param.Value)
		}
	}
	return op
}

// RunningOn lists a resource's unfinished updates.
func (c *Cluster) RunningOn(ctx context.Context, resource plan.Resource) ([]plan.Operation, error) {
	updates, err := c.AWS.Updates(ctx, c.Scope(resource))
	if cloud.IsNotFound(err) {
		return nil, nil
	}
	var running []plan.Operation
	for _, update := range updates {
		if !cloud.Finished(&update) {
			running = append(running, OperationOf(resource, update))
		}
	}
	return running, err
}

// Running lists all that EKS is doing to the cluster. A status lags its update,
// and a creation has no update, so this asks for both.
func (c *Cluster) Running(ctx context.Context) ([]plan.Operation, error) {
	state, err := c.resources(ctx)
	if err != nil {
		return nil, err
	}
	return c.runningIn(ctx, state)
}

func (c *Cluster) runningIn(ctx context.Context, state plan.State) ([]plan.Operation, error) {
	candidates := []plan.Operation{{Resource: plan.Resource{Part: plan.ControlPlanePart}, Type: state.Status}}
	for _, group := range state.NodeGroups {
		candidates = append(candidates, plan.Operation{Resource: plan.Resource{Part: plan.NodeGroupPart, Name: group.Name}, Type: group.Status})
	}
	for _, addon := range state.Addons {
		candidates = append(candidates, plan.Operation{Resource: plan.Resource{Part: plan.AddonPart, Name: addon.Name}, Type: addon.Status})
	}
	var running []plan.Operation
	for _, candidate := range candidates {
		updates, err := c.RunningOn(ctx, candidate.Resource)
		if err != nil {
			return nil, err
		}
		running = append(running, updates...)
		if len(updates) == 0 && inTransit(candidate.Type) {
			running = append(running, candidate)
		}
	}
	return running, nil
}

func inTransit(status string) bool {
	return status == "CREATING" || status == "UPDATING" || status == "DELETING" || status == "PENDING"
}
