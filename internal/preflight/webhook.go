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
	"github.com/eksflow/eksflow/workflows/api"
)

var webhookCheck = check{
	name: "webhook", applies: func(r plan.PreflightScope) bool { return movesControlPlane(r) || replacesNodes(r) },
	permissions: "to list validatingwebhookconfigurations, mutatingwebhookconfigurations, endpointslices, " +
		"namespaces, nodes and pods, and to get services",
	run: runWebhookCheck,
}

// webhook is an admission webhook that fails closed. Its matchConditions are assumed to match.
type webhook struct {
	configuration, name string
	client              admissionv1.WebhookClientConfig
	rules               []admissionv1.RuleWithOperations
	namespaces, objects labels.Selector
}

// webhookTargets are the objects that webhooks' selectors are matched against.
type webhookTargets struct {
	namespaces map[string]labels.Set
	nodes      map[string]*node
	pods       []pod
	// draining is set if pods will be evicted and recreated.
	draining bool
}

// unknownBackends is the backend count of a webhook that is outside the cluster.
const unknownBackends = -1

func runWebhookCheck(ctx context.Context, s *clusterState) ([]api.Finding, error) {
	client, err := s.kube()
	if err != nil {
		return nil, err
	}
	webhooks, err := listFailClosedWebhooks(ctx, client)
	if err != nil || len(webhooks) == 0 {
		return nil, err
	}
	targets, err := s.readWebhookTargets(ctx, client, webhooks)
	if err != nil {
		return nil, err
	}
	var findings []api.Finding
	for _, h := range webhooks {
		blocked, critical := h.blocksWhenDown(targets)
		if blocked == "" {
			continue
		}
		backends, err := countReadyBackends(ctx, client, h.client.Service)
		if err != nil {
			return findings, err
		}
		findings = append(findings, h.check(blocked, critical, backends)...)
	}
	return findings, nil
}

func listFailClosedWebhooks(ctx context.Context, client *kube.Client) ([]webhook, error) {
	var webhooks []webhook
	add := func(policy *admissionv1.FailurePolicyType, h webhook) {
		if (policy == nil || *policy == admissionv1.Fail) && !h.isOnControlPlane() {
			webhooks = append(webhooks, h)
		}
	}
	api := client.Typed().AdmissionregistrationV1()
	err := kube.Each(ctx, api.ValidatingWebhookConfigurations().List, metav1.ListOptions{},
		func(c *admissionv1.ValidatingWebhookConfiguration) {
			for _, w := range c.Webhooks {
				add(w.FailurePolicy, webhook{
					configuration: "ValidatingWebhookConfiguration " + c.Name, name: w.Name, client: w.ClientConfig,
					rules:      w.Rules,
					namespaces: selectorOf(w.NamespaceSelector), objects: selectorOf(w.ObjectSelector),
				})
			}
		})
	if err != nil {
		return nil, err
	}
	err = kube.Each(ctx, api.MutatingWebhookConfigurations().List, metav1.ListOptions{},
		func(c *admissionv1.MutatingWebhookConfiguration) {
			for _, w := range c.Webhooks {
				add(w.FailurePolicy, webhook{
					configuration: "MutatingWebhookConfiguration " + c.Name, name: w.Name, client: w.ClientConfig,
					rules:      w.Rules,
					namespaces: selectorOf(w.NamespaceSelector), objects: selectorOf(w.ObjectSelector),
				})
			}
		})
	return webhooks, err
}

// isOnControlPlane reports whether this is one of EKS's own webhooks, which run beside the API server.
func (h webhook) isOnControlPlane() bool {
	if h.client.URL == nil {
		return false
	}
	address, err := url.Parse(*h.client.URL)
	return err == nil && (address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback())
}

func (s *clusterState) readWebhookTargets(
	ctx context.Context, client *kube.Client, webhooks []webhook,
) (webhookTargets, error) {
	targets := webhookTargets{namespaces: map[string]labels.Set{}, draining: replacesNodes(s.Scope)}
	err := client.EachMetadata(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), "",
		func(namespace *metav1.PartialObjectMetadata) {
			targets.namespaces[namespace.Name] = namespace.Labels
		})
	if err != nil || !slices.ContainsFunc(webhooks, func(h webhook) bool { return !h.objects.Empty() }) {
		return targets, err
	}
	targets.nodes, err = s.nodes()
	if err == nil {
		targets.pods, err = s.pods()
	}
	return targets, err
}

// blocksWhenDown names the most serious thing that fails while the webhook is down, or returns "". critical is set if
// the cluster cannot recover without that thing.
func (h webhook) blocksWhenDown(targets webhookTargets) (what string, critical bool) {
	system := func(namespace string) bool { return namespace == metav1.NamespaceSystem }
	leases := func(namespace string) bool { return system(namespace) || namespace == corev1.NamespaceNodeLease }
	anywhere := func(string) bool { return true }
	const create, update = admissionv1.Create, admissionv1.Update

	createsPods := h.intercepts("", "pods", admissionv1.NamespacedScope, create)
	unlabelled := h.objects.Matches(labels.Set{})
	switch {
	case createsPods && h.selectsPods(targets, system):
		return "pod creation in kube-system", true
	case h.selectsNodes(targets) &&
		(h.intercepts("", "nodes", admissionv1.ClusterScope, create, update) ||
			h.intercepts("", "nodes/status", admissionv1.ClusterScope, update)):
		return "nodes", true
	case unlabelled && h.intercepts("coordination.k8s.io", "leases", admissionv1.NamespacedScope, create, update) &&
		h.selectsNamespace(targets, leases):
		return "leases", true
	case !targets.draining:
		return "", false
	case unlabelled && h.intercepts("", "pods/eviction", admissionv1.NamespacedScope, create) &&
		h.selectsNamespace(targets, anywhere):
		return "evictions", true
	case createsPods && h.selectsPods(targets, anywhere):
		return "pod creation outside kube-system", false
	}
	return "", false
}

// intercepts reports whether a rule matches a request, as the API server decides it.
func (h webhook) intercepts(
	group, path string, scope admissionv1.ScopeType, operations ...admissionv1.OperationType,
) bool {
	resource, subresource, _ := strings.Cut(path, "/")
	return slices.ContainsFunc(h.rules, func(rule admissionv1.RuleWithOperations) bool {
		return (rule.Scope == nil || matchesAny([]admissionv1.ScopeType{*rule.Scope}, scope)) &&
			matchesAny(rule.Operations, operations...) && matchesAny(rule.APIGroups, group) &&
			matchesAny(rule.APIVersions, "v1") &&
			slices.ContainsFunc(rule.Resources, func(pattern string) bool {
				main, sub, _ := strings.Cut(pattern, "/")
				return matchesAny([]string{main}, resource) && matchesAny([]string{sub}, subresource)
			})
	})
}

func matchesAny[T ~string](patterns []T, values ...T) bool {
	return slices.ContainsFunc(patterns, func(pattern T) bool {
		return pattern == "*" || slices.Contains(values, pattern)
	})
}

func (h webhook) selectsNamespace(targets webhookTargets, inNamespace func(string) bool) bool {
	for name, set := range targets.namespaces {
		if inNamespace(name) && h.namespaces.Matches(set) {
			return true
		}
	}
	return false
}

func (h webhook) selectsPods(targets webhookTargets, inNamespace func(string) bool) bool {
	if h.objects.Empty() {
		return h.selectsNamespace(targets, inNamespace)
	}
	return slices.ContainsFunc(targets.pods, func(p pod) bool {
		return inNamespace(p.namespace) && h.namespaces.Matches(targets.namespaces[p.namespace]) &&
			h.objects.Matches(p.labels)
	})
}

func (h webhook) selectsNodes(targets webhookTargets) bool {
	for _, n := range targets.nodes {
		if h.objects.Matches(n.labels) {
			return true
		}
	}
	return h.objects.Empty()
}

func countReadyBackends(ctx context.Context, client *kube.Client, service *admissionv1.ServiceReference) (int, error) {
	if service == nil {
		return unknownBackends, nil
	}
	var endpoints []discoveryv1.Endpoint
	ofService := metav1.ListOptions{LabelSelector: labels.Set{discoveryv1.LabelServiceName: service.Name}.String()}
	err := kube.Each(ctx, client.Typed().DiscoveryV1().EndpointSlices(service.Namespace).List, ofService,
		func(slice *discoveryv1.EndpointSlice) {
			endpoints = append(endpoints, slice.Endpoints...)
		})
	if err != nil || len(endpoints) > 0 {
		return countReady(endpoints), err
	}
	found, err := client.Typed().CoreV1().Services(service.Namespace).Get(ctx, service.Name, metav1.GetOptions{})
	if err == nil && found.Spec.Type == corev1.ServiceTypeExternalName {
		return unknownBackends, nil
	}
	return 0, kube.IgnoreNotFound(err)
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

func (h webhook) check(blocked string, critical bool, backends int) []api.Finding {
	subject := fmt.Sprintf("webhook %s fails closed on %s", h.name, blocked)
	switch service := h.client.Service; {
	case backends == 0:
		return []api.Finding{newFinding(api.SeverityBlocker, h.configuration,
			"start the pods behind its Service, with at least two replicas",
			"%s, and Service %s/%s has no ready backend", subject, service.Namespace, service.Name)}
	case backends == 1 && critical:
		return []api.Finding{newFinding(api.SeverityWarning, h.configuration,
			"run a second replica on another node, with a disruption budget",
			"%s, and Service %s/%s has only one ready backend", subject, service.Namespace, service.Name)}
	case backends == unknownBackends && critical:
		// The URL is left out, as its path may be a token.
		return []api.Finding{newFinding(api.SeverityWarning, h.configuration,
			"make sure that it stays up without this cluster's nodes",
			"%s, and it is at an external address, so its backends cannot be counted", subject)}
	}
	return nil
}
