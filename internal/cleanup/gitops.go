package cleanup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// reconciler is a GitOps kind whose objects recreate other objects, or delete them when they are deleted themselves.
type reconciler struct {
	schema.GroupKind
	// suspendPatch returns the merge patch that suspends an object. It is empty if the object is already suspended.
	suspendPatch func(*kube.Object) string
}

// reconcilers lists each kind before those that it would resume. EKS's managed Argo CD keeps the same objects in the
// cluster.
var reconcilers = []reconciler{
	{schema.GroupKind{Group: "fluxcd.controlplane.io", Kind: "FluxInstance"}, suspendFluxOperator},
	{schema.GroupKind{Group: "fluxcd.controlplane.io", Kind: "ResourceSet"}, suspendFluxOperator},
	{schema.GroupKind{Group: "argoproj.io", Kind: "ApplicationSet"}, suspendApplicationSet},
	{schema.GroupKind{Group: "argoproj.io", Kind: "Application"}, suspendApplication},
	{schema.GroupKind{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}, suspendFlux},
	{schema.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}, suspendFlux},
}

// suspendFlux returns the patch that suspends a Flux object. That also stops pruning, even if the object is deleted.
func suspendFlux(object *kube.Object) string {
	if nestedField(object, "spec", "suspend") == true {
		return ""
	}
	return `{"spec":{"suspend":true}}`
}

// suspendFluxOperator returns the patch that stops reconciling and pruning for a flux-operator object.
func suspendFluxOperator(object *kube.Object) string {
	const reconcile = "fluxcd.controlplane.io/reconcile"
	if object.GetAnnotations()[reconcile] == "disabled" {
		return ""
	}
	return `{"metadata":{"annotations":{"` + reconcile + `":"disabled"}}}`
}

// suspendApplicationSet returns the patch that makes a set leave its Applications' sync policy and finalizers alone.
// Changing its template is not enough: a templatePatch or a generator can set both, and RollingSync starts syncs by
// itself.
func suspendApplicationSet(set *kube.Object) string {
	ignore := map[string]any{"jsonPointers": []string{"/spec/syncPolicy", "/metadata/finalizers"}}
	rules, _ := nestedField(set, "spec", "ignoreApplicationDifferences").([]any)
	ignored := slices.ContainsFunc(rules, func(rule any) bool { return jsonOf(rule) == jsonOf(ignore) })
	if ignored && nestedField(set, "spec", "strategy") == nil &&
		nestedField(set, "spec", "syncPolicy", "preserveResourcesOnDeletion") == true &&
		nestedField(set, "spec", "template", "spec", "syncPolicy", "automated") == nil &&
		nestedField(set, "spec", "template", "metadata", "finalizers") == nil {
		return ""
	}
	if !ignored {
		rules = append(slices.Clone(rules), ignore)
	}
	var template []string
	if nestedField(set, "spec", "template", "spec", "syncPolicy", "automated") != nil {
		template = append(template, `"spec":{"syncPolicy":{"automated":null}}`)
	}
	if nestedField(set, "spec", "template", "metadata", "finalizers") != nil {
		template = append(template, `"metadata":{"finalizers":null}`)
	}
	return fmt.Sprintf(`{"spec":{"ignoreApplicationDifferences":%s,"strategy":null,"template":{%s},`+
		`"syncPolicy":{"preserveResourcesOnDeletion":true,"applicationsSync":"create-only"}}}`,
		jsonOf(rules), strings.Join(template, ","))
}

// isCascadeFinalizer reports whether a finalizer makes Argo CD delete everything that an Application deployed, in any
// cluster.
func isCascadeFinalizer(finalizer string) bool {
	return strings.HasPrefix(finalizer, "resources-finalizer.argocd.argoproj.io")
}

func suspendApplication(application *kube.Object) string {
	var parts []string
	if finalizers := application.GetFinalizers(); slices.ContainsFunc(finalizers, isCascadeFinalizer) {
		parts = append(parts, `"metadata":{"finalizers":`+jsonOf(slices.DeleteFunc(finalizers, isCascadeFinalizer))+`}`)
	}
	if nestedField(application, "spec", "syncPolicy", "automated") != nil {
		parts = append(parts, `"spec":{"syncPolicy":{"automated":null}}`)
	}
	if len(parts) == 0 {
		return ""
	}
	return "{" + strings.Join(parts, ",") + "}"
}

// SuspendGitOps suspends Argo CD's and Flux's objects. It is done only when a pass finds none active, since a parent
// may resume its child until it is suspended itself.
func (c *Cleaner) SuspendGitOps(ctx context.Context) error {
	var names []string
	for _, kind := range reconcilers {
		active, err := c.list(ctx, func(object *kube.Object) bool {
			return kind.suspendPatch(object) != ""
		}, kind.GroupKind)
		if err != nil {
			return err
		}
		for _, object := range active {
			if err := c.patchWithRestore(ctx, object, kind.suspendPatch(object)); err != nil {
				return err
			}
			names = append(names, manifest.RefOf(object).String())
		}
	}
	if len(names) == 0 {
		return nil
	}
	return problem.Await("%s to stay suspended", text.JoinFirst(names, 5))
}
