package deploy

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/workflows/api"
)

// diffObject returns the fields that a write from the cluster file would change.
func diffObject(ref api.ObjectRef, live, after *kube.Object) []api.FieldChange {
	return prefixWithObject(ref, diffFields(ref, live, after, redact.FromFile))
}

// diffRenderedObject is diffObject for an object that a chart rendered. It hides more, because a template can put a
// secret into any field in any encoding.
func (d Deployer) diffRenderedObject(ref api.ObjectRef, live, after *kube.Object) []api.FieldChange {
	fields := diffFields(ref, live, after, redact.FromCluster)
	for i, f := range fields {
		fields[i] = api.FieldChange{
			Path: d.Secrets.Redact(f.Path), From: d.Secrets.Redact(f.From), To: d.Secrets.Redact(f.To),
		}
	}
	return prefixWithObject(ref, fields)
}

func diffFields(ref api.ObjectRef, live, after *kube.Object, source redact.Source) []api.FieldChange {
	side := func(object *kube.Object, source redact.Source) plan.DiffSide {
		content := object.DeepCopy().Object
		delete(content, "status")
		for _, field := range []string{"managedFields", "resourceVersion", "generation"} {
			unstructured.RemoveNestedField(content, "metadata", field)
		}
		if ref.IsSecret() {
			source = redact.FromSecret
		}
		return plan.DiffSide{Value: content, Source: source}
	}
	return plan.DiffValues("", side(live, redact.FromCluster), side(after, source))
}

func prefixWithObject(ref api.ObjectRef, fields []api.FieldChange) []api.FieldChange {
	for i, f := range fields {
		fields[i].Path = ref.String() + " " + f.Path
	}
	return fields
}

// diffValues returns the differences between a release's stored values and the resolved ones. It shows only values as
// they are written in the file, with references unresolved, because a stored or resolved value may be a secret.
func (d Deployer) diffValues(stored, resolved, written helm.Values) []api.FieldChange {
	side := func(values helm.Values, source redact.Source) plan.DiffSide {
		// As a JSON tree, equal numbers have the same Go type. The merge turns nil into an empty map.
		return plan.DiffSide{Value: spec.Reshape[any](helm.MergeValues(nil, values)), Source: source}
	}
	shown := map[string]string{}
	for _, f := range plan.DiffValues("values", plan.DiffSide{}, side(written, redact.FromFile)) {
		shown[f.Path] = f.To
	}
	fields := plan.DiffValues("values", side(stored, redact.FromSecret), side(resolved, redact.FromSecret))
	for i, f := range fields {
		if f.To == redact.Hidden {
			fields[i].To = cmp.Or(shown[f.Path], f.To)
		}
		fields[i].Path = d.Secrets.Redact(f.Path)
	}
	return fields
}
