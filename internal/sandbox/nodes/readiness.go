package nodes

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const networkDaemonSet = "aws-node"

// trouble is why the sandbox holds a node NotReady. It is the message of the node's Ready condition.
type trouble string

const (
	noNetwork trouble = "container runtime network not ready: cni plugin not initialized"
	noAccess  trouble = "the kubelet's IAM role is not mapped as a node"
)

// Ready says whether a node is Ready.
func Ready(node corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// needsNetwork is false for Fargate and Auto Mode, which bring their own.
func needsNetwork(node *corev1.Node) bool { return node.Labels[ComputeType] == "" }

func hasNetwork(ctx context.Context, client kubernetes.Interface) (bool, error) {
	_, err := client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, networkDaemonSet, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// troubleOf is empty for a node that a test has made NotReady, which therefore stays so.
func troubleOf(node *corev1.Node) trouble {
	for _, c := range node.Status.Conditions {
		if why := trouble(c.Message); c.Type == corev1.NodeReady && (why == noNetwork || why == noAccess) {
			return why
		}
	}
	return ""
}

// setTrouble also sets the taint, as there is no node lifecycle controller to do it.
func setTrouble(node *corev1.Node, why trouble) {
	now := metav1.Now()
	condition := corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: string(why),
		LastHeartbeatTime: now, LastTransitionTime: now,
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady })
	if why != "" {
		condition.Status, condition.Reason = corev1.ConditionFalse, "KubeletNotReady"
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
	}
	node.Status.Conditions = []corev1.NodeCondition{condition}
}

// report writes the taint first, so that a failure in between is found and repaired by the condition.
func report(ctx context.Context, client kubernetes.Interface, node *corev1.Node, why trouble) error {
	setTrouble(node, why)
	node, err := client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	setTrouble(node, why)
	_, err = client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	return err
}
