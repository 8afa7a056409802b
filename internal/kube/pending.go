package kube

import (
	"context"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/text"
)

// Outcome is how a Job or a pod has ended. It is empty until then.
func Outcome(object *Object) corev1.PodPhase {
	switch phase := corev1.PodPhase(textAt(object, "status", "phase")); {
	case phase == corev1.PodSucceeded, isTrue(object, string(batchv1.JobComplete)):
		return corev1.PodSucceeded
	case phase == corev1.PodFailed, isTrue(object, string(batchv1.JobFailed)):
		return corev1.PodFailed
	}
	return ""
}

// WhyUnfinished says what the pods of a Job, or a pod itself, are waiting for.
func (c *Client) WhyUnfinished(ctx context.Context, object *Object) (string, error) {
	selection := metav1.ListOptions{FieldSelector: "metadata.name=" + object.GetName()}
	if object.GetKind() == JobKind.Kind {
		selection = metav1.ListOptions{LabelSelector: batchv1.ControllerUidLabel + "=" + string(object.GetUID())}
	}
	pods, err := c.typed.CoreV1().Pods(object.GetNamespace()).List(ctx, selection)
	if err != nil {
		return "", err
	}
	if len(pods.Items) == 0 {
		return "it has no pod; see its events", nil
	}
	pod := slices.MaxFunc(pods.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return fmt.Sprintf("pod %s has no node: %s", pod.Name, text.Clip(condition.Message, 200)), nil
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil {
			return fmt.Sprintf("pod %s: %s", pod.Name, waiting.Reason), nil
		}
	}
	return fmt.Sprintf("pod %s is %s", pod.Name, pod.Status.Phase), nil
}
