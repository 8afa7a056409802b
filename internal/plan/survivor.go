package plan

import (
	"slices"

	"github.com/eksflow/eksflow/workflows/api"
)

// NewIntendedSurvivor returns a Survivor that is left on purpose.
func NewIntendedSurvivor(kind api.AWSResourceKind, id, reason string) api.Survivor {
	return api.Survivor{Kind: kind, ID: id, Reason: reason, Intended: true}
}

// UncheckedSurvivor returns the survivor marked as one that could not be looked up.
func UncheckedSurvivor(s api.Survivor, cause string) api.Survivor {
	s.Reason = "not checked, since " + cause + ". If it exists, " + s.Reason
	s.Intended = true
	s.NotChecked = true
	return s
}

// MergeSurvivors joins two lists. For a resource that is in both, the second list's entry wins.
func MergeSurvivors(first, second []api.Survivor) []api.Survivor {
	rest := slices.DeleteFunc(slices.Clone(first), func(s api.Survivor) bool {
		return slices.ContainsFunc(second, s.SameResource)
	})
	return append(rest, second...)
}
