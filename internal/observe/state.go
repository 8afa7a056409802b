package observe

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// ReadState reads the cluster, its node groups, add-ons and nodes.
func (c *Cluster) ReadState(ctx context.Context) (plan.State, error) {
	live, err := c.readResources(ctx)
	if err == nil {
		live.Nodes, err = c.ListNodes(ctx, "")
	}
	return live.State, err
}

// ReadUpgradeState reads the state, with the running operations, the compute details and the versions that EKS offers.
func (c *Cluster) ReadUpgradeState(ctx context.Context, options api.UpgradeOptions) (plan.State, error) {
	live, err := c.readResourcesAndOperations(ctx)
	if err == nil {
		live.Nodes, err = c.ListNodes(ctx, "")
	}
	if err == nil {
		err = c.ReadCompute(ctx, &live.State, options)
	}
	if err == nil {
		err = c.ReadAvailableVersions(ctx, &live.State)
	}
	return live.State, err
}

// ReadAvailableVersions adds to state the supported Kubernetes versions, and the builds of its add-ons
// and of those in more.
func (c *Cluster) ReadAvailableVersions(ctx context.Context, state *plan.State, more ...string) (err error) {
	if err := c.readSupportedVersions(ctx, state); err != nil {
		return err
	}
	state.AddonBuilds = map[string][]plan.AddonBuild{}
	for _, name := range slices.Concat(plan.IDs(state.Addons), more) {
		if _, read := state.AddonBuilds[name]; !read {
			if state.AddonBuilds[name], err = c.listAddonBuilds(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Cluster) readResources(ctx context.Context) (plan.Live, error) {
	described, err := c.Describe(ctx)
	if err != nil {
		return plan.Live{}, err
	}
	groups, err := c.AWS.NodeGroups(ctx, c.Name)
	if err != nil {
		return plan.Live{}, err
	}
	addons, err := c.AWS.Addons(ctx, c.Name)
	return liveOf(described, groups, addons), err
}

func liveOf(cluster *types.Cluster, groups []types.Nodegroup, addons []types.Addon) plan.Live {
	live := plan.Live{Exists: true, Cluster: ClusterOf(*cluster), Issuer: IssuerOf(cluster)}
	live.State = plan.State{
		Identity:     IdentityOf(cluster),
		Version:      api.MinorOf(aws.ToString(cluster.Version)),
		NodeGroups:   convertAll(groups, NodeGroupOf),
		Addons:       convertAll(addons, AddonOf),
		StandardOnly: live.Cluster.Spec.UpgradePolicy.SupportType == types.SupportTypeStandard,
	}
	live.Past.AddonsModified = map[string]time.Time{}
	for _, addon := range addons {
		live.Past.AddonsModified[aws.ToString(addon.AddonName)] = aws.ToTime(addon.ModifiedAt)
	}
	return live
}

func (c *Cluster) readSupportedVersions(ctx context.Context, state *plan.State) error {
	calendar, err := c.AWS.ClusterVersions(ctx)
	for _, row := range calendar {
		v := api.MinorOf(aws.ToString(row.ClusterVersion))
		if row.VersionStatus != types.VersionStatusUnsupported {
			state.Supported = append(state.Supported, v)
		}
		if row.DefaultVersion {
			state.Default = v
		}
		if row.VersionStatus == types.VersionStatusExtendedSupport {
			state.Extended = append(state.Extended, v)
		}
	}
	return err
}

func (c *Cluster) listAddonBuilds(ctx context.Context, addon string) ([]plan.AddonBuild, error) {
	versions, err := c.AWS.AddonVersions(ctx, addon)
	var builds []plan.AddonBuild
	for _, version := range versions {
		build := plan.AddonBuild{Version: aws.ToString(version.AddonVersion)}
		for _, fit := range version.Compatibilities {
			v := api.MinorOf(aws.ToString(fit.ClusterVersion))
			build.RunsOn = append(build.RunsOn, v)
			if fit.DefaultVersion {
				build.DefaultFor = append(build.DefaultFor, v)
			}
		}
		builds = append(builds, build)
	}
	return builds, err
}
