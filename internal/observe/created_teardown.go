package observe

import (
	"context"
	"slices"
	"sync"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/cleanup/sweep"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/network"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/roles"
	"github.com/eksflow/eksflow/workflows/api"
)

// iamTimeout bounds a first call to IAM, to which a worker in a private network may have no route.
const iamTimeout = 20 * time.Second

// readCreated adds what eksflow created around the cluster. A worker that never creates such things need not be
// allowed to list them, so a denial counts only where there is a sign of them.
func (c *Cluster) readCreated(ctx context.Context, r *teardown.State) error {
	listOthers := sync.OnceValues(func() ([]aws.OtherCluster, error) { return c.AWS.OtherClusters(ctx, c.Name, true) })
	if err := c.readCreatedNetwork(ctx, r, listOthers); err != nil {
		return err
	}
	if err := c.readCreatedRoles(ctx, r); err != nil {
		return err
	}
	templates, err := c.AWS.CreatedTemplates(ctx, c.Name)
	if err != nil && !aws.IsDenied(err) {
		return err
	}
	if len(r.IAM.Roles)+len(templates) == 0 {
		return nil
	}
	others, err := listOthers()
	if err != nil {
		return err
	}
	r.Templates = map[string]string{}
	for _, id := range templates {
		r.Templates[id] = aws.UserAmong(others, id)
	}
	return c.readRoleUsers(ctx, r.IAM.Roles, others)
}

// clusterLister lists the region's other clusters. That takes a call or more for each, so it is done only if needed.
type clusterLister func() ([]aws.OtherCluster, error)

func (c *Cluster) readCreatedNetwork(ctx context.Context, r *teardown.State, listOthers clusterLister) error {
	own := teardown.OwnResources{Cluster: c.Name, NodeGroups: plan.IDs(r.NodeGroups)}
	if len(r.FargateProfiles) > 0 && c.described.ResourcesVpcConfig != nil {
		own.FargateGroup = awssdk.ToString(c.described.ResourcesVpcConfig.ClusterSecurityGroupId)
	}
	var err error
	if r.Network, err = network.Read(ctx, c.AWS, c.Name); err == nil {
		r.Tenants, err = c.readTenants(ctx, r.Network, own, listOthers)
	}
	if !aws.IsDenied(err) {
		return err
	}
	subnets, subnetsErr := network.OwnSubnets(ctx, c.AWS, c.Name)
	if subnetsErr != nil && !aws.IsDenied(subnetsErr) {
		return subnetsErr
	}
	if len(r.Network.Parts)+len(subnets) > 0 {
		r.Unread = append(r.Unread, aws.SummarizeError(err))
	}
	r.Network = plan.Network{}
	return nil
}

// ReadTenants returns what somebody else has put in each VPC of a deleted cluster's network.
func (c *Cluster) ReadTenants(ctx context.Context, n plan.Network) (map[string][]string, error) {
	return c.readTenants(ctx, n, teardown.OwnResources{Cluster: c.Name}, func() ([]aws.OtherCluster, error) {
		return c.AWS.OtherClusters(ctx, c.Name, false)
	})
}

func (c *Cluster) readTenants(
	ctx context.Context, n plan.Network, own teardown.OwnResources, listOthers clusterLister,
) (map[string][]string, error) {
	vpcs := n.Of(api.AWSVPC)
	if len(vpcs) == 0 {
		return nil, nil
	}
	others, err := listOthers()
	if err != nil {
		return nil, err
	}
	tenants := map[string][]string{}
	for _, vpc := range vpcs {
		for _, other := range others {
			if other.VPC == vpc.ID {
				tenants[vpc.ID] = append(tenants[vpc.ID], "cluster "+other.Name)
			}
		}
		resources, err := sweep.VPCResources(ctx, c.AWS, vpc.ID)
		if err != nil {
			return nil, err
		}
		tenants[vpc.ID] = append(tenants[vpc.ID], teardown.Tenants(vpc.ID, own, n, resources)...)
	}
	return tenants, nil
}

func (c *Cluster) readCreatedRoles(ctx context.Context, r *teardown.State) error {
	client := roles.New(c.AWS, c.Name)
	if len(r.Network.Parts) == 0 && !slices.ContainsFunc(roleNames(r.Live), client.HasDefaultName) {
		if _, answered := c.isOwnRole(ctx, c.builtInRoleName(api.ClusterRole)); !answered {
			r.Unreachable = true
			return ctx.Err()
		}
	}
	listing, err := client.List(ctx)
	if err == nil {
		r.IAM.Roles, err = client.Read(ctx, listing, nil)
	}
	if err == nil {
		r.IAM.Providers, err = client.OwnProviders(ctx)
	}
	if !aws.IsDenied(err) {
		return err
	}
	if len(r.IAM.Roles) > 0 || c.hasSignOfRoles(ctx, r.Live) {
		r.Unread = append(r.Unread, aws.SummarizeError(err))
	}
	r.IAM = plan.IAM{}
	return nil
}

// roleNames returns the names of the roles that a cluster uses.
func roleNames(live plan.Live) (names []string) {
	file := api.Cluster{ClusterSettings: live.Cluster.Spec}
	for _, group := range live.NodeGroups {
		file.NodeGroups = append(file.NodeGroups, group.Spec)
	}
	for _, profile := range live.FargateProfiles {
		file.FargateProfiles = append(file.FargateProfiles, profile.Spec)
	}
	for _, identity := range live.PodIdentities {
		file.PodIdentities = append(file.PodIdentities, identity.Spec)
	}
	for _, addon := range live.Addons {
		file.Addons = append(file.Addons, addon.Spec)
	}
	for _, field := range spec.RoleFields(&file) {
		if _, name := plan.SplitRoleARN(*field.Value); name != "" {
			names = append(names, name)
		}
	}
	return plan.SortedUnique(names)
}

// hasSignOfRoles reports whether eksflow created one of the roles that the cluster uses or, for a cluster that is gone,
// a built-in one. It needs only iam:GetRole, and takes a failed read for no sign.
func (c *Cluster) hasSignOfRoles(ctx context.Context, live plan.Live) bool {
	names := roleNames(live)
	if !live.Exists {
		for _, name := range spec.BuiltInRoles {
			names = append(names, c.builtInRoleName(name))
		}
	}
	for _, name := range names {
		if owned, answered := c.isOwnRole(ctx, name); owned || !answered {
			return owned
		}
	}
	return false
}

func (c *Cluster) isOwnRole(ctx context.Context, name string) (owned, answered bool) {
	ctx, cancel := context.WithTimeout(ctx, iamTimeout)
	defer cancel()
	owned, err := roles.New(c.AWS, c.Name).IsOwned(ctx, name)
	return owned, err == nil || !aws.IsUnanswered(err)
}

func (c *Cluster) builtInRoleName(name string) string {
	return spec.RoleName(api.Cluster{Name: c.Name, Region: c.AWS.Region()}, api.Role{Name: name})
}
