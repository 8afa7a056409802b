package preflight

import (
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestFailClosedWebhookNeedsReadyBackends(t *testing.T) {
	const system = "pod creation in kube-system"
	for name, test := range map[string]struct {
		operation           admissionv1.OperationType
		group, resource     string
		namespaces, objects string
		backends            int
		noDrain             bool
		want                expected
	}{
		"no backend": {
			"CREATE", "", "pods", "", "", 0, true,
			blocks("Hooks policy: webhook w.example.com fails closed on " + system +
				", and Service policy/gate has no ready backend"),
		},
		"one backend":  {"*", "*", "*", "", "", 1, false, warns("only one ready backend")},
		"two backends": {"*", "*", "*/*", "", "", 2, false, passes},
		"outside the cluster": {
			"CREATE", "", "pods", "", "", unknownBackends, false, warns("cannot be counted"),
		},
		"only deletions":            {"DELETE", "", "pods", "", "", 0, false, passes},
		"another group":             {"*", "example.com", "*", "", "", 0, false, passes},
		"only exec":                 {"*", "", "pods/exec", "", "", 0, false, passes},
		"pods with subresources":    {"*", "", "pods/*", "", "", 0, false, blocks(system)},
		"nodes are in no namespace": {"UPDATE", "", "nodes", "name=none", "", 0, true, blocks("on nodes")},
		"leases": {
			"UPDATE", "coordination.k8s.io", "leases", "name!=kube-system", "", 1, true, warns("on leases"),
		},
		"evictions":               {"CREATE", "", "pods/eviction", "", "", 0, false, blocks("on evictions")},
		"evictions with no drain": {"CREATE", "", "pods/eviction", "", "", 0, true, passes},
		"other namespaces": {
			"CREATE", "", "pods", "name!=kube-system", "", 0, false, blocks("outside kube-system"),
		},
		"other namespaces, one backend":  {"CREATE", "", "pods", "name!=kube-system", "", 1, false, passes},
		"other namespaces with no drain": {"CREATE", "", "pods", "name!=kube-system", "", 0, true, passes},
		"no such namespace":              {"CREATE", "", "pods", "name=none", "", 0, false, passes},
		"labels of a system pod":         {"CREATE", "", "pods", "", "app=dns", 0, false, blocks(system)},
		"labels of another pod": {
			"CREATE", "", "pods", "", "app=web", 0, false, blocks("outside kube-system"),
		},
		"labels of nothing": {"*", "*", "*/*", "", "app=none", 0, false, passes},
	} {
		t.Run(name, func(t *testing.T) {
			targets := webhookTargets{
				namespaces: map[string]labels.Set{
					"kube-system": {"name": "kube-system"}, "kube-node-lease": {}, "shop": {},
				},
				pods: append(webPods(1), pod{
					namespace: "kube-system", labels: labels.Set{"app": "dns"},
				}), draining: !test.noDrain,
			}
			h := webhook{configuration: "Hooks policy", name: "w.example.com", rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{test.operation},
				Rule: admissionv1.Rule{
					APIGroups: []string{test.group}, APIVersions: []string{"v1"}, Resources: []string{test.resource},
				},
			}}}
			h.client.Service = &admissionv1.ServiceReference{Namespace: "policy", Name: "gate"}
			h.namespaces, _ = labels.Parse(test.namespaces)
			h.objects, _ = labels.Parse(test.objects)
			var findings []api.Finding
			if covers, critical := h.blocksWhenDown(targets); covers != "" {
				findings = h.check(covers, critical, test.backends)
			}
			requireFindings(t, findings, test.want)
		})
	}
}

func TestEKSsOwnWebhooksAreLeftOut(t *testing.T) {
	for address, own := range map[string]bool{
		"https://127.0.0.1:23443/mutate": true, "https://localhost/": true, "https://policy.example.com/": false,
	} {
		require.Equal(t, own,
			webhook{client: admissionv1.WebhookClientConfig{URL: &address}}.isOnControlPlane(), address)
	}
}

func TestDualStackBackendIsCountedOnce(t *testing.T) {
	a := &corev1.ObjectReference{Name: "a"}
	require.Equal(t, 2, countReady([]discoveryv1.Endpoint{
		{Addresses: []string{"198.18.0.1"}, TargetRef: a}, {Addresses: []string{"2001:db8::1"}, TargetRef: a},
		{Addresses: []string{"198.18.0.2"}},
		{Addresses: []string{"198.18.0.3"}, Conditions: discoveryv1.EndpointConditions{Ready: new(false)}},
	}))
}
