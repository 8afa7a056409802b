package items

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/redact"
	"github.com/eksflow/eksflow/internal/spec"
)

// changes lists what a write from the file would alter.
func changes(ref spec.ObjectRef, live, after *kube.Object) []plan.Field {
	return ofObject(ref, objectChanges(ref, live, after, redact.FromFile))
}

// renderedChanges is changes for an object that a chart has made, and may have put a secret into in any form.
func (w Work) renderedChanges(ref spec.ObjectRef, live, after *kube.Object) []plan.Field {
	fields := objectChanges(ref, live, after, redact.FromCluster)
	for i, f := range fields {
		fields[i] = plan.Field{Path: w.Secrets.Redact(f.Path), From: w.Secrets.Redact(f.From), To: w.Secrets.Redact(f.To)}
	}
	return ofObject(ref, fields)
}

func objectChanges(ref spec.ObjectRef, live, after *kube.Object, source redact.Source) []plan.Field {
	side := func(object *kube.Object, source redact.Source) plan.Side {
		content := object.DeepCopy().Object
		delete(content, "status")
		for _, field := range []string{"managedFields", "resourceVersion", "generation"} {
			unstructured.RemoveNestedField(content, "metadata", field)
		}
		if ref.IsSecret() {
			source = redact.FromSecret
		}
		return plan.Side{Value: content, Source: source}
	}
	return plan.CompareSides("", side(live, redact.FromCluster), side(after, source))
}

func ofObject(ref spec.ObjectRef, fields []plan.Field) []plan.Field {
	for i, f := range fields {
		fields[i].Path = ref.String() + " " + f.Path
	}
	return fields
}

// valueChanges lists the differences between a release's stored values and those to send. It shows only what the file
// has written, with its references unresolved: a stored or a resolved value may be a secret.
func (w Work) valueChanges(stored, resolved, written helm.Values) []plan.Field {
	side := func(values helm.Values, source redact.Source) plan.Side {
		return plan.Side{Value: spec.Reshape[any](helm.MergeValues(nil, values)), Source: source}
	}
	shown := map[string]string{}
	for _, f := range plan.CompareSides("values", plan.Side{}, side(written, redact.FromFile)) {
		shown[f.Path] = f.To
	}
	fields := plan.CompareSides("values", side(stored, redact.FromSecret), side(resolved, redact.FromSecret))
	for i, f := range fields {
		if f.To == redact.Hidden {
			fields[i].To = cmp.Or(shown[f.Path], f.To)
		}
		fields[i].Path = w.Secrets.Redact(f.Path)
	}
	return fields
}
