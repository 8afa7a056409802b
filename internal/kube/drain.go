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

// lateArrivals is how many of a controller's pods are evicted that reach a cordoned node without tolerating the cordon.
// One may have been scheduled just before the scheduler saw it. More than that are bound to the node by name.
const lateArrivals = 2

// Drain evicts the pods of nodes that the caller has cordoned.
//
// A pod that comes back to its node is not evicted again, which could go on for ever.
// It is left to end with the node, as Karpenter leaves it, provided that its budgets allow that.
type Drain struct {
	client *Client
	force  bool
	nodes  map[string]*nodeDrain
}

// nodeDrain is what a Drain remembers of one node.
type nodeDrain struct {
	// original holds the pods of the first pass.
	original sets.Set[types.UID]
	// evicted has a key for each controller that lost a pod, and counts those that were not original.
	evicted  map[string]int
	returned []*corev1.Pod
}

// NewDrain returns a Drain that has evicted nothing. With force, it does not wait for pods whose eviction is refused.
func (c *Client) NewDrain(force bool) *Drain {
	return &Drain{client: c, force: force, nodes: map[string]*nodeDrain{}}
}

// Pass asks once for the eviction of each pod on a node. It returns nil when the node may be terminated,
// and until then a problem.NotYet that names each pod with what holds it.
func (d *Drain) Pass(ctx context.Context, name string) error {
	node, err := d.client.typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return UnlessAbsent(err)
	}
	pods, err := d.client.podsToMove(ctx, node)
	if err != nil {
		return err
	}
	if d.nodes[name] == nil {
		d.nodes[name] = newNodeDrain(pods)
	}
	state := d.nodes[name]
	state.returned = nil
	var held, leaving []string
	for _, pod := range pods {
		if state.cameBack(pod) {
			state.returned = append(state.returned, pod)
			continue
		}
		answer, err := d.client.evict(ctx, pod)
		if err != nil {
			return err
		}
		if answer.accepted {
			state.countEviction(pod)
		}
		if answer.refused {
			held = append(held, answer.describe(pod))
		} else {
			leaving = append(leaving, answer.describe(pod))
		}
	}
	overBudget, err := d.client.overBudget(ctx, state.returned, "it came back to the cordoned node")
	if err != nil {
		return err
	}
	held = append(held, overBudget...)
	if len(leaving) == 0 && (d.force || len(held) == 0) {
		return nil
	}
	return problem.AwaitFewer("pods on "+name, len(pods), "%s to be evicted from draining node %s", text.Some(slices.Concat(held, leaving), 5), name)
}

// Returned names the pods that came back to their node, and so end with it.
func (d *Drain) Returned() []string {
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

func (n *nodeDrain) cameBack(pod *corev1.Pod) bool {
	late, lostOne := n.evicted[controllerKey(pod)]
	if !lostOne || n.original.Has(pod.UID) || pod.DeletionTimestamp != nil {
		return false
	}
	return ToleratesCordon(pod.Spec.Tolerations) || late >= lateArrivals
}

func (n *nodeDrain) countEviction(pod *corev1.Pod) {
	late := n.evicted[controllerKey(pod)]
	if !n.original.Has(pod.UID) {
		late++
	}
	n.evicted[controllerKey(pod)] = late
}

// controllerKey is the same for a pod and its replacement.
func controllerKey(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return pod.Namespace + "/" + owner.Kind + "/" + owner.Name
	}
	return podName(pod)
}
