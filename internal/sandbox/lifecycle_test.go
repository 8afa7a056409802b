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

const guardedApp = `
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

// kubelets lists the minors of a group's schedulable nodes.
func kubelets(t *testing.T, cluster, group string) (minors []string) {
	t.Helper()
	list, err := backDoor(t, cluster).CoreV1().Nodes().List(t.Context(), metav1.ListOptions{LabelSelector: "eks.amazonaws.com/nodegroup=" + group})
	require.NoError(t, err)
	for _, node := range list.Items {
		if !node.Spec.Unschedulable {
			minors = append(minors, node.Status.NodeInfo.KubeletVersion[1:5])
		}
	}
	return minors
}

func roll(t *testing.T, in eks.UpdateNodegroupVersionInput) *types.Update {
	t.Helper()
	out, err := api().UpdateNodegroupVersion(t.Context(), &in)
	require.NoError(t, err)
	return awaitUpdate(t, eks.DescribeUpdateInput{Name: in.ClusterName, NodegroupName: in.NodegroupName, UpdateId: out.Update.Id})
}

func TestAnUpgradeRestartsTheControlPlaneOnce(t *testing.T) {
	t.Parallel()
	ctx, name := t.Context(), "upgrade"
	addCluster(t, scenario.Cluster{
		Name: name, Version: "1.31", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 2}},
		Behavior: scenario.Behavior{StatusLag: lasting(time.Second), BusyAfterUpdate: lasting(2 * time.Second)},
	})
	client := login(t, name, token(t, admin(), name, "60"))
	_, release := addFault(t, scenario.Fault{Kind: scenario.HoldOperation, Cluster: name})
	addFault(t, scenario.Fault{Kind: scenario.LoseReply, Cluster: name, Operation: "UpdateClusterVersion", Times: 1})

	in := eks.UpdateClusterVersionInput{Name: &name, Version: new("1.32"), ClientRequestToken: new(strings.Repeat("t", 33))}
	_, err := api().UpdateClusterVersion(ctx, &in)
	require.ErrorContains(t, err, "connection reset")
	require.Equal(t, types.ClusterStatusActive, describe(t, name).Status, "status lags the update")
	replayed, err := api().UpdateClusterVersion(ctx, &in)
	require.NoError(t, err)
	_, err = api().UpdateClusterVersion(ctx, &eks.UpdateClusterVersionInput{Name: &name, Version: new("1.32")})
	requireRefusal(t, err, inUse, "currently has update "+*replayed.Update.Id+" in progress")
	await(t, "UPDATING", func() bool { return describe(t, name).Status == types.ClusterStatusUpdating })

	release()
	update := awaitUpdate(t, eks.DescribeUpdateInput{Name: &name, UpdateId: replayed.Update.Id})
	require.Equal(t, types.UpdateStatusSuccessful, update.Status)
	nodes := eks.UpdateNodegroupVersionInput{ClusterName: &name, NodegroupName: new("web")}
	_, err = api().UpdateNodegroupVersion(ctx, &nodes)
	requireRefusal(t, err, inUse, "has an update in progress")
	version, err := client.Discovery().ServerVersion()
	require.NoError(t, err)
	require.Equal(t, "32+", version.Minor)
	require.Len(t, records(t, journal.EventsFile, func(e journal.Event) bool { return e.Cluster == name }), 2)

	time.Sleep(2 * time.Second)
	require.Equal(t, types.UpdateStatusSuccessful, roll(t, nodes).Status)
	require.Equal(t, []string{"1.32", "1.32"}, kubelets(t, name, "web"))
}

func TestRollsObeyBudgetsAndTemplates(t *testing.T) {
	t.Parallel()
	name := "roll"
	addCluster(t, scenario.Cluster{
		Name: name, Version: "1.34", Manifests: guardedApp, Behavior: scenario.Behavior{DrainTimeout: lasting(time.Second)},
		NodeGroups: []scenario.NodeGroup{
			{Name: "web", Size: 1, Version: "1.33"}, {Name: "hollow", Size: 1, Version: "1.33"},
			{Name: "custom", Size: 1, Version: "1.33", AMIType: "CUSTOM"},
		},
	})
	t.Run("a budget blocks a roll unless it is forced", func(t *testing.T) {
		in := eks.UpdateNodegroupVersionInput{ClusterName: &name, NodegroupName: new("web")}
		update := roll(t, in)
		require.Equal(t, types.UpdateStatusFailed, update.Status)
		require.Equal(t, types.ErrorCodePodEvictionFailure, update.Errors[0].ErrorCode)
		require.Equal(t, []string{"1.33"}, kubelets(t, name, "web"))
		_, err := api().DescribeUpdate(t.Context(), &eks.DescribeUpdateInput{Name: &name, UpdateId: update.Id})
		requireRefusal(t, err, notFound, "No update found")

		in.Force = true
		require.Equal(t, types.UpdateStatusSuccessful, roll(t, in).Status)
		require.Equal(t, []string{"1.34"}, kubelets(t, name, "web"))
	})
	t.Run("a hollow roll leaves the nodes", func(t *testing.T) {
		addFault(t, scenario.Fault{Kind: scenario.HollowOperation, Cluster: name, Resource: "hollow"})
		require.Equal(t, types.UpdateStatusSuccessful, roll(t, eks.UpdateNodegroupVersionInput{ClusterName: &name, NodegroupName: new("hollow")}).Status)
		require.Equal(t, []string{"1.33"}, kubelets(t, name, "hollow"))
	})
	t.Run("a custom AMI moves by template version alone", func(t *testing.T) {
		out, err := api().DescribeNodegroup(t.Context(), &eks.DescribeNodegroupInput{ClusterName: &name, NodegroupName: new("custom")})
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
			_, err := api().UpdateNodegroupVersion(t.Context(), &in)
			requireRefusal(t, err, invalidParameter, want)
		}
		roll(t, eks.UpdateNodegroupVersionInput{ClusterName: &name, NodegroupName: new("custom"), LaunchTemplate: second})
		require.Equal(t, []string{"1.34"}, kubelets(t, name, "custom"))
	})
}

func TestAddonUpdatesResolveConflicts(t *testing.T) {
	t.Parallel()
	ctx, name, cni := t.Context(), "addons", "vpc-cni"
	addCluster(t, scenario.Cluster{
		Name: name, Version: "1.32", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}},
		Addons: []scenario.Addon{{Name: cni, ServiceAccountRoleARN: roleARN, ConfigurationValues: `{"env":{"KEPT":"yes"}}`}},
	})
	root := backDoor(t, name)
	daemonSets := root.AppsV1().DaemonSets("kube-system")
	_, err := daemonSets.Patch(ctx, "aws-node", kubetypes.StrategicMergePatchType,
		[]byte(`{"spec":{"template":{"spec":{"containers":[{"name":"aws-node","env":[{"name":"WARM_ENI_TARGET","value":"5"}]}]}}}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	_, err = api().UpdateAddon(ctx, &eks.UpdateAddonInput{ClusterName: &name, AddonName: &cni, AddonVersion: new("v1.21.1-eksbuild.1")})
	requireRefusal(t, err, invalidParameter, "1 minor version at a time")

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
		out, err := api().UpdateAddon(ctx, &eks.UpdateAddonInput{
			ClusterName: &name, AddonName: &cni, AddonVersion: new("v1.20.4-eksbuild.9"), ResolveConflicts: step.resolve, ServiceAccountRoleArn: step.role,
		})
		require.NoError(t, err)
		update := awaitUpdate(t, eks.DescribeUpdateInput{Name: &name, AddonName: &cni, UpdateId: out.Update.Id})
		require.Equal(t, step.status, update.Status, step.resolve)
		if step.status == "Failed" {
			require.Equal(t, types.ErrorCodeConfigurationConflict, update.Errors[0].ErrorCode)
		}
		live, err := daemonSets.Get(ctx, "aws-node", metav1.GetOptions{})
		require.NoError(t, err)
		container := live.Spec.Template.Spec.Containers[0]
		require.Contains(t, container.Image, ":"+step.tag)
		require.Subset(t, container.Env, []corev1.EnvVar{{Name: "WARM_ENI_TARGET", Value: step.warm}, {Name: "KEPT", Value: "yes"}})
		account, err := root.CoreV1().ServiceAccounts("kube-system").Get(ctx, "aws-node", metav1.GetOptions{})
		require.NoError(t, err)
		require.Equal(t, step.isRole, account.Annotations["eks.amazonaws.com/role-arn"])
	}
}

func TestANewClusterIsDegradedUntilItHasNodes(t *testing.T) {
	t.Parallel()
	ctx, name := t.Context(), "created"
	removeAfter(t, name)
	create := func() error {
		_, err := api().CreateCluster(ctx, &eks.CreateClusterInput{Name: &name, RoleArn: new(roleARN), ResourcesVpcConfig: &types.VpcConfigRequest{SubnetIds: subnets}})
		return err
	}
	require.NoError(t, create())
	requireRefusal(t, create(), inUse, "Cluster already exists with name: created")
	await(t, "the cluster", func() bool { return describe(t, name).Status == types.ClusterStatusActive })
	require.Equal(t, types.AuthenticationModeConfigMap, describe(t, name).AccessConfig.AuthenticationMode)
	require.NoError(t, listPods(ctx, login(t, name, token(t, admin(), name, "60"))))

	_, err := api().CreateAddon(ctx, &eks.CreateAddonInput{ClusterName: &name, AddonName: new("coredns")})
	require.NoError(t, err)
	awaitAddon(t, name, "coredns", types.AddonStatusDegraded)
	_, err = api().CreateNodegroup(ctx, &eks.CreateNodegroupInput{ClusterName: &name, NodegroupName: new("web"), NodeRole: new(roleARN), Subnets: subnets})
	require.NoError(t, err)
	awaitAddon(t, name, "coredns", types.AddonStatusActive)

	t.Run("a chart's workloads run, and go with their namespace", func(t *testing.T) {
		root, meta := backDoor(t, name), metav1.ObjectMeta{Name: "chart", Labels: map[string]string{"app": "chart"}}
		must(root.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{}))(t)
		pod := corev1.PodTemplateSpec{ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}}}
		sets, jobs := root.AppsV1().StatefulSets("chart"), root.BatchV1().Jobs("chart")
		must(sets.Create(ctx, &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: &metav1.LabelSelector{MatchLabels: meta.Labels}, Template: pod}}, metav1.CreateOptions{}))(t)
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
		must(jobs.Create(ctx, &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Template: pod}}, metav1.CreateOptions{}))(t)
		await(t, "the workloads", func() bool {
			return must(sets.Get(ctx, "chart", metav1.GetOptions{}))(t).Status.ReadyReplicas == 1 && must(jobs.Get(ctx, "chart", metav1.GetOptions{}))(t).Status.CompletionTime != nil
		})
		require.NoError(t, sets.Delete(ctx, "chart", metav1.DeleteOptions{}))
		await(t, "garbage collection", func() bool {
			return len(must(root.CoreV1().Pods("chart").List(ctx, metav1.ListOptions{}))(t).Items) == 1
		})
		require.NoError(t, root.CoreV1().Namespaces().Delete(ctx, "chart", metav1.DeleteOptions{}))
		await(t, "the namespace to go", func() bool {
			_, err := root.CoreV1().Namespaces().Get(ctx, "chart", metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		})
	})
}
