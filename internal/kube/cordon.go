package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
)

// Each change to a node is written together with one of these annotations, whose value is the group being replaced. A
// setting that the node already had gets no annotation, and so is never undone.
const (
	cordonedAnnotation  = "eksflow.io/cordoned"
	excludedAnnotation  = "eksflow.io/excluded"
	taintedAnnotation   = "eksflow.io/tainted"
	scaleDownAnnotation = "eksflow.io/scale-down-disabled"
)

// legacyGroupValue is the value that version 0.1 wrote to cordonedAnnotation.
const legacyGroupValue = "true"

const autoscalerScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

var replacingTaint = corev1.Taint{Key: "eksflow.io/replacing", Effect: corev1.TaintEffectPreferNoSchedule}

// Cordon keeps new pods off a node.
func Cordon(node *corev1.Node, group string) {
	if !node.Spec.Unschedulable || node.Annotations[cordonedAnnotation] != "" {
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, cordonedAnnotation, group)
	}
}

// CordonedFor returns the group whose replacement cordoned a node. It is empty if eksflow did not cordon it.
func CordonedFor(node *corev1.Node) string { return node.Annotations[cordonedAnnotation] }

// ExcludeFromLoadBalancers makes the load balancer controllers deregister a node, which a cordon does not do.
func ExcludeFromLoadBalancers(node *corev1.Node, group string) {
	if !metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, excludedAnnotation, group)
	}
}

// PreferOtherNodes taints a node that will be drained later, so that it gets only pods that fit nowhere else.
func PreferOtherNodes(node *corev1.Node, group string) {
	if !slices.ContainsFunc(node.Spec.Taints, isReplacingTaint) {
		node.Spec.Taints = append(node.Spec.Taints, replacingTaint)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, taintedAnnotation, group)
	}
}

func isReplacingTaint(taint corev1.Taint) bool { return taint.MatchTaint(&replacingTaint) }

// DisableScaleDown keeps Cluster Autoscaler from removing a new node before its pods arrive.
func DisableScaleDown(node *corev1.Node, group string) {
	if !metav1.HasAnnotation(node.ObjectMeta, autoscalerScaleDownDisabled) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, autoscalerScaleDownDisabled, "true")
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, scaleDownAnnotation, group)
	}
}

// RestoreNode undoes what a group's replacement changed on a node. An empty group means any group.
func RestoreNode(node *corev1.Node, group string) {
	removeAnnotation := func(annotation string) bool {
		owner, marked := node.Annotations[annotation]
		ours := marked && (group == "" || owner == group || owner == legacyGroupValue)
		if ours {
			delete(node.Annotations, annotation)
		}
		return ours
	}
	if removeAnnotation(cordonedAnnotation) {
		node.Spec.Unschedulable = false
	}
	if removeAnnotation(excludedAnnotation) {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	if removeAnnotation(taintedAnnotation) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isReplacingTaint)
	}
	if removeAnnotation(scaleDownAnnotation) {
		delete(node.Annotations, autoscalerScaleDownDisabled)
	}
}

// ToleratesCordon reports whether tolerations let the scheduler put a pod on a cordoned node.
func ToleratesCordon(tolerations []corev1.Toleration) bool {
	return ToleratesNoSchedule(tolerations, corev1.TaintNodeUnschedulable, "")
}

// ToleratesNoSchedule reports whether tolerations cover a NoSchedule taint.
func ToleratesNoSchedule(tolerations []corev1.Toleration, key, value string) bool {
	taint := &corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffectNoSchedule}
	return slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(klog.Background(), taint, false)
	})
}
