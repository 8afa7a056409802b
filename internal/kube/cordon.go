package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
)

// Each change to a node is written together with one of these annotations, whose value is the group being replaced.
// What a person had already set gets no annotation, and so is never undone.
const (
	cordonMark    = "eksflow.io/cordoned"
	excludeMark   = "eksflow.io/excluded"
	taintMark     = "eksflow.io/tainted"
	scaleDownMark = "eksflow.io/scale-down-disabled"
)

// unnamedGroup is the value of cordonMark that version 0.1 wrote.
const unnamedGroup = "true"

const scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

var replacingTaint = corev1.Taint{Key: "eksflow.io/replacing", Effect: corev1.TaintEffectPreferNoSchedule}

// Cordon keeps new pods off a node.
func Cordon(node *corev1.Node, group string) {
	if !node.Spec.Unschedulable || node.Annotations[cordonMark] != "" {
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, cordonMark, group)
	}
}

// CordonedFor names the group whose replacement has cordoned a node, if any has.
func CordonedFor(node *corev1.Node) string { return node.Annotations[cordonMark] }

// ExcludeFromLoadBalancers has the load balancer controllers deregister a node, which a cordon does not.
func ExcludeFromLoadBalancers(node *corev1.Node, group string) {
	if !metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, excludeMark, group)
	}
}

// PreferOtherNodes steers pods away from a node that will be drained later. It still takes those that fit nowhere else.
func PreferOtherNodes(node *corev1.Node, group string) {
	if !slices.ContainsFunc(node.Spec.Taints, isReplacingTaint) {
		node.Spec.Taints = append(node.Spec.Taints, replacingTaint)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, taintMark, group)
	}
}

func isReplacingTaint(taint corev1.Taint) bool { return taint.MatchTaint(&replacingTaint) }

// DisableScaleDown keeps Cluster Autoscaler from removing a new node that has yet to get its pods.
func DisableScaleDown(node *corev1.Node, group string) {
	if !metav1.HasAnnotation(node.ObjectMeta, scaleDownDisabled) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, scaleDownDisabled, "true")
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, scaleDownMark, group)
	}
}

// Restore undoes what the replacement of a group changed on a node. With no group, it undoes that of any.
func Restore(node *corev1.Node, group string) {
	unmark := func(mark string) bool {
		owner, marked := node.Annotations[mark]
		ours := marked && (group == "" || owner == group || owner == unnamedGroup)
		if ours {
			delete(node.Annotations, mark)
		}
		return ours
	}
	if unmark(cordonMark) {
		node.Spec.Unschedulable = false
	}
	if unmark(excludeMark) {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	if unmark(taintMark) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isReplacingTaint)
	}
	if unmark(scaleDownMark) {
		delete(node.Annotations, scaleDownDisabled)
	}
}

// ToleratesCordon is true of tolerations that let the scheduler put a pod on a cordoned node.
func ToleratesCordon(tolerations []corev1.Toleration) bool {
	return ToleratesNoSchedule(tolerations, corev1.TaintNodeUnschedulable, "")
}

// ToleratesNoSchedule is true of tolerations that cover a NoSchedule taint.
func ToleratesNoSchedule(tolerations []corev1.Toleration, key, value string) bool {
	taint := &corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffectNoSchedule}
	return slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(klog.Background(), taint, false)
	})
}
