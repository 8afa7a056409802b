package validate

import (
	"fmt"
	"regexp"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

// These limits keep a request, and each preflight's input, small.
const (
	maxControllers      = 100
	maxControllerImages = 20
	maxControllerRows   = 100
	maxControllerSource = 300
)

var (
	// The first part has no dot, which rules out a registry.
	imageRepository   = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,99}(/[a-z0-9][a-z0-9._-]{0,99}){0,5}$`)
	controllerVersion = regexp.MustCompile(`^v?(0|[1-9][0-9]{0,5})(\.(0|[1-9][0-9]{0,5})){1,2}$`)
)

const (
	anImageRepository  = "the end of an image's repository, with no registry or tag, such as karpenter/controller"
	aControllerVersion = `a version of the controller, such as "1.6" or "1.0.5"`
)

func checkControllers(ps *strict.Problems, controllers []api.Controller) {
	if len(controllers) > maxControllers {
		ps.Add("controllers", "has %d items; give at most %d", len(controllers), maxControllers)
		return
	}
	eachUnique(ps, "controllers", controllers, func(c api.Controller) string { return c.Name }, checkController)
}

func checkController(ps *strict.Problems, at string, c api.Controller) {
	required(ps, at+".name", c.Name, dnsLabel, aLabel)
	if len(c.Source) > maxControllerSource {
		ps.Add(at+".source", "has %d characters; give at most %d", len(c.Source), maxControllerSource)
	}
	if _, err := time.Parse(time.DateOnly, c.Read); c.Read != "" && err != nil {
		ps.Add(at+".read", "%.40q is not a date; write it like 2026-12-31", c.Read)
	}
	if len(c.Images) == 0 || len(c.Images) > maxControllerImages {
		ps.Add(at+".images", "has %d items; give 1 to %d, each %s", len(c.Images), maxControllerImages,
			anImageRepository)
	} else {
		for i, image := range c.Images {
			required(ps, fmt.Sprintf("%s.images[%d]", at, i), image, imageRepository, anImageRepository)
		}
	}
	switch {
	case c.SameMinor && len(c.Versions) > 0:
		ps.Add(at, "has both sameMinor and versions; keep one")
	case c.Through != "" && len(c.Versions) == 0:
		ps.Add(at+".through", "extends the last of versions, and there is none; add one, or leave it out")
	case len(c.Versions) > maxControllerRows:
		ps.Add(at+".versions", "has %d items; give at most %d", len(c.Versions), maxControllerRows)
	default:
		checkControllerVersions(ps, at, c)
	}
}

func checkControllerVersions(ps *strict.Problems, at string, c api.Controller) {
	var previous string
	for i, row := range c.Versions {
		rowAt := fmt.Sprintf("%s.versions[%d]", at, i)
		required(ps, rowAt+".from", row.From, controllerVersion, aControllerVersion)
		if order, ok := compareControllerVersions(row.From, previous); ok && order <= 0 {
			ps.Add(rowAt+".from", "%s is not newer than %s above it; list the oldest first", row.From, previous)
		}
		previous = row.From
		if row.Requires == (api.VersionRange{}) && row.Tested == (api.VersionRange{}) {
			ps.Add(rowAt, `names no Kubernetes version; give requires or tested, such as {min: "1.30", max: "1.34"}`)
		}
		checkVersionRange(ps, rowAt+".requires", row.Requires)
		checkVersionRange(ps, rowAt+".tested", row.Tested)
	}
	optional(ps, at+".through", c.Through, controllerVersion, aControllerVersion)
	if order, ok := compareControllerVersions(c.Through, previous); ok && order < 0 {
		ps.Add(at+".through", "%s is older than the last row's %s; give a newer one, or leave it out", c.Through,
			previous)
	}
}

// compareControllerVersions orders two versions. ok is false if either is not valid.
func compareControllerVersions(a, b string) (order int, ok bool) {
	if !controllerVersion.MatchString(a) || !controllerVersion.MatchString(b) {
		return 0, false
	}
	return semver.MustParse(a).Compare(semver.MustParse(b)), true
}

func checkVersionRange(ps *strict.Problems, at string, r api.VersionRange) {
	if r.Max != 0 && r.Min > r.Max {
		ps.Add(at, "has min %s above max %s; swap them", r.Min, r.Max)
	}
}
