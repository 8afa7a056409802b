package e2e_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func (w *world) nodeGroups() []string {
	w.t.Helper()
	out, err := w.eks.ListNodegroups(w.ctx, &eks.ListNodegroupsInput{ClusterName: &w.name})
	require.NoError(w.t, err)
	return out.Nodegroups
}

func TestImmutableChangeReplacesANodeGroup(t *testing.T) {
	w := withCluster(t, scenario.Cluster{Version: "1.34"})
	file := func(fields string) string {
		return "nodeGroups: [{name: web, nodeRole: ROLE/node, scalingConfig: {minSize: 1, maxSize: 5, " +
			"desiredSize: 1}, " + fields + "}]"
	}
	w.apply(file("instanceTypes: [m5.large], labels: {a: b, c: d}, taints: [{key: k, effect: PREFER_NO_SCHEDULE}]")).
		exits(0)
	w.apply(file("labels: {a: z}, taints: []")).exits(0).says("~ labels.a: b -> z", "- labels.c: d")
	require.Equal(t, map[string]string{"a": "z"}, w.nodeGroup("web").Labels)
	require.Empty(t, w.nodeGroup("web").Taints)

	// An autoscaler's work is not undone.
	_, err := w.eks.UpdateNodegroupConfig(w.ctx, &eks.UpdateNodegroupConfigInput{
		ClusterName: &w.name, NodegroupName: new("web"),
		ScalingConfig: &types.NodegroupScalingConfig{DesiredSize: new(int32(3))},
	})
	require.NoError(t, err)
	w.create(documents(deployment("app", "app", 2), budget("app", 2)))
	w.writesNothing(func() { w.apply(file("labels: {a: z}")).exits(0).says("Nothing to do") })

	bigger := file("instanceTypes: [m7i.xlarge]")
	waiver := []string{"--waive", "disruption-budget:PodDisruptionBudget default/app"}
	w.writesNothing(func() { w.apply(bigger).exits(3).says(waiver[1]) })
	w.fault(scenario.Fault{
		Kind: scenario.FailOperation, Operation: "CreateNodegroup", Times: 1, Code: "NodeCreationFailure",
		Message: "Instances failed to join",
	})
	w.apply(bigger, waiver...).exits(1).says("failed to join", "[disruptive]")
	require.Equal(t, types.NodegroupStatusActive, w.nodeGroup("web").Status)
	require.NotContains(t, w.kubectl("get", "nodes"), "SchedulingDisabled")

	// A budget that allows nothing holds the drain, and a cancel gives the nodes back.
	run := w.apply(bigger, waiver...).says("disruption budget app")
	w.eksflow("cancel", w.name).exits(0)
	run.exits(1)
	require.Equal(t, "2", w.get("default", "deployment/app", "{.status.readyReplicas}"))
	require.NotContains(t, w.kubectl("get", "nodes"), "SchedulingDisabled")

	w.create(budget("app", 1))
	w.apply(bigger).exits(0)
	groups := w.nodeGroups()
	require.Len(t, groups, 1)
	successor := w.nodeGroup(groups[0])
	require.Equal(t, []string{"m7i.xlarge"}, successor.InstanceTypes)
	require.EqualValues(t, 3, *successor.ScalingConfig.DesiredSize)
	require.Equal(t, map[string]string{"a": "z"}, successor.Labels)
	w.writesNothing(func() { w.apply(bigger).exits(0).says("Nothing to do") })

	w.apply(strings.Replace(bigger, "desiredSize: 1", "desiredSize: 2", 1)).exits(0)
	require.EqualValues(t, 2, *w.nodeGroup(groups[0]).ScalingConfig.DesiredSize)
}

func TestAL2GroupIsReplacedAcrossAnUpgrade(t *testing.T) {
	w := withCluster(t, scenario.Cluster{
		Version: "1.32", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1, AMIType: "AL2_x86_64"}},
	})
	w.apply("version: 1.33\nnodeGroups: [{name: web}]").exits(3).says("has no images after 1.32")
	w.apply("version: 1.33\nnodeGroups: [{name: web, amiType: AL2023_x86_64_STANDARD}]").exits(0)
	w.requireOn("1.33")
}

func TestPrunedGroupIsDrainedAndLeavesASharedRoleMapped(t *testing.T) {
	w := withCluster(t, scenario.Cluster{Version: "1.34", AuthenticationMode: "CONFIG_MAP"})
	w.apply("nodeGroups: [{name: web, nodeRole: ROLE/shared}]").exits(0)
	w.create(documents(deployment("app", "app", 2), budget("app", 1)))
	w.kubectl("rollout", "status", "deployment/app")
	require.NoError(t, sandbox.control.AddSelfManagedNodes(w.ctx, w.name, roles+"shared", 1))
	eventually(t, "a self-managed node", func() bool { return strings.Contains(w.kubectl("get", "nodes"), "self-") })

	w.writesNothing(func() { w.apply("").exits(0).says("unless you give --prune", "node group web") })
	awsAuth := w.everyAwsAuth()
	w.apply("", "--prune").exits(0)

	states := awsAuth()
	for _, state := range states {
		require.Contains(t, state["mapRoles"]+state["mapUsers"], roles+"shared")
	}
	require.True(t, slices.ContainsFunc(states, func(state map[string]string) bool {
		return !strings.Contains(state["mapRoles"], "shared")
	}))
	require.NotContains(t, states[len(states)-1]["mapUsers"], "shared")
	require.Empty(t, w.nodeGroups())
	require.Contains(t, strings.Join(w.kubeWrites(), " "), "/eviction")
	require.Contains(t, w.mapRoles(), roles+"shared")
	w.kubectl("wait", "--for=condition=Ready", "nodes", "--all")
	w.kubectl("rollout", "status", "deployment/app")
}

func TestProfilesAddonsAndPodIdentitiesChangeAndGo(t *testing.T) {
	cluster := plain()
	cluster.Addons = []scenario.Addon{{Name: "kube-proxy"}}
	w := withCluster(t, cluster)
	file := func(word string) string {
		return strings.ReplaceAll(`x-role: &role {podExecutionRoleArn: ROLE/fargate}
fargateProfiles:
  - {<<: *role, name: a, selectors: [{namespace: WORD}]}
  - {<<: *role, name: b, selectors: [{namespace: b}]}
  - {<<: *role, name: c, selectors: [{namespace: c}]}
podIdentities: [{namespace: a, serviceAccount: b, roleArn: ROLE/WORD}]
addons: [{name: vpc-cni, resolveConflicts: OVERWRITE, configurationValues: {env: {MODE: WORD}}}]`, "WORD", word)
	}
	w.apply(file("one")).exits(0)
	w.apply(file("two")).exits(0).
		says("configurationValues.env.MODE: (hidden) -> two", "to replace a", "role/one -> "+roles+"two")
	require.Equal(t, "two", w.get("kube-system", "daemonset/aws-node", `{..env[?(@.name=="MODE")].value}`))
	w.writesNothing(func() { w.apply(file("two")).exits(0).says("Nothing to do") })

	// No node is Ready without its network add-on.
	w.apply("", "--prune", "--waive", "workload-health:Deployment kube-system/coredns").exits(0)
	require.Equal(t, 1, w.mostAtOnce())
	require.Len(t, w.calls("CreateFargateProfile"), 4)
	require.Len(t, w.calls("DeleteFargateProfile"), 4)
	require.Len(t, w.calls("DeletePodIdentityAssociation"), 1)
	require.Len(t, w.calls("DeleteAddon"), 1)
	require.Equal(t, types.AddonStatusActive, w.addon("kube-proxy").Status)
	require.Equal(t, []string{"base"}, w.nodeGroups())
}
