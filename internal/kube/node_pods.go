package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	zone, claims := node.Labels[corev1.LabelTopologyZone], map[string]bool{}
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
