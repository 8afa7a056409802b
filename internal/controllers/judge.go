package controllers

import (
	"cmp"
	"slices"

	"github.com/eksflow/eksflow/workflows/api"
)

// Fit is how well a version of a controller suits a Kubernetes minor.
type Fit int

// The fits, from best to worst.
const (
	Supported Fit = iota
	Unknown
	// Untested is outside what the project tests or lists, where it may still work.
	Untested
	// Incompatible is outside what the project says that it requires.
	Incompatible
)

// Verdict is what the table says about one version of a controller on one Kubernetes minor.
type Verdict struct {
	Fit Fit
	// TooNew is set if the controller is too new for the minor, rather than too old.
	TooNew bool
	// Limit is the oldest version that fits or, with TooNew, the oldest that no longer does. It is unknown if the
	// table has none.
	Limit Version
	// Reason says why the fit is unknown.
	Reason string
}

// Judge says whether a version of a controller supports a Kubernetes minor.
func Judge(c *api.Controller, version Version, minor api.Version) Verdict {
	switch {
	case !version.IsKnown() && c.VersionFromLabel:
		return unknown("its " + versionLabel + " label names no version")
	case !version.IsKnown():
		return unknown("neither its image's tag nor its version label names a version")
	case c.SameMinor:
		return judgeSameMinor(version, minor)
	case len(c.Versions) == 0:
		return unknown("the table lists no versions of it")
	case version.compareMinor(ParseVersion(cmp.Or(c.Through, c.Versions[len(c.Versions)-1].From))) > 0:
		return unknown("it is newer than the table")
	}
	next := slices.IndexFunc(c.Versions, func(row api.ControllerVersion) bool {
		return !version.AtLeast(ParseVersion(row.From))
	})
	if next < 0 {
		next = len(c.Versions)
	}
	row := c.Versions[max(next-1, 0)]
	if next == 0 {
		// A version from before the table supports no newer Kubernetes than the first row does.
		row.Requires.Min, row.Tested.Min = 0, 0
	}
	switch {
	case !row.Requires.Contains(minor):
		return misfit(c.Versions, next, Incompatible, minor < row.Requires.Min, func(r api.ControllerVersion) bool {
			return r.Requires.Contains(minor)
		})
	case row.Tested.Max != 0 && minor > newestMinor(c):
		return unknown("the table ends at Kubernetes " + newestMinor(c).String())
	case !row.Tested.Contains(minor):
		return misfit(c.Versions, next, Untested, minor < row.Tested.Min, func(r api.ControllerVersion) bool {
			return r.Requires.Contains(minor) && r.Tested.Contains(minor)
		})
	case next == 0:
		return unknown("it is older than the table")
	}
	return Verdict{Fit: Supported}
}

// HasUpperLimit reports whether the table calls some version of a controller incompatible with newer Kubernetes.
func HasUpperLimit(c *api.Controller) bool {
	return slices.ContainsFunc(c.Versions, func(row api.ControllerVersion) bool { return row.Requires.Max != 0 })
}

func unknown(reason string) Verdict { return Verdict{Fit: Unknown, Reason: reason} }

// misfit returns a verdict with its limit. rows[next] is the first row that is newer than the judged version.
func misfit(
	rows []api.ControllerVersion, next int, fit Fit, tooNew bool, fits func(api.ControllerVersion) bool,
) Verdict {
	verdict := Verdict{Fit: fit, TooNew: tooNew}
	if tooNew {
		for i, row := range rows[:next-1] {
			if fits(row) {
				verdict.Limit = ParseVersion(rows[i+1].From)
			}
		}
	} else if i := slices.IndexFunc(rows[next:], fits); i >= 0 {
		verdict.Limit = ParseVersion(rows[next+i].From)
	}
	return verdict
}

func judgeSameMinor(version Version, minor api.Version) Verdict {
	matching := ParseVersion(minor.String())
	switch order := version.compareMinor(matching); {
	case version.major != matching.major:
		return unknown("its version is not a Kubernetes version")
	case order < 0:
		return Verdict{Fit: Untested, Limit: matching}
	case order > 0:
		return Verdict{Fit: Untested, TooNew: true, Limit: ParseVersion((minor + 1).String())}
	}
	return Verdict{Fit: Supported}
}

// newestMinor returns the newest Kubernetes minor that an entry names.
func newestMinor(c *api.Controller) (newest api.Version) {
	for _, row := range c.Versions {
		newest = max(newest, row.Requires.Min, row.Requires.Max, row.Tested.Min, row.Tested.Max)
	}
	return newest
}
