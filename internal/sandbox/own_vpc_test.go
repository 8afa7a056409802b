package sandbox_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func (a *emptyAccount) createCluster(name string, role *string, subnets ...string) error {
	return failure(a.eks.CreateCluster(a.ctx, &eks.CreateClusterInput{
		Name: &name, Version: new("1.34"), RoleArn: role,
		ResourcesVpcConfig: &types.VpcConfigRequest{SubnetIds: subnets},
		AccessConfig:       &types.CreateAccessConfigRequest{AuthenticationMode: types.AuthenticationModeApi},
	}))
}

func TestCreateClusterChecksItsRoleAndSubnets(t *testing.T) {
	a := newEmptyAccount(t)
	vpc, role := a.createVPC(), a.createRole("cluster", "eks", "AmazonEKSClusterPolicy")
	first, second := *a.createSubnet(vpc, "us-west-2a"), *a.createSubnet(vpc, "us-west-2b")
	refuses := func(text string, role *string, subnets ...string) {
		t.Helper()
		requireAPIError(t, a.createCluster("refused", role, subnets...), "InvalidParameterException", text)
	}
	refuses("does not exist", new(*role+"-mistyped"), first, second)
	refuses("[eks.amazonaws.com] were not found", a.createRole("node", "ec2"), first, second)
	refuses("AmazonEKSClusterPolicy", a.createRole("bare", "eks"), first, second)
	refuses("'subnet-a' does not exist", role, first, "subnet-a")
	refuses("two different AZs", role, first, *a.createSubnet(vpc, "us-west-2a"))
	refuses("must belong to the VPC", role, first, *a.createSubnet(a.createVPC(), "us-west-2b"))
	a.setBehavior(scenario.Behavior{RolePropagation: duration(time.Hour)})
	refuses("could not be assumed because it does not exist", role, first, second)

	a.setBehavior(scenario.Behavior{})
	a.config.Region = "us-east-1"
	a.ec2, a.eks = ec2.NewFromConfig(a.config), eks.NewFromConfig(a.config)
	vpc = a.createVPC()
	err := a.createCluster("refused", role, *a.createSubnet(vpc, "us-east-1a"), *a.createSubnet(vpc, "us-east-1e"))
	requireAPIError(t, err, "UnsupportedAvailabilityZoneException", "us-east-1e")
}

// ownVPC is a cluster in an empty account, with one subnet of each kind.
type ownVPC struct {
	*emptyAccount
	name, vpc, public, private, isolated *string
}

// createGroup returns a new node group once its creation has ended.
func (c ownVPC) createGroup(name string, role, subnet *string) (group *types.Nodegroup, err error) {
	_, err = c.eks.CreateNodegroup(c.ctx, &eks.CreateNodegroupInput{
		ClusterName: c.name, NodegroupName: &name, NodeRole: role, Subnets: []string{*subnet},
	})
	if err == nil {
		waitFor(c.t, "the group", func() bool {
			in := &eks.DescribeNodegroupInput{ClusterName: c.name, NodegroupName: &name}
			group = must(c.eks.DescribeNodegroup(c.ctx, in))(c.t).Nodegroup
			return group.Status != types.NodegroupStatusCreating
		})
	}
	return group, err
}

func (c ownVPC) interfacesIn(subnet *string) []ec2types.NetworkInterface {
	in := &ec2.DescribeNetworkInterfacesInput{Filters: ec2Filter("subnet-id", *subnet)}
	return must(c.ec2.DescribeNetworkInterfaces(c.ctx, in))(c.t).NetworkInterfaces
}

func TestAClusterInAVPCOfItsOwn(t *testing.T) {
	a := newEmptyAccount(t)
	ctx, vpc := a.ctx, a.createVPC()
	c := ownVPC{
		a, new("own-vpc"), vpc,
		a.createSubnet(vpc, "us-west-2a"), a.createSubnet(vpc, "us-west-2d"), a.createSubnet(vpc, "us-west-2b"),
	}
	a.createTable(vpc, ec2.CreateRouteInput{GatewayId: a.attachGateway(vpc)}, c.public)
	a.createTable(vpc, ec2.CreateRouteInput{NatGatewayId: a.createNAT(c.public, a.allocateAddress())}, c.private)
	removeOnCleanup(t, *c.name)
	role := a.createRole("cluster", "eks", "AmazonEKSClusterPolicy")
	require.NoError(t, a.createCluster(*c.name, role, *c.private, *c.isolated))
	var cluster *types.Cluster
	waitFor(t, "the cluster", func() bool {
		cluster = must(a.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: c.name}))(t).Cluster
		return cluster.Status == types.ClusterStatusActive
	})
	require.Equal(t, vpc, cluster.ResourcesVpcConfig.VpcId)
	require.NotEqual(t, *describeCluster(t, sharedCluster).Identity.Oidc.Issuer, *cluster.Identity.Oidc.Issuer)
	own := c.interfacesIn(c.isolated)[0]
	require.Equal(t, "Amazon EKS own-vpc", *own.Description)
	require.Equal(t, cluster.ResourcesVpcConfig.ClusterSecurityGroupId, own.Groups[0].GroupId)

	c.checkRefusals(role)
	c.checkNodeGroups()
	c.checkAddonIdentities()
	c.checkLoadBalancer()

	deleteSubnet := &ec2.DeleteSubnetInput{SubnetId: c.private}
	requireAPIError(t, failure(a.ec2.DeleteSubnet(ctx, deleteSubnet)), "DependencyViolation", "")
	groups := &eks.ListNodegroupsInput{ClusterName: c.name}
	for _, name := range must(a.eks.ListNodegroups(ctx, groups))(t).Nodegroups {
		must(a.eks.DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: c.name, NodegroupName: &name}))(t)
	}
	waitFor(t, "the groups to go", func() bool {
		return len(must(a.eks.ListNodegroups(ctx, groups))(t).Nodegroups) == 0
	})
	require.Empty(t, must(a.iam.ListInstanceProfiles(ctx, nil))(t).InstanceProfiles)
	must(a.eks.DeleteCluster(ctx, &eks.DeleteClusterInput{Name: c.name}))(t)
	waitFor(t, "the cluster to go", func() bool { return len(must(a.eks.ListClusters(ctx, nil))(t).Clusters) == 0 })
	must(a.ec2.DeleteSubnet(ctx, deleteSubnet))(t)
	requireAPIError(t, failure(a.ec2.DescribeSecurityGroups(ctx,
		&ec2.DescribeSecurityGroupsInput{GroupIds: []string{*own.Groups[0].GroupId}})), "InvalidGroup.NotFound", "")
}

func (c ownVPC) checkRefusals(clusterRole *string) {
	ctx, missing := c.ctx, new(*clusterRole+"-mistyped")
	profile := func(role, subnet *string) error {
		return failure(c.eks.CreateFargateProfile(ctx, &eks.CreateFargateProfileInput{
			ClusterName: c.name, FargateProfileName: new("web"), PodExecutionRoleArn: role, Subnets: []string{*subnet},
			Selectors: []types.FargateProfileSelector{{Namespace: new("web")}},
		}))
	}
	identity := func(role *string) error {
		return failure(c.eks.CreatePodIdentityAssociation(ctx, &eks.CreatePodIdentityAssociationInput{
			ClusterName: c.name, Namespace: new("web"), ServiceAccount: new("web"), RoleArn: role,
		}))
	}
	for text, err := range map[string]error{
		"is not a private subnet":             profile(c.createRole("fargate", "eks-fargate-pods"), c.public),
		"Misconfigured PodExecutionRole":      profile(clusterRole, c.private),
		"Role provided in the request":        identity(missing),
		"Trust policy of the role":            identity(clusterRole),
		"[ec2.amazonaws.com] were not found":  failure(c.createGroup("web", clusterRole, c.private)),
		"doesn't have the Amazon EKS Managed": failure(c.createGroup("web", c.createRole("bare", "ec2"), c.private)),
		"invalid principal": failure(c.eks.CreateAccessEntry(ctx,
			&eks.CreateAccessEntryInput{ClusterName: c.name, PrincipalArn: missing})),
		"must belong to the VPC": failure(c.eks.UpdateClusterConfig(ctx, &eks.UpdateClusterConfigInput{
			Name: c.name, ResourcesVpcConfig: &types.VpcConfigRequest{
				SubnetIds: []string{*c.private, *c.createSubnet(c.createVPC(), "us-west-2a")},
			},
		})),
	} {
		requireAPIError(c.t, err, "InvalidParameterException", text)
	}
}

func (c ownVPC) checkNodeGroups() {
	t, base := c.t, []string{"AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly"}
	role := c.createRole("node", "ec2", append(base, "AmazonEKS_CNI_Policy")...)
	require.Equal(t, types.NodegroupStatusActive, must(c.createGroup("web", role, c.private))(t).Status)
	nodes := must(adminKubeClient(t, *c.name).CoreV1().Nodes().List(c.ctx, metav1.ListOptions{}))(t).Items
	require.Equal(t, "us-west-2d", nodes[0].Labels[corev1.LabelTopologyZone])
	require.Len(t, c.interfacesIn(c.private), 1+len(nodes))
	require.Len(t, must(c.iam.ListInstanceProfiles(c.ctx, nil))(t).InstanceProfiles, 1)

	withoutCNI := c.createRole("no-cni", "ec2", base...)
	require.NoError(t, testSandbox.SetBehavior(c.ctx, *c.name, scenario.Behavior{DrainTimeout: duration(0)}))
	for text, group := range map[string]*types.Nodegroup{
		"assign public IP addresses": must(c.createGroup("public", role, c.public))(t),
		"failed to join":             must(c.createGroup("isolated", role, c.isolated))(t),
		"Unhealthy nodes":            must(c.createGroup("no-cni", withoutCNI, c.private))(t),
	} {
		require.Equal(t, types.NodegroupStatusCreateFailed, group.Status, text)
		require.Contains(t, *group.Health.Issues[0].Message, text)
	}
}

func (c ownVPC) checkAddonIdentities() {
	t, ctx, name := c.t, c.ctx, new("aws-ebs-csi-driver")
	first, second := c.createRole("first", "pods.eks"), c.createRole("second", "pods.eks")
	with := func(role *string) []types.AddonPodIdentityAssociations {
		return []types.AddonPodIdentityAssociations{{ServiceAccount: new("ebs-csi-controller-sa"), RoleArn: role}}
	}
	list := func() []types.PodIdentityAssociationSummary {
		in := &eks.ListPodIdentityAssociationsInput{ClusterName: c.name}
		return must(c.eks.ListPodIdentityAssociations(ctx, in))(t).Associations
	}
	var addon *types.Addon
	waitUntilActive := func() {
		waitFor(t, "the add-on", func() bool {
			in := &eks.DescribeAddonInput{ClusterName: c.name, AddonName: name}
			addon = must(c.eks.DescribeAddon(ctx, in))(t).Addon
			return addon.Status == types.AddonStatusActive
		})
	}
	update := func(associations []types.AddonPodIdentityAssociations) {
		change := &eks.UpdateAddonInput{ClusterName: c.name, AddonName: name, PodIdentityAssociations: associations}
		id := must(c.eks.UpdateAddon(ctx, change))(t).Update.Id
		waitFor(t, "the update", func() bool {
			in := &eks.DescribeUpdateInput{Name: c.name, AddonName: name, UpdateId: id}
			return must(c.eks.DescribeUpdate(ctx, in))(t).Update.Status == types.UpdateStatusSuccessful
		})
	}
	create := &eks.CreateAddonInput{
		ClusterName: c.name, AddonName: new("coredns"), PodIdentityAssociations: with(first),
	}
	requireAPIError(t, failure(c.eks.CreateAddon(ctx, create)), "InvalidParameterException", "not supported")
	create.AddonName = name
	must(c.eks.CreateAddon(ctx, create))(t)
	waitUntilActive()
	owned := list()[0]
	require.Equal(t, addon.AddonArn, owned.OwnerArn)
	require.Equal(t, []string{*owned.AssociationArn}, addon.PodIdentityAssociations)
	requireAPIError(t, failure(c.eks.DeletePodIdentityAssociation(ctx, &eks.DeletePodIdentityAssociationInput{
		ClusterName: c.name, AssociationId: owned.AssociationId,
	})), "InvalidRequestException", "owned by the add-on")

	update(with(second))
	update(nil)
	require.Equal(t, second, must(c.eks.DescribePodIdentityAssociation(ctx, &eks.DescribePodIdentityAssociationInput{
		ClusterName: c.name, AssociationId: owned.AssociationId,
	}))(t).Association.RoleArn)
	update([]types.AddonPodIdentityAssociations{})
	require.Empty(t, list())
	update(with(first))
	require.Len(t, list(), 1)
	must(c.eks.DeleteAddon(ctx, &eks.DeleteAddonInput{ClusterName: c.name, AddonName: name}))(t)
	waitFor(t, "the association to go", func() bool { return len(list()) == 0 })
}

func (c ownVPC) checkLoadBalancer() {
	t, ctx := c.t, c.ctx
	must(c.ec2.CreateTags(ctx, &ec2.CreateTagsInput{
		Resources: []string{*c.public}, Tags: []ec2types.Tag{{Key: new("kubernetes.io/role/elb"), Value: new("1")}},
	}))(t)
	services := adminKubeClient(t, *c.name).CoreV1().Services("default")
	must(services.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Name: "web", Annotations: map[string]string{"sandbox.eksflow.io/classic": "true"},
		},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{}))(t)
	waitFor(t, "its interface beside the NAT gateway's", func() bool { return len(c.interfacesIn(c.public)) == 2 })
	balancers := must(elb.NewFromConfig(c.config).DescribeLoadBalancers(ctx, nil))(t).LoadBalancerDescriptions
	require.Equal(t, c.vpc, balancers[0].VPCId)
}
