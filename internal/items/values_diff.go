package items

import (
	"cmp"

	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/redact"
	"github.com/eksflow/eksflow/internal/spec"
)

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
