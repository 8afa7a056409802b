package preflight

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/cleanup"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
)

// node is what the checks keep of a Node.
type node struct {
	plan.Node
	labels labels.Set
	// drained is within budgets. replaced also holds for a group that is forced.
	drained, replaced bool
	doNotDisrupt      bool
	taints            []corev1.Taint
	cordoned          bool
	edits             edits
	// labeller has the commands of its DaemonSet pods that run kubectl, once the pods have been read.
	labeller string
}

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

// workload names what makes pods. Unlike theirs, its name lasts.
type workload struct{ kind, namespace, name string }

func (w workload) String() string { return w.kind + " " + w.namespace + "/" + w.name }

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

func (s *survey) readNodes(ctx context.Context) (map[string]*node, error) {
	client, err := s.kube()
	if err != nil {
		return nil, err
	}
	nodes := map[string]*node{}
	err = client.EachNode(ctx, nil, func(n *corev1.Node) {
		nodes[n.Name] = nodeOf(n)
	})
	markReach(nodes, s.Reach)
	return nodes, err
}

func nodeOf(n *corev1.Node) *node {
	return &node{
		Node: observe.NodeOf(n), labels: n.Labels, doNotDisrupt: n.Annotations[doNotDisruptKey] == "true",
		taints: n.Spec.Taints, cordoned: n.Spec.Unschedulable, edits: editsOf(n),
	}
}

func markReach(nodes map[string]*node, reach plan.Reach) {
	for _, n := range nodes {
		n.drained = reach.Drains(n.Node)
		n.replaced = n.drained || reach.Forces(n.Node) || slices.ContainsFunc(reach.Squeezed, func(s plan.Squeeze) bool {
			return s.Group == n.Group && s.Removes > 0
		})
	}
}

func (s *survey) readPods(ctx context.Context) ([]pod, error) {
	client, err := s.kube()
	if err != nil {
		return nil, err
	}
	nodes, err := s.nodes()
	if err != nil {
		return nil, err
	}
	reader := newPodReader(nodes, s.Reach)
	s.loss = reader.loss
	unfinished := metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
	err = kube.Each(ctx, client.Typed().CoreV1().Pods("").List, unfinished, reader.add)
	return reader.pods, err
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

// squeezeOn is zero unless the node's group gets tighter.
func squeezeOn(n *node, reach plan.Reach) plan.Squeeze {
	if i := slices.IndexFunc(reach.Squeezed, func(s plan.Squeeze) bool { return s.Group == n.Group }); i >= 0 {
		return reach.Squeezed[i]
	}
	return plan.Squeeze{}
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

// scheduledJob is how a CronJob names its Jobs: by the minutes since 1970, which a date such as 20261225 is too small for.
var scheduledJob = regexp.MustCompile(`^(.+)-(29|3[0-9])[0-9]{6}$`)

// ownerOf reads the top of the owner chain from the names that controllers give, which saves listing every ReplicaSet.
func ownerOf(p *corev1.Pod) workload {
	if metav1.GetControllerOfNoCopy(p) == nil {
		return workload{}
	}
	kind, name := kube.WorkloadOf(p)
	if kind == "Job" {
		if match := scheduledJob.FindStringSubmatch(name); match != nil {
			return workload{"CronJob", p.Namespace, match[1]}
		}
	}
	return workload{kind, p.Namespace, name}
}
