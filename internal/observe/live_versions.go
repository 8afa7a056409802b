package observe

import (
	"cmp"
	"context"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// ownVersionPrefix begins the description of every launch template version that eksflow makes.
const ownVersionPrefix = "eksflow: "

// ReadLiveVersions reads the cluster's versions from AWS alone. It refuses a cluster in mid-update, since AWS then
// reports some versions from before the update and some from after.
func (c *Cluster) ReadLiveVersions(ctx context.Context) (api.LiveVersions, error) {
	live := api.LiveVersions{Name: c.Name}
	// Updates come first, so that one that ends in between is refused rather than read too early.
	running, _, err := c.listAllUpdates(ctx)
	if err != nil {
		return live, err
	}
	if len(running) > 0 {
		return live, c.midUpdateError(running[0])
	}
	described, err := c.Describe(ctx)
	if err != nil {
		return live, err
	}
	if err := c.requireSettled(api.ResourceControlPlane, "", string(described.Status)); err != nil {
		return live, err
	}
	if described.Status == types.ClusterStatusFailed {
		return live, problem.New(problem.Refused, "cluster %s is FAILED, so it has no versions to keep", c.Name)
	}
	live.Version = api.MinorOf(awssdk.ToString(described.Version))
	if live.Addons, err = c.readLiveAddons(ctx); err != nil {
		return live, err
	}
	if live.NodeGroups, err = c.readLiveNodeGroups(ctx); err != nil {
		return live, err
	}
	live.ScalingGroups, err = c.readLiveScalingGroups(ctx)
	return live, err
}

func (c *Cluster) midUpdateError(op api.Operation) error {
	return problem.New(problem.Refused, "cluster %s is in mid-update; wait for %s, and try again", c.Name, op)
}

// requireSettled refuses a resource that is being created, updated or deleted.
func (c *Cluster) requireSettled(kind api.ResourceKind, name, status string) error {
	if isTransitional(status) {
		return c.midUpdateError(api.Operation{Resource: api.Resource{Kind: kind, Name: name}, Type: status})
	}
	return nil
}

func (c *Cluster) readLiveAddons(ctx context.Context) ([]api.LiveAddon, error) {
	described, err := c.AWS.Addons(ctx, c.Name)
	if err != nil {
		return nil, err
	}
	addons := []api.LiveAddon{}
	for _, a := range described {
		addon := api.LiveAddon{
			Name: awssdk.ToString(a.AddonName), Status: a.Status, Version: awssdk.ToString(a.AddonVersion),
		}
		if err := c.requireSettled(api.ResourceAddon, addon.Name, string(a.Status)); err != nil {
			return nil, err
		}
		addons = append(addons, addon)
	}
	return addons, nil
}

func (c *Cluster) readLiveNodeGroups(ctx context.Context) ([]api.LiveNodeGroup, error) {
	described, err := c.AWS.NodeGroups(ctx, c.Name)
	if err != nil {
		return nil, err
	}
	groups := []api.LiveNodeGroup{}
	for _, g := range described {
		group := api.LiveNodeGroup{Name: awssdk.ToString(g.NodegroupName), Status: g.Status, AMIType: g.AmiType}
		if err := c.requireSettled(api.ResourceNodeGroup, group.Name, string(g.Status)); err != nil {
			return nil, err
		}
		if named := g.LaunchTemplate; named != nil {
			if group.LaunchTemplate, err = c.readLiveTemplate(ctx, named.Id, named.Version); err != nil {
				return nil, err
			}
		}
		switch release := awssdk.ToString(g.ReleaseVersion); {
		case g.AmiType != types.AMITypesCustom:
			group.Version, group.ReleaseVersion = api.MinorOf(awssdk.ToString(g.Version)), release
		case group.LaunchTemplate != nil:
			// EKS gives a custom AMI's ID as the release, even once the template is gone.
			group.LaunchTemplate.ImageID = cmp.Or(group.LaunchTemplate.ImageID, release)
		}
		groups = append(groups, group)
	}
	return groups, nil
}

func (c *Cluster) readLiveScalingGroups(ctx context.Context) ([]api.LiveScalingGroup, error) {
	described, err := c.AWS.TaggedScalingGroups(ctx, c.Name)
	if err != nil {
		return nil, err
	}
	groups := []api.LiveScalingGroup{}
	for _, g := range described {
		group := api.LiveScalingGroup{Name: awssdk.ToString(g.AutoScalingGroupName)}
		if g.Tag(SurgeTag) != "" || g.Tag(SuspendedTag) != "" {
			return nil, problem.New(problem.Refused,
				"cluster %s is in mid-update: the roll of Auto Scaling group %s is unfinished; "+
					"repeat the run that began it, and try again", c.Name, group.Name)
		}
		if named := g.Template(); named != nil {
			if group.LaunchTemplate, err = c.readLiveTemplate(ctx, named.LaunchTemplateId, named.Version); err != nil {
				return nil, err
			}
		}
		groups = append(groups, group)
	}
	slices.SortFunc(groups, func(a, b api.LiveScalingGroup) int { return cmp.Compare(a.Name, b.Name) })
	return groups, nil
}

// readLiveTemplate reads the launch template version that a group names. Of a deleted one it returns only that name.
func (c *Cluster) readLiveTemplate(ctx context.Context, id, version *string) (*api.LiveTemplate, error) {
	live := &api.LiveTemplate{ID: awssdk.ToString(id), Version: cmp.Or(awssdk.ToString(version), "$Default")}
	used, err := c.AWS.LaunchTemplate(ctx, live.ID, live.Version)
	if aws.IsTemplateGone(err) {
		return live, nil
	}
	if err != nil {
		return nil, err
	}
	live.ImageID = used.ImageID
	if strings.HasPrefix(used.Description, ownVersionPrefix) {
		live.Description = used.Description
	}
	standard, err := c.AWS.LaunchTemplate(ctx, live.ID, "$Default")
	if err != nil {
		return nil, err
	}
	latest, err := c.AWS.LaunchTemplate(ctx, live.ID, "$Latest")
	live.DefaultVersion, live.LatestVersion = standard.Version, latest.Version
	return live, err
}
