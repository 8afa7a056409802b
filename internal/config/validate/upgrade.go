package validate

import (
	"regexp"
	"slices"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

// maxNodeGroups is well above EKS's default quota of 30.
const maxNodeGroups = 100

var (
	addonVersion    = regexp.MustCompile(`^(default|latest|v?[0-9]+\.[0-9]+\.[0-9]+[0-9A-Za-z.+-]{0,80})$`)
	waiver          = regexp.MustCompile(`^[a-z0-9-]{1,40}:.{1,600}$`)
	templateVersion = regexp.MustCompile(`^[1-9][0-9]{0,8}$`)
)

const (
	anAddonVersion   = "default, latest or an exact version such as v1.19.2-eksbuild.1"
	aTemplateVersion = "a launch template version number, such as 7"
)

func checkUpgradeInput(ps *strict.Problems, u api.UpgradeInput, encrypted bool) {
	checkClusterRef(ps, "cluster.", u.Cluster)
	if u.Version == 0 {
		ps.Add("version", "is missing; give the Kubernetes version to reach, such as \"1.34\", or current or next")
	}
	checkUpgradeOptions(ps, u.UpgradeOptions)
	if u.Rollout == nil { // A fleet's patch names each cluster's own minor, for which no chart version is needed.
		checkTargetVersions(ps, "", u.Releases, u.Version.Exact())
	}
	checkRequestContent(ps, "", u.UpgradeOptions, encrypted)
	checkWindows(ps, "windows", u.Windows)
	if u.Rollout != nil {
		optional(ps, "rollout.stage", u.Rollout.Stage, resourceName, aResourceName)
		checkOptionsUnder(ps, "rollout.", api.UpgradeOptions{Addons: u.Rollout.Addons})
		checkFreezes(ps, "rollout.freezes", u.Rollout.Freezes)
		checkImageReleases(ps, "rollout.imageReleases", u.Rollout.ImageReleases)
	}
	checkRunOptions(ps, u.RunOptions)
}

// Upgrade reports every mistake in an upgrade file itself, or in a fleet's upgrade block.
func Upgrade(u api.Upgrade) (ps strict.Problems) {
	checkFileHeader(&ps, u.APIVersion, u.Kind, api.UpgradeKind)
	checkUpgradeOptions(&ps, u.UpgradeOptions)
	checkWindows(&ps, "windows", u.Windows)
	return ps
}

func checkUpgradeOptions(ps *strict.Problems, o api.UpgradeOptions) {
	for _, name := range spec.SortedKeys(o.Addons) {
		choice := o.Addons[name]
		optional(ps, "addons."+name+".version", choice.Version, addonVersion, anAddonVersion)
		if choice.Skip && choice.Version != "" {
			ps.Add("addons."+name, "has both skip and version; keep one")
		}
	}
	for _, name := range spec.SortedKeys(o.NodeGroups) {
		choice := o.NodeGroups[name]
		optional(ps, "nodeGroups."+name+".launchTemplateVersion", choice.LaunchTemplateVersion, templateVersion,
			aTemplateVersion)
		if choice.Skip && choice != (api.NodeGroupChoice{Skip: true}) {
			ps.Add("nodeGroups."+name, "has skip, and also launchTemplateVersion, force or maxSurge; keep one")
		}
	}
	checkFreshness(ps, "nodeImages", o.NodeImages)
	checkFreshness(ps, "addonVersions", o.AddonVersions)
	checkUpgradeReleases(ps, o.Releases)
	checkStrategy(ps, o.UpgradeStrategy)
}

func checkFreshness(ps *strict.Problems, at string, f api.Freshness) {
	if f != "" && f != api.Latest {
		ps.Add(at, "is %.40q; give latest, or leave it out", f)
	}
}

// checkImageReleases checks a fleet's fixed releases, which become parts of SSM parameters' names.
func checkImageReleases(ps *strict.Problems, at string, releases api.ImageReleases) {
	for _, key := range spec.SortedKeys(releases) {
		if ami.KindOfKey(key).Stamp(releases[key]) == "" {
			ps.Add(at, "has %.40q for %.60q; give a release as a plan shows it", releases[key], key)
		}
	}
}

func checkStrategy(ps *strict.Problems, o api.UpgradeStrategy) {
	if o.NodeRolls != "" && !slices.Contains(o.NodeRolls.Values(), o.NodeRolls) {
		ps.Add("nodeRolls", "is %.40q; give every-hop or fewest", o.NodeRolls)
	}
	checkWaivers(ps, o.Waive)
	checkHealthChecks(ps, o.HealthChecks)
	checkSteady(ps, o.Steady)
	checkHooks(ps, o.Hooks)
	checkControllers(ps, o.Controllers)
	checkKarpenter(ps, o)
	if o.MaxParallelNodeGroups < 0 || o.MaxParallelNodeGroups > maxNodeGroups {
		ps.Add("maxParallelNodeGroups", "is %d; give a number from 1 to %d", o.MaxParallelNodeGroups, maxNodeGroups)
	}
}

func checkWaivers(ps *strict.Problems, waivers []string) {
	const most = 500
	if len(waivers) > most {
		ps.Add("waive", "has %d items; give at most %d", len(waivers), most)
		return
	}
	for _, w := range waivers {
		required(ps, "waive", w, waiver, "CHECK:OBJECT, as a finding gives it")
	}
}

func checkRollbackInput(ps *strict.Problems, r api.RollbackInput, encrypted bool) {
	checkClusterRef(ps, "cluster.", r.Cluster)
	if r.ReplaceAL2 || r.NodeRolls != "" || r.Soak != 0 || len(r.Hooks) > 0 {
		ps.Add("", "replaceAl2, nodeRolls, soak and hooks mean nothing to a rollback; leave them out")
	}
	if r.Patching != (api.Patching{}) {
		ps.Add("", "nodeImages, addonVersions and minImageAge mean nothing to a rollback; leave them out")
	}
	checkUpgradeOptions(ps, r.UpgradeOptions)
	checkRequestContent(ps, "", r.UpgradeOptions, encrypted)
	checkRunOptions(ps, r.RunOptions)
}

func checkOptionsUnder(ps *strict.Problems, prefix string, options api.UpgradeOptions) {
	var inner strict.Problems
	checkUpgradeOptions(&inner, options)
	addUnder(ps, prefix, inner)
}
