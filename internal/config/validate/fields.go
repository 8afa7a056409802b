package validate

import (
	"fmt"
	"regexp"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/workflows/api"
)

// required reports a field that is empty or does not match a pattern. want describes a valid value.
func required(ps *strict.Problems, path, value string, pattern *regexp.Regexp, want string) {
	if value == "" {
		ps.Add(path, "is missing; give %s", want)
	}
	optional(ps, path, value, pattern, want)
}

// optional reports a field that is set and does not match a pattern. want describes a valid value.
func optional(ps *strict.Problems, path, value string, pattern *regexp.Regexp, want string) {
	if value != "" && !pattern.MatchString(value) {
		ps.Add(path, "%.120q is not %s", redact.URLs(value), want)
	}
}

// eachUnique checks every element of a list, and that no two have the same key.
func eachUnique[T any](
	ps *strict.Problems, path string, list []T, key func(T) string, check func(*strict.Problems, string, T),
) {
	first := map[string]int{}
	for i, element := range list {
		at := fmt.Sprintf("%s[%d]", path, i)
		check(ps, at, element)
		if earlier, taken := first[key(element)]; taken && key(element) != "" {
			ps.Add(at, "%.200s is also %s[%d]; keep one", key(element), path, earlier)
		} else {
			first[key(element)] = i
		}
	}
}

// addUnder adds problems under a path prefix.
func addUnder(ps *strict.Problems, prefix string, inner strict.Problems) {
	for _, p := range inner {
		ps.Add(prefix+p.Path, "%s", p.Message)
	}
}

// checkFileHeader checks a file's apiVersion and kind, which a request may leave out.
func checkFileHeader(ps *strict.Problems, apiVersion, kind, wantKind string) {
	if apiVersion != "" && apiVersion != api.APIVersion {
		ps.Add("apiVersion", "is %.60q; this eksflow reads %s", apiVersion, api.APIVersion)
	}
	if kind != "" && kind != wantKind {
		ps.Add("kind", "is %.60q; give %s", kind, wantKind)
	}
}
