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

func waitForNodes(t *testing.T, cluster, selector string, ready, notReady int) (found []corev1.Node) {
	t.Helper()
	admin := adminKubeClient(t, cluster)
	waitFor(t, "the nodes "+selector, func() bool {
		found = must(admin.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{LabelSelector: selector}))(t).Items
		counts := map[bool]int{}
		for _, node := range found {
			counts[nodes.IsReady(node)]++
		}
		return counts[true] == ready && counts[false] == notReady
	})
	return found
}

func updateClusterConfig(t *testing.T, in eks.UpdateClusterConfigInput) {
	t.Helper()
	id := must(eksClient().UpdateClusterConfig(t.Context(), &in))(t).Update.Id
	require.Equal(t, types.UpdateStatusSuccessful,
		waitForUpdate(t, eks.DescribeUpdateInput{Name: in.Name, UpdateId: id}).Status)
}

// waitForAddon waits for an add-on's status. Here and in the next two helpers, an empty status means deleted.
func waitForAddon(t *testing.T, cluster, name string, want types.AddonStatus) {
	t.Helper()
	waitFor(t, name+" to be "+string(want), func() bool {
		out, err := eksClient().
			DescribeAddon(t.Context(), &eks.DescribeAddonInput{ClusterName: &cluster, AddonName: &name})
		return err != nil && want == "" || err == nil && out.Addon.Status == want
	})
}

func waitForNodegroup(t *testing.T, cluster, name string, want types.NodegroupStatus) {
	t.Helper()
	waitFor(t, name+" to be "+string(want), func() bool {
		out, err := eksClient().
			DescribeNodegroup(t.Context(), &eks.DescribeNodegroupInput{ClusterName: &cluster, NodegroupName: &name})
		return err != nil && want == "" || err == nil && out.Nodegroup.Status == want
	})
}

func waitForProfile(t *testing.T, cluster, name string, want types.FargateProfileStatus) {
	t.Helper()
	waitFor(t, name+" to be "+string(want), func() bool {
		out, err := eksClient().DescribeFargateProfile(t.Context(),
			&eks.DescribeFargateProfileInput{ClusterName: &cluster, FargateProfileName: &name})
		return err != nil && want == "" || err == nil && out.FargateProfile.Status == want
	})
}

func TestNodesNeedTheCNIAndAMappedRole(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	name := "bare"
	web := new("web")
	const managed, selfManaged = "eks.amazonaws.com/nodegroup", "!eks.amazonaws.com/nodegroup"
	removeOnCleanup(t, name)
	require.NoError(t, testSandbox.SetBehavior(ctx, name, scenario.Behavior{
		DrainTimeout: duration(200 * time.Millisecond),
	}))
	must(eksClient().CreateCluster(ctx, &eks.CreateClusterInput{
		Name: &name, RoleArn: new(roleARN), ResourcesVpcConfig: &types.VpcConfigRequest{SubnetIds: subnets},
		BootstrapSelfManagedAddons: new(false),
	}))(t)
	waitFor(t, "the cluster", func() bool { return describeCluster(t, name).Status == types.ClusterStatusActive })
	_, err := eksClient().ListAccessEntries(ctx, &eks.ListAccessEntriesInput{ClusterName: &name})
	requireAPIError(t, err, "InvalidRequestException", "authentication mode")
	require.NoError(t, testSandbox.AddSelfManagedNodes(ctx, name, roleARN, 1))

	create := eks.CreateNodegroupInput{
		ClusterName: &name, NodegroupName: web, NodeRole: new(roleARN), Subnets: subnets,
		Labels: map[string]string{"old": "1"},
	}
	must(eksClient().CreateNodegroup(ctx, &create))(t)
	waitForNodegroup(t, name, *web, types.NodegroupStatusCreateFailed)
	waitForNodes(t, name, "", 0, 3)
	must(eksClient().CreateAddon(ctx, &eks.CreateAddonInput{ClusterName: &name, AddonName: new("vpc-cni")}))(t)
	waitForNodes(t, name, "", 3, 0)

	must(eksClient().DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: &name, NodegroupName: web}))(t)
	waitForNodegroup(t, name, *web, "")
	waitForNodes(t, name, "", 0, 1) // the shared role has left aws-auth

	create.ClientRequestToken = nil
	must(eksClient().CreateNodegroup(ctx, &create))(t)
	waitForNodegroup(t, name, *web, types.NodegroupStatusActive)
	id := must(eksClient().UpdateNodegroupConfig(ctx, &eks.UpdateNodegroupConfigInput{
		ClusterName: &name, NodegroupName: web,
		ScalingConfig: &types.NodegroupScalingConfig{DesiredSize: new(int32(1))},
		Labels: &types.UpdateLabelsPayload{
			AddOrUpdateLabels: map[string]string{"new": "1"}, RemoveLabels: []string{"old"},
		},
		Taints: &types.UpdateTaintsPayload{AddOrUpdateTaints: []types.Taint{{Key: new("busy"), Effect: "NO_SCHEDULE"}}},
	}))(t).Update.Id
	waitForUpdate(t, eks.DescribeUpdateInput{Name: &name, NodegroupName: web, UpdateId: id})
	node := waitForNodes(t, name, managed+",new,!old", 1, 0)[0]
	require.Equal(t, []corev1.Taint{{Key: "busy", Effect: corev1.TaintEffectNoSchedule}}, node.Spec.Taints)

	waitForAddon(t, name, "vpc-cni", types.AddonStatusActive)
	admin := adminKubeClient(t, name)
	require.NoError(t, admin.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{}))
	require.Eventually(t, func() bool {
		pods, err := admin.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name})
		return err == nil && len(pods.Items) == 0
	}, 10*time.Second, pollInterval, "a deleted node's pods go")

	updateClusterConfig(t, eks.UpdateClusterConfigInput{
		Name: &name, AccessConfig: &types.UpdateAccessConfigRequest{AuthenticationMode: "API_AND_CONFIG_MAP"},
	})
	require.Len(t, must(eksClient().ListAccessEntries(ctx, &eks.ListAccessEntriesInput{ClusterName: &name}))(
		t).AccessEntries, 2, "the creator and the node role")
	waitForNodes(t, name, selfManaged, 1, 0)
	must(eksClient().DeleteAddon(ctx, &eks.DeleteAddonInput{ClusterName: &name, AddonName: new("vpc-cni")}))(t)
	waitForAddon(t, name, "vpc-cni", "")
	waitForNodes(t, name, selfManaged, 0, 1)

	must(eksClient().
		DeleteAccessEntry(ctx,
			&eks.DeleteAccessEntryInput{
				ClusterName:  &name,
				PrincipalArn: must(sts.NewFromConfig(adminConfig()).GetCallerIdentity(ctx, nil))(t).Arn,
			}))(t)
	require.True(t, apierrors.IsUnauthorized(listPods(ctx, login(t, name, loginToken(t, adminConfig(), name, "60")))),
		"the creator keeps no hidden access")
}

func TestFargateSchedulesOnlyNewPodsAndBlocksClusterDeletion(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	name := "fargate"
	dns := new("dns")
	const onFargate = nodes.ComputeType + "=fargate"
	addCluster(t, scenario.Cluster{
		Name: name, Version: "1.34", Behavior: scenario.Behavior{CoreDNSEC2Annotation: new(true)},
	})
	_, release := addFault(t, scenario.Fault{Kind: scenario.HoldOperation, Cluster: name})
	in := eks.CreateFargateProfileInput{
		ClusterName: &name, FargateProfileName: dns, PodExecutionRoleArn: new(roleARN),
		Selectors: []types.FargateProfileSelector{
			{Namespace: new("kube-*"), Labels: map[string]string{"k8s-app": "kube-dn?"}},
		},
	}
	must(eksClient().CreateFargateProfile(ctx, &in))(t)
	in.FargateProfileName = new("second")
	in.ClientRequestToken = nil
	_, err := eksClient().CreateFargateProfile(ctx, &in)
	requireAPIError(t, err, inUse, "in status CREATING")
	release()
	waitForProfile(t, name, *dns, types.FargateProfileStatusActive)
	waitForNodes(t, name, "", 0, 0)

	must(adminKubeClient(t, name).AppsV1().Deployments("kube-system").Patch(ctx, "coredns", kubetypes.MergePatchType,
		[]byte(`{"spec":{"template":{"metadata":{"annotations":{"eks.amazonaws.com/compute-type":null,`+
			`"kubectl.kubernetes.io/restartedAt":"now"}}}}}`), metav1.PatchOptions{}))(t)
	waitForNodes(t, name, onFargate, 2, 0)
	must(eksClient().CreateAddon(ctx, &eks.CreateAddonInput{ClusterName: &name, AddonName: new("coredns")}))(t)
	waitForAddon(t, name, "coredns", types.AddonStatusActive)
	id := must(eksClient().
		UpdateAddon(ctx,
			&eks.UpdateAddonInput{
				ClusterName: &name, AddonName: new("coredns"), ConfigurationValues: new(`{"replicaCount":1}`),
			}))(t).Update.Id
	require.Equal(t, types.UpdateStatusSuccessful, waitForUpdate(t, eks.DescribeUpdateInput{
		Name: &name, AddonName: new("coredns"), UpdateId: id,
	}).Status)
	waitForNodes(t, name, onFargate, 1, 0)

	remove := func() error {
		_, err := eksClient().DeleteCluster(ctx, &eks.DeleteClusterInput{Name: &name})
		return err
	}
	requireAPIError(t, remove(), inUse, "Fargate Profiles")
	must(eksClient().
		DeleteFargateProfile(ctx, &eks.DeleteFargateProfileInput{ClusterName: &name, FargateProfileName: dns}))(t)
	waitForProfile(t, name, *dns, "")
	waitForNodes(t, name, "", 0, 0)
	waitForAddon(t, name, "coredns", types.AddonStatusDegraded)

	updateClusterConfig(t, eks.UpdateClusterConfigInput{
		Name: &name, ComputeConfig: &types.ComputeConfigRequest{
			Enabled: new(true), NodePools: []string{"system"}, NodeRoleArn: new(roleARN + "-auto"),
		},
		StorageConfig: &types.StorageConfigRequest{BlockStorage: &types.BlockStorage{Enabled: new(true)}},
		KubernetesNetworkConfig: &types.KubernetesNetworkConfigRequest{
			ElasticLoadBalancing: &types.ElasticLoadBalancing{Enabled: new(true)},
		},
	})
	waitForAddon(t, name, "coredns", types.AddonStatusActive)

	updateClusterConfig(t, eks.UpdateClusterConfigInput{Name: &name, DeletionProtection: new(true)})
	requireAPIError(t, remove(), "InvalidRequestException", "deletion protection")
	updateClusterConfig(t, eks.UpdateClusterConfigInput{Name: &name, DeletionProtection: new(false)})
	require.NoError(t, remove())
	waitFor(t, "the cluster to go", func() bool {
		_, err = eksClient().DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
		return err != nil
	})
	requireAPIError(t, err, notFound, "No cluster found")
}
