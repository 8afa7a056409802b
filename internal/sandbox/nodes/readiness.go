package nodes

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const cniDaemonSet = "aws-node"

// notReadyReason is why the sandbox keeps a node NotReady. It is the message of the node's Ready condition.
type notReadyReason string

const (
	cniMissing   notReadyReason = "container runtime network not ready: cni plugin not initialized"
	roleUnmapped notReadyReason = "the kubelet's IAM role is not mapped as a node"
)

// IsReady reports whether a node is Ready.
func IsReady(node corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// needsCNI reports whether a node depends on vpc-cni. Fargate and Auto Mode nodes have their own networking.
func needsCNI(node *corev1.Node) bool { return node.Labels[ComputeType] == "" }

func hasCNI(ctx context.Context, client kubernetes.Interface) (bool, error) {
	_, err := client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, cniDaemonSet, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// notReadyReasonOf returns why the sandbox made a node NotReady. It is empty for a node that a test made NotReady,
// which therefore stays so.
func notReadyReasonOf(node *corev1.Node) notReadyReason {
	for _, c := range node.Status.Conditions {
		if reason := notReadyReason(c.Message); c.Type == corev1.NodeReady &&
			(reason == cniMissing || reason == roleUnmapped) {
			return reason
		}
	}
	return ""
}

// setReadiness sets a node's Ready condition. It also sets the not-ready taint, as there is no node lifecycle
// controller to do it.
func setReadiness(node *corev1.Node, reason notReadyReason) {
	now := metav1.Now()
	condition := corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: string(reason),
		LastHeartbeatTime: now, LastTransitionTime: now,
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady
	})
	if reason != "" {
		condition.Status = corev1.ConditionFalse
		condition.Reason = "KubeletNotReady"
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{
			Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule,
		})
	}
	node.Status.Conditions = []corev1.NodeCondition{condition}
}

// updateReadiness writes a node's taint and then its condition. If it fails in between, the next sync sees the old
// condition and retries.
func updateReadiness(ctx context.Context, client kubernetes.Interface, node *corev1.Node, reason notReadyReason) error {
	setReadiness(node, reason)
	node, err := client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	setReadiness(node, reason)
	_, err = client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	return err
}
