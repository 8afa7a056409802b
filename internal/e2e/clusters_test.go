package e2e_test

import (
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// basicCluster returns a cluster with one node, so that it can run pods.
func basicCluster() scenario.Cluster {
	return scenario.Cluster{Version: "1.34", NodeGroups: []scenario.NodeGroup{{Name: "base", Size: 1}}}
}

// smallCluster returns the smallest cluster that has every stage of an upgrade.
func smallCluster(version string) scenario.Cluster {
	return scenario.Cluster{
		Version:    version,
		NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}},
		Addons:     []scenario.Addon{{Name: "kube-proxy"}},
	}
}

// clusterWithOldGroups returns a cluster with only node groups to upgrade, which saves a test a control plane restart.
func clusterWithOldGroups(groups ...string) scenario.Cluster {
	cluster := scenario.Cluster{Version: "1.34"}
	for _, name := range groups {
		cluster.NodeGroups = append(cluster.NodeGroups, scenario.NodeGroup{Name: name, Version: "1.33", Size: 1})
	}
	return cluster
}

// withoutTokenReplay makes EKS ignore request tokens, so only a read before the write can prevent a second update.
func withoutTokenReplay(cluster scenario.Cluster) scenario.Cluster {
	cluster.Behavior.ReplayTokens = new(false)
	return cluster
}

func duration(d time.Duration) *scenario.Duration { return &scenario.Duration{Duration: d} }

func (h *harness) cluster() *types.Cluster {
	h.t.Helper()
	out, err := h.eks.DescribeCluster(h.ctx, &eks.DescribeClusterInput{Name: &h.name})
	require.NoError(h.t, err)
	return out.Cluster
}

func (h *harness) clusterExists() bool {
	_, err := h.eks.DescribeCluster(h.ctx, &eks.DescribeClusterInput{Name: &h.name})
	if err != nil {
		require.ErrorContains(h.t, err, "ResourceNotFound")
	}
	return err == nil
}

func (h *harness) nodeGroup(name string) *types.Nodegroup {
	h.t.Helper()
	out, err := h.eks.DescribeNodegroup(h.ctx, &eks.DescribeNodegroupInput{ClusterName: &h.name, NodegroupName: &name})
	require.NoError(h.t, err)
	return out.Nodegroup
}

func (h *harness) nodeGroups() []string {
	h.t.Helper()
	out, err := h.eks.ListNodegroups(h.ctx, &eks.ListNodegroupsInput{ClusterName: &h.name})
	require.NoError(h.t, err)
	return out.Nodegroups
}

func (h *harness) addon(name string) *types.Addon {
	h.t.Helper()
	out, err := h.eks.DescribeAddon(h.ctx, &eks.DescribeAddonInput{ClusterName: &h.name, AddonName: &name})
	require.NoError(h.t, err)
	return out.Addon
}

func (h *harness) scalingGroup(name string) scalingtypes.AutoScalingGroup {
	h.t.Helper()
	out, err := autoscaling.NewFromConfig(otherUserConfig()).DescribeAutoScalingGroups(h.ctx,
		&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	require.NoError(h.t, err)
	return out.AutoScalingGroups[0]
}

func (h *harness) nodes(selector labels.Set) []corev1.Node {
	h.t.Helper()
	list, err := h.adminClient().CoreV1().Nodes().List(h.ctx, metav1.ListOptions{LabelSelector: selector.String()})
	require.NoError(h.t, err)
	return list.Items
}

// requireVersion requires that the API server and every kubelet are on a minor version.
func (h *harness) requireVersion(version string) {
	h.t.Helper()
	client := h.adminClient()
	server, err := client.Discovery().ServerVersion()
	require.NoError(h.t, err)
	// The administrator reaches the server directly, and so sees the one that plays the minors after 1.34.
	require.Contains(h.t, server.GitVersion, "v"+min(version, "1.34")+".")
	if version > "1.34" {
		require.Equal(h.t, version, *h.cluster().Version)
	}
	nodes, err := client.CoreV1().Nodes().List(h.ctx, metav1.ListOptions{})
	require.NoError(h.t, err)
	require.NotEmpty(h.t, nodes.Items)
	for _, node := range nodes.Items {
		require.Contains(h.t, node.Status.NodeInfo.KubeletVersion, "v"+version+".", node.Name)
	}
}

func (h *harness) waitForAvailable(deployment string, pods int) {
	h.t.Helper()
	eventually(h.t, deployment+" to be available", func() bool {
		return h.getField("default", "deployment/"+deployment, "{.status.availableReplicas}") == fmt.Sprint(pods)
	})
}

// scaleToZero empties a managed node group as an autoscaler would, and waits until its nodes are gone.
func (h *harness) scaleToZero(group string) {
	h.t.Helper()
	must(h.eks.UpdateNodegroupConfig(h.ctx, &eks.UpdateNodegroupConfigInput{
		ClusterName: &h.name, NodegroupName: &group,
		ScalingConfig: &types.NodegroupScalingConfig{MinSize: new(int32(0)), DesiredSize: new(int32(0))},
	}))(h)
	eventually(h.t, group+" to be empty", func() bool {
		return len(h.nodes(labels.Set{"eks.amazonaws.com/nodegroup": group})) == 0
	})
}
