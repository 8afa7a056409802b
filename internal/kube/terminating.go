package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// DescribeTerminating names a deleted object that still exists, with what holds it.
func DescribeTerminating(ref api.ObjectRef, object *Object) string {
	return withCauses(ref, terminationCauses(object))
}

func withCauses(ref api.ObjectRef, causes []string) string {
	if len(causes) == 0 {
		return ref.String()
	}
	return fmt.Sprintf("%s (%s)", ref, strings.Join(causes, "; "))
}

// terminationCauses lists what keeps a deleted object from going: its finalizers, and a Namespace's conditions.
func terminationCauses(object *Object) []string {
	causes := finalizerCauses(object.GetFinalizers())
	if object.GroupVersionKind().GroupKind() != namespaceKind || object.GetDeletionTimestamp() == nil {
		return causes
	}
	var conditions []string
	for _, c := range conditionsOf(object) {
		if c.status == string(corev1.ConditionTrue) {
			conditions = append(conditions, cmp.Or(quoteStatus(c.message), c.kind))
		}
	}
	// A Namespace has more finalizers in its spec. The conditions explain the namespace controller's own, if any is
	// set.
	finalizers, _, _ := unstructured.NestedStringSlice(object.Object, "spec", "finalizers")
	if i := slices.Index(finalizers, string(corev1.FinalizerKubernetes)); i >= 0 {
		finalizers = slices.Delete(finalizers, i, i+1)
		if len(conditions) == 0 {
			conditions = []string{"the namespace controller has not finished deleting its contents"}
		}
	}
	return slices.Concat(causes, finalizerCauses(finalizers), conditions)
}

func finalizerCauses(finalizers []string) []string {
	if len(finalizers) == 0 {
		return nil
	}
	return []string{"held by finalizer " + strings.Join(finalizers, ", ")}
}

// StripFinalizers removes the finalizers of an object that has been terminating for a given time. If that time is
// zero, it does nothing.
func (c *Client) StripFinalizers(ctx context.Context, ref api.ObjectRef, read *Object, after time.Duration) error {
	deleted := read.GetDeletionTimestamp()
	if after == 0 || deleted == nil || time.Since(deleted.Time) < after || len(read.GetFinalizers()) == 0 {
		return nil
	}
	_, err := c.Patch(ctx, ref, types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"uid":%q,"finalizers":null}}`, read.GetUID()), WriteOptions{})
	return IgnoreNotFound(err)
}

// DescribeTerminatingContents describes a Namespace's contents, each with what holds it, if all of them are being
// deleted or have an owner, and so may be about to go by themselves. Otherwise it returns none.
func (c *Client) DescribeTerminatingContents(ctx context.Context, namespace string) ([]string, error) {
	found, err := c.listStored(ctx, namespace, func(info objectInfo) bool { return !info.churns() })
	if err != nil {
		return nil, err
	}
	var contents []string
	for _, info := range found.objects {
		switch {
		case info.terminating:
			contents = append(contents, withCauses(info.ObjectRef, finalizerCauses(info.finalizers)))
		case len(info.owners) > 0:
			owner := info.owners[0]
			contents = append(contents, fmt.Sprintf("%s (owned by %s %s)", info.ObjectRef, owner.Kind, owner.Name))
		default:
			return nil, nil
		}
	}
	return contents, nil
}

// ExplainTerminatingNamespace turns the API server's refusal to create an object in a terminating Namespace into a
// wait that says what holds the Namespace. It returns any other error unchanged, without using the client.
func (c *Client) ExplainTerminatingNamespace(ctx context.Context, ref api.ObjectRef, err error) error {
	if !isNamespaceTerminating(err) {
		return err
	}
	namespace := api.ObjectRef{APIVersion: "v1", Kind: "Namespace", Name: ref.Namespace}
	live, readErr := c.Get(ctx, namespace)
	if live == nil {
		return cmp.Or(readErr, err)
	}
	return problem.Await("%s to be gone; %s cannot be created in a terminating Namespace",
		DescribeTerminating(namespace, live), ref)
}
