package kube

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// Drain makes one pass at emptying some nodes: all are cordoned, and the first
// that has pods has them evicted. It is a problem.NotYet until none has any,
// or with force, until budgets hold all that are left.
func (c *Client) Drain(ctx context.Context, match labels.Set, force bool) error {
	var nodes []*corev1.Node
	if err := c.EachNode(ctx, match, func(node *corev1.Node) { nodes = append(nodes, node) }); err != nil {
		return err
	}
	return c.drain(ctx, nodes, force)
}

// DrainNode is Drain for one node.
func (c *Client) DrainNode(ctx context.Context, name string, force bool) error {
	node, err := c.typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return UnlessAbsent(err)
	}
	return c.drain(ctx, []*corev1.Node{node}, force)
}

func (c *Client) drain(ctx context.Context, nodes []*corev1.Node, force bool) error {
	for _, node := range nodes {
		if !node.Spec.Unschedulable {
			if err := c.patchNode(ctx, node.Name, `{"metadata":{"annotations":{"`+cordonMark+`":"true"}},"spec":{"unschedulable":true}}`); err != nil {
				return err
			}
		}
	}
	for i, node := range nodes {
		left, held, err := c.evictFrom(ctx, node)
		if err != nil {
			return err
		}
		if len(left) > 0 && (!force || held < len(left)) {
			return problem.Await("node %s (%d of %d) to be left by %s", node.Name, i+1, len(nodes), text.Some(left, 5))
		}
	}
	return nil
}

// evictFrom returns the pods that are still on the node, each with what holds it, and how many budgets hold.
func (c *Client) evictFrom(ctx context.Context, node *corev1.Node) (left []string, held int, err error) {
	var pods []*corev1.Pod
	onNode := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node.Name).String()}
	err = Each(ctx, c.typed.CoreV1().Pods("").List, onNode, func(pod *corev1.Pod) {
		// A dead kubelet never confirms that a pod has ended.
		if mustMove(pod) && (pod.DeletionTimestamp == nil || IsReady(node)) {
			pods = append(pods, pod)
		}
	})
	for i := 0; i < len(pods) && err == nil; i++ {
		var heldBy string
		if heldBy, err = c.evict(ctx, pods[i]); heldBy != "" {
			held++
		}
		left = append(left, strings.TrimSpace(fmt.Sprintf("pod %s/%s %s", pods[i].Namespace, pods[i].Name, heldBy)))
	}
	return left, held, err
}

func mustMove(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return !mirror && (owner == nil || owner.Kind != "DaemonSet") && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func (c *Client) evict(ctx context.Context, pod *corev1.Pod) (heldBy string, err error) {
	if pod.DeletionTimestamp != nil {
		return "", nil
	}
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
	// client-go would otherwise sit out a budget's refusal, unseen.
	err = c.typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		Body(eviction).MaxRetries(0).Do(ctx).Error()
	if cause, refused := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); refused {
		return "(" + cause.Message + ")", nil
	}
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return "", nil
	}
	return "", err
}
