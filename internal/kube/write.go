package kube

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/spec"
)

func (o WriteOptions) dryRun() []string {
	if o.DryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// Create creates an object. The server drops unknown fields, as it does for Helm.
func (c *Client) Create(ctx context.Context, ref spec.ObjectRef, object *Object, options WriteOptions) (*Object, error) {
	resource, err := c.resource(ref, true)
	if err != nil {
		return nil, err
	}
	return resource.Create(ctx, object, metav1.CreateOptions{FieldManager: options.Manager, DryRun: options.dryRun()})
}

// MergePatch sends a JSON merge patch. The server drops unknown fields, as it does for Helm.
func (c *Client) MergePatch(ctx context.Context, ref spec.ObjectRef, body []byte, options WriteOptions) (*Object, error) {
	resource, err := c.resource(ref, true)
	if err != nil {
		return nil, err
	}
	patch := metav1.PatchOptions{FieldManager: options.Manager, DryRun: options.dryRun()}
	return resource.Patch(ctx, ref.Name, types.MergePatchType, body, patch)
}

type unknownFieldsKey struct{}

// NoteUnknownFields has the fields that the server drops from a write under ctx added to a list.
func NoteUnknownFields(ctx context.Context, list *[]string) context.Context {
	return context.WithValue(ctx, unknownFieldsKey{}, list)
}

// warnings ignores all that the API server warns of, but for NoteUnknownFields.
type warnings struct{}

func (warnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, message string) {
	list, wanted := ctx.Value(unknownFieldsKey{}).(*[]string)
	if field, unknown := strings.CutPrefix(message, "unknown field "); wanted && unknown {
		*list = append(*list, strings.Trim(field, `"`))
	}
}
