package kube

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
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

// maxParallelDrains bounds the requests that one drain has in flight.
const maxParallelDrains = 32

// Drain evicts the pods of nodes that the caller has cordoned, and that will be terminated together.
//
// A pod that comes back to its node is not evicted again, since that could go on forever. As in Karpenter, it is left
// to be terminated with the node, if its PodDisruptionBudgets allow that.
type Drain struct {
	// Force does not wait for pods whose eviction is refused.
	Force bool
	// Keep lists pods to leave alone.
	Keep []types.UID
	// Cordon, if set, is applied to a node that somebody has uncordoned meanwhile.
	Cordon func(*corev1.Node)

	client *Client
	nodes  []*nodeDrain
}

// nodeDrain is the state of one node's drain.
type nodeDrain struct {
	name string
	// original has the pods that were on the node in the first pass.
	original sets.Set[types.UID]
	// evicted has a key for each controller that has had a pod evicted, and counts its evicted pods that arrived late.
	evicted map[string]int

	// These are what the last pass left on the node.
	returned             []*corev1.Pod
	blocked, terminating []string
	// unanswered is set if an eviction failed without being refused.
	unanswered bool
}

// NewDrain starts a drain of some nodes.
func (c *Client) NewDrain(nodes ...string) *Drain {
	d := &Drain{client: c}
	for _, name := range nodes {
		d.nodes = append(d.nodes, &nodeDrain{name: name, evicted: map[string]int{}})
	}
	return d
}

// EvictPods tries once to evict each pod. It returns nil when the nodes may be terminated, and until then a
// problem.NotYet that names each pod and what blocks it.
func (d *Drain) EvictPods(ctx context.Context) error {
	if err := d.advance(ctx); err != nil {
		return err
	}
	var returned []*corev1.Pod
	var blocked, terminating, names []string
	for _, node := range d.nodes {
		returned = append(returned, node.returned...)
		blocked = append(blocked, node.blocked...)
		terminating = append(terminating, node.terminating...)
		if len(node.returned)+len(node.blocked)+len(node.terminating) > 0 {
			names = append(names, node.name)
		}
	}
	left := len(returned) + len(blocked) + len(terminating)
	overBudget, err := d.client.describePodsOverPDB(ctx, returned, "it came back to the cordoned node")
	if err != nil {
		return err
	}
	blocked = append(blocked, overBudget...)
	if len(terminating) == 0 && (d.Force || len(blocked) == 0) {
		return nil
	}
	return problem.AwaitFewer("pods to drain", left, "%s to be evicted from draining %s",
		text.JoinFirst(slices.Concat(blocked, terminating), 5), NameNodes(names))
}

// NameNodes names some nodes in a message.
func NameNodes(names []string) string {
	if len(names) == 1 {
		return "node " + names[0]
	}
	return "nodes " + text.JoinFirst(names, 3)
}

// advance reads as few nodes as it can: those with pods to evict, and then those with terminating pods, up to the first
// that still has one. When none is left, it reads them all again, in case a pod has arrived since.
func (d *Drain) advance(ctx context.Context) error {
	toEvict := slices.DeleteFunc(slices.Clone(d.nodes), func(n *nodeDrain) bool { return !d.needsEvictions(n) })
	if err := d.evictFrom(ctx, toEvict); err != nil || len(toEvict) == len(d.nodes) {
		return err
	}
	for _, node := range d.nodes {
		if len(node.terminating) > 0 && !slices.Contains(toEvict, node) {
			if err := d.evictFromNode(ctx, node); err != nil || len(node.terminating) > 0 {
				return err
			}
		}
	}
	isBusy := func(n *nodeDrain) bool { return d.needsEvictions(n) || len(n.terminating) > 0 }
	if slices.ContainsFunc(d.nodes, isBusy) {
		return nil
	}
	return d.evictFrom(ctx, d.nodes)
}

func (d *Drain) needsEvictions(n *nodeDrain) bool {
	return n.original == nil || n.unanswered || len(n.blocked) > 0 && !d.Force
}

func (d *Drain) evictFrom(ctx context.Context, nodes []*nodeDrain) error {
	var drains errgroup.Group
	drains.SetLimit(maxParallelDrains)
	for _, node := range nodes {
		drains.Go(func() error { return d.evictFromNode(ctx, node) })
	}
	return drains.Wait()
}

func (d *Drain) evictFromNode(ctx context.Context, state *nodeDrain) error {
	var pods []*corev1.Pod
	node, err := d.client.GetNode(ctx, state.name)
	if node != nil && !node.Spec.Unschedulable && d.Cordon != nil {
		err = d.client.EditNode(ctx, state.name, d.Cordon)
	}
	if node != nil && err == nil {
		pods, err = d.client.listPodsToEvict(ctx, node)
	}
	if err != nil {
		return err
	}
	original := state.original
	if original == nil {
		original = sets.New[types.UID]()
		for _, pod := range pods {
			original.Insert(pod.UID)
		}
	}
	// The pass is recorded only if it ends, so that a node is not taken for empty after an error.
	pass := nodeDrain{name: state.name, original: original, evicted: state.evicted}
	for _, pod := range pods {
		if slices.Contains(d.Keep, pod.UID) {
			continue
		}
		if pass.hasReturned(pod) {
			pass.returned = append(pass.returned, pod)
			continue
		}
		result, err := d.client.evict(ctx, pod)
		if err != nil {
			return err
		}
		if result.accepted {
			pass.countEviction(pod)
		}
		pass.unanswered = pass.unanswered || !result.accepted && !result.refused && pod.DeletionTimestamp == nil
		if result.refused {
			pass.blocked = append(pass.blocked, result.describe(pod))
		} else {
			pass.terminating = append(pass.terminating, result.describe(pod))
		}
	}
	*state = pass
	return nil
}

// NodesWithPodsLeft lists the nodes that will be terminated with a pod: one that came back, or one that is forced.
func (d *Drain) NodesWithPodsLeft() (names []string) {
	for _, node := range d.nodes {
		if len(node.returned)+len(node.blocked) > 0 {
			names = append(names, node.name)
		}
	}
	return names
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
