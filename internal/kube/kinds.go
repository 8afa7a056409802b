package kube

import (
	"context"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/eksflow/eksflow/internal/spec"
)

var crdResource = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// IsCustomGroup is true of an API group that Kubernetes itself does not serve.
func IsCustomGroup(group string) bool {
	return !scheme.Scheme.IsGroupRegistered(group) && group != crdResource.Group && group != "apiregistration.k8s.io"
}

// IsCustom is true of a custom resource.
func IsCustom(ref spec.ObjectRef) bool { return IsCustomGroup(KindOf(ref).Group) }

// KindOf is an object's kind, whatever its API version.
func KindOf(ref spec.ObjectRef) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

// Definition is what a CRD or a Crossplane XRD defines.
type Definition struct {
	schema.GroupKind
	Plural     string
	Namespaced bool
	// Versions are those that are served. The stored one is first, since it needs no conversion webhook.
	Versions []string
}

// DefinitionsIn returns the kind that a CRD defines, or an XRD's composite and claim. Other objects define none.
func DefinitionsIn(object *Object) (definitions []Definition) {
	kind := object.GroupVersionKind().GroupKind()
	if kind != crdKind && kind != xrdKind {
		return nil
	}
	var served []string
	versions, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "versions")
	members, _ := versions.([]any)
	for _, member := range members {
		version, _ := member.(map[string]any)
		name, _ := version["name"].(string)
		switch {
		case version["served"] != true:
		case version["storage"] == true, version["referenceable"] == true:
			served = slices.Insert(served, 0, name)
		default:
			served = append(served, name)
		}
	}
	scope := textAt(object, "spec", "scope")
	namespaced := scope == "Namespaced" || scope == "" && object.GetAPIVersion() == xrdKind.Group+"/v2"
	for _, names := range []string{"names", "claimNames"} {
		if defined := textAt(object, "spec", names, "kind"); defined != "" {
			definitions = append(definitions, Definition{
				GroupKind:  schema.GroupKind{Group: textAt(object, "spec", "group"), Kind: defined},
				Plural:     textAt(object, "spec", names, "plural"),
				Namespaced: namespaced || names == "claimNames",
				Versions:   served,
			})
		}
	}
	return definitions
}

// textAt is empty if the field is absent or is not text.
func textAt(object *Object, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}

// crdNames caches the names of a cluster's CRDs until the next Rediscover.
type crdNames struct {
	mu     sync.Mutex
	listed bool
	names  []string
}

func (n *crdNames) reset() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listed = false
}

func (c *Client) crdsOfGroup(ctx context.Context, group string) ([]string, error) {
	c.crds.mu.Lock()
	defer c.crds.mu.Unlock()
	if !c.crds.listed {
		c.crds.names = nil
		err := c.EachMetadata(ctx, crdResource, "", func(crd *metav1.PartialObjectMetadata) {
			c.crds.names = append(c.crds.names, crd.Name)
		})
		if err != nil {
			return nil, err
		}
		c.crds.listed = true
	}
	return slices.DeleteFunc(slices.Clone(c.crds.names), func(name string) bool {
		_, its, _ := strings.Cut(name, ".")
		return its != group
	}), nil
}

// hasCRD is true if an established CRD serves the kind, whatever discovery says.
func (c *Client) hasCRD(ctx context.Context, kind schema.GroupKind) (bool, error) {
	if !IsCustomGroup(kind.Group) {
		return false, nil
	}
	names, err := c.crdsOfGroup(ctx, kind.Group)
	if err != nil {
		return false, err
	}
	for _, name := range names {
		// Only the CRD knows its plural. Those that discovery has are other kinds.
		if _, err := c.mapper.KindFor(schema.ParseGroupResource(name).WithVersion("")); err == nil {
			continue
		}
		crd, err := c.dynamic.Resource(crdResource).Get(ctx, name, metav1.GetOptions{})
		if UnlessAbsent(err) != nil {
			return false, err
		}
		if err == nil && textAt(crd, "status", "acceptedNames", "kind") == kind.Kind && isTrue(crd, "Established") {
			return len(DefinitionsIn(crd)[0].Versions) > 0, nil
		}
	}
	return false, nil
}

// hasStatus is true of a kind with the status subresource, which a controller is meant to fill in.
func (c *Client) hasStatus(ref spec.ObjectRef) (bool, error) { return c.hasSubresource(ref, "status") }

func (c *Client) hasSubresource(ref spec.ObjectRef, name string) (bool, error) {
	mapping, err := c.mapping(ref, false)
	if err != nil {
		return false, err
	}
	served, err := c.discovery.ServerResourcesForGroupVersion(mapping.Resource.GroupVersion().String())
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(served.APIResources, func(resource metav1.APIResource) bool {
		return resource.Name == mapping.Resource.Resource+"/"+name
	}), nil
}

// condition is one of an object's status.conditions.
type condition struct {
	kind, status, message string
}

func conditionsOf(object *Object) (conditions []condition) {
	listed, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, member := range listed {
		fields, _ := member.(map[string]any)
		var c condition
		c.kind, _ = fields["type"].(string)
		c.status, _ = fields["status"].(string)
		c.message, _ = fields["message"].(string)
		conditions = append(conditions, c)
	}
	return conditions
}

func isTrue(object *Object, kind string) bool {
	return slices.ContainsFunc(conditionsOf(object), func(c condition) bool { return c.kind == kind && c.status == "True" })
}
