package kubetest

import (
	"fmt"
	"slices"
	"strings"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

// resource is a served kind.
type resource struct {
	schema.GroupVersionKind
	plural     string
	namespaced bool
}

func newResource(apiVersion, kind string, namespaced bool) resource {
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	plural, _ := meta.UnsafeGuessKindToResource(gvk)
	return resource{GroupVersionKind: gvk, plural: plural.Resource, namespaced: namespaced}
}

// basicResources returns the kinds of a server with controllers. They are few because its tests connect many times,
// and each client reads discovery and may list every kind.
func basicResources() []resource {
	kinds := []string{namespaceKind, crdKind, claimKind, jobKind, "ConfigMap", "Secret", "Pod", "StatefulSet"}
	return slices.DeleteFunc(builtInResources(), func(r resource) bool { return !slices.Contains(kinds, r.Kind) })
}

func builtInResources() (resources []resource) {
	for _, group := range []struct{ apiVersion, namespaced, clusterScoped string }{
		{
			"v1", "Pod Service ConfigMap Secret ServiceAccount PersistentVolumeClaim Event",
			"Namespace Node PersistentVolume",
		},
		{"apps/v1", "Deployment ReplicaSet StatefulSet DaemonSet", ""},
		{"batch/v1", "Job CronJob", ""},
		{"policy/v1", "PodDisruptionBudget", ""},
		{"networking.k8s.io/v1", "Ingress", ""},
		{"discovery.k8s.io/v1", "EndpointSlice", ""},
		{"apiextensions.k8s.io/v1", "", "CustomResourceDefinition"},
		{"admissionregistration.k8s.io/v1", "", "MutatingWebhookConfiguration ValidatingWebhookConfiguration " +
			"ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"},
	} {
		for kind := range strings.FieldsSeq(group.namespaced) {
			resources = append(resources, newResource(group.apiVersion, kind, true))
		}
		for kind := range strings.FieldsSeq(group.clusterScoped) {
			resources = append(resources, newResource(group.apiVersion, kind, false))
		}
	}
	return resources
}

// servedResources returns the built-in and added kinds and, on a server with controllers, each CRD's first version.
func (s *Server) servedResources() []resource {
	served := slices.Clip(s.resources)
	for _, crd := range s.objects {
		if !s.hasControllers || crd.GetKind() != crdKind {
			continue
		}
		spec := func(path ...string) string {
			value, _, _ := unstructured.NestedString(crd.Object, append([]string{"spec"}, path...)...)
			return value
		}
		versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
		first, _ := versions[0].(map[string]any)
		groupVersion := schema.GroupVersion{Group: spec("group"), Version: fmt.Sprint(first["name"])}
		served = append(served, resource{
			GroupVersionKind: groupVersion.WithKind(spec("names", "kind")),
			plural:           spec("names", "plural"), namespaced: spec("scope") == "Namespaced",
		})
	}
	return served
}

// discover returns the reply to a discovery request, or nil if the path is unknown. Discovery is aggregated, as on
// EKS, so a client needs only two requests.
func (s *Server) discover(path string) any {
	if path == "/version" {
		return version.Info{Major: "1", Minor: "34", GitVersion: "v1.34.0"}
	}
	list := &apidiscoveryv2.APIGroupDiscoveryList{}
	for _, r := range s.servedResources() {
		switch {
		case path == "/apis/"+r.Group:
			return metav1.APIGroup{Name: r.Group}
		case strings.HasPrefix(r.prefix(), path+"/"):
			addToDiscovery(list, r)
		}
	}
	if len(list.Items) == 0 {
		return nil
	}
	return list
}

// addToDiscovery adds a resource to its group, which has one version.
func addToDiscovery(list *apidiscoveryv2.APIGroupDiscoveryList, r resource) {
	i := slices.IndexFunc(list.Items, func(g apidiscoveryv2.APIGroupDiscovery) bool { return g.Name == r.Group })
	if i < 0 {
		i = len(list.Items)
		list.Items = append(list.Items, apidiscoveryv2.APIGroupDiscovery{
			ObjectMeta: metav1.ObjectMeta{Name: r.Group},
			Versions:   []apidiscoveryv2.APIVersionDiscovery{{Version: r.Version}},
		})
	}
	kind := metav1.GroupVersionKind(r.GroupVersionKind)
	entry := apidiscoveryv2.APIResourceDiscovery{
		Resource: r.plural, ResponseKind: &kind, Scope: apidiscoveryv2.ScopeCluster,
		Verbs:        []string{"get", "list", "delete"},
		Subresources: []apidiscoveryv2.APISubresourceDiscovery{{Subresource: "status", ResponseKind: &kind}},
	}
	if r.namespaced {
		entry.Scope = apidiscoveryv2.ScopeNamespace
	}
	if slices.Contains([]string{"Deployment", "ReplicaSet", "StatefulSet"}, r.Kind) {
		entry.Subresources = append(entry.Subresources, apidiscoveryv2.APISubresourceDiscovery{
			Subresource: "scale", ResponseKind: &metav1.GroupVersionKind{Kind: "Scale"},
		})
	}
	served := &list.Items[i].Versions[0]
	served.Resources = append(served.Resources, entry)
}

// prefix returns the path of the resource's API version.
func (r resource) prefix() string {
	if r.Group == "" {
		return "/api/" + r.Version
	}
	return "/apis/" + r.GroupVersion().String()
}
