package items

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/spec"
)

// changes lists what a write would alter. A Secret's values are left out.
func changes(ref spec.ObjectRef, live, after *kube.Object) []plan.Field {
	comparable := func(object *kube.Object) map[string]any {
		content := object.DeepCopy().Object
		delete(content, "status")
		for _, field := range []string{"managedFields", "resourceVersion", "generation"} {
			unstructured.RemoveNestedField(content, "metadata", field)
		}
		return content
	}
	fields := plan.Compare("", comparable(live), comparable(after))
	for i, f := range fields {
		fields[i].Path = ref.String() + " " + f.Path
		if ref.IsSecret() {
			fields[i].From, fields[i].To = hidden(f.From), hidden(f.To)
		}
	}
	return fields
}

func hidden(value string) string {
	if value == "" {
		return ""
	}
	return secrets.Hidden
}
