package cleanup

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
)

var webhookKinds = []schema.GroupKind{
	{Group: admissionv1.GroupName, Kind: "MutatingWebhookConfiguration"},
	{Group: admissionv1.GroupName, Kind: "ValidatingWebhookConfiguration"},
}

// ignoreUnavailableWebhooks sets failurePolicy Ignore on webhooks that have no ready pod, as when their pods went with
// Karpenter's nodes. They would otherwise block the rest of the teardown, and Karpenter's own writes, forever.
func (c *Cleaner) ignoreUnavailableWebhooks(ctx context.Context) (pending error) {
	configurations, err := c.list(ctx, nil, webhookKinds...)
	if err != nil {
		return err
	}
	for _, configuration := range configurations {
		webhooks, _ := nestedField(configuration.DeepCopy(), "webhooks").([]any)
		changed := false
		for _, item := range webhooks {
			// The fields are edited in place, since the patch replaces the whole list and must keep unknown ones.
			fields, _ := item.(map[string]any)
			var webhook admissionv1.ValidatingWebhook // A mutating webhook has the same fields that are read here.
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &webhook); err != nil {
				return err
			}
			unavailable, err := c.failsClosedWithNoPod(ctx, webhook)
			if err != nil {
				return err
			}
			if unavailable {
				fields["failurePolicy"] = admissionv1.Ignore
				changed = true
			}
		}
		if !changed {
			continue
		}
		if err := c.patchWithRestore(ctx, configuration, `{"webhooks":`+jsonOf(webhooks)+`}`); err != nil {
			return err
		}
		pending = problem.Await("%s to show failurePolicy Ignore", manifest.RefOf(configuration))
	}
	return pending
}

func (c *Cleaner) failsClosedWithNoPod(ctx context.Context, webhook admissionv1.ValidatingWebhook) (bool, error) {
	backend := webhook.ClientConfig.Service
	if backend == nil || ptr.Deref(webhook.FailurePolicy, admissionv1.Fail) != admissionv1.Fail {
		return false, nil
	}
	ready := false
	ofService := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + backend.Name}
	list := c.kube.Typed().DiscoveryV1().EndpointSlices(backend.Namespace).List
	err := kube.Each(ctx, list, ofService, func(slice *discoveryv1.EndpointSlice) {
		ready = ready || slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool {
			return ptr.Deref(e.Conditions.Ready, true)
		})
	})
	return !ready, err
}
