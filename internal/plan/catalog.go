package plan

import (
	"slices"

	"github.com/Masterminds/semver/v3"

	"github.com/eksflow/eksflow/internal/spec"
)

// build is a Build whose version could be ordered.
type build struct {
	Build
	order *semver.Version
}

// catalog is one add-on's builds, oldest first. EKS lists them in no order,
// and as text eksbuild.10 would come before eksbuild.9.
type catalog []build

func newCatalog(builds []Build) catalog {
	var c catalog
	for _, b := range builds {
		if order, err := semver.NewVersion(b.Version); err == nil {
			c = append(c, build{b, order})
		}
	}
	slices.SortFunc(c, func(a, b build) int { return a.order.Compare(b.order) })
	return c
}

// on keeps the builds that run on a Kubernetes version.
func (c catalog) on(v spec.Version) catalog {
	return c.where(func(b build) bool { return slices.Contains(b.RunsOn, v) })
}

func (c catalog) where(keep func(build) bool) catalog {
	return slices.DeleteFunc(slices.Clone(c), func(b build) bool { return !keep(b) })
}

func (c catalog) exactly(version string) *semver.Version {
	return c.where(func(b build) bool { return b.Version == version }).newest()
}

func (c catalog) defaultFor(v spec.Version) *semver.Version {
	return c.where(func(b build) bool { return slices.Contains(b.DefaultFor, v) }).newest()
}

func (c catalog) newest() *semver.Version {
	if len(c) == 0 {
		return nil
	}
	return c[len(c)-1].order
}

// atLeast is the oldest build that is no older than floor.
func (c catalog) atLeast(floor *semver.Version) *semver.Version {
	for _, b := range c {
		if !b.order.LessThan(floor) {
			return b.order
		}
	}
	return nil
}

func (c catalog) newestFirst() []string {
	var names []string
	for _, b := range slices.Backward(c) {
		names = append(names, b.Version)
	}
	return names
}

func (c catalog) offer(from, to spec.Version) spec.Offer {
	offer := spec.Offer{Defaults: map[spec.Version]string{}}
	if newest := c.newest(); newest != nil {
		offer.Newest = newest.Original()
	}
	for v := min(from, to); v <= max(from, to); v++ {
		if standard := c.defaultFor(v); standard != nil {
			offer.Defaults[v] = standard.Original()
		}
	}
	return offer
}

// asOf is the catalogue as it was when an offer was recorded, less what EKS has withdrawn.
func (c catalog) asOf(offer spec.Offer) catalog {
	newest, err := semver.NewVersion(offer.Newest)
	c = c.where(func(b build) bool { return err != nil || !b.order.GreaterThan(newest) })
	for i := range c {
		c[i].DefaultFor = slices.DeleteFunc(slices.Clone(c[i].DefaultFor), func(v spec.Version) bool { return offer.Defaults[v] != "" })
		for v, version := range offer.Defaults {
			if version == c[i].Version {
				c[i].DefaultFor = append(c[i].DefaultFor, v)
			}
		}
	}
	return c
}
