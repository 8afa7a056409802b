package upgrade

import (
	"maps"
	"slices"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Request is the input for planning an upgrade or a rollback. A rollback has no Version.
type Request struct {
	Version api.Version `json:"version,omitempty"`
	// Relative is set if the target is current or next. Resolve then sets Version.
	Relative api.Target `json:"relative,omitempty"`
	api.UpgradeOptions
	// PinnedReleases has the releaseVersion that a cluster file gives a node group.
	PinnedReleases map[string]string `json:"pinnedReleases,omitempty"`
	// Shared are a fleet's add-on choices, which apply only to the add-ons that the cluster has.
	Shared map[string]api.AddonChoice `json:"shared,omitempty"`
	// OptionalReleases is set if a release or a NodePool need not exist, as in a fleet or an apply.
	OptionalReleases bool     `json:"optionalReleases,omitempty"`
	Progress         Progress `json:"progress,omitzero"`
}

// Progress is what a run has learned or been told so far. The run plans again before each hop.
type Progress struct {
	// Target is the minor that the run's first plan ended on.
	Target api.Version `json:"target,omitempty"`
	// Began is the control plane's version in the plan that was approved.
	Began api.Version `json:"began,omitempty"`
	// Unverified is set while the hop at the cluster's current version is unfinished.
	Unverified bool `json:"unverified,omitempty"`
	// AddonVersions are the versions that were available at approval. They override what EKS offers now.
	AddonVersions api.AddonVersions `json:"offers,omitempty"`
	// ImageReleases are likewise the releases of node images.
	ImageReleases api.ImageReleases `json:"imageReleases,omitempty"`
	// Skew, if set, is the largest kubelet skew that EKS has not refused.
	Skew    int            `json:"skew,omitempty"`
	Skipped []api.Resource `json:"skipped,omitempty"`
	Forced  []string       `json:"forced,omitempty"`
	Waived  []string       `json:"waived,omitempty"`
	// HoldSkipped is set once an operator has skipped a failed hold on NodePools.
	HoldSkipped bool `json:"holdSkipped,omitempty"`
	// DoneActions and SkippedActions have the IDs of the moves, hooks and pools' turns that are finished or skipped.
	DoneActions    []string `json:"doneActions,omitempty"`
	SkippedActions []string `json:"skippedActions,omitempty"`
}

// Fix records the versions that a plan has chosen, so that later plans keep them. What was fixed before stays.
//
//workflowcheck:ignore
func (p *Progress) Fix(chosen *api.UpgradePlan) {
	addons, images := api.AddonVersions{}, api.ImageReleases{}
	maps.Copy(addons, chosen.AddonVersions)
	maps.Copy(addons, p.AddonVersions)
	maps.Copy(images, chosen.ImageReleases)
	maps.Copy(images, p.ImageReleases)
	p.Target, p.AddonVersions, p.ImageReleases = chosen.To, addons, images
}

// ValidateTarget returns the problems with a target version: a downgrade, or a version that EKS does not support.
func ValidateTarget(target api.Version, state plan.State) (ps strict.Problems) {
	switch {
	case target < state.Version:
		ps.Add("version",
			"the cluster is on %s, so %s would be a downgrade; give %s or later, or see: eksflow rollback",
			state.Version, target, state.Version)
	case target > state.Version && !slices.Contains(state.Supported, target):
		var offered []string
		for _, v := range slices.Sorted(slices.Values(state.Supported)) {
			if v >= state.Version {
				offered = append(offered, v.String())
			}
		}
		ps.Add("version",
			"EKS does not support %s in this region; give one of: %s", target, text.JoinFirst(offered, 10))
	}
	return ps
}

// validateChoices returns the options that name unknown add-ons, groups or pools. It applies only to a run's first
// plan, since a named group may later be replaced.
func validateChoices(request Request, state plan.State) (ps strict.Problems) {
	if request.Progress.Began != 0 {
		return nil
	}
	ps = validatePoolChoices(request, state)
	addons := plan.IDs(state.Addons)
	groups := plan.IDs(state.NodeGroups)
	for _, name := range spec.SortedKeys(request.Addons) {
		if !slices.Contains(addons, name) {
			ps.Add("addons."+name, "the cluster has no such managed add-on; %s", strict.Suggest(name, addons))
		}
	}
	for _, group := range state.NodeGroups {
		if request.NodeGroups[group.ID].LaunchTemplateVersion != "" && group.Spec.LaunchTemplate.Version == "" {
			ps.Add("nodeGroups."+group.ID+".launchTemplateVersion",
				"the group was made without a launch template, and EKS cannot add one; leave this out")
		}
	}
	for _, group := range state.ScalingGroups {
		groups = append(groups, group.Name)
	}
	for _, name := range spec.SortedKeys(request.NodeGroups) {
		if !slices.Contains(groups, name) && !isSurgeOfReplacement(name, request.NodeGroups[name], state) {
			ps.Add("nodeGroups."+name,
				"the cluster has no such managed node group, "+
					"and an Auto Scaling group needs --roll-self-managed; %s", strict.Suggest(name, groups))
		}
	}
	return ps
}

// isSurgeOfReplacement reports whether a choice has only a surge, for a group that eksflow has since replaced.
func isSurgeOfReplacement(name string, choice api.NodeGroupChoice, state plan.State) bool {
	return choice.MaxSurge != 0 && choice == api.NodeGroupChoice{MaxSurge: choice.MaxSurge} &&
		slices.ContainsFunc(state.NodeGroups, func(g plan.Observed[api.NodeGroup]) bool { return g.Spec.Name == name })
}
