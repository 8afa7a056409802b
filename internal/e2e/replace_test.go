package e2e_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// instanceTargetService is a load balancer whose targets are the cluster's nodes.
const instanceTargetService = `{apiVersion: v1, kind: Service, metadata: {name: front, annotations: {
  service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: instance,
  service.beta.kubernetes.io/aws-load-balancer-target-group-attributes: deregistration_delay.timeout_seconds=2}},
  spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}}`

// marksOn lists what a node replacement may set on a node.
func marksOn(node corev1.Node) (marks []string) {
	keys := slices.Concat(slices.Collect(maps.Keys(node.Labels)), slices.Collect(maps.Keys(node.Annotations)))
	for _, taint := range node.Spec.Taints {
		keys = append(keys, taint.Key)
	}
	for _, key := range keys {
		if strings.HasPrefix(key, "eksflow.io/") || key == corev1.LabelNodeExcludeBalancers ||
			strings.HasSuffix(key, "/scale-down-disabled") {
			marks = append(marks, key)
		}
	}
	if node.Spec.Unschedulable {
		marks = append(marks, "cordon")
	}
	slices.Sort(marks)
	return marks
}

// nodeMarks returns marksOn for each node that has any.
func (h *harness) nodeMarks() map[string][]string {
	marks := map[string][]string{}
	for _, node := range h.nodes(nil) {
		if found := marksOn(node); found != nil {
			marks[node.Name] = found
		}
	}
	return marks
}

func (h *harness) nodesWithMark(mark string) (names []string) {
	for name, marks := range h.nodeMarks() {
		if slices.Contains(marks, mark) {
			names = append(names, name)
		}
	}
	return names
}

func zonesOf(nodes []corev1.Node) (zones []string) {
	for _, node := range nodes {
		zones = append(zones, node.Labels[corev1.LabelTopologyZone])
	}
	slices.Sort(zones)
	return zones
}

// spreadOverNodes makes a Deployment spread over the nodes with a label, as far as it can.
func spreadOverNodes(deployment, name, selector string) string {
	spread := "topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: " +
		"ScheduleAnyway, " +
		"labelSelector: {matchLabels: {app: " + name + "}}}]"
	return strings.Replace(deployment, "spec: {containers:",
		"spec: {"+spread+", nodeSelector: {"+selector+"}, containers:", 1)
}

func (h *harness) waitForLoadBalancer() {
	eventually(h.t, "the load balancer", func() bool {
		return h.getField("default", "service/front", "{.status.loadBalancer.ingress}") != ""
	})
}

// requireCordonBeforeEviction starts a run, and requires that a node is cordoned while its first eviction is held.
func (h *harness) requireCordonBeforeEviction(start func() *process) *process {
	h.t.Helper()
	require.Empty(h.t, h.nodesWithMark("cordon"))
	eviction := h.addFault(scenario.Fault{Kind: scenario.KubeHold, Operation: "POST", Resource: "/eviction"})
	defer eviction.remove()
	run := start()
	eviction.waitForHits(1)
	require.NotEmpty(h.t, h.nodesWithMark("cordon"), "an eviction was sent before any cordon")
	return run
}

// requireNoEarlyTermination requires that no instance ended undrained or while it was a target. It ignores the first
// skip events.
func (h *harness) requireNoEarlyTermination(skip int) {
	h.t.Helper()
	for _, event := range h.events()[skip:] {
		require.NotEqual(h.t, journal.TargetLost, event.Operation, "%s ended while it was a target", event.Resource)
		require.Empty(h.t, event.Cause, "%s was ended undrained", event.Resource)
	}
}

func TestSelfManagedNodeIsKeptUntilItsPodsRun(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	own := h.name + "-own"
	warm := h.name + "-warm"
	idle := h.name + "-zero"
	zones := []string{"a", "b"}
	inOwn := labels.Set{"sandbox.eksflow.io/group": own}
	inWarm := labels.Set{"sandbox.eksflow.io/group": warm}
	h.addCluster(scenario.Cluster{
		Version: "1.33", Manifests: fixtures.LoadBalancerController + yamlStream(instanceTargetService),
		AutoScalingGroups: []scenario.AutoScalingGroup{
			{Name: own, Size: 2, Zones: zones}, {Name: warm, Size: 1, Zones: zones, WarmPool: 1}, {Name: idle},
		},
	})
	h.startWorker()
	h.kubectlApply(spreadOverNodes(deploymentCrashingOn("web", "1.34"), "web", "sandbox.eksflow.io/group: "+own))
	h.waitForAvailable("web", 2)
	h.waitForLoadBalancer()
	_, err := autoscaling.NewFromConfig(otherUserConfig()).SuspendProcesses(h.ctx, &autoscaling.SuspendProcessesInput{
		AutoScalingGroupName: &warm, ScalingProcesses: []string{"AZRebalance"},
	})
	require.NoError(t, err)
	old := h.nodes(inOwn)
	warmZones := zonesOf(h.nodes(inWarm))
	pool := h.scalingGroup(warm).WarmPoolConfiguration
	slices.SortFunc(old, func(a, b corev1.Node) int {
		return strings.Compare(zonesOf([]corev1.Node{a})[0], zonesOf([]corev1.Node{b})[0])
	})
	first, later := old[0].Name, old[1].Name
	h.kubectl("label", "node", later, corev1.LabelNodeExcludeBalancers+"=mine")
	before := h.nodeMarks()
	roll := []string{"--yes", "--roll-self-managed", "--timeout", "health=3s"}

	// Each step needs the one before it.
	step := func(name string, test func(h *harness)) {
		require.True(t, t.Run(name, func(t *testing.T) { test(h.forSubtest(t)) }))
	}
	step("a group at size zero is mentioned without consent to roll", func(h *harness) {
		h.upgrade("1.34", "--dry-run").wantExit(0).wantOutput("Auto Scaling group "+idle, "its next one would run 1.33")
	})
	step("a regression stops the roll at the first node, which is still there", func(h *harness) {
		// EC2 has no capacity for the next wave's node, which does not hold up the first.
		limit := scenario.Capacity{Group: own, Zones: map[string]int{"b": 0}}
		require.NoError(h.t, sandbox.control.SetCapacity(h.ctx, h.name, limit))
		run := h.requireCordonBeforeEviction(func() *process { return h.upgrade("1.34", roll...) })
		run.wantExit(4).wantOutput("draining node "+first, "default/web")
		require.Empty(h.t, h.awsCalls("TerminateInstanceInAutoScalingGroup"))
		require.Equal(h.t, "1", h.getField("default", "deployment/web", "{.status.readyReplicas}"))
		require.Equal(h.t, []string{first}, h.nodesWithMark("cordon"))
		require.ElementsMatch(h.t, []string{first, later}, h.nodesWithMark(corev1.LabelNodeExcludeBalancers))
		require.Len(h.t, h.nodesWithMark("cluster-autoscaler.kubernetes.io/scale-down-disabled"), 1)
		require.Len(h.t, h.scalingGroup(own).SuspendedProcesses, 1)
	})
	step("a cancel restores it, and keeps what an operator had set", func(h *harness) {
		h.eksflow("cancel", h.name).wantExit(0).wantOutput("one node more than its size")
		require.Equal(h.t, before, h.nodeMarks())
		require.Empty(h.t, h.scalingGroup(own).SuspendedProcesses)
		require.Len(h.t, h.scalingGroup(warm).SuspendedProcesses, 1)
	})
	step("a rerun replaces zone for zone, and ends no instance early", func(h *harness) {
		h.kubectl("patch", "deployment", "web", "-p", `{"spec":{"template":{"metadata":{"annotations":null}}}}`)
		h.kubectl("rollout", "status", "deployment/web")
		run := h.upgrade("1.34", "--yes", "--roll-self-managed").
			wantOutput("capacity for a new node of Auto Scaling group " + own + " in " + region + "b")
		require.Empty(h.t, h.nodesWithMark("cordon"))
		require.NoError(h.t, sandbox.control.SetCapacity(h.ctx, h.name, scenario.Capacity{}))

		run.wantExit(0)
		h.requireVersion("1.34")
		h.requireNoEarlyTermination(0)
		require.Equal(h.t, zonesOf(old), zonesOf(h.nodes(inOwn)))
		require.Equal(h.t, warmZones, zonesOf(h.nodes(inWarm)))
		require.Empty(h.t, h.nodeMarks())
		h.requireOriginalSize(own, 2)
		h.requireOriginalSize(warm, 1)
		require.Empty(h.t, h.scalingGroup(own).SuspendedProcesses)
		require.Len(h.t, h.scalingGroup(warm).SuspendedProcesses, 1)
		require.Equal(h.t, pool, h.scalingGroup(warm).WarmPoolConfiguration)
	})
	step("the group at size zero has the new image", func(h *harness) {
		require.Equal(h.t, "2", *h.scalingGroup(idle).LaunchTemplate.Version)
		h.requireOriginalSize(idle, 0)
		h.requireNoWrites(func() { h.upgrade("1.34", roll...).wantExit(0).wantOutput("Nothing to do") })
	})
}

func TestReplacedGroupStaysUntilItsPodsRun(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{
		Version: "1.34", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 2, Version: "1.33"}},
		Manifests: fixtures.LoadBalancerController + yamlStream(instanceTargetService),
	})
	h.kubectlApply(spreadOverNodes(deploymentCrashingOn("web", "1.34"), "web", ""))
	h.waitForAvailable("web", 2)
	h.waitForLoadBalancer()
	h.kubectl("annotate", "node", h.nodes(nil)[0].Name, "cluster-autoscaler.kubernetes.io/scale-down-disabled=true")
	before := h.nodeMarks()
	const file = "nodeGroups: [{name: web, instanceTypes: [m7i.xlarge], scalingConfig: {minSize: 0, maxSize: 4}}]"

	run := h.requireCordonBeforeEviction(func() *process { return h.apply(file, "--timeout", "health=3s") })
	run.wantExit(4).wantOutput("draining node", "default/web")
	require.Equal(t, "1", h.getField("default", "deployment/web", "{.status.readyReplicas}"))
	require.Empty(t, h.awsCalls("DeleteNodegroup"))
	require.Len(t, h.nodesWithMark(corev1.LabelNodeExcludeBalancers), 1)
	h.eksflow("cancel", h.name).wantExit(0)
	require.Equal(t, before, h.nodeMarks())

	// An autoscaler empties the successor. All pods are on one old node, and some need its zone.
	groups := slices.DeleteFunc(h.nodeGroups(), func(name string) bool { return name == "web" })
	inSuccessor := labels.Set{"eks.amazonaws.com/nodegroup": groups[0]}
	h.scaleToZero(groups[0])
	h.kubectl("patch", "deployment", "web", "-p",
		`{"spec":{"template":{"metadata":{"annotations":null},`+
			`"spec":{"nodeSelector":{"topology.kubernetes.io/zone":"`+region+`b"}}}}}`)
	h.kubectl("rollout", "status", "deployment/web")
	h.kubectl("drain", "--ignore-daemonsets", "-l", corev1.LabelTopologyZone+"="+region+"a")
	earlier := len(h.events())

	h.apply(file, "--waive", "placement:Deployment default/web", "--waive", "placement:Deployment kube-system/coredns",
		"--waive", "placement:Deployment kube-system/aws-load-balancer-controller").wantExit(0)
	require.Equal(t, groups, h.nodeGroups())
	require.Contains(t, zonesOf(h.nodes(inSuccessor)), region+"b")
	h.waitForAvailable("web", 2)
	require.Empty(t, h.nodeMarks())
	h.requireNoEarlyTermination(earlier)
}
