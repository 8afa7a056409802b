package plan

import (
	"cmp"
	"slices"

	"github.com/Masterminds/semver/v3"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

const (
	vpcCNI = "vpc-cni"

	checkAddonVersion = "addon-compatibility"
	checkAddonHealth  = "addon-health"
)

// inUpdateOrder puts networking first, since every other add-on relies on it.
func inUpdateOrder(addons []Addon) []Addon {
	rank := map[string]int{vpcCNI: -3, "kube-proxy": -2, "coredns": -1}
	return slices.SortedFunc(slices.Values(addons), func(a, b Addon) int {
		return cmp.Or(cmp.Compare(rank[a.Name], rank[b.Name]), cmp.Compare(a.Name, b.Name))
	})
}

// addonRoute takes one add-on through every hop.
type addonRoute struct {
	*upgrading
	Resource
	builds catalog
	at     *semver.Version
	// end is the version that the user asked for, if any.
	end *semver.Version
}

// routeOf looks at what was on offer when the plan was approved, and records that.
func (u *upgrading) routeOf(addon Addon) *addonRoute {
	builds := newCatalog(u.state.Builds[addon.Name])
	if offer, fixed := u.Progress.Offers[addon.Name]; fixed {
		builds = builds.asOf(offer)
	}
	u.Upgrade.Offers[addon.Name] = builds.offer(u.Upgrade.From, u.Upgrade.To)
	return &addonRoute{upgrading: u, Resource: Resource{Part: AddonPart, Name: addon.Name}, builds: builds}
}

func (u *upgrading) addAddon(addon Addon) {
	r, choice, target := u.routeOf(addon), cmp.Or(u.Addons[addon.Name], u.Shared[addon.Name]), u.Upgrade.To
	if choice.Skip {
		if r.builds.on(target).exactly(addon.Version) == nil {
			u.find(Warning, checkAddonVersion, r.String(), "update it yourself, or do not skip it",
				"it is skipped, and EKS does not list its version %s for %s", addon.Version, target)
		}
		return
	}
	if !r.checkHealth(addon) || !r.resolve(addon.Version, choice.Version) {
		return
	}
	for i := range u.hops {
		if !r.cross(i) {
			return
		}
		hop := &u.hops[i]
		if addon.Status == "UPDATE_FAILED" && r.at.Original() == addon.Version {
			if hop.Version < target {
				continue // A later hop may move it anyway.
			}
			hop.Addons = append(hop.Addons, Move{Resource: r.Resource, From: addon.Version, To: addon.Version, Redo: true})
		}
		hop.Expect.Addons = append(hop.Expect.Addons, ExpectedAddon{
			Name: addon.Name, Version: r.at.Original(), WasDegraded: addon.Status == "DEGRADED",
		})
	}
}

func (r *addonRoute) block(check, fix, format string, args ...any) bool {
	r.find(Blocker, check, r.String(), fix+r.either(", or skip it with --skip-addon "+r.Name, ""), format, args...)
	return false
}

func (r *addonRoute) checkHealth(addon Addon) bool {
	switch addon.Status {
	case "CREATE_FAILED", "DELETE_FAILED":
		return r.block(checkAddonHealth, "repair or delete the add-on", "it is %s: %s", addon.Status, text.Some(addon.Issues, 3))
	case "DEGRADED":
		r.find(Warning, checkAddonHealth, r.String(), "repair it first, since the upgrade will not wait for it to recover",
			"it is DEGRADED already: %s", text.Some(addon.Issues, 3))
	}
	return true
}

// resolve fixes where the route starts and, if the user chose, where it ends.
func (r *addonRoute) resolve(installed, chosen string) bool {
	var err error
	if r.at, err = semver.NewVersion(installed); err != nil {
		return r.block(checkAddonVersion, "update it yourself", "its version %q cannot be compared with others", installed)
	}
	offered := r.builds.on(r.Upgrade.To)
	switch chosen {
	case "", spec.DefaultAddonVersion:
	case spec.LatestAddonVersion:
		if latest := offered.newest(); latest != nil && !latest.LessThan(r.at) {
			r.end = latest
		}
	default:
		if r.end = offered.exactly(chosen); r.end == nil {
			return r.block(checkAddonVersion, "pin one of "+text.Some(offered.newestFirst(), 5),
				"it is pinned to %s, which EKS does not offer for %s", chosen, r.Upgrade.To)
		}
		if r.end.LessThan(r.at) && r.Version != 0 {
			r.find(Warning, checkAddonVersion, r.String(), "drop the pin, unless you mean that", "the pin takes it down from %s to %s", installed, chosen)
		}
	}
	return true
}

// goal is the version to be on after a hop. Only a pin ever lowers it.
func (r *addonRoute) goal(v spec.Version) *semver.Version {
	if v == r.Upgrade.To && r.end != nil {
		return r.end
	}
	offered := r.builds.on(v)
	least := offered.atLeast(r.at)
	standard := offered.defaultFor(v)
	switch {
	case v == cmp.Or(r.Progress.Began, r.Upgrade.From) && v < r.Upgrade.To:
		// Before the first hop, mend only what is unfit for the present version.
		return cmp.Or(least, r.at)
	case standard == nil, standard.LessThan(r.at), r.end != nil && standard.GreaterThan(r.end):
		return least
	}
	return standard
}

// cross adds the updates that hop i needs.
func (r *addonRoute) cross(i int) bool {
	v := r.hops[i].Version
	goal := r.goal(v)
	if goal == nil {
		return r.block(checkAddonVersion, "wait for a release that does", "EKS offers no version from %s up that runs on %s", r.at.Original(), v)
	}
	return r.reach(i, goal)
}

// reach adds to hop i the updates that end on goal.
func (r *addonRoute) reach(i int, goal *semver.Version) bool {
	hops, movedInHop := r.hops, false
	v := hops[i].Version
	for r.Name == vpcCNI && r.at.Major() == goal.Major() && max(r.at.Minor(), goal.Minor())-min(r.at.Minor(), goal.Minor()) > 1 {
		minor := r.at.Minor() + 1
		if goal.LessThan(r.at) {
			minor = r.at.Minor() - 1
		}
		line := r.builds.where(func(b build) bool { return b.order.Major() == goal.Major() && b.order.Minor() == minor })
		switch {
		case line.on(v).newest() != nil:
			r.move(&hops[i], line.on(v).newest())
			movedInHop = true
		case i > 0 && !movedInHop && line.on(hops[i-1].Version).newest() != nil:
			// The new Kubernetes has dropped this minor, so pass through it beforehand.
			r.move(&hops[i-1], line.on(hops[i-1].Version).newest())
		default:
			return r.block(checkAddonVersion, "update it yourself",
				"it must move one minor at a time from %s to %s, and EKS offers no v%d.%d for %s", r.at.Original(), goal.Original(), goal.Major(), minor, v)
		}
	}
	r.move(&hops[i], goal)
	return true
}

func (r *addonRoute) move(hop *draftHop, to *semver.Version) {
	if to.Original() == r.at.Original() {
		return
	}
	hop.Addons = append(hop.Addons, Move{Resource: r.Resource, From: r.at.Original(), To: to.Original()})
	r.at = to
	if i := slices.IndexFunc(hop.Expect.Addons, func(a ExpectedAddon) bool { return a.Name == r.Name }); i >= 0 {
		hop.Expect.Addons[i].Version = to.Original()
	}
}
