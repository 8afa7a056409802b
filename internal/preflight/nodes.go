package preflight

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
)

// node is a summary of a Node.
type node struct {
	plan.Node
	labels labels.Set
	// drained is set if its pods will be evicted, subject to their disruption budgets.
	drained bool
	// replaced is set if it goes away: it is drained, or its group is forced or scaled down.
	replaced     bool
	doNotDisrupt bool
	taints       []corev1.Taint
	cordoned     bool
	edits        nodeEdits
	// daemonCommands has the commands of its DaemonSet pods that may run kubectl. It is set when the pods are listed.
	daemonCommands string
	annotations    map[string]string
	// containerRuntime is as the kubelet reports it: containerd://2.1.4.
	containerRuntime string
	maxPods          int
	// network is set when the pods are listed.
	network nodeNetwork
}

// nodeNetwork counts a node's pods that have an address of their own.
type nodeNetwork struct {
	pods, daemonPods int
	runsVPCCNI       bool
}

func (n *nodeNetwork) add(p *corev1.Pod, owner workload) {
	n.runsVPCCNI = n.runsVPCCNI || owner == vpcCNIWorkload
	if !p.Spec.HostNetwork {
		n.pods++
		if owner.kind == "DaemonSet" {
			n.daemonPods++
		}
	}
}

func nodeOf(n *corev1.Node) *node {
	return &node{
		Node: observe.NodeOf(n), labels: n.Labels, doNotDisrupt: n.Annotations[doNotDisruptKey] == "true",
		taints: n.Spec.Taints, cordoned: n.Spec.Unschedulable, edits: editsOf(n), annotations: n.Annotations,
		containerRuntime: n.Status.NodeInfo.ContainerRuntimeVersion, maxPods: int(n.Status.Allocatable.Pods().Value()),
	}
}

// markReplaced sets which nodes the plan drains or replaces.
func markReplaced(nodes map[string]*node, scope plan.PreflightScope) {
	for _, n := range nodes {
		n.drained = scope.Drains(n.Node)
		n.replaced = n.drained || scope.Forces(n.Node) ||
			slices.ContainsFunc(scope.Reduced, func(s plan.CapacityReduction) bool {
				return s.Group == n.Group && s.RemovedNodes > 0
			})
	}
}

// nodesWhere returns the nodes that match, sorted by name.
func nodesWhere(nodes map[string]*node, keep func(*node) bool) (kept []*node) {
	for _, n := range nodes {
		if keep(n) {
			kept = append(kept, n)
		}
	}
	slices.SortFunc(kept, func(a, b *node) int { return cmp.Compare(a.Name, b.Name) })
	return kept
}

// restrictionOn returns the change that scales down, taints or unlabels the node's group, or the zero value.
func restrictionOn(n *node, scope plan.PreflightScope) plan.CapacityReduction {
	if i := slices.IndexFunc(scope.Reduced, func(s plan.CapacityReduction) bool { return s.Group == n.Group }); i >= 0 {
		return scope.Reduced[i]
	}
	return plan.CapacityReduction{}
}

// isReplacedByDrift reports whether Karpenter or Auto Mode replaces nodes of this kind, once they drift.
func isReplacedByDrift(kind plan.NodeKind) bool {
	return kind == plan.KarpenterNode || kind == plan.AutoModeNode
}
