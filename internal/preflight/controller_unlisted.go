package preflight

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/workflows/api"
)

// apiBackend selects the pods behind a webhook or an APIService.
type apiBackend struct {
	namespace string
	selector  labels.Selector
}

// listAPIBackends returns the pod selectors of the Services that the API server calls.
func listAPIBackends(ctx context.Context, client *kube.Client) ([]apiBackend, error) {
	services, err := listCalledServices(ctx, client)
	var backends []apiBackend
	for name := range services {
		service, err := client.Typed().CoreV1().Services(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
		if kube.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if err == nil && len(service.Spec.Selector) > 0 {
			backends = append(backends, apiBackend{name.Namespace, labels.SelectorFromSet(service.Spec.Selector)})
		}
	}
	return backends, err
}

func listCalledServices(ctx context.Context, client *kube.Client) (map[types.NamespacedName]bool, error) {
	services := map[types.NamespacedName]bool{}
	add := func(config admissionv1.WebhookClientConfig) {
		if s := config.Service; s != nil {
			services[types.NamespacedName{Namespace: s.Namespace, Name: s.Name}] = true
		}
	}
	admission := client.Typed().AdmissionregistrationV1()
	validatingErr := kube.Each(ctx, admission.ValidatingWebhookConfigurations().List, metav1.ListOptions{},
		func(c *admissionv1.ValidatingWebhookConfiguration) {
			for _, w := range c.Webhooks {
				add(w.ClientConfig)
			}
		})
	mutatingErr := kube.Each(ctx, admission.MutatingWebhookConfigurations().List, metav1.ListOptions{},
		func(c *admissionv1.MutatingWebhookConfiguration) {
			for _, w := range c.Webhooks {
				add(w.ClientConfig)
			}
		})
	aggregatedErr := client.EachOfResource(ctx, apiServiceResource, func(object *kube.Object) {
		var parsed apiService
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &parsed)
		if s := parsed.Spec.Service; err == nil && s != nil { // The api-service check reports the unreadable.
			services[types.NamespacedName{Namespace: s.Namespace, Name: s.Name}] = true
		}
	})
	return services, cmp.Or(validatingErr, mutatingErr, aggregatedErr)
}

var leaderElectionFlag = regexp.MustCompile(`^--?(enable-)?leader-elect(ion)?(=true)?$`)

func electsLeader(c corev1.Container) bool {
	return slices.ContainsFunc(slices.Concat(c.Command, c.Args), leaderElectionFlag.MatchString)
}

// listUnknownControllers names the workloads that are evidently controllers, and are not in the table. It names one
// for each release, and none that EKS maintains.
func listUnknownControllers(
	workloads map[workload]controllerSummary, installed []*installation, backends []apiBackend,
) (findings []api.Finding) {
	var evident []workload
	for id, w := range workloads {
		serves := slices.ContainsFunc(backends, func(b apiBackend) bool {
			return b.namespace == id.namespace && b.selector.Matches(w.podLabels)
		})
		// A chart's other components, such as cert-manager-webhook, go by their controller's name.
		known := func(in *installation) bool {
			return slices.Contains(in.workloads, id) ||
				in.namespace() == id.namespace && strings.Contains(id.name, in.controller.Name)
		}
		if (serves || w.electsLeader) && w.replicas > 0 && !w.byEKS && !slices.ContainsFunc(installed, known) {
			evident = append(evident, id)
		}
	}
	slices.SortFunc(evident, func(a, b workload) int { return cmp.Compare(a.String(), b.String()) })
	named := map[releaseID]bool{}
	for _, id := range evident {
		if release := workloads[id].release; release == (releaseID{}) || !named[release] {
			named[release] = true
			findings = append(findings, notChecked(id.String(),
				"it serves a webhook or an API, or elects a leader, and is not in the table of controllers"))
		}
	}
	return findings
}
