package sandbox_test

import (
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func TestLightClustersShareNodesButNotLoginsOrSystemConfigMaps(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	ownerARN, owner := newUser(t, "light-owner")
	light := scenario.Cluster{
		Name: "light-a", Version: "1.33", Light: true, NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}},
	}
	addCluster(t, light)
	light.Name, light.Creator = "light-b", ownerARN
	addCluster(t, light)
	a := login(t, "light-a", loginToken(t, adminConfig(), "light-a", "60"))
	b := login(t, "light-b", loginToken(t, owner, "light-b", "60"))

	nodes := must(a.CoreV1().Nodes().List(ctx, metav1.ListOptions{}))(t).Items
	require.Len(t, nodes, 1)
	require.Equal(t, nodes[0].UID, must(b.CoreV1().Nodes().Get(ctx, nodes[0].Name, metav1.GetOptions{}))(t).UID)
	for why, bearer := range map[string]string{
		"another cluster's token":   loginToken(t, adminConfig(), "light-a", "60"),
		"another cluster's creator": loginToken(t, adminConfig(), "light-b", "60"),
	} {
		_, err := login(t, "light-b", bearer).CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		require.True(t, apierrors.IsUnauthorized(err), "%s: %v", why, err)
	}

	record := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "record", Namespace: "kube-system"},
		Data:       map[string]string{"about": "kube-system/coredns"},
	}
	must(a.CoreV1().ConfigMaps("kube-system").Create(ctx, record, metav1.CreateOptions{}))(t)
	_, err := b.CoreV1().ConfigMaps("kube-system").Get(ctx, "record", metav1.GetOptions{})
	require.True(t, apierrors.IsNotFound(err), "another cluster's ConfigMap: %v", err)

	update := must(eksClient().
		UpdateClusterVersion(ctx, &eks.UpdateClusterVersionInput{Name: new("light-a"), Version: new("1.34")}))(t).Update
	require.Equal(t, types.UpdateStatusSuccessful, waitForUpdate(t, eks.DescribeUpdateInput{
		Name: new("light-a"), UpdateId: update.Id,
	}).Status)
	require.Contains(t, must(a.Discovery().ServerVersion())(t).GitVersion, "v1.34.")
	require.Contains(t,
		must(a.CoreV1().Nodes().List(ctx, metav1.ListOptions{}))(t).Items[0].Status.NodeInfo.KubeletVersion, "v1.34.")
	kept := must(a.CoreV1().ConfigMaps("kube-system").Get(ctx, "record", metav1.GetOptions{}))(t)
	require.Equal(t, "kube-system", kept.Namespace)
	require.Equal(t, record.Data, kept.Data)
	require.Contains(t, must(b.Discovery().ServerVersion())(t).GitVersion, "v1.33.")
	require.Equal(t, "1.33", *describeCluster(t, "light-b").Version)

	must(eksClient().
		DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: new("light-b"), NodegroupName: new("web")}))(t)
	waitFor(t, "the group to go", func() bool {
		return len(must(eksClient().ListNodegroups(ctx, &eks.ListNodegroupsInput{ClusterName: new("light-b")}))(
			t).Nodegroups) == 0
	})
	must(b.CoreV1().Nodes().Get(ctx, nodes[0].Name, metav1.GetOptions{}))(t)

	light.Name, light.AutoMode = "light-c", true
	require.ErrorContains(t, testSandbox.AddCluster(ctx, light), "a Kubernetes of their own")
}

func TestLightClusterReportsThePlayedMinor(t *testing.T) {
	t.Parallel()
	name := "light-played"
	addCluster(t, scenario.Cluster{Name: name, Version: "1.34", Light: true})
	client := login(t, name, loginToken(t, adminConfig(), name, "60"))
	for _, step := range []struct{ to, reports string }{{"1.35", "v1.35.9"}, {"1.34", "v1.34.3"}} {
		update := must(eksClient().UpdateClusterVersion(t.Context(),
			&eks.UpdateClusterVersionInput{Name: &name, Version: &step.to, Force: true}))(t).Update
		require.Equal(t, types.UpdateStatusSuccessful,
			waitForUpdate(t, eks.DescribeUpdateInput{Name: &name, UpdateId: update.Id}).Status)
		info := must(client.Discovery().ServerVersion())(t)
		require.Equal(t, step.reports+"-eks-abcdef0", info.GitVersion)
		require.Equal(t, step.to, info.Major+"."+info.Minor)
	}
}

func TestJitterDependsOnTheOperationAndNotOnTheCluster(t *testing.T) {
	t.Parallel()
	const nominal, slack = 2 * time.Second, 400 * time.Millisecond
	clusters := []string{"jitter-a", "jitter-b"}
	addons := []string{"vpc-cni", "coredns", "kube-proxy", "metrics-server", "aws-ebs-csi-driver"}
	for _, name := range clusters {
		addCluster(t, scenario.Cluster{
			Name: name, Version: "1.33", Light: true,
			Behavior: scenario.Behavior{Addon: duration(nominal), Jitter: new(0.8)},
		})
		for _, addon := range addons {
			must(eksClient().CreateAddon(t.Context(), &eks.CreateAddonInput{ClusterName: &name, AddonName: &addon}))(t)
		}
	}
	took := func(cluster, addon string) time.Duration {
		var ends []journal.Event
		waitFor(t, addon, func() bool {
			ends = readJournal(t, journal.EventsFile, func(e journal.Event) bool {
				return e.Cluster == cluster && e.Resource == addon
			})
			return len(ends) == 2
		})
		return ends[1].Time.Sub(ends[0].Time)
	}
	var all []time.Duration
	for _, addon := range addons {
		all = append(all, took(clusters[0], addon))
		require.InDelta(t, took(clusters[0], addon), took(clusters[1], addon), float64(slack), addon)
		require.InDelta(t, nominal, took(clusters[0], addon), 0.8*float64(nominal)+float64(slack), addon)
	}
	require.Greater(t, slices.Max(all)-slices.Min(all), 2*slack, all)
}
