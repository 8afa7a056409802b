// Package catalog holds what the sandbox's EKS offers: Kubernetes versions and add-ons.
package catalog

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// Catalog does not change once it is made.
type Catalog struct {
	Versions []scenario.Version
	Addons   []scenario.CatalogAddon
}

// New returns the defaults with a scenario's changes.
func New(s scenario.Scenario) Catalog {
	c := Catalog{Versions: s.Versions, Addons: slices.Clone(s.Addons)}
	if len(c.Versions) == 0 {
		c.Versions = defaultCalendar
	}
	for _, addon := range defaultAddons {
		if _, replaced := c.Addon(addon.Name); !replaced {
			c.Addons = append(c.Addons, addon)
		}
	}
	return c
}

// Supported says whether a cluster may be created on, or moved to, that version.
func (c Catalog) Supported(version string) bool {
	return slices.ContainsFunc(c.Versions, func(v scenario.Version) bool { return v.Version == version && v.Status != "UNSUPPORTED" })
}

// Lists says whether the calendar has that version, supported or not.
func (c Catalog) Lists(version string) bool {
	return slices.ContainsFunc(c.Versions, func(v scenario.Version) bool { return v.Version == version })
}

// DefaultVersion is the newest supported version.
func (c Catalog) DefaultVersion() (newest string) {
	for _, v := range c.Versions {
		if c.Supported(v.Version) && Minor(v.Version) > Minor(newest) {
			newest = v.Version
		}
	}
	return newest
}

// Addon finds an add-on by name.
func (c Catalog) Addon(name string) (scenario.CatalogAddon, bool) {
	i := slices.IndexFunc(c.Addons, func(a scenario.CatalogAddon) bool { return a.Name == name })
	if i < 0 {
		return scenario.CatalogAddon{}, false
	}
	return c.Addons[i], true
}

// Compatible says whether that build of an add-on runs on that Kubernetes version.
func (c Catalog) Compatible(name, build, kubernetes string) bool {
	addon, _ := c.Addon(name)
	return slices.ContainsFunc(addon.Versions, func(v scenario.CatalogVersion) bool {
		return v.Version == build && slices.Contains(v.Kubernetes, kubernetes)
	})
}

// DefaultBuild is an add-on's default for a Kubernetes version, or empty.
func (c Catalog) DefaultBuild(name, kubernetes string) string {
	addon, _ := c.Addon(name)
	for _, v := range addon.Versions {
		if slices.Contains(v.DefaultFor, kubernetes) {
			return v.Version
		}
	}
	return ""
}

// Minor returns the 33 of 1.33 or v1.33.4, or -1 if there is none.
func Minor(version string) int {
	if parts := strings.Split(version, "."); len(parts) > 1 {
		if minor, err := strconv.Atoi(parts[1]); err == nil {
			return minor
		}
	}
	return -1
}

// Step returns the Kubernetes minor that many after, or before, another.
func Step(version string, by int) string { return "1." + strconv.Itoa(Minor(version)+by) }

// Patch is the full version of a Kubernetes minor, such as 1.33.4.
func Patch(version string) string { return cmp.Or(patches[version], version+".0") }

// BuildSuffix follows the patch version of EKS's API servers and kubelets.
const BuildSuffix = "-eks-abcdef0"
