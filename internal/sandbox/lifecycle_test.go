package sandbox_test

import (
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubetypes "k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const appWithPDB = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      nodeSelector: {eks.amazonaws.com/nodegroup: web}
      containers: [{name: app, image: app}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: app}
spec: {minAvailable: 1, selector: {matchLabels: {app: app}}}
`

// schedulableMinors returns the minors of a node group's schedulable nodes.
func schedulableMinors(t *testing.T, cluster, group string) (minors []string) {
	t.Helper()
	list, err := adminKubeClient(t, cluster).CoreV1().Nodes().List(t.Context(), metav1.ListOptions{
		LabelSelector: "eks.amazonaws.com/nodegroup=" + group,
	})
	require.NoError(t, err)
	for _, node := range list.Items {
		if !node.Spec.Unschedulable {
			minors = append(minors, node.Status.NodeInfo.KubeletVersion[1:5])
		}
	}
	return minors
}

func rollNodegroup(t *testing.T, in eks.UpdateNodegroupVersionInput) *types.Update {
	t.Helper()
	out, err := eksClient().UpdateNodegroupVersion(t.Context(), &in)
	require.NoError(t, err)
	return waitForUpdate(t, eks.DescribeUpdateInput{
		Name: in.ClusterName, NodegroupName: in.NodegroupName, UpdateId: out.Update.Id,
	})
}

func TestAnUpgradeRestartsTheControlPlaneOnce(t *testing.T) {
	t.Parallel()
	ctx, name := t.Context(), "upgrade"
	addCluster(t, scenario.Cluster{
		Name: name, Version: "1.31", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 2}},
		Behavior: scenario.Behavior{StatusLag: duration(time.Second), BusyAfterUpdate: duration(2 * time.Second)},
	})
	client := login(t, name, loginToken(t, adminConfig(), name, "60"))
	_, release := addFault(t, scenario.Fault{Kind: scenario.HoldOperation, Cluster: name})
	addFault(t, scenario.Fault{Kind: scenario.LoseReply, Cluster: name, Operation: "UpdateClusterVersion", Times: 1})

	in := eks.UpdateClusterVersionInput{
		Name: &name, Version: new("1.32"), ClientRequestToken: new(strings.Repeat("t", 33)),
	}
	_, err := eksClient().UpdateClusterVersion(ctx, &in)
	require.ErrorContains(t, err, "connection reset")
	require.Equal(t, types.ClusterStatusActive, describeCluster(t, name).Status, "status lags the update")
	replayed, err := eksClient().UpdateClusterVersion(ctx, &in)
	require.NoError(t, err)
	_, err = eksClient().UpdateClusterVersion(ctx, &eks.UpdateClusterVersionInput{Name: &name, Version: new("1.32")})
	requireAPIError(t, err, inUse, "currently has update "+*replayed.Update.Id+" in progress")
	waitFor(t, "UPDATING", func() bool { return describeCluster(t, name).Status == types.ClusterStatusUpdating })

	release()
	update := waitForUpdate(t, eks.DescribeUpdateInput{Name: &name, UpdateId: replayed.Update.Id})
	require.Equal(t, types.UpdateStatusSuccessful, update.Status)
	nodes := eks.UpdateNodegroupVersionInput{ClusterName: &name, NodegroupName: new("web")}
	_, err = eksClient().UpdateNodegroupVersion(ctx, &nodes)
	requireAPIError(t, err, inUse, "has an update in progress")
	version, err := client.Discovery().ServerVersion()
	require.NoError(t, err)
	require.Equal(t, "32+", version.Minor)
	require.Len(t, readJournal(t, journal.EventsFile, func(e journal.Event) bool { return e.Cluster == name }), 2)

	time.Sleep(2 * time.Second)
	require.Equal(t, types.UpdateStatusSuccessful, rollNodegroup(t, nodes).Status)
	require.Equal(t, []string{"1.32", "1.32"}, schedulableMinors(t, name, "web"))
}

func TestRollsObeyBudgetsAndTemplates(t *testing.T) {
	t.Parallel()
	name := "roll"
	addCluster(t, scenario.Cluster{
		Name: name, Version: "1.34", Manifests: appWithPDB,
		Behavior: scenario.Behavior{DrainTimeout: duration(time.Second)},
		NodeGroups: []scenario.NodeGroup{
			{Name: "web", Size: 1, Version: "1.33"}, {Name: "hollow", Size: 1, Version: "1.33"},
			{Name: "custom", Size: 1, Version: "1.33", AMIType: "CUSTOM"},
		},
	})
	t.Run("a budget blocks a roll unless it is forced", func(t *testing.T) {
		in := eks.UpdateNodegroupVersionInput{ClusterName: &name, NodegroupName: new("web")}
		update := rollNodegroup(t, in)
		require.Equal(t, types.UpdateStatusFailed, update.Status)
		require.Equal(t, types.ErrorCodePodEvictionFailure, update.Errors[0].ErrorCode)
		require.Equal(t, []string{"1.33"}, schedulableMinors(t, name, "web"))
		_, err := eksClient().DescribeUpdate(t.Context(), &eks.DescribeUpdateInput{Name: &name, UpdateId: update.Id})
		requireAPIError(t, err, notFound, "No update found")

		in.Force = true
		require.Equal(t, types.UpdateStatusSuccessful, rollNodegroup(t, in).Status)
		require.Equal(t, []string{"1.34"}, schedulableMinors(t, name, "web"))
	})
	t.Run("a hollow roll leaves the nodes", func(t *testing.T) {
		addFault(t, scenario.Fault{Kind: scenario.HollowOperation, Cluster: name, Resource: "hollow"})
		require.Equal(t, types.UpdateStatusSuccessful, rollNodegroup(t, eks.UpdateNodegroupVersionInput{
			ClusterName: &name, NodegroupName: new("hollow"),
		}).Status)
		require.Equal(t, []string{"1.33"}, schedulableMinors(t, name, "hollow"))
	})
	t.Run("a custom AMI moves by template version alone", func(t *testing.T) {
		out, err := eksClient().DescribeNodegroup(t.Context(),
			&eks.DescribeNodegroupInput{ClusterName: &name, NodegroupName: new("custom")})
		require.NoError(t, err)
		both := out.Nodegroup.LaunchTemplate
		second := &types.LaunchTemplateSpecification{Id: both.Id, Version: new("2")}
		for want, in := range map[string]eks.UpdateNodegroupVersionInput{
			"can't be null":      {},
			"Either provide":     {LaunchTemplate: both},
			"kubernetesVersion":  {LaunchTemplate: second, Version: new("1.34")},
			"could not be found": {LaunchTemplate: &types.LaunchTemplateSpecification{Id: both.Id, Version: new("3")}},
		} {
			in.ClusterName, in.NodegroupName = &name, new("custom")
			_, err := eksClient().UpdateNodegroupVersion(t.Context(), &in)
			requireAPIError(t, err, invalidParameter, want)
		}
		rollNodegroup(t, eks.UpdateNodegroupVersionInput{
			ClusterName: &name, NodegroupName: new("custom"), LaunchTemplate: second,
		})
		require.Equal(t, []string{"1.34"}, schedulableMinors(t, name, "custom"))
	})
}

func TestAddonUpdatesResolveConflicts(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	name := "addons"
	cni := "vpc-cni"
	addCluster(t, scenario.Cluster{
		Name: name, Version: "1.32", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}},
		Addons: []scenario.Addon{
			{Name: cni, ServiceAccountRoleARN: roleARN, ConfigurationValues: `{"env":{"KEPT":"yes"}}`},
		},
	})
	admin := adminKubeClient(t, name)
	daemonSets := admin.AppsV1().DaemonSets("kube-system")
	_, err := daemonSets.Patch(ctx, "aws-node", kubetypes.StrategicMergePatchType,
		[]byte(`{"spec":{"template":{"spec":{"containers":[{"name":"aws-node","env":[{"name":"WARM_ENI_TARGET",`+
			`"value":"5"}]}]}}}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	_, err = eksClient().UpdateAddon(ctx,
		&eks.UpdateAddonInput{ClusterName: &name, AddonName: &cni, AddonVersion: new("v1.21.1-eksbuild.1")})
	requireAPIError(t, err, invalidParameter, "1 minor version at a time")

	for _, step := range []struct {
		resolve           types.ResolveConflicts
		role              *string
		status            types.UpdateStatus
		tag, warm, isRole string
	}{
		{"NONE", nil, "Failed", "v1.19.2-eksbuild.1", "5", roleARN},
		{"PRESERVE", new(roleARN), "Successful", "v1.20.4-eksbuild.9", "5", roleARN},
		{"OVERWRITE", nil, "Successful", "v1.20.4-eksbuild.9", "1", ""},
	} {
		out, err := eksClient().UpdateAddon(ctx, &eks.UpdateAddonInput{
			ClusterName: &name, AddonName: &cni, AddonVersion: new("v1.20.4-eksbuild.9"),
			ResolveConflicts: step.resolve, ServiceAccountRoleArn: step.role,
		})
		require.NoError(t, err)
		update := waitForUpdate(t, eks.DescribeUpdateInput{Name: &name, AddonName: &cni, UpdateId: out.Update.Id})
		require.Equal(t, step.status, update.Status, step.resolve)
		if step.status == "Failed" {
			require.Equal(t, types.ErrorCodeConfigurationConflict, update.Errors[0].ErrorCode)
		}
		live, err := daemonSets.Get(ctx, "aws-node", metav1.GetOptions{})
		require.NoError(t, err)
		container := live.Spec.Template.Spec.Containers[0]
		require.Contains(t, container.Image, ":"+step.tag)
		require.Subset(t, container.Env, []corev1.EnvVar{
			{Name: "WARM_ENI_TARGET", Value: step.warm}, {Name: "KEPT", Value: "yes"},
		})
		account, err := admin.CoreV1().ServiceAccounts("kube-system").Get(ctx, "aws-node", metav1.GetOptions{})
		require.NoError(t, err)
		require.Equal(t, step.isRole, account.Annotations["eks.amazonaws.com/role-arn"])
	}
}

func TestANewClusterIsDegradedUntilItHasNodes(t *testing.T) {
	t.Parallel()
	ctx, name := t.Context(), "created"
	removeOnCleanup(t, name)
	create := func() error {
		_, err := eksClient().
			CreateCluster(ctx,
				&eks.CreateClusterInput{
					Name: &name, RoleArn: new(roleARN), ResourcesVpcConfig: &types.VpcConfigRequest{SubnetIds: subnets},
				})
		return err
	}
	require.NoError(t, create())
	requireAPIError(t, create(), inUse, "Cluster already exists with name: created")
	waitFor(t, "the cluster", func() bool { return describeCluster(t, name).Status == types.ClusterStatusActive })
	require.Equal(t, types.AuthenticationModeConfigMap, describeCluster(t, name).AccessConfig.AuthenticationMode)
	require.NoError(t, listPods(ctx, login(t, name, loginToken(t, adminConfig(), name, "60"))))

	_, err := eksClient().CreateAddon(ctx, &eks.CreateAddonInput{ClusterName: &name, AddonName: new("coredns")})
	require.NoError(t, err)
	waitForAddon(t, name, "coredns", types.AddonStatusDegraded)
	_, err = eksClient().
		CreateNodegroup(ctx,
			&eks.CreateNodegroupInput{
				ClusterName: &name, NodegroupName: new("web"), NodeRole: new(roleARN), Subnets: subnets,
			})
	require.NoError(t, err)
	waitForAddon(t, name, "coredns", types.AddonStatusActive)

	t.Run("a chart's workloads run, and go with their namespace", func(t *testing.T) {
		admin := adminKubeClient(t, name)
		meta := metav1.ObjectMeta{Name: "chart", Labels: map[string]string{"app": "chart"}}
		must(admin.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{}))(t)
		pod := corev1.PodTemplateSpec{
			ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}
		sets := admin.AppsV1().StatefulSets("chart")
		jobs := admin.BatchV1().Jobs("chart")
		must(sets.Create(ctx,
			&appsv1.StatefulSet{
				ObjectMeta: meta,
				Spec: appsv1.StatefulSetSpec{
					Selector: &metav1.LabelSelector{MatchLabels: meta.Labels}, Template: pod,
				},
			}, metav1.CreateOptions{}))(t)
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
		must(jobs.Create(ctx, &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Template: pod}},
			metav1.CreateOptions{}))(t)
		waitFor(t, "the workloads", func() bool {
			return must(sets.Get(ctx, "chart", metav1.GetOptions{}))(t).Status.ReadyReplicas == 1 &&
				must(jobs.Get(ctx, "chart", metav1.GetOptions{}))(t).Status.CompletionTime != nil
		})
		require.NoError(t, sets.Delete(ctx, "chart", metav1.DeleteOptions{}))
		waitFor(t, "garbage collection", func() bool {
			return len(must(admin.CoreV1().Pods("chart").List(ctx, metav1.ListOptions{}))(t).Items) == 1
		})
		require.NoError(t, admin.CoreV1().Namespaces().Delete(ctx, "chart", metav1.DeleteOptions{}))
		waitFor(t, "the namespace to go", func() bool {
			_, err := admin.CoreV1().Namespaces().Get(ctx, "chart", metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		})
	})
}
