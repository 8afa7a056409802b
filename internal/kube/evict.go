package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/text"
)

// maxEvictionReason keeps one webhook's message from crowding out the other pods.
const maxEvictionReason = 300

// evictionResult is the outcome of a request to evict a pod. It is zero for a pod that is gone or already terminating.
type evictionResult struct {
	accepted bool
	// refused is set if a PodDisruptionBudget, a webhook or an authorizer refused, but not if the API server failed.
	refused bool
	reason  string
}

// describe names a pod, with the reason why it has not gone.
func (a evictionResult) describe(pod *corev1.Pod) string {
	if a.reason == "" {
		return "pod " + podName(pod)
	}
	return "pod " + podName(pod) + " (" + text.Truncate(text.OneLine(a.reason), maxEvictionReason) + ")"
}

// evict makes one request to evict a pod. It returns an error only if evicting any other pod would fail too.
func (c *Client) evict(ctx context.Context, pod *corev1.Pod) (evictionResult, error) {
	if pod.DeletionTimestamp != nil {
		if len(pod.Finalizers) > 0 {
			return evictionResult{reason: "terminating, with finalizer " + text.JoinFirst(pod.Finalizers, 3)}, nil
		}
		return evictionResult{}, nil
	}
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
	request := c.typed.CoreV1().RESTClient().Post().
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction")
	// By default, client-go silently retries when a PodDisruptionBudget refuses.
	return classifyEviction(request.Body(eviction).MaxRetries(0).Do(ctx).Error())
}
