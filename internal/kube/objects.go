package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// FieldManager is eksflow's name in managedFields.
const FieldManager = "eksflow"

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

// ErrUnknownKind is a kind that the API server does not serve, or not yet.
var ErrUnknownKind = errors.New("the cluster does not serve this kind")

// Rediscover forgets which kinds the server has, after CRDs have changed.
func (c *Client) Rediscover() {
	c.mapper.Reset()
	c.crds.reset()
}

// Locate gives an object the namespace that its kind calls for: its own, the fallback, or none.
func (c *Client) Locate(ref spec.ObjectRef, fallback string) (spec.ObjectRef, error) {
	mapping, err := c.mapping(ref, true)
	switch {
	case err != nil:
	case mapping.Scope.Name() == meta.RESTScopeNameNamespace:
		ref.Namespace = cmp.Or(ref.Namespace, fallback, metav1.NamespaceDefault)
	default:
		ref.Namespace = ""
	}
	return ref, err
}

func (c *Client) mapping(ref spec.ObjectRef, exactVersion bool) (*meta.RESTMapping, error) {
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

func (c *Client) resource(ref spec.ObjectRef, exactVersion bool) (dynamic.ResourceInterface, error) {
	mapping, err := c.mapping(ref, exactVersion)
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return c.dynamic.Resource(mapping.Resource), nil
	}
	return c.dynamic.Resource(mapping.Resource).Namespace(ref.Namespace), nil
}

// Get returns nil if there is no such object. An API version that has since been removed does not hide it.
func (c *Client) Get(ctx context.Context, ref spec.ObjectRef) (*Object, error) {
	resource, err := c.resource(ref, false)
	if errors.Is(err, ErrUnknownKind) {
		if served, err := c.rediscoverKind(ctx, KindOf(ref)); !served {
			return nil, err
		}
		resource, err = c.resource(ref, false)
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
func (c *Client) Apply(ctx context.Context, ref spec.ObjectRef, object *Object, options WriteOptions) (*Object, error) {
	body, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return c.Patch(ctx, ref, types.ApplyPatchType, body, options)
}

// Patch refuses unknown fields, as kubectl does.
func (c *Client) Patch(ctx context.Context, ref spec.ObjectRef, kind types.PatchType, body []byte, options WriteOptions) (*Object, error) {
	resource, err := c.resource(ref, kind == types.ApplyPatchType)
	if err != nil {
		return nil, err
	}
	patch := metav1.PatchOptions{FieldManager: cmp.Or(options.Manager, FieldManager), FieldValidation: metav1.FieldValidationStrict}
	if options.DryRun {
		patch.DryRun = []string{metav1.DryRunAll}
	}
	if options.Force {
		patch.Force = new(true)
	}
	return resource.Patch(ctx, ref.Name, kind, body, patch)
}

// DryRunCreate returns why an object could not be created in the place of the one that has its name now.
func (c *Client) DryRunCreate(ctx context.Context, ref spec.ObjectRef, object *Object) error {
	resource, err := c.resource(ref, true)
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

// Delete deletes the very object that was read, and not a later one of its name.
func (c *Client) Delete(ctx context.Context, ref spec.ObjectRef, read *Object) error {
	if read.GetDeletionTimestamp() != nil {
		return nil
	}
	resource, err := c.resource(ref, false)
	if err != nil {
		return err
	}
	err = resource.Delete(ctx, ref.Name, metav1.DeleteOptions{
		Preconditions: metav1.NewUIDPreconditions(string(read.GetUID())), PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	return UnlessAbsent(err)
}

// UnlessAbsent is for a write whose object may have gone by itself.
func UnlessAbsent(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// StripFinalizers frees an object that has been deleted for a given time. With no time, it does nothing.
func (c *Client) StripFinalizers(ctx context.Context, ref spec.ObjectRef, read *Object, after time.Duration) error {
	deleted := read.GetDeletionTimestamp()
	if after == 0 || deleted == nil || time.Since(deleted.Time) < after || len(read.GetFinalizers()) == 0 {
		return nil
	}
	_, err := c.Patch(ctx, ref, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"uid":%q,"finalizers":null}}`, read.GetUID()), WriteOptions{})
	return UnlessAbsent(err)
}

// EachOfKind visits every object of a kind, and none if the cluster has no such kind.
func (c *Client) EachOfKind(ctx context.Context, kind schema.GroupKind, visit func(*Object)) error {
	mapping, err := c.mapper.RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		if served, err := c.rediscoverKind(ctx, kind); !served {
			return err
		}
		mapping, err = c.mapper.RESTMapping(kind)
	}
	if err != nil {
		return err
	}
	return Each(ctx, c.dynamic.Resource(mapping.Resource).List, metav1.ListOptions{}, visit)
}

// rediscoverKind looks again for a kind that discovery lacks, so that a gap in discovery, as just after a restart,
// does not pass for an absence. It is false with no error only if the cluster has no such kind.
func (c *Client) rediscoverKind(ctx context.Context, kind schema.GroupKind) (served bool, err error) {
	if defined, err := c.hasCRD(ctx, kind); !defined {
		return false, err
	}
	c.mapper.Reset()
	if _, err = c.mapper.RESTMapping(kind); meta.IsNoMatchError(err) {
		return false, problem.Await("the cluster to serve %s", kind)
	}
	return err == nil, err
}

// Lingering says why an object that was deleted is still there.
func Lingering(ref spec.ObjectRef, object *Object) string {
	var causes []string
	if finalizers := object.GetFinalizers(); len(finalizers) > 0 {
		causes = append(causes, "held by finalizer "+strings.Join(finalizers, ", "))
	}
	if KindOf(ref) == namespaceKind {
		for _, c := range conditionsOf(object) {
			if c.status == string(corev1.ConditionTrue) {
				causes = append(causes, text.Clip(c.message, 200))
			}
		}
	}
	if len(causes) == 0 {
		return ref.String()
	}
	return fmt.Sprintf("%s (%s)", ref, strings.Join(causes, "; "))
}

// WebhookDown is true of the API server's words for an admission webhook that it could not reach.
func WebhookDown(err error) bool {
	return err != nil && strings.Contains(err.Error(), "failed calling webhook")
}

// PolicyDenied is true of its words for a webhook or an admission policy that said no.
func PolicyDenied(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "denied the request") || strings.Contains(err.Error(), "denied request"))
}

// LoginRefused tells a 403 about who is asking from one about what is asked, such as a quota's.
func LoginRefused(err error) bool {
	return apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) && strings.Contains(err.Error(), `User "`)
}

// Invalid is true if the API server will never take the request as it is.
func Invalid(err error) bool {
	switch {
	case err == nil, WebhookDown(err), LoginRefused(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return false
	}
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) || PolicyDenied(err) ||
		apierrors.IsRequestEntityTooLargeError(err) || apierrors.IsUnsupportedMediaType(err) || apierrors.IsMethodNotSupported(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) ||
		// Server-side apply reports an object that does not fit its schema as a 500.
		strings.Contains(err.Error(), "failed to create typed patch object")
}
