package validate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	maxMovingReleases = 50
	// maxHopStepsSize is small because every plan of a run puts the releases and hooks in the history again.
	maxHopStepsSize = 256_000
)

// checkUpgradeReleases checks the releases of an upgrade, which must all move with the cluster.
func checkUpgradeReleases(ps *strict.Problems, releases []api.Release) {
	for i, release := range releases {
		if len(release.Versions) == 0 {
			ps.Add(fmt.Sprintf("releases[%d].versions", i),
				"is missing; give the chart's version for each minor, as in {\"1.34\": 1.8.2}")
			return
		}
	}
	checkItems(ps, api.Cluster{Releases: releases})
}

// checkMovingReleases checks what concerns all of the releases that move in hops: their number and their order.
func checkMovingReleases(ps *strict.Problems, releases []api.Release) {
	moving := spec.MovingReleases(releases)
	if len(moving) > maxMovingReleases {
		ps.Add("releases", "%d have versions, and the limit is %d", len(moving), maxMovingReleases)
		return
	}
	if sizeOf(moving) > maxHopStepsSize {
		ps.Add("releases", "those with versions take over %d kB; a move keeps the present values, "+
			"so give only those that change", maxHopStepsSize/1000)
	}
	for i, release := range releases {
		for _, needed := range moving {
			if len(release.Versions) > 0 && slices.Contains(release.DependsOn, needed.Name) &&
				spec.PointRank(spec.PointOf(needed)) > spec.PointRank(spec.PointOf(release)) {
				ps.Add(fmt.Sprintf("releases[%d].dependsOn", i),
					"%s moves at %s, which is later than this release's %s; change one's when",
					needed.Name, spec.PointOf(needed), spec.PointOf(release))
			}
		}
	}
}

// checkVersions checks the fields of a release that has a chart version for each minor.
func checkVersions(ps *strict.Problems, at string, r api.Release) {
	checkPoint(ps, at+".when", r.When)
	switch {
	case r.Repo == "" && !strings.HasPrefix(r.Chart, "oci://"):
		ps.Add(at+".versions", "applies only with repo or an oci address; give one")
	case r.Version != "":
		ps.Add(at+".version", "cannot be given with versions; keep one")
	case r.Digest != "":
		ps.Add(at+".digest", "fits only one of the versions; remove it, since the plan pins each chart's content")
	case r.BeforeUpgrade:
		ps.Add(at+".beforeUpgrade", "cannot be given with versions; use when")
	}
	checkChartVersions(ps, at+".versions", r.Versions)
}

// checkChartVersions requires exact versions that never go down, with no minor left out between them.
//
//workflowcheck:ignore
func checkChartVersions(ps *strict.Problems, at string, versions map[api.Version]string) {
	var previous *semver.Version
	minors := spec.SortedKeys(versions)
	for i, minor := range minors {
		version, err := semver.StrictNewVersion(strings.TrimPrefix(versions[minor], "v"))
		switch {
		case minor == 0:
			ps.Add(at, "has an empty key; give minors, such as \"1.34\"")
		case err != nil:
			ps.Add(at+"."+minor.String(), "%.60q is not an exact chart version, such as 1.8.2", versions[minor])
		case i > 0 && minors[i-1] != minor-1:
			ps.Add(at, "has no chart version for %s; repeat the previous one to leave the release as it is", minor-1)
		case previous != nil && version.LessThan(previous):
			ps.Add(at+"."+minor.String(), "is %s, which is older than the %s of %s; an upgrade lowers no version",
				versions[minor], versions[minor-1], minor-1)
		}
		previous = version
	}
}

// checkTargetVersions reports the releases that have no chart version for the minor that a run ends on.
func checkTargetVersions(ps *strict.Problems, prefix string, releases []api.Release, target api.Version) {
	for i, release := range releases {
		if target != 0 && len(release.Versions) > 0 && release.Versions[target] == "" {
			ps.Add(fmt.Sprintf("%sreleases[%d].versions", prefix, i),
				"has no chart version for %s; add one, and repeat the previous one to leave the release as it is",
				target)
		}
	}
}

// checkRequestContent reports what a request's releases, hooks and checks must not hold: local files and, unless the
// history is encrypted, literal secrets.
func checkRequestContent(ps *strict.Problems, prefix string, o api.UpgradeOptions, encrypted bool) {
	for i, release := range o.Releases {
		if len(release.ValuesFiles) > 0 {
			ps.Add(fmt.Sprintf("%sreleases[%d].valuesFiles", prefix, i),
				"names local files, which only the eksflow command can send; give values")
		}
	}
	if !encrypted {
		for _, literal := range LiteralSecrets(api.Cluster{Releases: o.Releases}) {
			ps.Add(prefix+literal.Path, "holds a literal secret. %s%s", RotateAdvice, literal.HarmlessAdvice())
		}
	}
	*ps = append(*ps, StrategySecrets(prefix, o.UpgradeStrategy, encrypted)...)
}

// StrategySecrets reports the hooks and health checks that hold a credential, unless the history is encrypted.
func StrategySecrets(prefix string, o api.UpgradeStrategy, encrypted bool) (ps strict.Problems) {
	checkURLCredentials(&ps, prefix, o.HealthChecks, encrypted)
	checkHookSecrets(&ps, prefix, o.Hooks, encrypted)
	return ps
}
