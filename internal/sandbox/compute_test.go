package sandbox_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubetypes "k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/sandbox/nodes"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func awaitNodes(t *testing.T, cluster, selector string, ready, notReady int) (found []corev1.Node) {
	t.Helper()
	root := backDoor(t, cluster)
	await(t, "the nodes "+selector, func() bool {
		found = must(root.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{LabelSelector: selector}))(t).Items
		counts := map[bool]int{}
		for _, node := range found {
			counts[nodes.Ready(node)]++
		}
		return counts[true] == ready && counts[false] == notReady
	})
	return found
}

func configure(t *testing.T, in eks.UpdateClusterConfigInput) {
	t.Helper()
	id := must(api().UpdateClusterConfig(t.Context(), &in))(t).Update.Id
	require.Equal(t, types.UpdateStatusSuccessful, awaitUpdate(t, eks.DescribeUpdateInput{Name: in.Name, UpdateId: id}).Status)
}

// awaitAddon, awaitGroup and awaitProfile take an empty status for gone.
func awaitAddon(t *testing.T, cluster, name string, want types.AddonStatus) {
	t.Helper()
	await(t, name+" to be "+string(want), func() bool {
		out, err := api().DescribeAddon(t.Context(), &eks.DescribeAddonInput{ClusterName: &cluster, AddonName: &name})
		return err != nil && want == "" || err == nil && out.Addon.Status == want
	})
}

func awaitGroup(t *testing.T, cluster, name string, want types.NodegroupStatus) {
	t.Helper()
	await(t, name+" to be "+string(want), func() bool {
		out, err := api().DescribeNodegroup(t.Context(), &eks.DescribeNodegroupInput{ClusterName: &cluster, NodegroupName: &name})
		return err != nil && want == "" || err == nil && out.Nodegroup.Status == want
	})
}

func awaitProfile(t *testing.T, cluster, name string, want types.FargateProfileStatus) {
	t.Helper()
	await(t, name+" to be "+string(want), func() bool {
		out, err := api().DescribeFargateProfile(t.Context(), &eks.DescribeFargateProfileInput{ClusterName: &cluster, FargateProfileName: &name})
		return err != nil && want == "" || err == nil && out.FargateProfile.Status == want
	})
}

func TestNodesNeedANetworkAndAMapping(t *testing.T) {
	t.Parallel()
	ctx, name, web := t.Context(), "bare", new("web")
	const managed, selfManaged = "eks.amazonaws.com/nodegroup", "!eks.amazonaws.com/nodegroup"
	removeAfter(t, name)
	require.NoError(t, box.SetBehavior(ctx, name, scenario.Behavior{DrainTimeout: lasting(200 * time.Millisecond)}))
	must(api().CreateCluster(ctx, &eks.CreateClusterInput{
		Name: &name, RoleArn: new(roleARN), ResourcesVpcConfig: &types.VpcConfigRequest{SubnetIds: subnets}, BootstrapSelfManagedAddons: new(false),
	}))(t)
	await(t, "the cluster", func() bool { return describe(t, name).Status == types.ClusterStatusActive })
	_, err := api().ListAccessEntries(ctx, &eks.ListAccessEntriesInput{ClusterName: &name})
	requireRefusal(t, err, "InvalidRequestException", "authentication mode")
	require.NoError(t, box.AddSelfManagedNodes(ctx, name, roleARN, 1))

	create := eks.CreateNodegroupInput{ClusterName: &name, NodegroupName: web, NodeRole: new(roleARN), Subnets: subnets, Labels: map[string]string{"old": "1"}}
	must(api().CreateNodegroup(ctx, &create))(t)
	awaitGroup(t, name, *web, types.NodegroupStatusCreateFailed)
	awaitNodes(t, name, "", 0, 3)
	must(api().CreateAddon(ctx, &eks.CreateAddonInput{ClusterName: &name, AddonName: new("vpc-cni")}))(t)
	awaitNodes(t, name, "", 3, 0)

	must(api().DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: &name, NodegroupName: web}))(t)
	awaitGroup(t, name, *web, "")
	awaitNodes(t, name, "", 0, 1) // the shared role has left aws-auth

	create.ClientRequestToken = nil
	must(api().CreateNodegroup(ctx, &create))(t)
	awaitGroup(t, name, *web, types.NodegroupStatusActive)
	id := must(api().UpdateNodegroupConfig(ctx, &eks.UpdateNodegroupConfigInput{
		ClusterName: &name, NodegroupName: web, ScalingConfig: &types.NodegroupScalingConfig{DesiredSize: new(int32(1))},
		Labels: &types.UpdateLabelsPayload{AddOrUpdateLabels: map[string]string{"new": "1"}, RemoveLabels: []string{"old"}},
		Taints: &types.UpdateTaintsPayload{AddOrUpdateTaints: []types.Taint{{Key: new("busy"), Effect: "NO_SCHEDULE"}}},
	}))(t).Update.Id
	awaitUpdate(t, eks.DescribeUpdateInput{Name: &name, NodegroupName: web, UpdateId: id})
	node := awaitNodes(t, name, managed+",new,!old", 1, 0)[0]
	require.Equal(t, []corev1.Taint{{Key: "busy", Effect: corev1.TaintEffectNoSchedule}}, node.Spec.Taints)

	awaitAddon(t, name, "vpc-cni", types.AddonStatusActive)
	root := backDoor(t, name)
	require.NoError(t, root.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{}))
	require.Eventually(t, func() bool {
		pods, err := root.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name})
		return err == nil && len(pods.Items) == 0
	}, 10*time.Second, tick, "a deleted node's pods go")

	configure(t, eks.UpdateClusterConfigInput{Name: &name, AccessConfig: &types.UpdateAccessConfigRequest{AuthenticationMode: "API_AND_CONFIG_MAP"}})
	require.Len(t, must(api().ListAccessEntries(ctx, &eks.ListAccessEntriesInput{ClusterName: &name}))(t).AccessEntries, 2, "the creator and the node role")
	awaitNodes(t, name, selfManaged, 1, 0)
	must(api().DeleteAddon(ctx, &eks.DeleteAddonInput{ClusterName: &name, AddonName: new("vpc-cni")}))(t)
	awaitAddon(t, name, "vpc-cni", "")
	awaitNodes(t, name, selfManaged, 0, 1)

	must(api().DeleteAccessEntry(ctx, &eks.DeleteAccessEntryInput{ClusterName: &name, PrincipalArn: must(sts.NewFromConfig(admin()).GetCallerIdentity(ctx, nil))(t).Arn}))(t)
	require.True(t, apierrors.IsUnauthorized(listPods(ctx, login(t, name, token(t, admin(), name, "60")))), "the creator keeps no hidden access")
}

func TestFargateTakesOnlyNewPodsAndThenTheClusterGoes(t *testing.T) {
	t.Parallel()
	ctx, name, dns := t.Context(), "fargate", new("dns")
	const onFargate = nodes.ComputeType + "=fargate"
	addCluster(t, scenario.Cluster{Name: name, Version: "1.34", Behavior: scenario.Behavior{CoreDNSEC2Annotation: new(true)}})
	_, release := addFault(t, scenario.Fault{Kind: scenario.HoldOperation, Cluster: name})
	in := eks.CreateFargateProfileInput{
		ClusterName: &name, FargateProfileName: dns, PodExecutionRoleArn: new(roleARN),
		Selectors: []types.FargateProfileSelector{{Namespace: new("kube-*"), Labels: map[string]string{"k8s-app": "kube-dn?"}}},
	}
	must(api().CreateFargateProfile(ctx, &in))(t)
	in.FargateProfileName, in.ClientRequestToken = new("second"), nil
	_, err := api().CreateFargateProfile(ctx, &in)
	requireRefusal(t, err, inUse, "in status CREATING")
	release()
	awaitProfile(t, name, *dns, types.FargateProfileStatusActive)
	awaitNodes(t, name, "", 0, 0)

	must(backDoor(t, name).AppsV1().Deployments("kube-system").Patch(ctx, "coredns", kubetypes.MergePatchType,
		[]byte(`{"spec":{"template":{"metadata":{"annotations":{"eks.amazonaws.com/compute-type":null,"kubectl.kubernetes.io/restartedAt":"now"}}}}}`), metav1.PatchOptions{}))(t)
	awaitNodes(t, name, onFargate, 2, 0)
	must(api().CreateAddon(ctx, &eks.CreateAddonInput{ClusterName: &name, AddonName: new("coredns")}))(t)
	awaitAddon(t, name, "coredns", types.AddonStatusActive)
	id := must(api().UpdateAddon(ctx, &eks.UpdateAddonInput{ClusterName: &name, AddonName: new("coredns"), ConfigurationValues: new(`{"replicaCount":1}`)}))(t).Update.Id
	require.Equal(t, types.UpdateStatusSuccessful, awaitUpdate(t, eks.DescribeUpdateInput{Name: &name, AddonName: new("coredns"), UpdateId: id}).Status)
	awaitNodes(t, name, onFargate, 1, 0)

	remove := func() error {
		_, err := api().DeleteCluster(ctx, &eks.DeleteClusterInput{Name: &name})
		return err
	}
	requireRefusal(t, remove(), inUse, "Fargate Profiles")
	must(api().DeleteFargateProfile(ctx, &eks.DeleteFargateProfileInput{ClusterName: &name, FargateProfileName: dns}))(t)
	awaitProfile(t, name, *dns, "")
	awaitNodes(t, name, "", 0, 0)
	awaitAddon(t, name, "coredns", types.AddonStatusDegraded)

	configure(t, eks.UpdateClusterConfigInput{
		Name: &name, ComputeConfig: &types.ComputeConfigRequest{Enabled: new(true), NodePools: []string{"system"}, NodeRoleArn: new(roleARN + "-auto")},
		StorageConfig:           &types.StorageConfigRequest{BlockStorage: &types.BlockStorage{Enabled: new(true)}},
		KubernetesNetworkConfig: &types.KubernetesNetworkConfigRequest{ElasticLoadBalancing: &types.ElasticLoadBalancing{Enabled: new(true)}},
	})
	awaitAddon(t, name, "coredns", types.AddonStatusActive)

	configure(t, eks.UpdateClusterConfigInput{Name: &name, DeletionProtection: new(true)})
	requireRefusal(t, remove(), "InvalidRequestException", "deletion protection")
	configure(t, eks.UpdateClusterConfigInput{Name: &name, DeletionProtection: new(false)})
	require.NoError(t, remove())
	await(t, "the cluster to go", func() bool {
		_, err = api().DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
		return err != nil
	})
	requireRefusal(t, err, notFound, "No cluster found")
}
