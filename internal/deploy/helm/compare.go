package helm

import (
	"reflect"
	"slices"
	"strings"

	helmkube "helm.sh/helm/v3/pkg/kube"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/kube"
)

// RendersSameAs reports whether the chart, with this input, renders the stored revision's objects and hooks. Fields
// that differ between two renderings, such as a generated password, are not compared.
func (c Chart) RendersSameAs(stored *Revision, in RenderInput) (bool, error) {
	have, err := stored.comparableContent()
	if err != nil {
		return false, err
	}
	var renderings [2]any
	for i := range renderings {
		rendered, err := c.Render(in)
		if err != nil {
			return false, err
		}
		renderings[i], err = rendered.comparableContent()
		if err != nil {
			return false, err
		}
		if reflect.DeepEqual(have, renderings[i]) {
			return true, nil
		}
	}
	return equalWhereStable(have, renderings[0], renderings[1]), nil
}

// comparableContent returns the revision's objects and hooks as one value, for comparing.
func (r *Revision) comparableContent() (any, error) {
	manifests := []string{r.record.Manifest}
	for _, hook := range r.record.Hooks {
		manifests = append(manifests, hook.Manifest)
	}
	var all []*kube.Object
	for _, manifest := range manifests {
		objects, err := decodeManifest(manifest)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	// Sort by kind, which versions of Helm order differently. Do not sort by name, which may be random.
	slices.SortStableFunc(all, func(a, b *kube.Object) int { return strings.Compare(a.GetKind(), b.GetKind()) })
	var content []any
	for _, object := range all {
		if isCRD(object) { // Other clients do not add the keep policy.
			annotate(object, labels.Set{helmkube.ResourcePolicyAnno: helmkube.KeepPolicy})
		}
		content = append(content, object.Object)
	}
	return content, nil
}

// equalWhereStable reports whether have equals two renderings wherever those two agree.
func equalWhereStable(have, first, second any) bool {
	if reflect.DeepEqual(first, second) {
		return reflect.DeepEqual(have, first)
	}
	switch first := first.(type) {
	case jsonObject:
		have, _ := have.(jsonObject)
		second, _ := second.(jsonObject)
		for key := range first {
			if !equalWhereStable(have[key], first[key], second[key]) {
				return false
			}
		}
		return len(have) == len(first)
	case []any:
		have, _ := have.([]any)
		second, _ := second.([]any)
		if len(have) != len(first) || len(second) != len(first) {
			return false
		}
		for i := range first {
			if !equalWhereStable(have[i], first[i], second[i]) {
				return false
			}
		}
	}
	return true
}
