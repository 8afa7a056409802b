package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/text"
)

// maxReason keeps one webhook's words from crowding the other pods out of a message.
const maxReason = 300

// evictionAnswer is what became of a request to evict a pod. It is zero for a pod that was already on its way out.
type evictionAnswer struct {
	accepted bool
	// refused is set where a budget, a webhook or an authorizer holds the pod, and not where the API server merely failed.
	refused bool
	reason  string
}

// describe names a pod, with the reason why it is still there.
func (a evictionAnswer) describe(pod *corev1.Pod) string {
	if a.reason == "" {
		return "pod " + podName(pod)
	}
	return "pod " + podName(pod) + " (" + text.Clip(text.Line(a.reason), maxReason) + ")"
}

// evict asks once for a pod's eviction. Its error is one that no other pod would fare better with.
func (c *Client) evict(ctx context.Context, pod *corev1.Pod) (evictionAnswer, error) {
	if pod.DeletionTimestamp != nil {
		if len(pod.Finalizers) > 0 {
			return evictionAnswer{reason: "terminating, with finalizer " + text.Some(pod.Finalizers, 3)}, nil
		}
		return evictionAnswer{}, nil
	}
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
	// client-go would otherwise sit out a budget's refusal, unseen.
	return answerOf(c.typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").Body(eviction).MaxRetries(0).Do(ctx).Error())
}
