package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/eksflow/eksflow/internal/spec"
)

var successorSuffix = regexp.MustCompile(`^(.+)-([0-9a-f]{6})$`)

// profileSuccessorName names the profile that replaces some others. Fargate gives a pod to the first matching profile
// by name, so evicted pods reach the successor only if it sorts before those that select them too.
// Where it can, the name also keeps its place among the other profiles, so that it takes none of their pods.
func profileSuccessorName(want spec.FargateProfile, base string, replaced, all []Held[spec.FargateProfile]) string {
	nameOn := func(stem string) string { return successorName(stem, base, want.FargateShape) }
	var rivals []string
	for _, old := range replaced {
		if mayOverlap(want, old.Spec) {
			rivals = append(rivals, old.ID)
		}
	}
	if len(rivals) == 0 {
		return nameOn(want.Name)
	}
	first := slices.Min(rivals)
	var candidates []string
	if parts := successorSuffix.FindStringSubmatch(first); parts != nil && first != want.Name && parts[2] != "000000" {
		suffix, _ := strconv.ParseUint(parts[2], 16, 32) // The pattern has checked it.
		candidates = append(candidates, fmt.Sprintf("%s-%06x", parts[1], suffix-1))
	}
	for i := range first {
		if lower, ok := sortsJustBefore(first[i]); ok {
			candidates = append(candidates, nameOn(first[:i]+lower+"-"+want.Name), nameOn(first[:i]+lower+"z-"+want.Name))
		}
	}
	for _, name := range candidates {
		passes := func(other Held[spec.FargateProfile]) bool {
			return other.Usable() && name <= other.ID && other.ID < first && mayOverlap(want, other.Spec)
		}
		if name < first && !slices.ContainsFunc(all, passes) {
			return name
		}
	}
	return append(candidates, nameOn(want.Name))[0]
}

// sortsJustBefore returns the digit or letter before another, in an order that holds whether or not case counts.
func sortsJustBefore(c byte) (string, bool) {
	switch c {
	case 'a', 'A':
		return "9", true
	case '0', '-', '_':
		return "", false
	}
	return string(rune(c - 1)), true
}

// mayOverlap is false only of profiles that can never select the same pod.
func mayOverlap(a, b spec.FargateProfile) bool {
	return slices.ContainsFunc(a.Selectors, func(x spec.Selector) bool {
		return slices.ContainsFunc(b.Selectors, func(y spec.Selector) bool {
			return x.Namespace == y.Namespace || strings.ContainsAny(x.Namespace+y.Namespace, "*?")
		})
	})
}
