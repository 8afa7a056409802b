package apply_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

const withGroup = "iam: {}\nnodeGroups: [{name: web, instanceTypes: [m5.large]}]\n"

func TestAnEmptyAccountsPlanHasEverythingAndItsCosts(t *testing.T) {
	a := emptyAccount(t)
	p := a.apply(withGroup + "network: {}")
	require.Contains(t, plantest.Titles(p), "Create cluster shop on 1.33")
	require.Equal(t, []string{
		"1 x EKS control plane", "1 x public IPv4 address (for NAT gateways)",
		"1 x NAT gateway (and for the data that passes)", "2 x EC2 instance (m5.large, with a disk, in node group web)",
	}, plan.CostLines(&p.Plan))
	for _, ref := range apply.References(p) {
		require.Equal(t, plan.PolicyReference, ref.Kind)
	}
	require.Len(t, a.Cluster.Spec.ResourcesVpcConfig.SubnetIDs, 6)
	require.Equal(t, []string{"id:private/us-west-2a", "id:private/us-west-2b", "id:private/us-west-2c"},
		a.NodeGroups[0].Spec.Subnets)

	a.Default = 34
	require.Empty(t, a.plan(withGroup+"network: {}").Actions)
	other := emptyAccount(t)
	other.Default = 34
	require.NotEqual(t, p.Hash, other.plan(withGroup+"network: {}").Hash)
}

func TestAnInterruptedCreationContinuesWithTheSameZonesAndBlocks(t *testing.T) {
	const file = withGroup + "network: {nat: perZone, tags: {team: a}}"
	whole := emptyAccount(t)
	steps := len(whole.apply(file).Actions)
	for done := range steps {
		a := emptyAccount(t)
		a.carryOut(a.plan(file), done)
		if len(a.Network.Parts) > 0 {
			a.Network.Zones = slices.Insert(a.Network.Zones, 0, "us-west-20")
		}
		a.apply(file)
		require.ElementsMatch(t, whole.Network.Parts, a.Network.Parts, "after %d steps", done)
	}
}

func TestSubnetsOfSixZonesFitTheSmallestBlock(t *testing.T) {
	a := emptyAccount(t)
	a.Network.Zones = append(a.Network.Zones, "us-west-2e", "us-west-2f")
	a.apply("iam: {}\nnetwork: {cidr: 10.9.4.0/22, zones: [us-west-2c, us-west-2e]}")
	a.apply("iam: {}\nnetwork: {zones: [us-west-2a, us-west-2b, us-west-2c, us-west-2d, us-west-2e, us-west-2f]}")
	var blocks []netip.Prefix
	for _, subnet := range a.Network.Of(api.AWSSubnet) {
		block := netip.MustParsePrefix(subnet.CIDR)
		require.True(t, netip.MustParsePrefix("10.9.4.0/22").Contains(block.Addr()) && block.Bits() <= 27, block)
		require.False(t, slices.ContainsFunc(blocks, block.Overlaps), block)
		blocks = append(blocks, block)
	}
	require.Len(t, blocks, 12)
	require.Equal(t, "id:nat/us-west-2c", a.Network.ByID("id:routes/private/us-west-2a").Routes[plan.DefaultRoute])
}

func TestAddingAZoneLeavesTheControlPlaneAndTheGroupsAlone(t *testing.T) {
	a := emptyAccount(t)
	const file = withGroup + "resourcesVpcConfig: {subnetIds: [private]}\n"
	a.apply(file + "network: {zones: [us-west-2a, us-west-2b]}")
	p := a.apply(file + "network: {zones: [us-west-2a, us-west-2b, us-west-2d]}")
	require.False(t, p.HasAction(plan.ConfigureCluster.Is, plan.CreateNodeGroup.Is))
	require.Len(t, plantest.Intents(t, p, plan.PutSubnet), 2)
}

func TestAGatewayGoesOnlyWithPruneAndNeverFromUnderNodes(t *testing.T) {
	a := emptyAccount(t)
	a.apply(withGroup + "network: {nat: perZone}")
	p := a.plan(withGroup + "network: {nat: single}")
	require.Empty(t, p.Actions)
	require.Len(t, p.Dropped, 2)

	a.prune = true
	table := a.Network.ByID("id:routes/public")
	table.Routes["10.1.0.0/16"] = "id:nat/us-west-2b"
	require.Equal(t, []string{"blocker network:NAT gateway id:nat/us-west-2b"},
		plantest.Checks(a.plan(withGroup+"network: {}").Findings))
	delete(table.Routes, "10.1.0.0/16")
	a.apply(withGroup + "network: {}")
	require.Len(t, a.Network.Of(api.AWSNATGateway, api.AWSAddress), 2)

	require.Equal(t, []string{"blocker no-egress:node group web"},
		plantest.Checks(a.plan(withGroup+"network: {nat: none}").Findings))
	a.apply("iam: {}\nnodeGroups: [{name: web, subnets: [public]}]\nnetwork: {nat: none}")
	require.Empty(t, a.Network.Of(api.AWSNATGateway, api.AWSAddress))
	require.Empty(t, a.Network.ByID("id:routes/private/us-west-2b").Routes)
}

func TestChangesThatWouldReplaceTheNetworkAreRefused(t *testing.T) {
	a := emptyAccount(t)
	a.apply("iam: {}\nnetwork: {}")
	for file, want := range map[string]string{
		"network: {cidr: 10.0.0.0/16}":                                       "immutable-field:network.cidr",
		"network: {zones: [us-west-2a, us-west-2b]}":                         "immutable-field:network.zones",
		"network: {zones: [us-west-2a, us-west-2b, us-west-2c, us-west-2z]}": "network:zone us-west-2z",
		"network: {}\nresourcesVpcConfig: {subnetIds: [public/us-west-2a, public/us-west-2b]}": "immutable-field:" +
			"resourcesVpcConfig.subnetIds",
	} {
		require.Equal(t, []string{"blocker " + want}, plantest.Checks(a.plan(file).Blockers()), file)
	}
	elsewhere := &account{t: t, Live: plantest.Live()}
	p := elsewhere.plan("network: {}")
	require.Equal(t, []string{"blocker immutable-field:network"}, plantest.Checks(p.Blockers()))
	require.Empty(t, p.Actions)
}

func TestAnUnusedCopyIsDeletedAndTheOneInUseIsNot(t *testing.T) {
	a := emptyAccount(t)
	a.apply(withGroup + "network: {}")
	for _, name := range []string{"vpc", "internet-gateway", "address/us-west-2a"} {
		part := *a.Network.ByID("id:" + name)
		part.ID, part.VPC = "a:"+name, "" // It sorts first.
		a.Network.Parts = append(a.Network.Parts, part)
	}
	p := a.apply(withGroup + "network: {}")
	require.Len(t, p.Actions, 1)
	require.Equal(t, []string{
		"- delete VPC a:vpc", "- delete internet gateway a:internet-gateway",
		"- delete Elastic IP address a:address/us-west-2a",
	}, plan.DeleteLines(p.Actions[0].Deletes))
}

func TestANewClustersNodesCanReachIt(t *testing.T) {
	a := emptyAccount(t)
	a.apply("iam: {}\nnetwork: {}\nresourcesVpcConfig: {publicAccessCidrs: [192.0.2.0/24]}\n" +
		"computeConfig: {enabled: true, nodePools: [system]}")
	require.True(t, *a.Cluster.Spec.ResourcesVpcConfig.EndpointPrivateAccess)
	require.Equal(t, []string{"id:private/us-west-2a", "id:private/us-west-2b", "id:private/us-west-2c"},
		a.Cluster.Spec.ResourcesVpcConfig.SubnetIDs)
	require.Equal(t, a.role("auto-mode").ARN, a.Cluster.Spec.ComputeConfig.NodeRoleARN)
	require.Len(t, a.policies("cluster"), 5)

	p := emptyAccount(t).plan(withGroup + "network: {nat: none}\n" +
		"fargateProfiles: [{name: f, selectors: [{namespace: a}]}]")
	require.Equal(t, []string{"blocker no-egress:Fargate profile f"}, plantest.Checks(p.Blockers()))
	require.Contains(t, plan.CostLines(&p.Plan), "2 x public IPv4 address (for nodes in public subnets)")
}
