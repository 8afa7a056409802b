package preflight

import (
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/eksflow/eksflow/workflows/api"
)

// apiLifecycle says when one kind was introduced and removed in one API version.
type apiLifecycle struct {
	schema.GroupVersionKind
	// introduced and removed are zero if unknown or not planned.
	introduced, removed api.Version
	// successor is the stable version of a removed kind, if it has one.
	successor schema.GroupVersion
	// stored is false for a kind that is only a request or a reply, and so cannot be listed.
	stored bool
}

// droppedAPIs are removed APIs that client-go does not have, or no longer has.
var droppedAPIs = []struct {
	apiVersion, kind string
	removed          api.Version
	successor        schema.GroupVersion
}{
	{"extensions/v1beta1", "PodSecurityPolicy", 16, schema.GroupVersion{}},
	{
		"apiextensions.k8s.io/v1beta1",
		"CustomResourceDefinition", 22, schema.GroupVersion{Group: "apiextensions.k8s.io", Version: "v1"},
	},
	{
		"apiregistration.k8s.io/v1beta1", "APIService", 22,
		schema.GroupVersion{Group: "apiregistration.k8s.io", Version: "v1"},
	},
	{"policy/v1beta1", "PodSecurityPolicy", 25, schema.GroupVersion{}},
	{"autoscaling/v2beta1", "HorizontalPodAutoscaler", 25, schema.GroupVersion{Group: "autoscaling", Version: "v2"}},
	{"autoscaling/v2beta2", "HorizontalPodAutoscaler", 26, schema.GroupVersion{Group: "autoscaling", Version: "v2"}},
}

// knownAPIs returns the lifecycle of each built-in kind. It omits alpha versions, which EKS never serves.
var knownAPIs = sync.OnceValue(func() map[schema.GroupVersionKind]apiLifecycle {
	known := map[schema.GroupVersionKind]apiLifecycle{}
	for kind := range scheme.Scheme.AllKnownTypes() {
		if !strings.Contains(kind.Version, "alpha") && !strings.HasSuffix(kind.Kind, "List") {
			known[kind] = lifecycleOf(kind)
		}
	}
	for _, dropped := range droppedAPIs {
		kind := schema.FromAPIVersionAndKind(dropped.apiVersion, dropped.kind)
		known[kind] = apiLifecycle{
			GroupVersionKind: kind, removed: dropped.removed, successor: dropped.successor, stored: true,
		}
	}
	return known
})

func lifecycleOf(kind schema.GroupVersionKind) apiLifecycle {
	lifecycle := apiLifecycle{
		GroupVersionKind: kind, stored: scheme.Scheme.Recognizes(kind.GroupVersion().WithKind(kind.Kind + "List")),
	}
	object, _ := scheme.Scheme.New(kind) // The scheme listed it.
	if o, ok := object.(interface{ APILifecycleIntroduced() (int, int) }); ok {
		_, minor := o.APILifecycleIntroduced()
		lifecycle.introduced = api.Version(minor)
	}
	if o, ok := object.(interface{ APILifecycleRemoved() (int, int) }); ok {
		_, minor := o.APILifecycleRemoved()
		lifecycle.removed = api.Version(minor)
	}
	// The replacement that client-go names may be another beta, so only its group is used.
	stable := schema.GroupVersion{Group: kind.Group, Version: "v1"}
	type replaced interface {
		APILifecycleReplacement() schema.GroupVersionKind
	}
	if o, ok := object.(replaced); ok && kind.Group == "extensions" {
		stable.Group = o.APILifecycleReplacement().Group
	}
	if lifecycle.removed != 0 && scheme.Scheme.Recognizes(stable.WithKind(kind.Kind)) {
		lifecycle.successor = stable
	}
	return lifecycle
}
