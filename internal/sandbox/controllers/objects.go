package controllers

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

type (
	object   = unstructured.Unstructured
	resource = schema.GroupVersionResource
	fields   = map[string]any
)

// list returns all objects of a resource. A missing CRD gives an empty list.
func (c Cluster) list(ctx context.Context, r resource) ([]object, error) {
	list, err := c.Dynamic.Resource(r).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, ignoreStale(err)
	}
	return list.Items, nil
}

// forEach visits every object and joins the errors, so that one failing object does not block the rest.
func (c Cluster) forEach(ctx context.Context, r resource, visit func(*object) error) error {
	objects, err := c.list(ctx, r)
	for i := range objects {
		err = errors.Join(err, ignoreStale(visit(&objects[i])))
	}
	return err
}

func (c Cluster) patch(ctx context.Context, r resource, o metav1.Object, change fields, subresource ...string) error {
	data, err := json.Marshal(change)
	if err == nil {
		_, err = c.Dynamic.Resource(r).Namespace(o.GetNamespace()).
			Patch(ctx, o.GetName(), types.MergePatchType, data, metav1.PatchOptions{}, subresource...)
	}
	return err
}

// setFinalizer adds or removes a finalizer. It fails with a conflict if o is stale.
func (c Cluster) setFinalizer(ctx context.Context, r resource, o metav1.Object, name string, present bool) error {
	if hasFinalizer(o, name) == present {
		return nil
	}
	next := slices.DeleteFunc(slices.Clone(o.GetFinalizers()), func(f string) bool { return f == name })
	if present {
		next = append(next, name)
	}
	return c.patch(ctx, r, o, fields{"metadata": fields{"finalizers": next, "resourceVersion": o.GetResourceVersion()}})
}

func hasFinalizer(o metav1.Object, name string) bool { return slices.Contains(o.GetFinalizers(), name) }

func isDeleting(o metav1.Object) bool { return o.GetDeletionTimestamp() != nil }

func nestedString(o *object, path ...string) string {
	value, _, _ := unstructured.NestedString(o.Object, path...)
	return value
}

func nestedField(o *object, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, path...)
	return value
}

// ignoreStale returns nil for the errors caused by an object that has since changed or been deleted.
func ignoreStale(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// deletionTimes holds the time at which a controller first saw each deletion.
type deletionTimes map[types.UID]time.Time

// track records the deletion of an object if it is new, and returns how long ago it was first seen.
func (d deletionTimes) track(o metav1.Object) time.Duration {
	if d[o.GetUID()].IsZero() {
		d[o.GetUID()] = time.Now()
	}
	return time.Since(d[o.GetUID()])
}
