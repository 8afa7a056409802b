package e2e_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

var threeZones = []string{"a", "b", "c"}

// setupGroupOf starts a cluster on 1.33 whose only nodes are those of one self-managed group, over three zones.
func setupGroupOf(t *testing.T, size int) (h *harness, group string) {
	t.Parallel()
	h = newHarness(t)
	group = h.name + "-own"
	h.addCluster(scenario.Cluster{
		Version: "1.33", AutoScalingGroups: []scenario.AutoScalingGroup{{Name: group, Size: size, Zones: threeZones}},
	})
	h.startWorker()
	return h, group
}

// addSpreadApp adds a Deployment whose pods are spread over the nodes, and waits for them.
func (h *harness) addSpreadApp(object, name string, replicas int) {
	object = strings.Replace(object, "replicas: 2", fmt.Sprint("replicas: ", replicas), 1)
	h.kubectlApply(spreadOverNodes(object, name, ""))
	h.waitForAvailable(name, replicas)
}

// terminationWaves returns how many instances were terminated after each round of cordons.
func (h *harness) terminationWaves() (sizes []int) {
	requests := h.kubeRequests()
	for _, call := range h.awsCalls("TerminateInstanceInAutoScalingGroup") {
		patched := false
		for ; len(requests) > 0 && requests[0].Time.Before(call.Time); requests = requests[1:] {
			patched = patched || requests[0].Write && strings.Contains(requests[0].Path, "/nodes/")
		}
		if patched {
			sizes = append(sizes, 0)
		}
		sizes[len(sizes)-1]++
	}
	return sizes
}

// requireOwnSettings requires that a group has the size and zones that it began with, and nothing of its roll.
func (h *harness) requireOwnSettings(group string, size int32, zones []string) {
	h.t.Helper()
	h.requireOriginalSize(group, size)
	require.Empty(h.t, h.scalingGroup(group).SuspendedProcesses)
	require.Equal(h.t, zones, zonesOf(h.nodes(labels.Set{"sandbox.eksflow.io/group": group})))
	require.Empty(h.t, h.nodeMarks())
	h.requireNoEarlyTermination(0)
}

func TestWavesKeepBudgetsAndAReadyPodOfEveryWorkload(t *testing.T) {
	h, own := setupGroupOf(t, 9)
	zones := zonesOf(h.nodes(nil))
	h.addSpreadApp(deployment("wide", "app", 2), "wide", 9)
	h.kubectlApply(pdb("wide", 7))
	h.addSpreadApp(deployment("pair", "app", 2), "pair", 2)
	// Both of its pods are on one node, as after a scale-up of an empty cluster.
	h.kubectlApply(deploymentWith("twins", 2,
		"affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, "+
			"preference: {matchFields: [{key: metadata.name, operator: In, values: ["+h.nodes(nil)[4].Name+"]}]}}]}}"))
	h.waitForAvailable("twins", 2)
	fewest := h.watchMinReady("app in (wide, pair, twins)")

	h.upgrade("1.34", "--yes", "--roll-self-managed", "--max-surge", "50%").wantExit(0)

	h.requireVersion("1.34")
	least := fewest()
	require.GreaterOrEqual(t, least["wide"], 7)
	require.Equal(t, []int{1, 1}, []int{least["pair"], least["twins"]})
	waves := h.terminationWaves()
	require.Equal(t, 1, waves[0], waves)
	require.LessOrEqual(t, len(waves), 4, waves)
	require.LessOrEqual(t, slices.Max(waves), 5, waves)
	h.requireOwnSettings(own, 9, zones)
}

func TestWorkloadThatBreaksInAWaveIsRolledBackWithItsSpares(t *testing.T) {
	h, own := setupGroupOf(t, 6)
	zones := zonesOf(h.nodes(nil))
	h.addSpreadApp(deploymentCrashingOn("web", "1.34"), "web", 6)
	flags := []string{"--yes", "--roll-self-managed", "--max-surge", "3"}

	h.upgrade("1.34", append(flags, "--timeout", "health=3s")...).wantExit(4).
		wantOutput("draining node ", "default/web")
	require.Equal(t, "5", h.getField("default", "deployment/web", "{.status.readyReplicas}"))
	require.Empty(t, h.awsCalls("TerminateInstanceInAutoScalingGroup"))
	h.eksflow("cancel", h.name).wantExit(0).wantOutput("4 nodes more than its size")

	h.rollback(flags...).wantExit(0)
	h.requireVersion("1.33")
	require.Equal(t, []int{3, 1}, h.terminationWaves(), "only the four new nodes go")
	h.waitForAvailable("web", 6)
	h.requireOwnSettings(own, 6, zones)
}

func TestWavesGoOnWithTheNodesThatCame(t *testing.T) {
	for name, zones := range map[string][]string{"launched by zone": threeZones, "launched by Auto Scaling": {"a"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHarness(t)
			own := h.name + "-own"
			h.addCluster(scenario.Cluster{
				Version: "1.33", AutoScalingGroups: []scenario.AutoScalingGroup{{Name: own, Size: 5, Zones: zones}},
				Capacity: scenario.Capacity{Quota: new(2)},
			})
			h.startWorker()
			before := zonesOf(h.nodes(nil))
			h.upgrade("1.34", "--yes", "--roll-self-managed", "--max-surge", "100%", "--timeout", "stall=20s").
				wantExit(0)
			h.requireVersion("1.34")
			require.Equal(t, 2, slices.Max(h.terminationWaves()))
			h.requireOwnSettings(own, 5, before)
		})
	}
}

func TestPauseGivesBackTheNodesOfTheNextWave(t *testing.T) {
	h, own := setupGroupOf(t, 4)
	zones := zonesOf(h.nodes(nil))
	termination := h.addFault(scenario.Fault{Kind: scenario.Hold, Operation: "TerminateInstanceInAutoScalingGroup"})
	// The next wave's nodes are slow to boot, and so get none of the canary's pods.
	booting := h.addFault(scenario.Fault{Kind: scenario.HoldOperation, Operation: "JoinNode", Skip: 1})
	run := h.upgrade("1.34", "--yes", "--roll-self-managed", "--max-surge", "3")
	termination.waitForHits(1)
	require.EqualValues(t, 4+1+3, *h.scalingGroup(own).DesiredCapacity)
	h.eksflow("pause", h.name).wantExit(0)
	termination.remove()

	run.wantExit(4).wantOutput("The run is paused")
	h.requireOwnSettings(own, 4, zones)

	booting.remove()
	h.eksflow("resume", h.name).wantExit(0)
	h.requireVersion("1.34")
	h.requireOwnSettings(own, 4, zones)
}

func TestGroupsThatRollInParallelLeaveASharedWorkloadAReadyPod(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	cluster := scenario.Cluster{Version: "1.33"}
	for _, zone := range threeZones[:2] {
		cluster.AutoScalingGroups = append(cluster.AutoScalingGroups,
			scenario.AutoScalingGroup{Name: h.name + "-" + zone, Size: 1, Zones: []string{zone}})
	}
	h.addCluster(cluster)
	h.startWorker()
	h.addSpreadApp(strings.Replace(deployment("pair", "app", 2), "template: {metadata: {",
		"template: {metadata: {annotations: {sandbox.eksflow.io/ready-after: 2s}, ", 1), "pair", 2)
	fewest := h.watchMinReady("app=pair")
	h.upgrade("1.34", "--yes", "--roll-self-managed", "--max-parallel-node-groups", "2").wantExit(0)
	require.Equal(t, map[string]int{"pair": 1}, fewest())
}

func TestReplacedGroupIsDrainedInWaves(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{
		Version: "1.32", NodeGroups: []scenario.NodeGroup{{Name: "legacy", Size: 5, AMIType: "AL2_x86_64"}},
	})
	h.addSpreadApp(deployment("wide", "app", 2), "wide", 5)
	fewest := h.watchMinReady("app=wide")
	canary := h.addFault(scenario.Fault{Kind: scenario.KubeHold, Operation: "POST", Resource: "/eviction"})
	run := h.upgrade("1.33", "--yes", "--replace-al2", "--max-surge", "2")
	canary.waitForHits(1)
	h.eksflow("pause", h.name).wantExit(0)
	canary.remove()

	run.wantExit(4).wantOutput("The run is paused")
	require.Empty(t, h.nodeMarks(), "pods can use the old nodes during a pause")
	require.Contains(t, h.nodeGroups(), "legacy")

	h.eksflow("resume", h.name).wantExit(0)
	h.requireVersion("1.33")
	require.Equal(t, map[string]int{"wide": 3}, fewest())
	require.EqualValues(t, 5, *h.successorOf("legacy").ScalingConfig.DesiredSize)
	require.Empty(t, h.nodeMarks())
}

// groupSettings describes, for each group by name, what a roll changes for a while.
func (h *harness) groupSettings() map[string]string {
	settings := map[string]string{}
	for _, name := range h.nodeGroups() {
		group := h.nodeGroup(name)
		settings[name] = string(must(json.Marshal([]any{group.ScalingConfig, group.UpdateConfig, group.Tags}))(h))
	}
	for _, node := range h.nodes(nil) {
		if name := node.Labels["sandbox.eksflow.io/group"]; name != "" && settings[name] == "" {
			g := h.scalingGroup(name)
			zones := zonesOf(h.nodes(labels.Set{"sandbox.eksflow.io/group": name}))
			settings[name] = string(must(json.Marshal(
				[]any{g.MinSize, g.DesiredCapacity, g.MaxSize, g.SuspendedProcesses, g.Tags, zones}))(h))
		}
	}
	return settings
}

// requireGroupSettings requires that every group that still exists has the settings that it had.
func (h *harness) requireGroupSettings(before map[string]string) {
	h.t.Helper()
	for name, settings := range h.groupSettings() {
		if before[name] != "" {
			require.Equal(h.t, before[name], settings, name)
		}
	}
}
