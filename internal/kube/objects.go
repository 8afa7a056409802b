package kube

import (
	"cmp"
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/workflows/api"
)

// FieldManager is eksflow's name in managedFields.
const FieldManager = "eksflow"

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

// Get reads an object, under another API version if its own has been removed. It returns nil if there is no such
// object.
func (c *Client) Get(ctx context.Context, ref api.ObjectRef) (*Object, error) {
	resource, err := c.resourceClient(ref, false)
	if errors.Is(err, ErrUnknownKind) {
		if served, err := c.rediscoverKind(ctx, KindOf(ref)); !served {
			return nil, err
		}
		resource, err = c.resourceClient(ref, false)
	}
	if err != nil {
		return nil, err
	}
	object, err := resource.Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// WriteOptions modify Apply and Patch.
type WriteOptions struct {
	DryRun bool
	// Force takes over fields that other managers own.
	Force bool
	// Manager is FieldManager if empty.
	Manager string
}

// Apply applies an object server-side.
func (c *Client) Apply(ctx context.Context, ref api.ObjectRef, object *Object, options WriteOptions) (*Object, error) {
	body, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return c.Patch(ctx, ref, types.ApplyPatchType, body, options)
}

// Patch patches an object. The server rejects unknown fields, as it does for kubectl.
func (c *Client) Patch(
	ctx context.Context, ref api.ObjectRef, kind types.PatchType, body []byte, options WriteOptions,
) (*Object, error) {
	resource, err := c.resourceClient(ref, kind == types.ApplyPatchType)
	if err != nil {
		return nil, err
	}
	patch := metav1.PatchOptions{
		FieldManager: cmp.Or(options.Manager, FieldManager), FieldValidation: metav1.FieldValidationStrict,
		DryRun: options.dryRun(),
	}
	if options.Force {
		patch.Force = new(true)
	}
	return resource.Patch(ctx, ref.Name, kind, body, patch)
}

// DryRunCreate checks that an object could be created once the one that now has its name is gone.
func (c *Client) DryRunCreate(ctx context.Context, ref api.ObjectRef, object *Object) error {
	resource, err := c.resourceClient(ref, true)
	if err != nil {
		return err
	}
	_, err = resource.Create(ctx, object, metav1.CreateOptions{
		DryRun: []string{metav1.DryRunAll}, FieldManager: FieldManager, FieldValidation: metav1.FieldValidationStrict,
	})
	// The name is checked last, after validation and admission.
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// Delete deletes the object that was read, and never a newer one with the same name. It ignores one that is gone.
func (c *Client) Delete(ctx context.Context, ref api.ObjectRef, read *Object) error {
	if read.GetDeletionTimestamp() != nil {
		return nil
	}
	resource, err := c.resourceClient(ref, false)
	if err != nil {
		return err
	}
	err = resource.Delete(ctx, ref.Name, metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(read.GetUID())),
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	return IgnoreNotFound(err)
}

func (o WriteOptions) dryRun() []string {
	if o.DryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// Create creates an object. The server drops unknown fields, as it does for Helm.
func (c *Client) Create(ctx context.Context, ref api.ObjectRef, object *Object, options WriteOptions) (*Object, error) {
	resource, err := c.resourceClient(ref, true)
	if err != nil {
		return nil, err
	}
	return resource.Create(ctx, object, metav1.CreateOptions{FieldManager: options.Manager, DryRun: options.dryRun()})
}

// MergePatch sends a JSON merge patch. The server drops unknown fields, as it does for Helm.
func (c *Client) MergePatch(
	ctx context.Context, ref api.ObjectRef, body []byte, options WriteOptions,
) (*Object, error) {
	resource, err := c.resourceClient(ref, true)
	if err != nil {
		return nil, err
	}
	patch := metav1.PatchOptions{FieldManager: options.Manager, DryRun: options.dryRun()}
	return resource.Patch(ctx, ref.Name, types.MergePatchType, body, patch)
}
