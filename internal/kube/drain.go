package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// maxLateArrivals is how many of a controller's pods are evicted that arrive on a cordoned node without tolerating the
// cordon. One may have been scheduled just before the scheduler saw the cordon. Any more are bound by nodeName.
const maxLateArrivals = 2

// Drain evicts the pods of nodes that the caller has cordoned.
//
// A pod that comes back to its node is not evicted again, since that could go on forever. As in Karpenter, it is left
// to be terminated with the node, if its PodDisruptionBudgets allow that.
type Drain struct {
	client *Client
	force  bool
	nodes  map[string]*nodeDrain
}

// nodeDrain is the state of one node's drain.
type nodeDrain struct {
	// original has the pods that were on the node in the first pass.
	original sets.Set[types.UID]
	// evicted has a key for each controller that has had a pod evicted, and counts its evicted pods that arrived late.
	evicted  map[string]int
	returned []*corev1.Pod
}

// NewDrain starts a drain. With force, it does not wait for pods whose eviction is refused.
func (c *Client) NewDrain(force bool) *Drain {
	return &Drain{client: c, force: force, nodes: map[string]*nodeDrain{}}
}

// EvictPods tries once to evict each pod on a node. It returns nil when the node may be terminated, and until then a
// problem.NotYet that names each pod and what blocks it.
func (d *Drain) EvictPods(ctx context.Context, name string) error {
	node, err := d.client.typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return IgnoreNotFound(err)
	}
	pods, err := d.client.listPodsToEvict(ctx, node)
	if err != nil {
		return err
	}
	if d.nodes[name] == nil {
		d.nodes[name] = newNodeDrain(pods)
	}
	state := d.nodes[name]
	state.returned = nil
	var blocked, terminating []string
	for _, pod := range pods {
		if state.hasReturned(pod) {
			state.returned = append(state.returned, pod)
			continue
		}
		result, err := d.client.evict(ctx, pod)
		if err != nil {
			return err
		}
		if result.accepted {
			state.countEviction(pod)
		}
		if result.refused {
			blocked = append(blocked, result.describe(pod))
		} else {
			terminating = append(terminating, result.describe(pod))
		}
	}
	overBudget, err := d.client.describePodsOverPDB(ctx, state.returned, "it came back to the cordoned node")
	if err != nil {
		return err
	}
	blocked = append(blocked, overBudget...)
	if len(terminating) == 0 && (d.force || len(blocked) == 0) {
		return nil
	}
	return problem.AwaitFewer("pods on "+name, len(pods),
		"%s to be evicted from draining node %s", text.JoinFirst(slices.Concat(blocked, terminating), 5), name)
}

// ReturnedPods lists the pods that came back to their node, and so will be terminated with it.
func (d *Drain) ReturnedPods() []string {
	var names []string
	for _, state := range d.nodes {
		for _, pod := range state.returned {
			names = append(names, podName(pod))
		}
	}
	slices.Sort(names)
	return names
}

func newNodeDrain(pods []*corev1.Pod) *nodeDrain {
	state := &nodeDrain{original: sets.New[types.UID](), evicted: map[string]int{}}
	for _, pod := range pods {
		state.original.Insert(pod.UID)
	}
	return state
}

func (n *nodeDrain) hasReturned(pod *corev1.Pod) bool {
	late, evictedBefore := n.evicted[controllerKey(pod)]
	if !evictedBefore || n.original.Has(pod.UID) || pod.DeletionTimestamp != nil {
		return false
	}
	return ToleratesCordon(pod.Spec.Tolerations) || late >= maxLateArrivals
}

func (n *nodeDrain) countEviction(pod *corev1.Pod) {
	late := n.evicted[controllerKey(pod)]
	if !n.original.Has(pod.UID) {
		late++
	}
	n.evicted[controllerKey(pod)] = late
}

// controllerKey returns a key that is the same for a pod and its replacement.
func controllerKey(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return pod.Namespace + "/" + owner.Kind + "/" + owner.Name
	}
	return podName(pod)
}
