package workloads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"
)

// Parse reads a stream of YAML or JSON objects.
func Parse(text string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for {
		object := &unstructured.Unstructured{}
		switch err := decoder.Decode(&object.Object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("object %d: %w", len(objects)+1, err)
		case len(object.Object) == 0:
		case object.GetAPIVersion() == "" || object.GetKind() == "" || object.GetName() == "":
			return nil, fmt.Errorf("object %d: want apiVersion, kind and metadata.name", len(objects)+1)
		default:
			objects = append(objects, object)
		}
	}
}

// Apply applies objects in order.
func (c Cluster) Apply(ctx context.Context, objects []*unstructured.Unstructured) error {
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.client.Discovery()))
	for _, object := range objects {
		// A new CRD, or a new namespace's service account, takes a moment.
		err := poll(ctx, 20*time.Second, func() (bool, error) {
			err := c.applyMapped(ctx, mapper, object)
			if meta.IsNoMatchError(err) {
				mapper.Reset()
			}
			return !meta.IsNoMatchError(err) && !apierrors.IsForbidden(err), err
		})
		if err != nil {
			return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

func (c Cluster) applyMapped(ctx context.Context, mapper meta.RESTMapper, object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	namespace := ""
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		namespace = cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
	}
	_, err = c.dynamic.Resource(mapping.Resource).Namespace(namespace).
		Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "scenario", Force: true})
	return err
}

// poll repeats attempt until it is final or the timeout ends, and returns the last attempt's error.
func poll(ctx context.Context, timeout time.Duration, attempt func() (final bool, err error)) error {
	var lastErr error
	// The attempt keeps the caller's context, so that the timeout never replaces its error.
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, timeout, true,
		func(context.Context) (final bool, _ error) {
			final, lastErr = attempt()
			return final, nil
		})
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return lastErr
}
