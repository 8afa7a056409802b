package preflight

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/cleanup"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
)

// pod is a summary of a Pod that has not terminated.
type pod struct {
	namespace, name string
	labels          labels.Set
	// owner is zero for a pod with no controller.
	owner workload
	// node is never nil. It is the zero node until the pod is scheduled.
	node                        *node
	running, ready, terminating bool
	doNotDisrupt                string
	tolerations                 []corev1.Toleration
	// recreatable is set if its controller is known to recreate it with no work lost. On Fargate, no other pod is
	// evicted.
	recreatable bool
	// taskRunner names the scheduler of a task with no controller, such as Airflow.
	taskRunner string
	// constraints is set if it must leave its node, or its node's group is scaled down, tainted or loses a label.
	constraints *constraints
	// outdated has what a newer Kubernetes refuses in its spec.
	outdated outdatedSpec
}

func (p pod) String() string { return p.namespace + "/" + p.name }

// mustMove reports whether the pod must leave a node that is replaced.
func (p pod) mustMove() bool { return p.node.replaced && p.isMovable() }

func (p pod) isMovable() bool {
	return !p.terminating && p.owner.kind != "DaemonSet" && p.owner.kind != "Node"
}

// willBeEvicted reports whether the pod leaves its node by eviction, which a budget can refuse.
func (p pod) willBeEvicted() bool {
	leftAlone := p.node.Kind == plan.FargateNode && !p.recreatable
	return p.mustMove() && p.node.drained && p.running && !leftAlone
}

// podSummaries keeps only what the checks need of each pod, to bound memory on large clusters.
type podSummaries struct {
	nodes  map[string]*node
	scope  plan.PreflightScope
	noNode *node
	pods   []pod
	loss   *cleanup.NodeDataLoss
}

func newPodSummaries(nodes map[string]*node, scope plan.PreflightScope) *podSummaries {
	replaced := map[string]labels.Set{}
	for name, n := range nodes {
		if n.replaced && n.Kind != plan.FargateNode {
			replaced[name] = n.labels
		}
	}
	return &podSummaries{nodes: nodes, scope: scope, noNode: &node{}, loss: cleanup.NewNodeDataLoss(replaced)}
}

func (r *podSummaries) add(p *corev1.Pod) {
	summary := podOf(p, cmp.Or(r.nodes[p.Spec.NodeName], r.noNode))
	on := summary.node
	if summary.owner.kind == "DaemonSet" {
		on.daemonCommands += kubectlCommands(p.Spec)
	}
	on.network.add(p, summary.owner)
	squeeze := restrictionOn(on, r.scope)
	losesProfile := on.Kind == plan.FargateNode &&
		slices.Contains(r.scope.DeletedProfiles, p.Labels[kube.FargateProfileLabel])
	if !on.replaced && (losesProfile || isEvictedByTaint(p, squeeze.Taints)) {
		// Its node counts as replaced for this pod alone.
		own := *on
		own.replaced = true
		own.drained = losesProfile
		summary.node = &own
		r.loss.AddEvictedPod(p)
	}
	r.loss.AddPod(p)
	// A Fargate pod that is only recreated keeps its profile, and so needs no new place.
	if summary.isMovable() &&
		(summary.node.replaced && on.Kind != plan.FargateNode || losesProfile || squeeze.Group != "") {
		summary.constraints = constraintsOf(p)
	}
	r.pods = append(r.pods, summary)
}

func podOf(p *corev1.Pod, on *node) pod {
	return pod{
		namespace: p.Namespace, name: p.Name, labels: p.Labels, owner: ownerOf(p), node: on,
		tolerations: p.Spec.Tolerations, recreatable: kube.IsSafelyRecreated(p), taskRunner: cleanup.TaskRunnerOf(p),
		running: p.Status.Phase == corev1.PodRunning, terminating: p.DeletionTimestamp != nil,
		doNotDisrupt: p.Annotations[doNotDisruptKey], outdated: outdatedIn(&p.Spec),
		ready: slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}),
	}
}

// isJob reports whether the pod belongs to a Job, and so finishes by itself.
func (p pod) isJob() bool { return p.owner.kind == "Job" || p.owner.kind == "CronJob" }

func podNames(pods []*pod) string {
	var names []string
	for _, p := range pods {
		names = append(names, p.String())
	}
	return listNames("pod", names)
}
