package sandbox_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const invalidState = "InvalidStateException"

// kubeletMinors returns the minors of the selected nodes, sorted.
func kubeletMinors(t *testing.T, cluster, selector string) (found []string) {
	t.Helper()
	for _, node := range must(adminKubeClient(t, cluster).CoreV1().Nodes().
		List(t.Context(), metav1.ListOptions{LabelSelector: selector}))(t).Items {
		found = append(found, node.Status.NodeInfo.KubeletVersion[1:5])
	}
	slices.Sort(found)
	return found
}

func waitForMinors(t *testing.T, cluster, selector string, want ...string) {
	t.Helper()
	waitFor(t, selector+" to be on "+strings.Join(want, ", "), func() bool {
		return slices.Equal(want, kubeletMinors(t, cluster, selector))
	})
}

func waitForInsightsRefresh(t *testing.T, cluster string) {
	t.Helper()
	waitFor(t, "the refresh", func() bool {
		return must(eksClient().DescribeInsightsRefresh(t.Context(),
			&eks.DescribeInsightsRefreshInput{ClusterName: &cluster}))(t).Status == types.InsightsRefreshStatusCompleted
	})
}

// listInsights returns one category's insights as "name status", reading one per page.
func listInsights(t *testing.T, cluster string, category types.Category) (found []string) {
	t.Helper()
	in := &eks.ListInsightsInput{
		ClusterName: &cluster, MaxResults: new(int32(1)),
		Filter: &types.InsightsFilter{Categories: []types.Category{category}},
	}
	for pages := eks.NewListInsightsPaginator(eksClient(), in); pages.HasMorePages(); {
		for _, summary := range must(pages.NextPage(t.Context()))(t).Insights {
			insight := must(eksClient().DescribeInsight(t.Context(),
				&eks.DescribeInsightInput{ClusterName: &cluster, Id: summary.Id}))(t).Insight
			found = append(found, *insight.Name+" "+string(insight.InsightStatus.Status))
		}
	}
	slices.Sort(found)
	return found
}

func TestInsightsAreStaleUntilRefreshed(t *testing.T) {
	ctx := t.Context()
	in := &eks.StartInsightsRefreshInput{ClusterName: new(sharedCluster)}
	require.NoError(t, testSandbox.SetInsights(ctx, sharedCluster, scenario.Insight{
		Name: "Deprecated APIs", Status: "ERROR",
	}))
	_, release := addFault(t, scenario.Fault{
		Kind: scenario.HoldOperation, Cluster: sharedCluster, Operation: "StartInsightsRefresh",
	})
	require.Equal(t, types.InsightsRefreshStatusInProgress, must(eksClient().StartInsightsRefresh(ctx, in))(t).Status)
	_, err := eksClient().StartInsightsRefresh(ctx, in)
	requireAPIError(t, err, "InvalidRequestException", "already in progress")
	require.Equal(t, []string{"Kubelet version skew PASSING"},
		listInsights(t, sharedCluster, types.CategoryUpgradeReadiness))
	release()
	waitForInsightsRefresh(t, sharedCluster)
	require.Equal(t, []string{"Deprecated APIs ERROR", "Kubelet version skew PASSING"},
		listInsights(t, sharedCluster, types.CategoryUpgradeReadiness))
	require.Empty(t, listInsights(t, sharedCluster, types.CategoryRollbackReadiness))
	require.Empty(t, readJournal(t, journal.CallsFile, func(c journal.Call) bool {
		return c.Write && strings.Contains(c.Operation, "Insight")
	}))
}

const rollbackManifests = fixtures.Karpenter + `
{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: latest},
  spec: {amiSelectorTerms: [{alias: al2023@latest}]}}
---
{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: pinned},
  spec: {amiSelectorTerms: [{id: ami-0123}]}}
---
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: free},
  spec: {template: {spec: {nodeClassRef: {name: latest}}}}}
---
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pinned},
  spec: {template: {spec: {nodeClassRef: {name: pinned}}}}}
---
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: frozen},
  spec: {disruption: {budgets: [{nodes: "0", reasons: [Drifted]}]}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: serverless}}
---
{apiVersion: v1, kind: Pod, metadata: {name: task, namespace: serverless},
  spec: {containers: [{name: app, image: app}]}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec: {group: metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100,
  service: {namespace: default, name: absent}}
`

func TestAnUpgradeCanBeRolledBackOnce(t *testing.T) {
	t.Parallel()
	const pool, auto = "karpenter.sh/nodepool", nodes.ComputeType + "=auto"
	ctx := t.Context()
	name := "rollback"
	web := new("web")
	proxy := new("kube-proxy")
	addCluster(t, scenario.Cluster{
		Name: name, Version: "1.32", Manifests: rollbackManifests, AutoMode: true,
		NodeGroups:      []scenario.NodeGroup{{Name: *web, Size: 1, UserData: "#!/bin/sh"}},
		Addons:          []scenario.Addon{{Name: *proxy}},
		FargateProfiles: []scenario.FargateProfile{{Name: "tasks", Namespaces: []string{"serverless"}}},
		Insights:        []scenario.Insight{{Name: "Deprecated APIs", Status: "ERROR"}},
		Behavior:        scenario.Behavior{InsightsBlockUpgrade: new(true)},
	})
	updateVersion := func(version string, force bool) (*types.Update, error) {
		out, err := eksClient().
			UpdateClusterVersion(ctx, &eks.UpdateClusterVersionInput{Name: &name, Version: &version, Force: force})
		if err != nil {
			return nil, err
		}
		return waitForUpdate(t, eks.DescribeUpdateInput{Name: &name, UpdateId: out.Update.Id}), nil
	}
	refused := func(version string, force bool, code, text string) {
		t.Helper()
		_, err := updateVersion(version, force)
		requireAPIError(t, err, code, text)
	}
	updateNodesAndAddon := func(minor, build string) {
		require.Equal(t, types.UpdateStatusSuccessful, rollNodegroup(t, eks.UpdateNodegroupVersionInput{
			ClusterName: &name, NodegroupName: web, Version: &minor,
		}).Status)
		id := must(eksClient().UpdateAddon(ctx,
			&eks.UpdateAddonInput{ClusterName: &name, AddonName: proxy, AddonVersion: &build}))(t).Update.Id
		require.Equal(t, types.UpdateStatusSuccessful, waitForUpdate(t, eks.DescribeUpdateInput{
			Name: &name, AddonName: proxy, UpdateId: id,
		}).Status)
	}
	waitForMinors(t, name, pool, "1.32", "1.32", "1.32")
	refused("1.33", false, invalidState, "Deprecated APIs")
	require.Equal(t, types.UpdateStatusSuccessful, must(updateVersion("1.33", true))(t).Status)
	waitForMinors(t, name, auto, "1.33")
	waitForMinors(t, name, pool+"=free", "1.33")
	updateNodesAndAddon("1.33", "v1.33.0-eksbuild.2")
	require.Equal(t, []string{"1.32", "1.32"}, kubeletMinors(t, name, pool+" in (pinned, frozen)"))
	require.Equal(t, []string{"1.32"}, kubeletMinors(t, name, nodes.ComputeType+"=fargate"))
	admin := adminKubeClient(t, name)
	aggregated := must(admin.CoreV1().RESTClient().Get().
		AbsPath("/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io").DoRaw(ctx))(t)
	require.Contains(t, string(aggregated), `"type":"Available","status":"False"`)

	refused("1.32", true, invalidParameter, "Nodegroups web must be rolled back")
	must(eksClient().StartInsightsRefresh(ctx, &eks.StartInsightsRefreshInput{ClusterName: &name}))(t)
	waitForInsightsRefresh(t, name)
	require.Equal(t, []string{"EKS add-on version compatibility ERROR", "Kubelet version skew ERROR"},
		listInsights(t, name, types.CategoryRollbackReadiness))
	require.NoError(t, testSandbox.SetBehavior(ctx, name, scenario.Behavior{
		NodeGroupsGoBack: new(false), RollbackWindow: duration(0),
	}))
	refused("1.32", true, invalidParameter, "window has ended")
	_, err := eksClient().UpdateNodegroupVersion(ctx,
		&eks.UpdateNodegroupVersionInput{ClusterName: &name, NodegroupName: web, Version: new("1.32")})
	requireAPIError(t, err, invalidParameter, "from 1.33 to 1.32")
	require.NoError(t, testSandbox.SetBehavior(ctx, name, scenario.Behavior{
		NodeGroupsGoBack: new(true), RollbackWindow: duration(time.Hour),
	}))
	updateNodesAndAddon("1.32", "v1.32.0-eksbuild.2")
	refused("1.32", false, invalidState, "Kubelet version skew")

	update := must(updateVersion("1.32", true))(t)
	require.Equal(t, types.UpdateTypeVersionRollback, update.Type)
	require.Equal(t, types.UpdateStatusSuccessful, update.Status)
	require.Equal(t, "32", must(admin.Discovery().ServerVersion())(t).Minor)
	require.Equal(t, []string{"1.32"}, kubeletMinors(t, name, auto))
	must(admin.CoreV1().Pods("serverless").Get(ctx, "task", metav1.GetOptions{}))(t)
	waitForMinors(t, name, pool+"=free", "1.32")
	refused("1.31", true, invalidParameter, "only once")
}
