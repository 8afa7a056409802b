package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// matchesName reports whether a name in the file refers to a resource, by its name in EKS or by its NameTag.
func matchesName(id, tagged, name string) bool { return id == name || tagged == name }

// nameMatches classifies the node groups or profiles that share one name in the file.
type nameMatches[T any] struct {
	// current matches the file and needs no replacement. A replacement inherits its settings from base.
	current, base *Held[T]
	// superseded have been replaced, and failed are unusable.
	superseded, failed []Held[T]
}

func classifyMatches[T any](all []Held[T], belongs, fits func(Held[T]) bool) nameMatches[T] {
	var matches nameMatches[T]
	for _, existing := range slices.SortedStableFunc(slices.Values(all), func(x, y Held[T]) int { return y.CreatedAt.Compare(x.CreatedAt) }) {
		switch {
		case !belongs(existing), existing.Status == StatusDeleting:
			continue
		case !existing.Usable():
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
func planDeleteFailed[T any](a *applyPlanner, resourceKind Part, failed []Held[T]) {
	for _, existing := range failed {
		resource := Resource{Part: resourceKind, Name: existing.ID}
		if !existing.Ours() {
			a.Findingf(Blocker, "failed-resource", resource.String(), "delete it", "it is %s, and eksflow did not make it: %s", existing.Status, text.JoinFirst(existing.Issues, 3))
			continue
		}
		change := Change{Title: fmt.Sprintf("Delete %s, which is %s", resource, existing.Status)}
		a.Add(DeleteAction(DeleteFailed, Removal{Resource: resource, Preserve: resourceKind == AddonPart}, change, string(resourceKind)))
	}
}

// immutableDiff lists the changes that need a new node group.
func immutableDiff(want, have spec.NodeGroup) []Field {
	template := want.LaunchTemplate
	template.Version = ""
	have.DiskSize = DiskSizeOf(have)
	return append(Diff(want.NodeShape, have.NodeShape), PrefixFields("launchTemplate", Diff(template, have.LaunchTemplate))...)
}

func (a *applyPlanner) planNodeGroups() {
	for _, want := range a.Spec.NodeGroups {
		matches := classifyMatches(a.live.Groups,
			func(g Held[spec.NodeGroup]) bool { return matchesName(g.ID, g.Spec.Name, want.Name) },
			func(g Held[spec.NodeGroup]) bool { return len(immutableDiff(want, g.Spec)) == 0 })
		planDeleteFailed(a, NodeGroupPart, matches.failed)
		pinned := want.Version != 0 && want.Version != a.target
		if pinned && (matches.current == nil || matches.current.Spec.Version != want.Version) {
			a.Findingf(Blocker, CheckSkew, "node group "+want.Name, "remove its version, so that it follows the cluster",
				"version can only hold an existing group where it is, and this one is not on %s", want.Version)
		}
		var successor string
		if matches.current == nil {
			successor = a.createGroup(want, matches.base)
		} else {
			successor = matches.current.ID
			a.changeGroup(want, *matches.current)
			a.choices.NodeGroups[successor] = spec.NodeGroupChoice{Skip: pinned, LaunchTemplateVersion: want.LaunchTemplate.Version}
		}
		for _, old := range slices.Concat(matches.superseded, matches.failed) {
			a.leaving = append(a.leaving, Resource{Part: NodeGroupPart, Name: old.ID})
		}
		for _, old := range matches.superseded {
			a.Add(a.retireAction(old, successor))
		}
	}
	for _, existing := range a.live.Groups {
		if !existing.Ours() || existing.Status == StatusDeleting || slices.ContainsFunc(a.Spec.NodeGroups, func(g spec.NodeGroup) bool { return matchesName(existing.ID, existing.Spec.Name, g.Name) }) {
			continue
		}
		if a.Prune {
			a.leaving = append(a.leaving, Resource{Part: NodeGroupPart, Name: existing.ID})
		}
		a.pruneOrList("node group "+existing.ID, a.retireAction(existing, ""))
	}
}

func (a *applyPlanner) retireAction(old Held[spec.NodeGroup], successor string) Action {
	r := Retirement{Name: old.ID, Successor: successor}
	// A Node does not say what its role is, so any node outside a managed group may share this one.
	if slices.ContainsFunc(a.live.Nodes, func(n Node) bool { return n.Group == "" }) ||
		slices.ContainsFunc(a.Spec.AwsAuth.MapRoles, func(m spec.Mapping) bool { return SamePrincipal(m.RoleARN, old.Spec.NodeRole) }) {
		r.KeepRole = spec.WithoutRolePath(old.Spec.NodeRole)
	}
	target := Resource{Part: NodeGroupPart, Name: old.ID}
	change := Change{Title: "Drain and delete " + target.String(), Disruptive: true, OneWay: true}
	if successor != "" {
		change.Title += ", now replaced by " + successor
	}
	return RetireNodeGroup.New(target, r, change).Deleting(a.deletesWithCascade(target, guard.Evictions))
}

func (a *applyPlanner) createGroup(want spec.NodeGroup, base *Held[spec.NodeGroup]) string {
	group := NewGroup{NodeGroup: want}
	change := Change{Title: "Create node group " + want.Name}
	fields := Diff(want, spec.NodeGroup{Name: want.Name})
	if base != nil {
		group = ReplacementFor(want, *base)
		change.Title = fmt.Sprintf("Create node group %s to replace %s", group.Name, base.ID)
		fields = append(immutableDiff(want, base.Spec), ConfigDiff(want.NodeConfig, base.Spec.NodeConfig)...)
		fields = slices.DeleteFunc(fields, func(f Field) bool {
			return f.Path == "scalingConfig.desiredSize" && !DesiredSizeEdited(want, base.Tags)
		})
	}
	group.Version = a.target
	group.Tags = OwnedTags(want.Name, group.Tags)
	if base != nil && !KeepHopLimit(&group, want, base.Spec) {
		BlockRemoteAccess(a.Plan, base.ID, a.Waive)
	}
	if size := want.ScalingConfig.DesiredSize; size != nil {
		group.Tags[SizeTag] = fmt.Sprint(*size)
	}
	if group.Subnets == nil {
		group.Subnets = a.finalSettings().ResourcesVpcConfig.SubnetIDs
	}
	if strings.HasPrefix(string(group.AMIType), "AL2_") && a.target > LastAL2Version {
		a.Findingf(Blocker, CheckAMI, "node group "+want.Name, "give an AL2023 or Bottlerocket amiType", "AMI type %s has no images after %s", group.AMIType, LastAL2Version)
	}
	a.Add(CreateNodeGroup.New(Resource{Part: NodeGroupPart, Name: group.Name}, group, change.With(fields, MaxFields)))
	return group.Name
}

func (a *applyPlanner) changeGroup(want spec.NodeGroup, existing Held[spec.NodeGroup]) {
	target := Resource{Part: NodeGroupPart, Name: existing.ID}
	config := want.NodeConfig
	have := existing.Spec.NodeConfig
	tags := maps.Clone(want.Tags)
	if !DesiredSizeEdited(want, existing.Tags) {
		config.ScalingConfig.DesiredSize = nil
	} else if size := *config.ScalingConfig.DesiredSize; existing.Tags[SizeTag] != "" || size != *WholeScaling(have.ScalingConfig).DesiredSize {
		tags = Overlay(tags, map[string]string{SizeTag: fmt.Sprint(size)})
	}
	if fields := ConfigDiff(config, have); len(fields) > 0 {
		// EKS ignores disruption budgets when it scales a group down.
		shrinks := *ConfigAfter(have, config).ScalingConfig.DesiredSize < *WholeScaling(have.ScalingConfig).DesiredSize
		evicts := slices.ContainsFunc(config.Taints, func(t spec.Taint) bool { return t.Effect == "NO_EXECUTE" && !slices.Contains(have.Taints, t) })
		change := Change{Title: "Configure " + target.String(), Disruptive: shrinks || evicts}.With(fields, MaxFields)
		action := ConfigureNodeGroup.New(target, spec.NodeGroup{Name: existing.ID, NodeConfig: config}, change)
		if shrinks { // EKS chooses which nodes to remove, so it may be any.
			action = action.Deleting(NewDeletes(a.live.Cascades[target]))
		}
		a.Add(action)
	}
	a.planTags(target, existing.ARN, tags, existing.Tags)
}

// hasNonFargateNodes reports whether the cluster has, or will have, nodes other than Fargate's.
func (a *applyPlanner) hasNonFargateNodes() bool {
	return len(a.Spec.NodeGroups) > 0 || ptr.Deref(a.finalSettings().ComputeConfig.Enabled, false) ||
		slices.ContainsFunc(a.live.Nodes, func(n Node) bool { return n.Kind != FargateNode }) ||
		slices.ContainsFunc(a.Spec.AwsAuth.MapRoles, func(m spec.Mapping) bool {
			return slices.Contains(m.Groups, "system:nodes") && !slices.Contains(m.Groups, "system:node-proxier")
		}) ||
		slices.ContainsFunc(a.Spec.AccessEntries, func(e spec.AccessEntry) bool { return e.Type.ForNodes() && e.Type != "FARGATE_LINUX" })
}
