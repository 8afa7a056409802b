package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// Occupancy says whether a node has pods that a drain would move, and whether a cordon would have kept any of them off.
func (c *Client) Occupancy(ctx context.Context, node *corev1.Node) (hasPods, heedCordon bool, err error) {
	pods, err := c.podsToMove(ctx, node)
	heeds := func(pod *corev1.Pod) bool { return !ToleratesCordon(pod.Spec.Tolerations) }
	return len(pods) > 0, slices.ContainsFunc(pods, heeds), err
}

// ZonalPod names a pod on a node that its selector or a volume ties to the node's zone. It is empty if there is none.
func (c *Client) ZonalPod(ctx context.Context, name string) (string, error) {
	node, err := c.Node(ctx, name)
	if node == nil {
		return "", err
	}
	pods, err := c.podsToMove(ctx, node)
	if err != nil {
		return "", err
	}
	zone := node.Labels[corev1.LabelTopologyZone]
	claims := map[string]bool{}
	err = Each(ctx, c.typed.CoreV1().PersistentVolumes().List, metav1.ListOptions{},
		func(volume *corev1.PersistentVolume) {
			if claim, affinity := volume.Spec.ClaimRef, volume.Spec.NodeAffinity; claim != nil && affinity != nil {
				claims[claim.Namespace+"/"+claim.Name] = requiresZone(affinity.Required, zone)
			}
		})
	if err != nil {
		return "", err
	}
	for _, pod := range pods {
		zonalClaim := func(volume corev1.Volume) bool {
			return volume.PersistentVolumeClaim != nil && claims[pod.Namespace+"/"+volume.PersistentVolumeClaim.ClaimName]
		}
		if selectsZone(pod, zone) || slices.ContainsFunc(pod.Spec.Volumes, zonalClaim) {
			return podName(pod), nil
		}
	}
	return "", nil
}

func selectsZone(pod *corev1.Pod, zone string) bool {
	if _, selected := pod.Spec.NodeSelector[corev1.LabelTopologyZone]; selected {
		return true
	}
	affinity := pod.Spec.Affinity
	return affinity != nil && affinity.NodeAffinity != nil &&
		requiresZone(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, zone)
}

// requiresZone goes by the value, since each CSI driver has a key of its own for the zone.
func requiresZone(selector *corev1.NodeSelector, zone string) bool {
	only := func(r corev1.NodeSelectorRequirement) bool {
		return r.Operator == corev1.NodeSelectorOpIn && slices.Equal(r.Values, []string{zone})
	}
	elsewhere := func(term corev1.NodeSelectorTerm) bool { return !slices.ContainsFunc(term.MatchExpressions, only) }
	return selector != nil && !slices.ContainsFunc(selector.NodeSelectorTerms, elsewhere)
}

// PodsHolding names the pods that must leave a node before whatever drains it will terminate it.
func (c *Client) PodsHolding(ctx context.Context, node string) (names []string, err error) {
	onNode := metav1.ListOptions{FieldSelector: "spec.nodeName=" + node}
	err = Each(ctx, c.typed.CoreV1().Pods("").List, onNode, func(pod *corev1.Pod) {
		if mustMove(pod) {
			names = append(names, podName(pod))
		}
	})
	return names, err
}

// ReturningPods names the pods on some nodes that tolerate a cordon, and so may come back after each eviction.
func (c *Client) ReturningPods(ctx context.Context, onNode func(name string) bool) (returning []string, err error) {
	err = Each(ctx, c.typed.CoreV1().Pods("").List, metav1.ListOptions{}, func(pod *corev1.Pod) {
		if onNode(pod.Spec.NodeName) && mustMove(pod) && metav1.GetControllerOfNoCopy(pod) != nil && ToleratesCordon(pod.Spec.Tolerations) {
			returning = append(returning, "pod "+podName(pod)+" tolerates the cordon")
		}
	})
	return returning, err
}

func (c *Client) podsToMove(ctx context.Context, node *corev1.Node) (pods []*corev1.Pod, err error) {
	onNode := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node.Name).String()}
	err = Each(ctx, c.typed.CoreV1().Pods("").List, onNode, func(pod *corev1.Pod) {
		// A dead kubelet never confirms that a pod has ended.
		if mustMove(pod) && (pod.DeletionTimestamp == nil || IsReady(node)) {
			pods = append(pods, pod)
		}
	})
	return pods, err
}

// mustMove is true of a pod that has not finished, and does not belong to its node.
func mustMove(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return !mirror && !finished && (owner == nil || owner.Kind != "DaemonSet")
}
