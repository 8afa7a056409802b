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

func TestImmutableChangeReplacesANodeGroup(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{Version: "1.34"})
	file := func(fields string) string {
		return "nodeGroups: [{name: web, nodeRole: ROLE/node, scalingConfig: {minSize: 1, maxSize: 5, " +
			"desiredSize: 1}, " + fields + "}]"
	}
	h.apply(file("instanceTypes: [m5.large], labels: {a: b, c: d}, taints: [{key: k, effect: PREFER_NO_SCHEDULE}]")).
		wantExit(0)
	h.apply(file("labels: {a: z}, taints: []")).wantExit(0).wantOutput("~ labels.a: b -> z", "- labels.c: d")
	require.Equal(t, map[string]string{"a": "z"}, h.nodeGroup("web").Labels)
	require.Empty(t, h.nodeGroup("web").Taints)

	// An autoscaler's work is not undone.
	_, err := h.eks.UpdateNodegroupConfig(h.ctx, &eks.UpdateNodegroupConfigInput{
		ClusterName: &h.name, NodegroupName: new("web"),
		ScalingConfig: &types.NodegroupScalingConfig{DesiredSize: new(int32(3))},
	})
	require.NoError(t, err)
	h.kubectlApply(yamlStream(deployment("app", "app", 2), pdb("app", 2)))
	h.requireNoWrites(func() { h.apply(file("labels: {a: z}")).wantExit(0).wantOutput("Nothing to do") })

	bigger := file("instanceTypes: [m7i.xlarge]")
	waiver := []string{"--waive", "disruption-budget:PodDisruptionBudget default/app"}
	h.requireNoWrites(func() { h.apply(bigger).wantExit(3).wantOutput(waiver[1]) })
	h.addFault(scenario.Fault{
		Kind: scenario.FailOperation, Operation: "CreateNodegroup", Times: 1, Code: "NodeCreationFailure",
		Message: "Instances failed to join",
	})
	h.apply(bigger, waiver...).wantExit(1).wantOutput("failed to join", "[disruptive]")
	require.Equal(t, types.NodegroupStatusActive, h.nodeGroup("web").Status)
	require.NotContains(t, h.kubectl("get", "nodes"), "SchedulingDisabled")

	// A PodDisruptionBudget that allows no eviction blocks the drain, and a cancel uncordons the nodes.
	run := h.apply(bigger, waiver...).wantOutput("disruption budget app")
	h.eksflow("cancel", h.name).wantExit(0)
	run.wantExit(1)
	require.Equal(t, "2", h.getField("default", "deployment/app", "{.status.readyReplicas}"))
	require.NotContains(t, h.kubectl("get", "nodes"), "SchedulingDisabled")

	h.kubectlApply(pdb("app", 1))
	h.apply(bigger).wantExit(0)
	groups := h.nodeGroups()
	require.Len(t, groups, 1)
	successor := h.nodeGroup(groups[0])
	require.Equal(t, []string{"m7i.xlarge"}, successor.InstanceTypes)
	require.EqualValues(t, 3, *successor.ScalingConfig.DesiredSize)
	require.Equal(t, map[string]string{"a": "z"}, successor.Labels)
	h.requireNoWrites(func() { h.apply(bigger).wantExit(0).wantOutput("Nothing to do") })

	h.apply(strings.Replace(bigger, "desiredSize: 1", "desiredSize: 2", 1)).wantExit(0)
	require.EqualValues(t, 2, *h.nodeGroup(groups[0]).ScalingConfig.DesiredSize)
}

func TestResizeThatWasCancelledCanBeReverted(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{Version: "1.34", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}}})
	file := func(size string) string {
		return "nodeGroups: [{name: web, scalingConfig: {minSize: 1, maxSize: 5, desiredSize: " + size + "}}]"
	}
	h.apply(file("1")).wantExit(0)
	held := h.holdOperation("UpdateNodegroupConfig")
	run := h.apply(file("2"))
	eventually(t, "the second update", func() bool { return len(h.awsCalls("UpdateNodegroupConfig")) == 2 })
	h.eksflow("cancel", h.name).wantExit(0)
	run.wantExit(1)
	held.remove()
	eventually(t, "EKS to resize the group", func() bool { return *h.nodeGroup("web").ScalingConfig.DesiredSize == 2 })

	h.apply(file("1")).wantExit(0)

	require.EqualValues(t, 1, *h.nodeGroup("web").ScalingConfig.DesiredSize)
}

func TestCSIDriverIsNotPrunedFromUnderItsVolumes(t *testing.T) {
	h := setupCluster(t, basicCluster())
	h.apply("addons: [{name: aws-ebs-csi-driver}]").wantExit(0)
	h.kubectlApply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: db}, spec: {capacity: {storage: 1Gi},
  accessModes: [ReadWriteOnce], csi: {driver: ebs.csi.aws.com, volumeHandle: vol-1}}}`)
	h.kubectlApply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: in-tree}, spec: {capacity: {storage: 1Gi},
  accessModes: [ReadWriteOnce], awsElasticBlockStore: {volumeID: vol-2}}}`)
	h.requireNoWrites(func() {
		h.apply("", "--prune").wantExit(3).wantOutput("still-needed", "PersistentVolume db", "PersistentVolume in-tree")
	})

	h.kubectl("delete", "pv", "db", "in-tree")
	h.apply("", "--prune").wantExit(0)
	require.Len(t, h.awsCalls("DeleteAddon"), 1)
}

func TestAL2GroupIsReplacedAcrossAnUpgrade(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{
		Version: "1.32", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1, AMIType: "AL2_x86_64"}},
	})
	h.apply("version: 1.33\nnodeGroups: [{name: web}]").wantExit(3).wantOutput("has no images after 1.32")
	h.apply("version: 1.33\nnodeGroups: [{name: web, amiType: AL2023_x86_64_STANDARD}]").wantExit(0)
	h.requireVersion("1.33")
}

func TestPrunedGroupIsDrainedAndLeavesASharedRoleMapped(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{Version: "1.34", AuthenticationMode: "CONFIG_MAP"})
	h.apply("nodeGroups: [{name: web, nodeRole: ROLE/shared}]").wantExit(0)
	h.kubectlApply(yamlStream(deployment("app", "app", 2), pdb("app", 1)))
	h.kubectl("rollout", "status", "deployment/app")
	require.NoError(t, sandbox.control.AddSelfManagedNodes(h.ctx, h.name, rolePrefix+"shared", 1))
	eventually(t, "a self-managed node", func() bool { return strings.Contains(h.kubectl("get", "nodes"), "self-") })

	h.requireNoWrites(func() { h.apply("").wantExit(0).wantOutput("unless you give --prune", "node group web") })
	awsAuth := h.watchAWSAuth()
	h.apply("", "--prune").wantExit(0)

	states := awsAuth()
	for _, state := range states {
		require.Contains(t, state["mapRoles"]+state["mapUsers"], rolePrefix+"shared")
	}
	require.True(t, slices.ContainsFunc(states, func(state map[string]string) bool {
		return !strings.Contains(state["mapRoles"], "shared")
	}))
	require.NotContains(t, states[len(states)-1]["mapUsers"], "shared")
	require.Empty(t, h.nodeGroups())
	require.Contains(t, strings.Join(h.kubeWrites(), " "), "/eviction")
	require.Contains(t, h.mapRoles(), rolePrefix+"shared")
	h.kubectl("wait", "--for=condition=Ready", "nodes", "--all")
	h.kubectl("rollout", "status", "deployment/app")
}

func TestProfilesAddonsAndPodIdentitiesAreUpdatedAndPruned(t *testing.T) {
	cluster := basicCluster()
	cluster.Addons = []scenario.Addon{{Name: "kube-proxy"}}
	h := setupCluster(t, cluster)
	file := func(word string) string {
		return strings.ReplaceAll(`x-role: &role {podExecutionRoleArn: ROLE/fargate}
fargateProfiles:
  - {<<: *role, name: a, selectors: [{namespace: WORD}]}
  - {<<: *role, name: b, selectors: [{namespace: b}]}
  - {<<: *role, name: c, selectors: [{namespace: c}]}
podIdentities: [{namespace: a, serviceAccount: b, roleArn: ROLE/WORD}]
addons: [{name: vpc-cni, resolveConflicts: OVERWRITE, configurationValues: {env: {MODE: WORD}}}]`, "WORD", word)
	}
	h.apply(file("one")).wantExit(0)
	h.apply(file("two")).wantExit(0).
		wantOutput("configurationValues.env.MODE: (hidden) -> two", "to replace a", "role/one -> "+rolePrefix+"two")
	require.Equal(t, "two", h.getField("kube-system", "daemonset/aws-node", `{..env[?(@.name=="MODE")].value}`))
	h.requireNoWrites(func() { h.apply(file("two")).wantExit(0).wantOutput("Nothing to do") })

	// No node is Ready without its network add-on.
	h.requireNoWrites(func() { h.apply("", "--prune").wantExit(3).wantOutput("still-needed:add-on vpc-cni") })
	h.apply("", "--prune", "--waive", "still-needed:add-on vpc-cni",
		"--waive", "workload-health:Deployment kube-system/coredns").wantExit(0)
	require.Equal(t, 1, h.maxConcurrentOperations())
	require.Len(t, h.awsCalls("CreateFargateProfile"), 4)
	require.Len(t, h.awsCalls("DeleteFargateProfile"), 4)
	require.Len(t, h.awsCalls("DeletePodIdentityAssociation"), 1)
	require.Len(t, h.awsCalls("DeleteAddon"), 1)
	require.Equal(t, types.AddonStatusActive, h.addon("kube-proxy").Status)
	require.Equal(t, []string{"base"}, h.nodeGroups())
}
