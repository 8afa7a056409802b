package apply

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

var replacementSuffix = regexp.MustCompile(`^(.+)-([0-9a-f]{6})$`)

// replacementProfileName returns the name of a profile that replaces others. Fargate gives a pod to the first matching
// profile by name, so evicted pods reach the replacement only if it sorts before the old ones. Where possible the name
// also keeps its position among the other profiles, so that it takes none of their pods.
func replacementProfileName(
	want api.FargateProfile, base string, replaced, all []plan.Observed[api.FargateProfile],
) string {
	nameOn := func(stem string) string { return upgrade.ReplacementName(stem, base, want.FargateShape) }
	var overlapping []string
	for _, old := range replaced {
		if mayOverlap(want, old.Spec) {
			overlapping = append(overlapping, old.ID)
		}
	}
	if len(overlapping) == 0 {
		return nameOn(want.Name)
	}
	first := slices.Min(overlapping)
	var candidates []string
	if parts := replacementSuffix.FindStringSubmatch(first); parts != nil &&
		first != want.Name && parts[2] != "000000" {
		suffix, _ := strconv.ParseUint(parts[2], 16, 32) // The pattern has checked it.
		candidates = append(candidates, fmt.Sprintf("%s-%06x", parts[1], suffix-1))
	}
	for i := range first {
		if lower, ok := previousChar(first[i]); ok {
			candidates = append(candidates, nameOn(first[:i]+lower+"-"+want.Name),
				nameOn(first[:i]+lower+"z-"+want.Name))
		}
	}
	for _, name := range candidates {
		passes := func(other plan.Observed[api.FargateProfile]) bool {
			return other.IsUsable() && name <= other.ID && other.ID < first && mayOverlap(want, other.Spec)
		}
		if name < first && !slices.ContainsFunc(all, passes) {
			return name
		}
	}
	return append(candidates, nameOn(want.Name))[0]
}

// previousChar returns the digit or letter that sorts just before c, whether or not the sort is case-sensitive.
func previousChar(c byte) (string, bool) {
	switch c {
	case 'a', 'A':
		return "9", true
	case '0', '-', '_':
		return "", false
	}
	return string(rune(c - 1)), true
}

// mayOverlap reports whether two profiles could select the same pod.
func mayOverlap(a, b api.FargateProfile) bool {
	return slices.ContainsFunc(a.Selectors, func(x api.FargateSelector) bool {
		return slices.ContainsFunc(b.Selectors, func(y api.FargateSelector) bool {
			return x.Namespace == y.Namespace || strings.ContainsAny(x.Namespace+y.Namespace, "*?")
		})
	})
}
