package upgrade

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/estimate"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// MemberPlan summarizes one cluster's plan for a fleet's plan.
type MemberPlan struct {
	Label    string
	From, To api.Version
	// Hash is empty if the cluster has no changes.
	Hash     string
	Estimate api.Duration
}

// StagePlan has a stage's clusters, without the skipped ones.
type StagePlan struct {
	Members []MemberPlan
	// Soaks is set if the stage has a soak that has not passed yet.
	Soaks bool
}

// FleetPlans are the plans of a fleet's clusters, and what the fleet has to say about them.
type FleetPlans struct {
	// Stages are those that will run.
	Stages   []StagePlan
	Fixed    api.FixedVersions
	Findings []api.Finding
	Notes    []string
}

// PlanFleet combines the plans of a fleet's clusters. Its hash covers each cluster's hash, and the rules of each stage
// that has work.
func PlanFleet(fleet api.Fleet, plans FleetPlans) *plan.Plan {
	p := &plan.Plan{Plan: api.Plan{Findings: plans.Findings, Notes: plans.Notes}}
	// reached has the minors that an earlier stage ends on, and changed those that the plan changes a cluster on.
	reached, changed := map[api.Version]bool{}, map[api.Version]bool{}
	estimates := map[string][]time.Duration{}
	for i, planned := range plans.Stages {
		stage := fleet.Stages[i]
		stage.Freezes = spec.StageFreezes(fleet, stage)
		var fields []api.FieldChange
		var digests []string
		oneWay := false
		for _, m := range planned.Members {
			if m.Hash == "" {
				continue
			}
			if len(reached) > 0 && !reached[m.To] && !changed[m.To] {
				p.Notef("No stage before %s has a cluster on %s, so nothing tries its versions first.",
					stage.Name, m.To)
			}
			changed[m.To] = true
			fields = append(fields, memberField(m))
			digests = append(digests, m.Hash)
			estimates[stage.Name] = append(estimates[stage.Name], time.Duration(m.Estimate))
			oneWay = oneWay || m.From != m.To
		}
		for _, m := range planned.Members {
			reached[m.To] = true
		}
		if len(fields) == 0 && !planned.Soaks {
			continue
		}
		change := plan.WithFields(api.Change{
			Title: stageTitle(stage, fleet.Version, len(fields)), Disruptive: len(fields) > 0, OneWay: oneWay,
		}, fields, 20)
		p.Add(plan.RunFleetStage.New(api.Resource{Kind: api.ResourceStage, Name: stage.Name}, plan.FleetStage{
			Position: i + 1, Approval: stage.Approval, MaxParallel: max(stage.MaxParallel, 1),
			ToleratedFailures: stage.ToleratedFailures,
			Soak:              stage.Soak, Windows: stage.Windows, Freezes: stage.Freezes,
			Plans: plan.Digest(digests...),
		}, change))
	}
	if p.HasChanges() {
		noteFixedVersions(p, fleet.Upgrade, plans.Fixed, slices.Sorted(maps.Keys(changed)))
	}
	estimate.AddToFleet(p, estimates)
	p.Finalize()
	return p
}

// noteFixedVersions lists the node images, and each add-on's version for each of some minors.
func noteFixedVersions(p *plan.Plan, options api.Upgrade, fixed api.FixedVersions, minors []api.Version) {
	for _, key := range spec.SortedKeys(fixed.ImageReleases) {
		p.Notef("Node image %s is fixed at %s.", key, fixed.ImageReleases[key])
	}
	for _, name := range spec.SortedKeys(fixed.AddonVersions) {
		choice := options.Addons[name]
		var which string
		var versions map[api.Version]string
		switch cmp.Or(choice.Version, string(options.AddonVersions), api.DefaultAddonVersion) {
		case api.DefaultAddonVersion:
			which, versions = "default", fixed.AddonVersions[name].Defaults
		case api.LatestAddonVersion:
			which, versions = "latest version", fixed.AddonVersions[name].Latest
		}
		for _, minor := range minors {
			if versions[minor] != "" && !choice.Skip {
				p.Notef("The %s of add-on %s for %s is fixed at %s.", which, name, minor, versions[minor])
			}
		}
	}
}

// memberField shows what changes in one cluster.
func memberField(m MemberPlan) api.FieldChange {
	if m.From == m.To {
		return api.FieldChange{
			Path: m.Label, From: m.To.String() + " with add-on or node updates pending", To: "up to date",
		}
	}
	return api.FieldChange{Path: m.Label, From: m.From.String(), To: m.To.String()}
}

func stageTitle(stage api.Stage, target api.Target, clusters int) string {
	verb := "upgrade"
	if target == api.Current {
		verb = "patch"
	}
	var parts []string
	if clusters > 0 {
		if stage.Approval {
			parts = append(parts, "get approval")
		}
		work := fmt.Sprintf("%s %s, %d at a time", verb, text.Count(clusters, "cluster"), max(stage.MaxParallel, 1))
		if len(stage.Windows) > 0 {
			work += ", within its windows"
		}
		if len(stage.Freezes) > 0 {
			work += ", outside its freezes"
		}
		parts = append(parts, work)
	}
	if stage.Soak > 0 {
		parts = append(parts, "soak for "+stage.Soak.String())
	}
	return "Stage " + stage.Name + ": " + strings.Join(append(parts, "check health"), "; ")
}

// MergeAddonVersions merges one cluster's add-on versions into a fleet's, and reports whether they differed. The lower
// version wins, since every region is more likely to have it, so the result does not depend on the order.
//
//workflowcheck:ignore
func MergeAddonVersions(fleet, cluster api.AddonVersions) (differed bool) {
	lower := func(a, b string) string {
		x, errX := semver.NewVersion(a)
		y, errY := semver.NewVersion(b)
		if errX != nil || errY != nil {
			return max(a, b)
		}
		differed = differed || a != b
		return slices.MinFunc([]*semver.Version{x, y}, (*semver.Version).Compare).Original()
	}
	byMinor := func(a, b map[api.Version]string) map[api.Version]string {
		merged := map[api.Version]string{}
		maps.Copy(merged, a)
		for v, version := range b {
			merged[v] = lower(merged[v], version)
		}
		return merged
	}
	for name, snapshot := range cluster {
		known := fleet[name]
		fleet[name] = api.AddonVersion{
			Newest: lower(known.Newest, snapshot.Newest), Latest: byMinor(known.Latest, snapshot.Latest),
			Defaults: byMinor(known.Defaults, snapshot.Defaults),
		}
	}
	return differed
}

// MergeFixedVersions merges add-on versions and node images into a fleet's, and reports whether any differed.
func MergeFixedVersions(fleet *api.FixedVersions, other api.FixedVersions) (differed bool) {
	if fleet.AddonVersions == nil {
		fleet.AddonVersions = api.AddonVersions{}
	}
	if fleet.ImageReleases == nil {
		fleet.ImageReleases = api.ImageReleases{}
	}
	differed = MergeAddonVersions(fleet.AddonVersions, other.AddonVersions)
	return MergeImageReleases(fleet.ImageReleases, other.ImageReleases) || differed
}

// Revision returns a digest of the node images and add-on versions that a plan was offered for its target. It tells
// one patch of a minor from the next.
func Revision(p *api.UpgradePlan) string {
	var parts []string
	for _, key := range spec.SortedKeys(p.ImageReleases) {
		parts = append(parts, key, p.ImageReleases[key])
	}
	for _, name := range spec.SortedKeys(p.AddonVersions) {
		parts = append(parts, name, p.AddonVersions[name].Latest[p.To], p.AddonVersions[name].Defaults[p.To])
	}
	return plan.Digest(parts...)
}
