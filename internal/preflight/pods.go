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

// pod is what the checks keep of a Pod that has not finished.
type pod struct {
	namespace, name string
	labels          labels.Set
	// owner is zero for a pod with no controller.
	owner workload
	// node is never nil. It is zero until the pod has one.
	node                        *node
	running, ready, terminating bool
	doNotDisrupt                string
	tolerations                 []corev1.Toleration
	// comesBack is set if its controller is known to make it again with no work lost. On Fargate, no other is evicted.
	comesBack bool
	// taskRunner names the scheduler of a task with no controller, such as Airflow.
	taskRunner string
	// needs is set if it must leave its node, or its node's group gets tighter.
	needs *needs
}

func (p pod) String() string { return p.namespace + "/" + p.name }

// moves is true of a pod that must leave a node that is replaced.
func (p pod) moves() bool { return p.node.replaced && p.movable() }

func (p pod) movable() bool {
	return !p.terminating && p.owner.kind != "DaemonSet" && p.owner.kind != "Node"
}

// evicted is true of a pod that a budget can keep on its node.
func (p pod) evicted() bool {
	leftAlone := p.node.Kind == plan.FargateNode && !p.comesBack
	return p.moves() && p.node.drained && p.running && !leftAlone
}

// podReader takes from each pod what the checks need, so that none is kept whole.
type podReader struct {
	nodes   map[string]*node
	reach   plan.Reach
	nowhere *node
	pods    []pod
	loss    *cleanup.NodeLoss
}

func newPodReader(nodes map[string]*node, reach plan.Reach) *podReader {
	going := map[string]labels.Set{}
	for name, n := range nodes {
		if n.replaced && n.Kind != plan.FargateNode {
			going[name] = n.labels
		}
	}
	return &podReader{nodes: nodes, reach: reach, nowhere: &node{}, loss: cleanup.NewNodeLoss(going)}
}

func (r *podReader) add(p *corev1.Pod) {
	summary := podOf(p, cmp.Or(r.nodes[p.Spec.NodeName], r.nowhere))
	on := summary.node
	if summary.owner.kind == "DaemonSet" {
		on.labeller += kubectlCommands(p.Spec)
	}
	squeeze := squeezeOn(on, r.reach)
	losesProfile := on.Kind == plan.FargateNode && slices.Contains(r.reach.DeletedProfiles, p.Labels[kube.ProfileLabel])
	if !on.replaced && (losesProfile || evictedByTaint(p, squeeze.Taints)) {
		// Its node counts as replaced for this pod alone.
		own := *on
		own.replaced, own.drained = true, losesProfile
		summary.node = &own
		r.loss.AddEvicted(p)
	}
	r.loss.AddPod(p)
	// A Fargate pod that is only made again has its profile still.
	if summary.movable() && (summary.node.replaced && on.Kind != plan.FargateNode || losesProfile || squeeze.Group != "") {
		summary.needs = needsOf(p)
	}
	r.pods = append(r.pods, summary)
}

func podOf(p *corev1.Pod, on *node) pod {
	return pod{
		namespace: p.Namespace, name: p.Name, labels: p.Labels, owner: ownerOf(p), node: on,
		tolerations: p.Spec.Tolerations, comesBack: kube.ComesBack(p), taskRunner: cleanup.TaskRunnerOf(p),
		running: p.Status.Phase == corev1.PodRunning, terminating: p.DeletionTimestamp != nil, doNotDisrupt: p.Annotations[doNotDisruptKey],
		ready: slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}),
	}
}

// ends is true of a pod that finishes by itself.
func (p pod) ends() bool { return p.owner.kind == "Job" || p.owner.kind == "CronJob" }

func podNames(pods []*pod) string {
	var names []string
	for _, p := range pods {
		names = append(names, p.String())
	}
	return named("pod", names)
}
