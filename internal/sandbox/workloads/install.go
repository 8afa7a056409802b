package workloads

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Resolution is EKS's resolveConflicts.
type Resolution string

// What to do about in-cluster edits to fields that EKS sets.
const (
	None      Resolution = "NONE"
	Overwrite Resolution = "OVERWRITE"
	Preserve  Resolution = "PRESERVE"
)

// ConflictError lists the edited fields that stopped an installation.
type ConflictError struct {
	Fields []string
}

func (e *ConflictError) Error() string {
	return "Conflicts found when trying to apply. Will not continue due to resolve conflicts mode. Conflicts: " +
		strings.Join(e.Fields, ", ")
}

// Cluster is the sandbox's own access to one cluster.
type Cluster struct {
	client  kubernetes.Interface
	dynamic dynamic.Interface
}

// Connect returns a Cluster. It makes no request.
func Connect(config *rest.Config, client kubernetes.Interface) (Cluster, error) {
	untyped, err := dynamic.NewForConfig(config)
	return Cluster{client: client, dynamic: untyped}, err
}

// Dynamic returns the client for objects of any kind.
func (c Cluster) Dynamic() dynamic.Interface { return c.dynamic }

// Install applies an add-on as EKS does, with server-side apply. A conflict changes nothing.
func (c Cluster) Install(ctx context.Context, addon Addon, resolution Resolution) error {
	objects, err := addon.objects()
	if err != nil {
		return err
	}
	if resolution != Overwrite {
		if err := c.resolveConflicts(ctx, objects, resolution); err != nil {
			return err
		}
	}
	for _, object := range objects {
		if err := c.applyAsEKS(ctx, object, metav1.ApplyOptions{Force: true}); err != nil {
			return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// Uninstall deletes an add-on's objects.
func (c Cluster) Uninstall(ctx context.Context, name string) error {
	// With two replicas, the objects include the disruption budget.
	objects, err := Addon{Name: name, Version: "any", Values: Values{ReplicaCount: new(2)}}.objects()
	if err != nil {
		return err
	}
	for _, object := range objects {
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		err := c.dynamic.Resource(resource).Namespace(object.GetNamespace()).
			Delete(ctx, object.GetName(), metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// resolveConflicts finds fields that were edited in the cluster. With Preserve it removes them from objects, and
// otherwise it returns a ConflictError.
func (c Cluster) resolveConflicts(
	ctx context.Context, objects []*unstructured.Unstructured, resolution Resolution,
) error {
	var conflicts []string
	for _, object := range objects {
		err := c.applyAsEKS(ctx, object, metav1.ApplyOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil {
			continue
		}
		status, ok := errors.AsType[*apierrors.StatusError](err)
		if !ok || !apierrors.IsConflict(err) || status.ErrStatus.Details == nil {
			return err
		}
		for _, cause := range status.ErrStatus.Details.Causes {
			switch {
			case resolution != Preserve:
				conflicts = append(conflicts, object.GetKind()+" "+object.GetName()+" - "+cause.Field)
			case !strings.HasSuffix(cause.Field, ".image"): // the image carries the version, so it is never preserved
				removeField(object.Object, cause.Field)
			}
		}
	}
	if len(conflicts) > 0 {
		return &ConflictError{Fields: conflicts}
	}
	return nil
}

func (c Cluster) applyAsEKS(ctx context.Context, object *unstructured.Unstructured, options metav1.ApplyOptions) error {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind()) // right for every kind in the template
	options.FieldManager = "eks"
	_, err := c.dynamic.Resource(resource).Namespace(object.GetNamespace()).
		Apply(ctx, object.GetName(), object, options)
	return err
}

var namedItem = regexp.MustCompile(`^\[name="([^"]*)"\](.*)$`)

// removeField deletes a path such as .spec.containers[name="a"].image. Keys
// may contain dots, so the path is matched against the keys that exist.
func removeField(node any, path string) {
	switch node := node.(type) {
	case map[string]any:
		for key, child := range node {
			if below, ok := strings.CutPrefix(path, "."+key); ok && below == "" {
				delete(node, key)
			} else if ok {
				removeField(child, below)
			}
		}
	case []any:
		match := namedItem.FindStringSubmatch(path)
		for _, item := range node {
			if fields, ok := item.(map[string]any); ok && match != nil && fields["name"] == match[1] {
				removeField(fields, match[2])
			}
		}
	}
}
