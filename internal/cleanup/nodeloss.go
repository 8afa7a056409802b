package cleanup

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
)

// LostWithNodes lists the data that goes with some nodes: the volumes and folders on them, and pods that nothing would recreate.
func LostWithNodes(ctx context.Context, client *kube.Client, match labels.Set) (lost []guard.Deletion, err error) {
	nodes := map[string]*corev1.Node{}
	if err := client.EachNode(ctx, match, func(node *corev1.Node) { nodes[node.Name] = node }); err != nil {
		return nil, err
	}
	core, mounted := client.Typed().CoreV1(), map[string]bool{}
	unfinished := metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
	err = kube.Each(ctx, core.Pods("").List, unfinished, func(pod *corev1.Pod) {
		if nodes[pod.Spec.NodeName] == nil || pod.DeletionTimestamp != nil {
			return
		}
		lost = append(lost, lostWithPod(pod)...)
		for _, volume := range pod.Spec.Volumes {
			if claim := volume.PersistentVolumeClaim; claim != nil {
				mounted[pod.Namespace+"/"+claim.ClaimName] = true
			}
		}
	})
	if err != nil {
		return nil, err
	}
	err = kube.Each(ctx, core.PersistentVolumes().List, metav1.ListOptions{}, func(pv *corev1.PersistentVolume) {
		why, claim := whyOnNodes(pv), pv.Spec.ClaimRef
		if why != "" && claim != nil && (pinnedTo(pv, nodes) || pv.Spec.HostPath != nil && mounted[claim.Namespace+"/"+claim.Name]) {
			lost = append(lost, guard.Deletion{Ref: guard.Ref{Kind: "PersistentVolume", Name: pv.Name}, Data: why})
		}
	})
	return lost, err
}

// lostWithPod leaves out DaemonSets, Jobs and static pods, whose folders are the node's own business.
func lostWithPod(pod *corev1.Pod) (lost []guard.Deletion) {
	switch owner := metav1.GetControllerOf(pod); {
	case owner == nil:
		ref := guard.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
		lost = append(lost, guard.Deletion{Ref: ref, Data: "it has no controller to recreate it"})
	case slices.Contains([]string{"DaemonSet", "Job", "Node"}, owner.Kind):
		return nil
	}
	if folder := writtenHostPath(pod.Spec); folder != "" {
		why := "pod " + pod.Namespace + "/" + pod.Name + " writes to it"
		lost = append(lost, guard.Deletion{Ref: guard.Ref{Kind: "hostPath", Name: folder}, Data: why})
	}
	return lost
}

// pinnedTo is true if a volume's node affinity names one of the nodes.
func pinnedTo(pv *corev1.PersistentVolume, nodes map[string]*corev1.Node) bool {
	if pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil {
		return false
	}
	for _, term := range pv.Spec.NodeAffinity.Required.NodeSelectorTerms {
		for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			for name, node := range nodes {
				if nodeKey.MatchString(requirement.Key) && slices.Contains(requirement.Values, cmp.Or(node.Labels[requirement.Key], name)) {
					return true
				}
			}
		}
	}
	return false
}
