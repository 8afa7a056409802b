package apply

import (
	"cmp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// networkAddons are DaemonSets that nodes need to become Ready, and that need no node to become ACTIVE.
var networkAddons = []string{plan.VPCCNI, "kube-proxy", "eks-pod-identity-agent"}

func (a *planner) planNewAddons() {
	for _, want := range a.Spec.Addons {
		existing := plan.FindObserved(a.live.Addons, want.Name)
		switch {
		case existing == nil:
		case existing.IsUsable():
			a.choices.Addons[want.Name] = api.AddonChoice{Version: want.Version}
			continue
		default:
			planDeleteFailed(a, api.ResourceAddon, []plan.Observed[api.Addon]{*existing})
			a.leaving = append(a.leaving, api.Resource{Kind: api.ResourceAddon, Name: want.Name})
		}
		a.createAddon(want)
	}
	for _, existing := range a.live.Addons {
		if existing.IsOwned() &&
			!slices.ContainsFunc(a.Spec.Addons, func(w api.Addon) bool { return w.Name == existing.ID }) {
			resource := api.Resource{Kind: api.ResourceAddon, Name: existing.ID}
			if a.Prune {
				a.leaving = append(a.leaving, resource)
			}
			a.pruneOrList(resource.String(), a.addonRemoval(resource))
		}
	}

	settings := a.finalSettings()
	if !a.live.Exists && !ptr.Deref(settings.BootstrapSelfManagedAddons, true) && len(a.Spec.NodeGroups) > 0 &&
		!slices.ContainsFunc(a.Spec.Addons, func(w api.Addon) bool { return w.Name == plan.VPCCNI }) {
		a.Findingf(api.SeverityBlocker, "no-networking", "nodeGroups",
			"add the vpc-cni add-on; for another CNI, apply it first and add the groups afterwards",
			"the cluster starts with no networking, so their nodes would never become Ready")
	}
}

func (a *planner) createAddon(want api.Addon) {
	resource := api.Resource{Kind: api.ResourceAddon, Name: want.Name}
	offered := upgrade.NewAddonCatalog(a.live.AddonBuilds[want.Name]).CompatibleWith(a.target)
	version := offered.Find(want.Version)
	switch want.Version {
	case "", api.DefaultAddonVersion:
		version = cmp.Or(offered.DefaultFor(a.target), offered.Newest())
	case api.LatestAddonVersion:
		version = offered.Newest()
	}
	if version == nil {
		a.Findingf(api.SeverityBlocker, upgrade.CheckAddonVersion, resource.String(),
			"check its name; the versions on offer are: "+text.JoinFirst(offered.NewestFirst(), 5),
			"EKS does not offer it at version %s for %s", cmp.Or(want.Version, api.DefaultAddonVersion), a.target)
		return
	}
	kind := plan.InstallNetworkAddon
	if !slices.Contains(networkAddons, want.Name) {
		kind = plan.InstallAddon
		if !a.hasNonFargateNodes() && len(a.Spec.FargateProfiles)+len(a.live.FargateProfiles) == 0 {
			a.Findingf(api.SeverityBlocker, "no-compute", resource.String(),
				"add a node group, a Fargate profile or Auto Mode",
				"it cannot become ACTIVE, since the cluster has nowhere to run its pods")
		}
	}
	fields := append(plan.AddonDiff(want.AddonSettings, api.AddonSettings{}),
		plan.PrefixFields("tags", plan.Diff(want.Tags, nil))...)
	want.Version = version.Original()
	want.Tags = plan.OwnedTags(want.Name, want.Tags)
	if want.ResolveConflicts == "" {
		// In a cluster that eksflow created, the only conflict is with the copy that EKS bootstrapped.
		want.ResolveConflicts = types.ResolveConflictsNone
		if !a.live.Exists || a.live.Cluster.IsOwned() {
			want.ResolveConflicts = types.ResolveConflictsOverwrite
		}
	}
	fields = append(fields, conflictFields(want.AddonSettings)...)
	want.AddonSettings = withValuesDigest(want.AddonSettings)
	a.Add(kind.New(resource, want,
		plan.WithFields(api.Change{Title: "Install " + resource.String() + " " + want.Version}, fields,
			plan.MaxFields)))
}

// withValuesDigest replaces the configuration values, which may hold credentials, with their digest. Plans are printed
// and saved, so the workflow takes the values from its request.
func withValuesDigest(settings api.AddonSettings) api.AddonSettings {
	if spec.IsGiven(settings.ConfigurationValues) {
		settings.ConfigurationValues = plan.MustEncode("digest " + plan.Digest(spec.AddonConfiguration(settings)))
	}
	return settings
}

// conflictFields shows resolveConflicts in the plan, since OVERWRITE discards edits that were made in the cluster.
func conflictFields(settings api.AddonSettings) []api.FieldChange {
	if settings.ResolveConflicts == "" {
		return nil
	}
	return []api.FieldChange{{Path: "resolveConflicts", To: string(settings.ResolveConflicts)}}
}

// planAddonChanges sends new settings with an add-on's last version update, or else in an update of their own.
func (a *planner) planAddonChanges() {
	for _, want := range a.Spec.Addons {
		existing := plan.FindObserved(a.live.Addons, want.Name)
		if existing == nil || !existing.IsUsable() {
			continue
		}
		resource := api.Resource{Kind: api.ResourceAddon, Name: want.Name}
		a.planTags(resource, existing.ARN, want.Tags, existing.Tags)
		fields := plan.AddonDiff(want.AddonSettings, existing.Spec.AddonSettings)
		settings := withValuesDigest(want.AddonSettings)
		shown := slices.Concat(fields, conflictFields(want.AddonSettings))
		if a.draft.SetAddonSettings(resource, settings, shown) {
			continue
		}
		if len(fields) > 0 {
			version := existing.Spec.Version
			update := plan.VersionUpdate{Resource: resource, From: version, To: version, Settings: settings}
			a.Add(plan.ConfigureAddon.New(resource, update,
				plan.WithFields(api.Change{Title: update.Title()}, shown, plan.MaxFields)))
		}
	}
}
