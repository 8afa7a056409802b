package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// NodeOccupancy reports whether a node has pods that a drain would evict, and whether any of them does not tolerate a
// cordon.
func (c *Client) NodeOccupancy(ctx context.Context, node *corev1.Node) (hasPods, anyRespectsCordon bool, err error) {
	pods, err := c.listPodsToEvict(ctx, node)
	respectsCordon := func(pod *corev1.Pod) bool { return !ToleratesCordon(pod.Spec.Tolerations) }
	return len(pods) > 0, slices.ContainsFunc(pods, respectsCordon), err
}

// FindZoneBoundPod returns the name of a pod on a node that a selector or a volume binds to the node's zone. It is
// empty if there is none.
func (c *Client) FindZoneBoundPod(ctx context.Context, name string) (string, error) {
	node, err := c.GetNode(ctx, name)
	if node == nil {
		return "", err
	}
	pods, err := c.listPodsToEvict(ctx, node)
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
			return volume.PersistentVolumeClaim != nil &&
				claims[pod.Namespace+"/"+volume.PersistentVolumeClaim.ClaimName]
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

// requiresZone reports whether a selector matches only one zone. It compares values and not keys, since each CSI
// driver has its own key for the zone.
func requiresZone(selector *corev1.NodeSelector, zone string) bool {
	isOnlyThisZone := func(r corev1.NodeSelectorRequirement) bool {
		return r.Operator == corev1.NodeSelectorOpIn && slices.Equal(r.Values, []string{zone})
	}
	allowsOtherZones := func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, isOnlyThisZone)
	}
	return selector != nil && !slices.ContainsFunc(selector.NodeSelectorTerms, allowsOtherZones)
}

// PodNamesToEvict lists the pods that a drain must evict before a node is terminated.
func (c *Client) PodNamesToEvict(ctx context.Context, node string) (names []string, err error) {
	onNode := metav1.ListOptions{FieldSelector: "spec.nodeName=" + node}
	err = Each(ctx, c.typed.CoreV1().Pods("").List, onNode, func(pod *corev1.Pod) {
		if needsEviction(pod) {
			names = append(names, podName(pod))
		}
	})
	return names, err
}

// DescribePodsToleratingCordon describes the pods on some nodes that tolerate a cordon, and so may come
// back after each eviction.
func (c *Client) DescribePodsToleratingCordon(
	ctx context.Context, onNode func(name string) bool,
) (returning []string, err error) {
	err = Each(ctx, c.typed.CoreV1().Pods("").List, metav1.ListOptions{}, func(pod *corev1.Pod) {
		if onNode(pod.Spec.NodeName) && needsEviction(pod) && metav1.GetControllerOfNoCopy(pod) != nil &&
			ToleratesCordon(pod.Spec.Tolerations) {
			returning = append(returning, "pod "+podName(pod)+" tolerates the cordon")
		}
	})
	return returning, err
}

func (c *Client) listPodsToEvict(ctx context.Context, node *corev1.Node) (pods []*corev1.Pod, err error) {
	onNode := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node.Name).String()}
	err = Each(ctx, c.typed.CoreV1().Pods("").List, onNode, func(pod *corev1.Pod) {
		// Skip terminating pods on a node that is not Ready, since its kubelet will never confirm that they have
		// stopped.
		if needsEviction(pod) && (pod.DeletionTimestamp == nil || IsNodeReady(node)) {
			pods = append(pods, pod)
		}
	})
	return pods, err
}

// needsEviction reports whether a drain must evict a pod: it has not finished, and is not a static or DaemonSet pod.
func needsEviction(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return !mirror && !finished && (owner == nil || owner.Kind != "DaemonSet")
}
