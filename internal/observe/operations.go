package observe

import (
	"context"
	"slices"
	"strconv"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// UpdateScope returns the scope under which EKS lists a resource's updates.
func (c *Cluster) UpdateScope(resource api.Resource) aws.UpdateScope {
	scope := aws.UpdateScope{Cluster: c.Name}
	switch resource.Kind {
	case api.ResourceNodeGroup:
		scope.NodeGroup = &resource.Name
	case api.ResourceAddon:
		scope.Addon = &resource.Name
	default: // The scope is the cluster itself.
	}
	return scope
}

// OperationOf converts an EKS update of a resource.
func OperationOf(resource api.Resource, update types.Update) api.Operation {
	op := api.Operation{Resource: resource, UpdateID: awssdk.ToString(update.Id), Type: string(update.Type)}
	for _, param := range update.Params {
		switch param.Type {
		case types.UpdateParamTypeVersion, types.UpdateParamTypeAddonVersion:
			op.Version = awssdk.ToString(param.Value)
		case types.UpdateParamTypeLaunchTemplateVersion:
			op.TemplateVersion = awssdk.ToString(param.Value)
		case types.UpdateParamTypeReleaseVersion:
			op.ReleaseVersion = awssdk.ToString(param.Value)
		default: // No other parameter is a version.
		}
	}
	return op
}

// ListRunningUpdates lists a resource's unfinished updates.
func (c *Cluster) ListRunningUpdates(ctx context.Context, resource api.Resource) ([]api.Operation, error) {
	running, _, err := c.listUpdates(ctx, resource)
	return running, err
}

// listUpdates lists a resource's unfinished and finished updates.
func (c *Cluster) listUpdates(
	ctx context.Context, resource api.Resource,
) (running []api.Operation, past []plan.PastUpdate, err error) {
	updates, err := c.AWS.Updates(ctx, c.UpdateScope(resource))
	if aws.IsNotFound(err) {
		return nil, nil, nil
	}
	for _, update := range updates {
		if aws.IsUpdateFinished(&update) {
			past = append(past, pastUpdateOf(resource, update))
		} else {
			running = append(running, OperationOf(resource, update))
		}
	}
	return running, past, err
}

func pastUpdateOf(resource api.Resource, update types.Update) plan.PastUpdate {
	past := plan.PastUpdate{
		Operation: OperationOf(resource, update), CreatedAt: awssdk.ToTime(update.CreatedAt),
		Succeeded: update.Status == types.UpdateStatusSuccessful,
	}
	for _, param := range update.Params {
		n, _ := strconv.Atoi(awssdk.ToString(param.Value)) // Any other value leaves the surge unknown.
		switch {
		case n <= 0:
		case param.Type == types.UpdateParamTypeMaxUnavailable:
			past.Surge = api.Surge(n)
		case param.Type == types.UpdateParamTypeMaxUnavailablePercentage:
			past.Surge = api.SurgePercent(n)
		}
	}
	return past
}

// ListOperations lists every EKS operation in progress on the cluster. Fargate profiles are optional, since an upgrade
// does not need them and may lack the permission.
func (c *Cluster) ListOperations(ctx context.Context, withProfiles bool) ([]api.Operation, error) {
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
			live.Running = append(live.Running, api.Operation{
				Resource: api.Resource{Kind: api.ResourceFargateProfile, Name: profile.ID}, Type: profile.Status,
			})
		}
	}
	return err
}

// readResourcesAndOperations reads updates, since a status lags its update, and statuses, since a creation has no
// update. Updates come first, so that one that ends in between is counted twice, which is harmless, rather than missed.
func (c *Cluster) readResourcesAndOperations(ctx context.Context) (plan.Live, error) {
	running, past, err := c.listAllUpdates(ctx)
	if err != nil {
		return plan.Live{}, err
	}
	state, err := c.readResources(ctx)
	state.Running, state.Past.Updates = running, past
	note := func(kind api.ResourceKind, name, status string) {
		op := api.Operation{Resource: api.Resource{Kind: kind, Name: name}, Type: status}
		if isTransitional(status) && !slices.ContainsFunc(running, func(o api.Operation) bool {
			return o.Resource == op.Resource
		}) {
			state.Running = append(state.Running, op)
		}
	}
	note(api.ResourceControlPlane, "", state.Cluster.Status)
	for _, group := range state.NodeGroups {
		note(api.ResourceNodeGroup, group.ID, group.Status)
	}
	for _, addon := range state.Addons {
		note(api.ResourceAddon, addon.ID, addon.Status)
	}
	return state, err
}

// listAllUpdates lists the unfinished updates of the cluster and its resources, and the finished ones, oldest first.
func (c *Cluster) listAllUpdates(ctx context.Context) (running []api.Operation, past []plan.PastUpdate, err error) {
	groups, err := c.AWS.NodeGroupNames(ctx, c.Name)
	if err != nil {
		return nil, nil, err
	}
	addons, err := c.AWS.AddonNames(ctx, c.Name)
	if err != nil {
		return nil, nil, err
	}
	resources := []api.Resource{{Kind: api.ResourceControlPlane}}
	for _, name := range groups {
		resources = append(resources, api.Resource{Kind: api.ResourceNodeGroup, Name: name})
	}
	for _, name := range addons {
		resources = append(resources, api.Resource{Kind: api.ResourceAddon, Name: name})
	}
	for _, resource := range resources {
		unfinished, finished, err := c.listUpdates(ctx, resource)
		if err != nil {
			return nil, nil, err
		}
		running, past = append(running, unfinished...), append(past, finished...)
	}
	slices.SortStableFunc(past, func(a, b plan.PastUpdate) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return running, past, nil
}

func isTransitional(status string) bool {
	return status == "CREATING" || status == "UPDATING" || status == "DELETING" || status == "PENDING"
}
