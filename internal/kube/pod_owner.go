package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/workflows/api"
)

// PodOwner describes an object of any kind that owns pods, directly or through other controllers.
type PodOwner struct {
	// Gone is set if it is deleted, or is being deleted.
	Gone bool
	// Generation is zero if the worker may not read the object.
	Generation int64
	// Replicas is nil if neither its spec nor its scale subresource says how many pods it wants.
	Replicas   *int64
	Controller *metav1.OwnerReference
}

// ReadPodOwner reads an owner of pods and its scale subresource. It leaves out what the worker may not read.
func (c *Client) ReadPodOwner(ctx context.Context, ref api.ObjectRef) (owner PodOwner, err error) {
	resource, err := c.resourceClient(ref, false)
	if errors.Is(err, ErrUnknownKind) {
		return owner, nil
	}
	if err != nil {
		return owner, err
	}
	object, err := resource.Get(ctx, ref.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && object.GetDeletionTimestamp() != nil:
		return PodOwner{Gone: true}, nil
	case err == nil:
		owner = PodOwner{
			Generation: object.GetGeneration(), Replicas: replicasOf(object),
			Controller: metav1.GetControllerOf(object),
		}
	case !apierrors.IsForbidden(err):
		return owner, err
	}
	if scales, err := c.hasSubresource(ref, "scale"); err != nil || !scales {
		return owner, err
	}
	scale, err := resource.Get(ctx, ref.Name, metav1.GetOptions{}, "scale")
	switch {
	case apierrors.IsNotFound(err):
		return PodOwner{Gone: true}, nil
	case err == nil:
		replicas, _, _ := unstructured.NestedInt64(scale.Object, "spec", "replicas") // A Scale omits zero.
		owner.Replicas = &replicas
	case !apierrors.IsForbidden(err) && !apierrors.IsInternalError(err): // A 500 means that the spec omits replicas.
		return owner, err
	}
	return owner, nil
}

func replicasOf(object *Object) *int64 {
	if replicas, found, _ := unstructured.NestedInt64(object.Object, "spec", "replicas"); found {
		return &replicas
	}
	return nil
}
