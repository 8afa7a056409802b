package cleanup

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// Sets come first, or they would undo the change to their applications. EKS's managed Argo CD keeps the same objects in the cluster.
var reconcilerKinds = []schema.GroupKind{
	{Group: "argoproj.io", Kind: "ApplicationSet"}, {Group: "argoproj.io", Kind: "Application"},
	{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}, {Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"},
}

// cascades is the finalizer by which Argo CD is asked to delete all that an application deployed, in whatever cluster.
func cascades(finalizer string) bool {
	return strings.HasPrefix(finalizer, "resources-finalizer.argocd.argoproj.io")
}

func field(object *kube.Object, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...) // Another shape is the same as none.
	return value
}

// suspension is the patch that stops an object from recreating or cascading, or empty if it needs none.
func suspension(object *kube.Object) string {
	switch object.GetKind() {
	case "ApplicationSet":
		if field(object, "spec", "template", "spec", "syncPolicy", "automated") != nil || field(object, "spec", "template", "metadata", "finalizers") != nil ||
			field(object, "spec", "syncPolicy", "preserveResourcesOnDeletion") != true {
			return `{"spec":{"syncPolicy":{"preserveResourcesOnDeletion":true},"template":{"metadata":{"finalizers":null},"spec":{"syncPolicy":{"automated":null}}}}}`
		}
	case "Application":
		if finalizers := object.GetFinalizers(); field(object, "spec", "syncPolicy", "automated") != nil || slices.ContainsFunc(finalizers, cascades) {
			rest, _ := json.Marshal(slices.DeleteFunc(finalizers, cascades)) // Strings always encode.
			return fmt.Sprintf(`{"metadata":{"resourceVersion":%q,"finalizers":%s},"spec":{"syncPolicy":{"automated":null}}}`, object.GetResourceVersion(), rest)
		}
	default:
		// Flux does not prune for an object that is suspended, even when it is deleted.
		if field(object, "spec", "suspend") != true {
			return `{"spec":{"suspend":true}}`
		}
	}
	return ""
}

func (c *Cleaner) reconcilers(ctx context.Context) ([]*kube.Object, error) {
	return c.list(ctx, func(object *kube.Object) bool { return suspension(object) != "" }, reconcilerKinds...)
}

// Suspend is done when a pass finds nothing active, since a parent may turn a child back on until it is stopped itself.
func (c *Cleaner) Suspend(ctx context.Context) error {
	active, err := c.reconcilers(ctx)
	if err != nil || len(active) == 0 {
		return err
	}
	var names []string
	for i, ref := range refsOf(active) {
		if err := c.patch(ctx, active[i], suspension(active[i])); err != nil {
			return err
		}
		names = append(names, ref.String())
	}
	return problem.Await("%s to stay suspended", text.Some(names, 5))
}
