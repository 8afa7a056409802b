package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/workflows/api"
)

// ProfileSelects reports whether one of a Fargate profile's selectors matches a pod.
func ProfileSelects(profile api.FargateProfile, namespace string, labels map[string]string) bool {
	hasLabel := func(keyPattern, valuePattern string) bool {
		for key, value := range labels {
			if matchesWildcards(keyPattern, key) && matchesWildcards(valuePattern, value) {
				return true
			}
		}
		return false
	}
	return slices.ContainsFunc(profile.Selectors, func(s api.FargateSelector) bool {
		if !matchesWildcards(s.Namespace, namespace) {
			return false
		}
		for key, value := range s.Labels {
			if !hasLabel(key, value) {
				return false
			}
		}
		return true
	})
}

// matchesWildcards matches a pattern with * and ?. Since path.Match stops at a slash, slashes are replaced by spaces,
// which no namespace or label contains.
func matchesWildcards(pattern, value string) bool {
	// A broken pattern matches nothing.
	matched, _ := path.Match(strings.ReplaceAll(pattern, "/", " "), strings.ReplaceAll(value, "/", " "))
	return matched
}
