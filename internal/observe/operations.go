package observe

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/plan"
)

// UpdateScope returns the scope under which EKS lists a resource's updates.
func (c *Cluster) UpdateScope(resource plan.Resource) cloud.UpdateScope {
	scope := cloud.UpdateScope{Cluster: c.Name}
	switch resource.Kind {
	case plan.ResourceNodeGroup:
		scope.NodeGroup = &resource.Name
	case plan.ResourceAddon:
		scope.Addon = &resource.Name
	default: // The scope is the cluster itself.
	}
	return scope
}

// OperationOf converts an EKS update of a resource.
func OperationOf(resource plan.Resource, update types.Update) plan.Operation {
	op := plan.Operation{Resource: resource, UpdateID: aws.ToString(update.Id), Type: string(update.Type)}
	for _, param := range update.Params {
		switch param.Type {
		case types.UpdateParamTypeVersion, types.UpdateParamTypeAddonVersion:
			op.Version = aws.ToString(param.Value)
		case types.UpdateParamTypeLaunchTemplateVersion:
			op.TemplateVersion = aws.ToString(param.Value)
		default: // No other parameter is a version.
		}
	}
	return op
}

// ListRunningUpdates lists a resource's unfinished updates.
func (c *Cluster) ListRunningUpdates(ctx context.Context, resource plan.Resource) ([]plan.Operation, error) {
	updates, err := c.AWS.Updates(ctx, c.UpdateScope(resource))
	if cloud.IsNotFound(err) {
		return nil, nil
	}
	var running []plan.Operation
	for _, update := range updates {
		if !cloud.IsUpdateFinished(&update) {
			running = append(running, OperationOf(resource, update))
		}
	}
	return running, err
}

// ListOperations lists every EKS operation in progress on the cluster. Fargate profiles are optional, since an upgrade does
// not need them and may lack the permission.
func (c *Cluster) ListOperations(ctx context.Context, withProfiles bool) ([]plan.Operation, error) {
	live, err := c.readResourcesAndOperations(ctx)
	if err == nil && withProfiles {
		err = c.readProfiles(ctx, &live)
	}
	return live.Running, err
}

func (c *Cluster) readProfiles(ctx context.Context, live *plan.Live) error {
	profiles, err := c.AWS.FargateProfiles(ctx, c.Name)
	live.FargateProfiles = convertAll(profiles, FargateProfileOf)
	for _, profile := range live.FargateProfiles {
		if isTransitional(profile.Status) {
			live.Running = append(live.Running, plan.Operation{Resource: plan.Resource{Kind: plan.ResourceFargateProfile, Name: profile.ID}, Type: profile.Status})
		}
	}
	return err
}

// readResourcesAndOperations reads updates, since a status lags its update, and statuses, since a creation has no update.
// Updates come first, so that one that ends in between is counted twice, which is harmless, rather than missed.
func (c *Cluster) readResourcesAndOperations(ctx context.Context) (plan.Live, error) {
	running, err := c.listAllRunningUpdates(ctx)
	if err != nil {
		return plan.Live{}, err
	}
	state, err := c.readResources(ctx)
	state.Running = running
	note := func(part plan.ResourceKind, name, status string) {
		op := plan.Operation{Resource: plan.Resource{Kind: part, Name: name}, Type: status}
		if isTransitional(status) && !slices.ContainsFunc(running, func(o plan.Operation) bool { return o.Resource == op.Resource }) {
			state.Running = append(state.Running, op)
		}
	}
	note(plan.ResourceControlPlane, "", state.Cluster.Status)
	for _, group := range state.NodeGroups {
		note(plan.ResourceNodeGroup, group.Name, group.Status)
	}
	for _, addon := range state.Addons {
		note(plan.ResourceAddon, addon.Name, addon.Status)
	}
	return state, err
}

func (c *Cluster) listAllRunningUpdates(ctx context.Context) ([]plan.Operation, error) {
	groups, err := c.AWS.NodeGroupNames(ctx, c.Name)
	if err != nil {
		return nil, err
	}
	addons, err := c.AWS.AddonNames(ctx, c.Name)
	if err != nil {
		return nil, err
	}
	resources := []plan.Resource{{Kind: plan.ResourceControlPlane}}
	for _, name := range groups {
		resources = append(resources, plan.Resource{Kind: plan.ResourceNodeGroup, Name: name})
	}
	for _, name := range addons {
		resources = append(resources, plan.Resource{Kind: plan.ResourceAddon, Name: name})
	}
	var running []plan.Operation
	for _, resource := range resources {
		updates, err := c.ListRunningUpdates(ctx, resource)
		if err != nil {
			return nil, err
		}
		running = append(running, updates...)
	}
	return running, nil
}

func isTransitional(status string) bool {
	return status == "CREATING" || status == "UPDATING" || status == "DELETING" || status == "PENDING"
}
