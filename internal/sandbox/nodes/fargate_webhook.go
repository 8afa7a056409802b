package nodes

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

const fargateWebhook = "0500-amazon-eks-fargate-mutation.amazonaws.com"

// Enable registers the Fargate webhook and waits until the API server calls it. As in EKS, a pod is assigned to
// Fargate only when it is created.
func (f *Fargate) Enable(ctx context.Context) error {
	webhook := &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: fargateWebhook},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: fargateWebhook, ClientConfig: registrationv1.WebhookClientConfig{URL: &f.URL, CABundle: f.CA},
			FailurePolicy: new(registrationv1.Ignore), SideEffects: new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule: registrationv1.Rule{
					APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"},
				},
			}},
		}},
	}
	webhooks := f.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	_, err := webhooks.Create(ctx, webhook, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	probe := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "sandbox-probe"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "probe"}}},
	}
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true,
		func(ctx context.Context) (bool, error) {
			// Only whether it reaches the webhook matters.
			_, _ = f.Client.CoreV1().Pods(metav1.NamespaceSystem).
				Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return f.webhookCalled.Load(), nil
		})
}

// IsFargateEnabled reports whether the cluster has ever had a profile.
func IsFargateEnabled(ctx context.Context, client kubernetes.Interface) bool {
	_, err := client.AdmissionregistrationV1().MutatingWebhookConfigurations().
		Get(ctx, fargateWebhook, metav1.GetOptions{})
	return err == nil
}

// patchOperation is one operation of a JSON Patch.
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// ServeHTTP hands each new pod that a profile selects to the Fargate scheduler.
func (f *Fargate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var pod corev1.Pod
	if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil ||
		json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
		http.Error(w, "want an AdmissionReview of a pod", http.StatusBadRequest)
		return
	}
	f.webhookCalled.Store(true)
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if profile := f.Profile(review.Request.Namespace, pod.Labels); profile != "" && canRunOnFargate(&pod) {
		labels := map[string]string{}
		maps.Copy(labels, pod.Labels)
		labels[profileLabel] = profile
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		response.Patch, _ = json.Marshal([]patchOperation{ // strings always encode
			{Op: "add", Path: "/spec/schedulerName", Value: fargateScheduler},
			{Op: "add", Path: "/metadata/labels", Value: labels},
		})
	}
	review.Request, review.Response = nil, response
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(&review) // fails only if the client has disconnected
}

func canRunOnFargate(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return pod.Annotations[ComputeType] != "ec2" && pod.Spec.NodeName == "" &&
		(owner == nil || owner.Kind != "DaemonSet")
}
