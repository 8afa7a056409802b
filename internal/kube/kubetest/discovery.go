package kubetest

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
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

// discoveryDocuments returns the reply to each discovery request, by its path.
func (s *Server) discoveryDocuments() map[string]any {
	groups := &metav1.APIGroupList{}
	documents := map[string]any{"/api": &metav1.APIVersions{Versions: []string{"v1"}}, "/apis": groups}
	for _, r := range s.resources {
		list, seen := documents[r.prefix()].(*metav1.APIResourceList)
		if !seen {
			list = &metav1.APIResourceList{GroupVersion: r.GroupVersion().String()}
			documents[r.prefix()] = list
		}
		if !seen && r.Group != "" {
			version := metav1.GroupVersionForDiscovery{GroupVersion: list.GroupVersion, Version: r.Version}
			group := metav1.APIGroup{
				Name: r.Group, Versions: []metav1.GroupVersionForDiscovery{version}, PreferredVersion: version,
			}
			groups.Groups = append(groups.Groups, group)
			documents["/apis/"+r.Group] = group
		}
		list.APIResources = append(list.APIResources,
			metav1.APIResource{
				Name: r.plural, Kind: r.Kind, Namespaced: r.namespaced, Verbs: []string{"get", "list", "delete"},
			},
			metav1.APIResource{Name: r.plural + "/status", Kind: r.Kind, Namespaced: r.namespaced})
		if slices.Contains([]string{"Deployment", "ReplicaSet", "StatefulSet"}, r.Kind) {
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: r.plural + "/scale", Kind: "Scale", Namespaced: true,
			})
		}
	}
	return documents
}

// prefix returns the path of the resource's API version.
func (r resource) prefix() string {
	if r.Group == "" {
		return "/api/" + r.Version
	}
	return "/apis/" + r.GroupVersion().String()
}
