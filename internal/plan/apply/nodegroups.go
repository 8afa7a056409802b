package apply

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// entryOf returns a resource's entry in the file, or nil: the one with its name in EKS, or else with its NameTag. A
// file that was imported during a replacement has both.
func entryOf[T any](resource plan.Observed[T], entries []T, nameOf func(T) string) *T {
	for _, name := range []string{resource.ID, nameOf(resource.Spec)} {
		if i := slices.IndexFunc(entries, func(entry T) bool { return nameOf(entry) == name }); i >= 0 {
			return &entries[i]
		}
	}
	return nil
}

func (a *planner) entryOfGroup(group plan.Observed[api.NodeGroup]) *api.NodeGroup {
	return entryOf(group, a.Spec.NodeGroups, func(g api.NodeGroup) string { return g.Name })
}

// nameMatches classifies the node groups or profiles that share one name in the file.
type nameMatches[T any] struct {
	// current matches the file and needs no replacement. A replacement inherits its settings from base.
	current, base *plan.Observed[T]
	// superseded have been replaced, and failed are unusable.
	superseded, failed []plan.Observed[T]
}

func classifyMatches[T any](all []plan.Observed[T], belongs, fits func(plan.Observed[T]) bool) nameMatches[T] {
	var matches nameMatches[T]
	for _, existing := range slices.SortedStableFunc(slices.Values(all), func(x, y plan.Observed[T]) int {
		return y.CreatedAt.Compare(x.CreatedAt)
	}) {
		switch {
		case !belongs(existing), existing.Status == plan.StatusDeleting:
			continue
		case !existing.IsUsable():
			matches.failed = append(matches.failed, existing)
			continue
		case matches.current == nil && fits(existing):
			matches.current = &existing
		default:
			matches.superseded = append(matches.superseded, existing)
		}
		matches.base = cmp.Or(matches.base, &existing)
	}
	return matches
}

// planDeleteFailed deletes the failed resources that eksflow created, and adds a blocker for any other.
func planDeleteFailed[T any](a *planner, resourceKind api.ResourceKind, failed []plan.Observed[T]) {
	for _, existing := range failed {
		resource := api.Resource{Kind: resourceKind, Name: existing.ID}
		if !existing.IsOwned() {
			a.Findingf(api.SeverityBlocker, "failed-resource", resource.String(), "delete it",
				"it is %s, and eksflow did not make it: %s", existing.Status, text.JoinFirst(existing.Issues, 3))
			continue
		}
		change := api.Change{Title: fmt.Sprintf("Delete %s, which is %s", resource, existing.Status)}
		a.Add(plan.DeleteAction(plan.DeleteFailed,
			plan.DeleteIntent{Resource: resource, Preserve: resourceKind == api.ResourceAddon}, change,
			string(resourceKind)))
	}
}

// immutableDiff lists the changes that need a new node group.
func immutableDiff(want, have api.NodeGroup) []api.FieldChange {
	template := want.LaunchTemplate
	template.Version = ""
	have.DiskSize = upgrade.DiskSizeOf(have)
	return append(plan.Diff(want.NodeShape, have.NodeShape),
		plan.PrefixFields("launchTemplate", plan.Diff(template, have.LaunchTemplate))...)
}

func (a *planner) planNodeGroups() {
	a.Actions = append(a.Actions, plan.RestoreActions(a.live.NodeGroups)...)
	for i, want := range a.Spec.NodeGroups {
		surge := want.MaxSurge
		want.MaxSurge = 0 // It says how to change the group, and is no part of it.
		matches := classifyMatches(a.live.NodeGroups,
			func(g plan.Observed[api.NodeGroup]) bool { return a.entryOfGroup(g) == &a.Spec.NodeGroups[i] },
			func(g plan.Observed[api.NodeGroup]) bool { return len(immutableDiff(want, g.Spec)) == 0 })
		planDeleteFailed(a, api.ResourceNodeGroup, matches.failed)
		pinned := want.Version != 0 && want.Version != a.target
		if pinned && (matches.current == nil || matches.current.Spec.Version != want.Version) {
			a.Findingf(api.SeverityBlocker, plan.CheckSkew, "node group "+want.Name,
				"remove its version, so that it follows the cluster",
				"version can only hold an existing group where it is, and this one is not on %s", want.Version)
		}
		a.checkRelease(want, matches.current, pinned)
		var successor string
		if matches.current == nil {
			successor = a.createGroup(want, matches.base)
		} else {
			successor = matches.current.ID
			size := want.ScalingConfig.DesiredSize
			if len(matches.superseded) > 0 && size != nil && int(*size) < plan.DesiredSize(*matches.current) {
				want.ScalingConfig.DesiredSize = nil // It must first take the old group's pods.
			}
			a.changeGroup(want, *matches.current)
			a.pinnedReleases[successor] = want.ReleaseVersion
			a.choices.NodeGroups[successor] = api.NodeGroupChoice{
				Skip: pinned, LaunchTemplateVersion: want.LaunchTemplate.Version, MaxSurge: surge,
			}
		}
		for _, old := range slices.Concat(matches.superseded, matches.failed) {
			a.leaving = append(a.leaving, api.Resource{Kind: api.ResourceNodeGroup, Name: old.ID})
		}
		for _, old := range matches.superseded {
			a.Add(a.retireAction(old, successor, surge))
			if surge != 0 { // An upgrade of several hops may roll it first.
				a.choices.NodeGroups[old.ID] = api.NodeGroupChoice{MaxSurge: surge}
			}
		}
	}
	for _, existing := range a.live.NodeGroups {
		if !existing.IsOwned() || a.entryOfGroup(existing) != nil {
			continue
		}
		if a.Prune {
			a.leaving = append(a.leaving, api.Resource{Kind: api.ResourceNodeGroup, Name: existing.ID})
		}
		a.pruneOrList("node group "+existing.ID, a.retireAction(existing, "", 0))
	}
}

// checkRelease blocks a releaseVersion that does not suit the group as it will be. held is set if the file keeps the
// group on an older minor.
func (a *planner) checkRelease(want api.NodeGroup, existing *plan.Observed[api.NodeGroup], held bool) {
	if want.ReleaseVersion == "" {
		return
	}
	amiType := want.AMIType
	if existing != nil {
		amiType = existing.Spec.AMIType
	}
	fault := validate.ReleaseFault(want.ReleaseVersion, amiType, cmp.Or(want.Version, a.target))
	if fault == "" && held && existing != nil && existing.Spec.ReleaseVersion != want.ReleaseVersion {
		fault = "cannot change while version holds the group back; give " + existing.Spec.ReleaseVersion +
			", or remove one of the two"
	}
	if fault != "" {
		cause, fix, _ := strings.Cut(fault, "; ")
		a.Findingf(api.SeverityBlocker, upgrade.CheckImage, "node group "+want.Name, fix,
			"its releaseVersion %s", cause)
	}
}

// retireAction drains and deletes a group. surge is the one that the file gives it, if any.
func (a *planner) retireAction(old plan.Observed[api.NodeGroup], successor string, surge api.Surge) api.Action {
	r := plan.Retirement{Name: old.ID, Successor: successor, MaxSurge: cmp.Or(surge, a.MaxSurge)}
	// A Node does not say what its role is, so any node outside a managed group may share this one.
	if slices.ContainsFunc(a.live.Nodes, func(n plan.Node) bool { return n.Group == "" }) ||
		slices.ContainsFunc(a.Spec.AwsAuth.MapRoles, func(m api.AwsAuthMapping) bool {
			return plan.SamePrincipal(m.RoleARN, old.Spec.NodeRole)
		}) {
		r.KeepRole = spec.WithoutRolePath(old.Spec.NodeRole)
	}
	target := api.Resource{Kind: api.ResourceNodeGroup, Name: old.ID}
	change := api.Change{Title: "Drain and delete " + target.String(), Disruptive: true, OneWay: true}
	if successor != "" {
		change.Title += ", now replaced by " + successor
	}
	return plan.WithDeletes(plan.RetireNodeGroup.New(target, r, change), a.deletesWithCascade(target, guard.Evictions))
}

func (a *planner) createGroup(want api.NodeGroup, base *plan.Observed[api.NodeGroup]) string {
	group := plan.NewNodeGroup{NodeGroup: want}
	change := api.Change{Title: "Create node group " + want.Name}
	fields := plan.Diff(want, api.NodeGroup{Name: want.Name})
	resizeLater := false
	if base != nil {
		group = upgrade.ReplacementFor(want, *base)
		change.Title = fmt.Sprintf("Create node group %s to replace %s", group.Name, base.ID)
		fields = append(immutableDiff(want, base.Spec), plan.ConfigDiff(want.NodeConfig, base.Spec.NodeConfig)...)
		resizeLater = a.resizesAfterReplacement(want, group, *base)
		fields = slices.DeleteFunc(fields, func(f api.FieldChange) bool {
			return f.Path == "scalingConfig.desiredSize" && (resizeLater || !upgrade.DesiredSizeEdited(want, base.Tags))
		})
	}
	group.Version = a.target
	group.Tags = plan.OwnedTags(want.Name, group.Tags)
	if base != nil && !upgrade.KeepHopLimit(&group, want, base.Spec) {
		upgrade.BlockRemoteAccess(a.Plan, base.ID, a.Waive)
	}
	if size := want.ScalingConfig.DesiredSize; size != nil && !resizeLater {
		group.Tags[plan.DesiredSizeTag] = fmt.Sprint(*size)
	}
	if group.Subnets == nil {
		group.Subnets = a.finalSettings().ResourcesVpcConfig.SubnetIDs
	}
	if upgrade.IsAL2(group.AMIType) && a.target > upgrade.LastAL2Version {
		a.Findingf(api.SeverityBlocker, upgrade.CheckAMI, "node group "+want.Name,
			"give an AL2023 or Bottlerocket amiType",
			"AMI type %s has no images after %s", group.AMIType, upgrade.LastAL2Version)
	}
	a.Add(plan.CreateNodeGroup.New(api.Resource{Kind: api.ResourceNodeGroup, Name: group.Name}, group,
		plan.WithFields(change, fields, plan.MaxFields)))
	return group.Name
}

func (a *planner) changeGroup(want api.NodeGroup, existing plan.Observed[api.NodeGroup]) {
	target := api.Resource{Kind: api.ResourceNodeGroup, Name: existing.ID}
	config := want.NodeConfig
	have := existing.Spec.NodeConfig
	resize := a.planResize(want, existing)
	config.ScalingConfig.DesiredSize = resize.size
	if fields := plan.ConfigDiff(config, have); len(fields) > 0 {
		// EKS ignores disruption budgets when it scales a group down.
		after := plan.ConfigAfter(have, config).ScalingConfig
		shrinks := *after.DesiredSize < *plan.ScalingWithDefaults(have.ScalingConfig).DesiredSize
		evicts := slices.ContainsFunc(config.Taints, func(t api.Taint) bool {
			return t.Effect == "NO_EXECUTE" && !slices.Contains(have.Taints, t)
		})
		change := plan.WithFields(api.Change{Title: "Configure " + target.String(), Disruptive: shrinks || evicts},
			fields, plan.MaxFields)
		intent := api.NodeGroup{Name: existing.ID, NodeConfig: config, Tags: resize.tagsBefore}
		action := plan.ConfigureNodeGroup.New(target, intent, change)
		if shrinks { // EKS chooses which nodes to remove, so it may be any.
			action = plan.WithDeletes(action, plan.NewDeletes(a.live.Cascades[target]))
		}
		a.Add(action)
	}
	a.planTags(target, existing.ARN, resize.tagsAfter, existing.Tags)
}

// hasNonFargateNodes reports whether the cluster has, or will have, nodes other than Fargate's.
func (a *planner) hasNonFargateNodes() bool {
	return len(a.Spec.NodeGroups) > 0 || ptr.Deref(a.finalSettings().ComputeConfig.Enabled, false) ||
		slices.ContainsFunc(a.live.Nodes, func(n plan.Node) bool { return n.Kind != plan.FargateNode }) ||
		slices.ContainsFunc(a.Spec.AwsAuth.MapRoles, func(m api.AwsAuthMapping) bool {
			return slices.Contains(m.Groups, "system:nodes") && !slices.Contains(m.Groups, "system:node-proxier")
		}) ||
		slices.ContainsFunc(a.Spec.AccessEntries, func(e api.AccessEntry) bool {
			return e.Type.ForNodes() && e.Type != "FARGATE_LINUX"
		})
}
