package cleanup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// reconciler is a kind of object that puts others back, or takes them along when it is deleted.
type reconciler struct {
	schema.GroupKind
	// suspension returns the merge patch that stops an object, or nothing if it is stopped.
	suspension func(*kube.Object) string
}

// reconcilers has each kind before those that it would turn back on.
// EKS's managed Argo CD keeps the same objects in the cluster.
var reconcilers = []reconciler{
	{schema.GroupKind{Group: "fluxcd.controlplane.io", Kind: "FluxInstance"}, suspendFluxOperator},
	{schema.GroupKind{Group: "fluxcd.controlplane.io", Kind: "ResourceSet"}, suspendFluxOperator},
	{schema.GroupKind{Group: "argoproj.io", Kind: "ApplicationSet"}, suspendApplicationSet},
	{schema.GroupKind{Group: "argoproj.io", Kind: "Application"}, suspendApplication},
	{schema.GroupKind{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}, suspendFlux},
	{schema.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}, suspendFlux},
}

// suspendFlux also stops pruning, which Flux does not do for a suspended object even when it is deleted.
func suspendFlux(object *kube.Object) string {
	if field(object, "spec", "suspend") == true {
		return ""
	}
	return `{"spec":{"suspend":true}}`
}

// suspendFluxOperator has the same two effects on flux-operator's objects.
func suspendFluxOperator(object *kube.Object) string {
	const reconcile = "fluxcd.controlplane.io/reconcile"
	if object.GetAnnotations()[reconcile] == "disabled" {
		return ""
	}
	return `{"metadata":{"annotations":{"` + reconcile + `":"disabled"}}}`
}

// suspendApplicationSet has a set leave its Applications' sync policy and finalizers alone. Its template is not
// enough, since a templatePatch or a generator can set both, and RollingSync starts syncs by itself.
func suspendApplicationSet(set *kube.Object) string {
	ignore := map[string]any{"jsonPointers": []string{"/spec/syncPolicy", "/metadata/finalizers"}}
	rules, _ := field(set, "spec", "ignoreApplicationDifferences").([]any)
	ignored := slices.ContainsFunc(rules, func(rule any) bool { return jsonOf(rule) == jsonOf(ignore) })
	if ignored && field(set, "spec", "strategy") == nil &&
		field(set, "spec", "syncPolicy", "preserveResourcesOnDeletion") == true &&
		field(set, "spec", "template", "spec", "syncPolicy", "automated") == nil &&
		field(set, "spec", "template", "metadata", "finalizers") == nil {
		return ""
	}
	if !ignored {
		rules = append(slices.Clone(rules), ignore)
	}
	var template []string
	if field(set, "spec", "template", "spec", "syncPolicy", "automated") != nil {
		template = append(template, `"spec":{"syncPolicy":{"automated":null}}`)
	}
	if field(set, "spec", "template", "metadata", "finalizers") != nil {
		template = append(template, `"metadata":{"finalizers":null}`)
	}
	return fmt.Sprintf(`{"spec":{"ignoreApplicationDifferences":%s,"strategy":null,"template":{%s},`+
		`"syncPolicy":{"preserveResourcesOnDeletion":true,"applicationsSync":"create-only"}}}`,
		jsonOf(rules), strings.Join(template, ","))
}

// cascades is the finalizer that has Argo CD delete all that an application deployed, in whatever cluster.
func cascades(finalizer string) bool {
	return strings.HasPrefix(finalizer, "resources-finalizer.argocd.argoproj.io")
}

func suspendApplication(application *kube.Object) string {
	var parts []string
	if finalizers := application.GetFinalizers(); slices.ContainsFunc(finalizers, cascades) {
		parts = append(parts, `"metadata":{"finalizers":`+jsonOf(slices.DeleteFunc(finalizers, cascades))+`}`)
	}
	if field(application, "spec", "syncPolicy", "automated") != nil {
		parts = append(parts, `"spec":{"syncPolicy":{"automated":null}}`)
	}
	if len(parts) == 0 {
		return ""
	}
	return "{" + strings.Join(parts, ",") + "}"
}

// Suspend is done when a pass finds nothing active, since a parent may turn a child back on until it is stopped itself.
func (c *Cleaner) Suspend(ctx context.Context) error {
	var names []string
	for _, kind := range reconcilers {
		active, err := c.list(ctx, func(object *kube.Object) bool { return kind.suspension(object) != "" }, kind.GroupKind)
		if err != nil {
			return err
		}
		for _, object := range active {
			if err := c.change(ctx, object, kind.suspension(object)); err != nil {
				return err
			}
			names = append(names, manifest.RefOf(object).String())
		}
	}
	if len(names) == 0 {
		return nil
	}
	return problem.Await("%s to stay suspended", text.Some(names, 5))
}
