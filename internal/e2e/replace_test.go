package e2e_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// nodeBalancer is a load balancer whose targets are the cluster's nodes.
const nodeBalancer = `{apiVersion: v1, kind: Service, metadata: {name: front, annotations: {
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

// marks has marksOn for each node that has any.
func (w *world) marks() map[string][]string {
	marks := map[string][]string{}
	for _, node := range w.nodes(nil) {
		if found := marksOn(node); found != nil {
			marks[node.Name] = found
		}
	}
	return marks
}

func (w *world) marked(mark string) (names []string) {
	for name, marks := range w.marks() {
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

// onePerNode is a Deployment that spreads over the nodes with a label, as far as it can.
func onePerNode(deployment, name, selector string) string {
	spread := "topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: " +
		"ScheduleAnyway, " +
		"labelSelector: {matchLabels: {app: " + name + "}}}]"
	return strings.Replace(deployment, "spec: {containers:",
		"spec: {"+spread+", nodeSelector: {"+selector+"}, containers:", 1)
}

func (w *world) awaitBalancer() {
	eventually(w.t, "the load balancer", func() bool {
		return w.get("default", "service/front", "{.status.loadBalancer.ingress}") != ""
	})
}

// requireNoInstanceEndedEarly leaves out the first events.
func (w *world) requireNoInstanceEndedEarly(skip int) {
	w.t.Helper()
	for _, event := range w.events()[skip:] {
		require.NotEqual(w.t, journal.TargetLost, event.Operation, "%s ended while it was a target", event.Resource)
		require.Empty(w.t, event.Cause, "%s was ended undrained", event.Resource)
	}
}

func TestSelfManagedNodeOutlivesItsPodsMove(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	own := w.name + "-own"
	warm := w.name + "-warm"
	idle := w.name + "-zero"
	zones := []string{"a", "b"}
	inOwn := labels.Set{"sandbox.eksflow.io/group": own}
	inWarm := labels.Set{"sandbox.eksflow.io/group": warm}
	w.addCluster(scenario.Cluster{
		Version: "1.33", Manifests: fixtures.LoadBalancerController + documents(nodeBalancer),
		AutoScalingGroups: []scenario.AutoScalingGroup{
			{Name: own, Size: 2, Zones: zones}, {Name: warm, Size: 1, Zones: zones, WarmPool: 1}, {Name: idle},
		},
	})
	w.startWorker()
	w.create(onePerNode(breaksOn("web", "1.34"), "web", "sandbox.eksflow.io/group: "+own))
	w.awaitAvailable("web", 2)
	w.awaitBalancer()
	_, err := autoscaling.NewFromConfig(otherAWSUser()).SuspendProcesses(w.ctx, &autoscaling.SuspendProcessesInput{
		AutoScalingGroupName: &warm, ScalingProcesses: []string{"AZRebalance"},
	})
	require.NoError(t, err)
	old := w.nodes(inOwn)
	warmZones := zonesOf(w.nodes(inWarm))
	pool := w.scalingGroup(warm).WarmPoolConfiguration
	slices.SortFunc(old, func(a, b corev1.Node) int {
		return strings.Compare(zonesOf([]corev1.Node{a})[0], zonesOf([]corev1.Node{b})[0])
	})
	first, later := old[0].Name, old[1].Name
	w.kubectl("label", "node", later, corev1.LabelNodeExcludeBalancers+"=mine")
	before := w.marks()
	roll := []string{"--yes", "--roll-self-managed", "--timeout", "health=3s"}

	// Each step needs the one before it.
	step := func(name string, test func(w *world)) {
		require.True(t, t.Run(name, func(t *testing.T) { test(w.in(t)) }))
	}
	step("a group at size zero is mentioned without consent to roll", func(w *world) {
		w.upgrade("1.34", "--dry-run").exits(0).says("Auto Scaling group "+idle, "its next one would run 1.33")
	})
	step("a regression stops the roll at the first node, which is still there", func(w *world) {
		w.upgrade("1.34", roll...).exits(4).says("draining node "+first, "default/web")
		require.Empty(w.t, w.calls("TerminateInstanceInAutoScalingGroup"))
		require.Equal(w.t, "1", w.get("default", "deployment/web", "{.status.readyReplicas}"))
		require.Equal(w.t, []string{first}, w.marked("cordon"))
		require.ElementsMatch(w.t, []string{first, later}, w.marked(corev1.LabelNodeExcludeBalancers))
		require.Len(w.t, w.marked("cluster-autoscaler.kubernetes.io/scale-down-disabled"), 1)
		require.Len(w.t, w.scalingGroup(own).SuspendedProcesses, 1)
	})
	step("a cancel gives it back, and keeps what a person had set", func(w *world) {
		w.eksflow("cancel", w.name).exits(0).says("one node more than its size")
		require.Equal(w.t, before, w.marks())
		require.Empty(w.t, w.scalingGroup(own).SuspendedProcesses)
		require.Len(w.t, w.scalingGroup(warm).SuspendedProcesses, 1)
	})
	step("a rerun replaces zone for zone, and ends no instance early", func(w *world) {
		w.kubectl("patch", "deployment", "web", "-p", `{"spec":{"template":{"metadata":{"annotations":null}}}}`)
		w.kubectl("rollout", "status", "deployment/web")
		shortage := w.fault(scenario.Fault{Kind: scenario.FailOperation, Operation: "LaunchInstances"})
		run := w.upgrade("1.34", "--yes", "--roll-self-managed").
			says("capacity for a new node of Auto Scaling group " + own + " in " + region + "b")
		require.Empty(w.t, w.marked("cordon"))
		shortage.remove()

		run.exits(0)
		w.requireOn("1.34")
		w.requireNoInstanceEndedEarly(0)
		require.Equal(w.t, zonesOf(old), zonesOf(w.nodes(inOwn)))
		require.Equal(w.t, warmZones, zonesOf(w.nodes(inWarm)))
		require.Empty(w.t, w.marks())
		w.requireItsOwnSize(own, 2)
		w.requireItsOwnSize(warm, 1)
		require.Empty(w.t, w.scalingGroup(own).SuspendedProcesses)
		require.Len(w.t, w.scalingGroup(warm).SuspendedProcesses, 1)
		require.Equal(w.t, pool, w.scalingGroup(warm).WarmPoolConfiguration)
	})
	step("the group at size zero has the new image", func(w *world) {
		require.Equal(w.t, "2", *w.scalingGroup(idle).LaunchTemplate.Version)
		w.requireItsOwnSize(idle, 0)
		w.writesNothing(func() { w.upgrade("1.34", roll...).exits(0).says("Nothing to do") })
	})
}

func TestReplacedGroupStaysUntilItsPodsRun(t *testing.T) {
	w := withCluster(t, scenario.Cluster{
		Version: "1.34", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 2, Version: "1.33"}},
		Manifests: fixtures.LoadBalancerController + documents(nodeBalancer),
	})
	w.create(onePerNode(breaksOn("web", "1.34"), "web", ""))
	w.awaitAvailable("web", 2)
	w.awaitBalancer()
	w.kubectl("annotate", "node", w.nodes(nil)[0].Name, "cluster-autoscaler.kubernetes.io/scale-down-disabled=true")
	before := w.marks()
	const file = "nodeGroups: [{name: web, instanceTypes: [m7i.xlarge], scalingConfig: {minSize: 0, maxSize: 4}}]"

	w.apply(file, "--timeout", "health=3s").exits(4).says("draining node", "default/web")
	require.Equal(t, "1", w.get("default", "deployment/web", "{.status.readyReplicas}"))
	require.Empty(t, w.calls("DeleteNodegroup"))
	require.Len(t, w.marked(corev1.LabelNodeExcludeBalancers), 1)
	w.eksflow("cancel", w.name).exits(0)
	require.Equal(t, before, w.marks())

	// An autoscaler empties the successor. All pods are on one old node, and some need its zone.
	groups := slices.DeleteFunc(w.nodeGroups(), func(name string) bool { return name == "web" })
	inSuccessor := labels.Set{"eks.amazonaws.com/nodegroup": groups[0]}
	_, err := w.eks.UpdateNodegroupConfig(w.ctx, &eks.UpdateNodegroupConfigInput{
		ClusterName: &w.name, NodegroupName: &groups[0],
		ScalingConfig: &types.NodegroupScalingConfig{DesiredSize: new(int32(0))},
	})
	require.NoError(t, err)
	eventually(t, "the successor to be empty", func() bool { return len(w.nodes(inSuccessor)) == 0 })
	w.kubectl("patch", "deployment", "web", "-p",
		`{"spec":{"template":{"metadata":{"annotations":null},`+
			`"spec":{"nodeSelector":{"topology.kubernetes.io/zone":"`+region+`b"}}}}}`)
	w.kubectl("rollout", "status", "deployment/web")
	w.kubectl("drain", "--ignore-daemonsets", "-l", corev1.LabelTopologyZone+"="+region+"a")
	earlier := len(w.events())

	w.apply(file, "--waive", "placement:Deployment default/web", "--waive", "placement:Deployment kube-system/coredns",
		"--waive", "placement:Deployment kube-system/aws-load-balancer-controller").exits(0)
	require.Equal(t, groups, w.nodeGroups())
	require.Contains(t, zonesOf(w.nodes(inSuccessor)), region+"b")
	w.awaitAvailable("web", 2)
	require.Empty(t, w.marks())
	w.requireNoInstanceEndedEarly(earlier)
}
