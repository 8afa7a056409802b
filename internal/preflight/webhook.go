package preflight

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
)

var webhook = check{
	name: "webhook", applies: func(r plan.Reach) bool { return movesControlPlane(r) || replacesNodes(r) },
	needs: "to list validatingwebhookconfigurations, mutatingwebhookconfigurations, endpointslices, namespaces, nodes and pods, and to get services",
	look:  lookAtWebhooks,
}

// webhook is an admission webhook that fails closed. Its matchConditions are assumed to match.
type hook struct {
	configuration, name string
	client              admissionv1.WebhookClientConfig
	rules               []admissionv1.RuleWithOperations
	namespaces, objects labels.Selector
}

// webhookTargets are the objects that webhooks' selectors are matched against.
type admitted struct {
	namespaces map[string]labels.Set
	nodes      map[string]*node
	pods       []pod
	// draining is set if pods will be evicted and recreated.
	draining bool
}

// unknownBackends is the backend count of a webhook that is outside the cluster.
const uncounted = -1

func lookAtWebhooks(ctx context.Context, s *survey) ([]plan.Finding, error) {
	client, err := s.kube()
	if err != nil {
		return nil, err
	}
	hooks, err := failClosedHooks(ctx, client)
	if err != nil || len(hooks) == 0 {
		return nil, err
	}
	world, err := s.admittedBy(ctx, client, hooks)
	if err != nil {
		return nil, err
	}
	var findings []plan.Finding
	for _, h := range hooks {
		covers, vital := h.covers(world)
		if covers == "" {
			continue
		}
		backends, err := readyBackends(ctx, client, h.client.Service)
		if err != nil {
			return findings, err
		}
		findings = append(findings, h.judge(covers, vital, backends)...)
	}
	return findings, nil
}

func failClosedHooks(ctx context.Context, client *kube.Client) ([]hook, error) {
	var hooks []hook
	add := func(policy *admissionv1.FailurePolicyType, h hook) {
		if (policy == nil || *policy == admissionv1.Fail) && !h.onControlPlane() {
			hooks = append(hooks, h)
		}
	}
	api := client.Typed().AdmissionregistrationV1()
	err := kube.Each(ctx, api.ValidatingWebhookConfigurations().List, metav1.ListOptions{}, func(c *admissionv1.ValidatingWebhookConfiguration) {
		for _, w := range c.Webhooks {
			add(w.FailurePolicy, hook{
				configuration: "ValidatingWebhookConfiguration " + c.Name, name: w.Name, client: w.ClientConfig, rules: w.Rules,
				namespaces: selectorOf(w.NamespaceSelector), objects: selectorOf(w.ObjectSelector),
			})
		}
	})
	if err != nil {
		return nil, err
	}
	err = kube.Each(ctx, api.MutatingWebhookConfigurations().List, metav1.ListOptions{}, func(c *admissionv1.MutatingWebhookConfiguration) {
		for _, w := range c.Webhooks {
			add(w.FailurePolicy, hook{
				configuration: "MutatingWebhookConfiguration " + c.Name, name: w.Name, client: w.ClientConfig, rules: w.Rules,
				namespaces: selectorOf(w.NamespaceSelector), objects: selectorOf(w.ObjectSelector),
			})
		}
	})
	return hooks, err
}

// isOnControlPlane reports whether this is one of EKS's own webhooks, which run beside the API server.
func (h hook) onControlPlane() bool {
	if h.client.URL == nil {
		return false
	}
	address, err := url.Parse(*h.client.URL)
	return err == nil && (address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback())
}

func (s *survey) admittedBy(ctx context.Context, client *kube.Client, hooks []hook) (admitted, error) {
	world := admitted{namespaces: map[string]labels.Set{}, draining: replacesNodes(s.Reach)}
	err := client.EachMetadata(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), "", func(namespace *metav1.PartialObjectMetadata) {
		world.namespaces[namespace.Name] = namespace.Labels
	})
	if err != nil || !slices.ContainsFunc(hooks, func(h hook) bool { return !h.objects.Empty() }) {
		return world, err
	}
	world.nodes, err = s.nodes()
	if err == nil {
		world.pods, err = s.pods()
	}
	return world, err
}

// blocksWhenDown names the most serious thing that fails while the webhook is down, or returns "". critical is set if
// the cluster cannot recover without that thing.
func (h hook) covers(world admitted) (what string, vital bool) {
	system := func(namespace string) bool { return namespace == metav1.NamespaceSystem }
	leases := func(namespace string) bool { return system(namespace) || namespace == corev1.NamespaceNodeLease }
	anywhere := func(string) bool { return true }
	const create, update = admissionv1.Create, admissionv1.Update

	createsPods := h.intercepts("", "pods", admissionv1.NamespacedScope, create)
	unlabelled := h.objects.Matches(labels.Set{})
	switch {
	case createsPods && h.selectsPods(world, system):
		return "pod creation in kube-system", true
	case h.selectsNodes(world) && (h.intercepts("", "nodes", admissionv1.ClusterScope, create, update) || h.intercepts("", "nodes/status", admissionv1.ClusterScope, update)):
		return "nodes", true
	case unlabelled && h.intercepts("coordination.k8s.io", "leases", admissionv1.NamespacedScope, create, update) && h.selectsNamespace(world, leases):
		return "leases", true
	case !world.draining:
		return "", false
	case unlabelled && h.intercepts("", "pods/eviction", admissionv1.NamespacedScope, create) && h.selectsNamespace(world, anywhere):
		return "evictions", true
	case createsPods && h.selectsPods(world, anywhere):
		return "pod creation outside kube-system", false
	}
	return "", false
}

// intercepts reports whether a rule matches a request, as the API server decides it.
func (h hook) intercepts(group, path string, scope admissionv1.ScopeType, operations ...admissionv1.OperationType) bool {
	resource, subresource, _ := strings.Cut(path, "/")
	return slices.ContainsFunc(h.rules, func(rule admissionv1.RuleWithOperations) bool {
		return (rule.Scope == nil || anyOf([]admissionv1.ScopeType{*rule.Scope}, scope)) &&
			anyOf(rule.Operations, operations...) && anyOf(rule.APIGroups, group) && anyOf(rule.APIVersions, "v1") &&
			slices.ContainsFunc(rule.Resources, func(pattern string) bool {
				main, sub, _ := strings.Cut(pattern, "/")
				return anyOf([]string{main}, resource) && anyOf([]string{sub}, subresource)
			})
	})
}

func anyOf[T ~string](patterns []T, values ...T) bool {
	return slices.ContainsFunc(patterns, func(pattern T) bool { return pattern == "*" || slices.Contains(values, pattern) })
}

func (h hook) selectsNamespace(world admitted, among func(string) bool) bool {
	for name, set := range world.namespaces {
		if among(name) && h.namespaces.Matches(set) {
			return true
		}
	}
	return false
}

func (h hook) selectsPods(world admitted, among func(string) bool) bool {
	if h.objects.Empty() {
		return h.selectsNamespace(world, among)
	}
	return slices.ContainsFunc(world.pods, func(p pod) bool {
		return among(p.namespace) && h.namespaces.Matches(world.namespaces[p.namespace]) && h.objects.Matches(p.labels)
	})
}

func (h hook) selectsNodes(world admitted) bool {
	for _, n := range world.nodes {
		if h.objects.Matches(n.labels) {
			return true
		}
	}
	return h.objects.Empty()
}

func readyBackends(ctx context.Context, client *kube.Client, service *admissionv1.ServiceReference) (int, error) {
	if service == nil {
		return uncounted, nil
	}
	var endpoints []discoveryv1.Endpoint
	ofService := metav1.ListOptions{LabelSelector: labels.Set{discoveryv1.LabelServiceName: service.Name}.String()}
	err := kube.Each(ctx, client.Typed().DiscoveryV1().EndpointSlices(service.Namespace).List, ofService, func(slice *discoveryv1.EndpointSlice) {
		endpoints = append(endpoints, slice.Endpoints...)
	})
	if err != nil || len(endpoints) > 0 {
		return countReady(endpoints), err
	}
	found, err := client.Typed().CoreV1().Services(service.Namespace).Get(ctx, service.Name, metav1.GetOptions{})
	if err == nil && found.Spec.Type == corev1.ServiceTypeExternalName {
		return uncounted, nil
	}
	return 0, kube.UnlessAbsent(err)
}

// countReady counts the ready backends. It counts a pod once, though a dual-stack Service lists it twice.
func countReady(endpoints []discoveryv1.Endpoint) int {
	ready := map[string]bool{}
	for _, e := range endpoints {
		switch {
		case e.Conditions.Ready != nil && !*e.Conditions.Ready:
		case e.TargetRef != nil:
			ready[e.TargetRef.Name] = true
		default:
			ready[strings.Join(e.Addresses, ",")] = true
		}
	}
	return len(ready)
}

func (h hook) judge(covers string, vital bool, backends int) []plan.Finding {
	subject := fmt.Sprintf("webhook %s fails closed on %s", h.name, covers)
	switch service := h.client.Service; {
	case backends == 0:
		return []plan.Finding{find(plan.Blocker, h.configuration, "start the pods behind its Service, with at least two replicas",
			"%s, and Service %s/%s has no ready backend", subject, service.Namespace, service.Name)}
	case backends == 1 && vital:
		return []plan.Finding{find(plan.Warning, h.configuration, "run a second replica on another node, with a disruption budget",
			"%s, and Service %s/%s has only one ready backend", subject, service.Namespace, service.Name)}
	case backends == uncounted && vital:
		// The URL is left out, as its path may be a token.
		return []plan.Finding{find(plan.Warning, h.configuration, "make sure that it stays up without this cluster's nodes",
			"%s, and it is at an external address, so its backends cannot be counted", subject)}
	}
	return nil
}
