package plan

import (
	"cmp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// networkAddons are DaemonSets that nodes need to become Ready, and that need no node to become ACTIVE.
var networkAddons = []string{vpcCNI, "kube-proxy", "eks-pod-identity-agent"}

func (a *applying) planNewAddons() {
	for _, want := range a.Spec.Addons {
		held := find(a.live.Installed, want.Name)
		switch {
		case held == nil, held.Status == statusDeleting:
		case held.Usable():
			a.choices.Addons[want.Name] = spec.AddonChoice{Version: want.Version}
			continue
		default:
			discard(a, AddonPart, []Held[spec.Addon]{*held})
			a.leaving = append(a.leaving, "add-on "+want.Name)
		}
		a.createAddon(want)
	}
	for _, held := range a.live.Installed {
		if held.Ours() && held.Status != statusDeleting && !slices.ContainsFunc(a.Spec.Addons, func(w spec.Addon) bool { return w.Name == held.ID }) {
			resource := Resource{Part: AddonPart, Name: held.ID}
			if a.Prune {
				a.leaving = append(a.leaving, resource.String())
			}
			a.drop(resource.String(), a.addonRemoval(resource))
		}
	}

	settings := a.settings()
	if !a.live.Exists && !on(settings.BootstrapSelfManagedAddons, true) && len(a.Spec.NodeGroups) > 0 &&
		!slices.ContainsFunc(a.Spec.Addons, func(w spec.Addon) bool { return w.Name == vpcCNI }) {
		a.find(Blocker, "no-networking", "nodeGroups", "add the vpc-cni add-on; for another CNI, apply it first and add the groups afterwards",
			"the cluster starts with no networking, so their nodes would never become Ready")
	}
}

func (a *applying) createAddon(want spec.Addon) {
	resource := Resource{Part: AddonPart, Name: want.Name}
	offered := newCatalog(a.live.Builds[want.Name]).on(a.target)
	version := offered.exactly(want.Version)
	switch want.Version {
	case "", spec.DefaultAddonVersion:
		version = cmp.Or(offered.defaultFor(a.target), offered.newest())
	case spec.LatestAddonVersion:
		version = offered.newest()
	}
	if version == nil {
		a.find(Blocker, checkAddonVersion, resource.String(), "check its name; the versions on offer are: "+text.Some(offered.newestFirst(), 5),
			"EKS does not offer it at version %s for %s", cmp.Or(want.Version, spec.DefaultAddonVersion), a.target)
		return
	}
	kind := InstallNetworkAddon
	if !slices.Contains(networkAddons, want.Name) {
		kind = InstallAddon
		if !a.hasMachines() && len(a.Spec.FargateProfiles)+len(a.live.Profiles) == 0 {
			a.find(Blocker, "no-compute", resource.String(), "add a node group, a Fargate profile or Auto Mode", "it cannot become ACTIVE, since the cluster has nowhere to run its pods")
		}
	}
	fields := append(AddonDiff(want.AddonSettings, spec.AddonSettings{}), under("tags", Diff(want.Tags, nil))...)
	want.Version, want.Tags = version.Original(), ownedAs(want.Name, want.Tags)
	if want.ResolveConflicts == "" {
		// In a cluster that eksflow made, the only thing in the way is EKS's own bootstrapped copy.
		if want.ResolveConflicts = types.ResolveConflictsNone; !a.live.Exists || a.live.Cluster.Ours() {
			want.ResolveConflicts = types.ResolveConflictsOverwrite
		}
	}
	fields = append(fields, conflictFields(want.AddonSettings)...)
	want.AddonSettings = withDigest(want.AddonSettings)
	a.add(kind.New(resource, want, Change{Title: "Install " + resource.String() + " " + want.Version}.With(fields, maxFields)))
}

// withDigest puts a digest in place of the configuration values, which may hold credentials.
// Plans are printed and saved, so the workflow takes the values from its request.
func withDigest(settings spec.AddonSettings) spec.AddonSettings {
	if spec.Given(settings.ConfigurationValues) {
		settings.ConfigurationValues = encode("digest " + digestOf(settings.Configuration()))
	}
	return settings
}

// conflictFields shows how a write treats edits that were made in the cluster, which OVERWRITE discards.
func conflictFields(settings spec.AddonSettings) []Field {
	if settings.ResolveConflicts == "" {
		return nil
	}
	return []Field{{Path: "resolveConflicts", To: string(settings.ResolveConflicts)}}
}

// planAddonChanges sends new settings with the add-on's last update, or in one of their own.
func (a *applying) planAddonChanges() {
	for _, want := range a.Spec.Addons {
		held := find(a.live.Installed, want.Name)
		if held == nil || !held.Usable() {
			continue
		}
		resource := Resource{Part: AddonPart, Name: want.Name}
		a.tag(resource, held.ARN, want.Tags, held.Tags)
		fields := AddonDiff(want.AddonSettings, held.Spec.AddonSettings)
		if last := a.lastMove(resource); last != nil {
			last.Settings, last.fields = withDigest(want.AddonSettings), slices.Concat(fields, conflictFields(want.AddonSettings))
		} else if len(fields) > 0 {
			version := a.live.Addons[slices.IndexFunc(a.live.Addons, func(addon Addon) bool { return addon.Name == want.Name })].Version
			move := Move{Resource: resource, From: version, To: version, Settings: withDigest(want.AddonSettings)}
			fields = append(fields, conflictFields(want.AddonSettings)...)
			a.add(ConfigureAddon.New(resource, move, Change{Title: move.Title()}.With(fields, maxFields)))
		}
	}
}

func (a *applying) lastMove(addon Resource) (last *Move) {
	for _, hop := range a.hops {
		for i := range hop.Addons {
			if hop.Addons[i].Resource == addon {
				last = &hop.Addons[i]
			}
		}
	}
	return last
}
