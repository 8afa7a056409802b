package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// The names of a cluster's CRDs are cached under one key, until discovery is reset or they expire.
const (
	crdNamesKey    = "names"
	maxCRDNamesAge = time.Hour
)

func (c *Client) crdsOfGroup(ctx context.Context, group string) ([]string, error) {
	all, err := c.crdNames.getOrLoad(crdNamesKey, func() (names []string, err error) {
		err = c.EachMetadata(ctx, crdResource, "", func(crd *metav1.PartialObjectMetadata) {
			names = append(names, crd.Name)
		})
		return names, err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		_, crdGroup, _ := strings.Cut(name, ".")
		return crdGroup != group
	}), nil
}

// hasCRD reports whether an established CRD serves a kind, whatever discovery says.
func (c *Client) hasCRD(ctx context.Context, kind schema.GroupKind) (bool, error) {
	if !isCustomGroup(kind.Group) {
		return false, nil
	}
	names, err := c.crdsOfGroup(ctx, kind.Group)
	if err != nil {
		return false, err
	}
	for _, name := range names {
		// The kind's plural is unknown, so read each CRD of the group, except those that discovery already has.
		if _, err := c.mapper.KindFor(schema.ParseGroupResource(name).WithVersion("")); err == nil {
			continue
		}
		crd, err := c.dynamic.Resource(crdResource).Get(ctx, name, metav1.GetOptions{})
		if IgnoreNotFound(err) != nil {
			return false, err
		}
		if err == nil && stringAt(crd, "status", "acceptedNames", "kind") == kind.Kind &&
			isConditionTrue(crd, "Established") {
			return len(DefinitionsIn(crd)[0].Versions) > 0, nil
		}
	}
	return false, nil
}

func (c *Client) hasSubresource(ref api.ObjectRef, name string) (bool, error) {
	mapping, err := c.restMapping(ref, false)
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

// ServesGroup reports whether the cluster has an API group. It asks for that group alone, so another APIService that
// is down does not matter.
func (c *Client) ServesGroup(ctx context.Context, group string) (bool, error) {
	err := c.typed.Discovery().RESTClient().Get().AbsPath("/apis", group).MaxRetries(0).Do(ctx).Error()
	return err == nil, IgnoreNotFound(err)
}

// PluralOf returns the resource name of a kind. It is empty if the cluster has no such kind.
func (c *Client) PluralOf(kind schema.GroupKind) (string, error) {
	mapping, err := c.mapper.RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return mapping.Resource.Resource, nil
}

// ResetDiscovery clears the cache of the kinds that the server has. Call it after CRDs change.
func (c *Client) ResetDiscovery() {
	c.mapper.Reset()
	c.crdNames.forget(crdNamesKey)
}

// ResolveNamespace sets a reference's namespace to fit its kind: its own or the fallback if it is
// namespaced, otherwise none.
func (c *Client) ResolveNamespace(ref api.ObjectRef, fallback string) (api.ObjectRef, error) {
	mapping, err := c.restMapping(ref, true)
	switch {
	case err != nil:
	case mapping.Scope.Name() == meta.RESTScopeNameNamespace:
		ref.Namespace = cmp.Or(ref.Namespace, fallback, metav1.NamespaceDefault)
	default:
		ref.Namespace = ""
	}
	return ref, err
}

func (c *Client) restMapping(ref api.ObjectRef, exactVersion bool) (*meta.RESTMapping, error) {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	mapping, err := c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) && !exactVersion {
		mapping, err = c.mapper.RESTMapping(kind.GroupKind())
	}
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("%w: %s in %s", ErrUnknownKind, ref.Kind, ref.APIVersion)
	}
	return mapping, err
}

func (c *Client) resourceClient(ref api.ObjectRef, exactVersion bool) (dynamic.ResourceInterface, error) {
	mapping, err := c.restMapping(ref, exactVersion)
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return c.dynamic.Resource(mapping.Resource), nil
	}
	return c.dynamic.Resource(mapping.Resource).Namespace(ref.Namespace), nil
}

// rediscoverKind refreshes discovery for a kind that it lacks, so that a gap in discovery, as just after a restart, is
// not taken to mean that no objects exist. It returns false and no error only if the cluster has no such kind.
func (c *Client) rediscoverKind(ctx context.Context, kind schema.GroupKind) (served bool, err error) {
	if defined, err := c.hasCRD(ctx, kind); !defined {
		return false, err
	}
	c.mapper.Reset()
	_, err = c.mapper.RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		return false, problem.Await("the cluster to serve %s", kind)
	}
	return err == nil, err
}
