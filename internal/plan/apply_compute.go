package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// NewGroup is a node group to create, under its name in EKS.
type NewGroup struct {
	spec.NodeGroup
	// Replaces is the group whose size it starts at.
	Replaces string `json:"replaces,omitempty"`
	// HopLimit, if set, is the metadata hop limit that it gets by a launch template, unless its own sets one.
	HopLimit int32 `json:"metadataHopLimit,omitempty"`
}

// Retirement drains a node group within budgets, and then deletes it.
type Retirement struct {
	Name string `json:"name"`
	// Successor must be Ready first.
	Successor string `json:"successor,omitempty"`
	// KeepRole is set where other nodes may share its role, whose mapping EKS would take with the group.
	KeepRole string `json:"keepRole,omitempty"`
	// Force deletes it even if budgets keep pods on it.
	Force bool `json:"force,omitempty"`
}

// named is true if a file's name means the thing with this name in EKS and this one in its tag.
func named(id, tagged, name string) bool { return id == name || tagged == name }

// lineage sorts the groups or profiles that go by one name in the file.
type lineage[T any] struct {
	// current needs no replacing, and base is the one whose settings a replacement inherits.
	current, base *Held[T]
	// others are superseded, and failed never came up.
	others, failed []Held[T]
}

func lineageOf[T any](all []Held[T], belongs, fits func(Held[T]) bool) lineage[T] {
	var l lineage[T]
	for _, held := range slices.SortedStableFunc(slices.Values(all), func(x, y Held[T]) int { return y.CreatedAt.Compare(x.CreatedAt) }) {
		switch {
		case !belongs(held), held.Status == statusDeleting:
			continue
		case !held.Usable():
			l.failed = append(l.failed, held)
			continue
		case l.current == nil && fits(held):
			l.current = &held
		default:
			l.others = append(l.others, held)
		}
		l.base = cmp.Or(l.base, &held)
	}
	return l
}

// successorName is new for every replacement, and the same whenever that one is planned.
func successorName(name, old string, shape any) string {
	return fmt.Sprintf("%.56s-%.6s", name, digestOf(old, show(spec.Reshape[any](shape))))
}

func ownedAs(name string, tags map[string]string) map[string]string {
	owned := map[string]string{OwnedTag: "true", NameTag: name}
	for key, value := range tags {
		if !spec.ReservedTag(key) {
			owned[key] = value
		}
	}
	return owned
}

func discard[T any](a *applying, part Part, failed []Held[T]) {
	for _, held := range failed {
		resource := Resource{Part: part, Name: held.ID}
		if !held.Ours() {
			a.find(Blocker, "failed-resource", resource.String(), "delete it", "it is %s, and eksflow did not make it: %s", held.Status, text.Some(held.Issues, 3))
			continue
		}
		change := Change{Title: fmt.Sprintf("Delete %s, which is %s", resource, held.Status)}
		a.add(removal(DeleteFailed, Removal{Resource: resource, Preserve: part == AddonPart}, change, string(part)))
	}
}

// shapeDiff is what only a new group could have.
func shapeDiff(want, have spec.NodeGroup) []Field {
	template := want.LaunchTemplate
	template.Version, have.DiskSize = "", diskSizeOf(have)
	return append(Diff(want.NodeShape, have.NodeShape), under("launchTemplate", Diff(template, have.LaunchTemplate))...)
}

func (a *applying) planGroups() {
	for _, want := range a.Spec.NodeGroups {
		l := lineageOf(a.live.Groups,
			func(g Held[spec.NodeGroup]) bool { return named(g.ID, g.Spec.Name, want.Name) },
			func(g Held[spec.NodeGroup]) bool { return len(shapeDiff(want, g.Spec)) == 0 })
		discard(a, NodeGroupPart, l.failed)
		held := want.Version != 0 && want.Version != a.target
		if held && (l.current == nil || l.current.Spec.Version != want.Version) {
			a.find(Blocker, CheckSkew, "node group "+want.Name, "remove its version, so that it follows the cluster",
				"version can only hold an existing group where it is, and this one is not on %s", want.Version)
		}
		var successor string
		if l.current == nil {
			successor = a.createGroup(want, l.base)
		} else {
			successor = l.current.ID
			a.changeGroup(want, *l.current)
			a.choices.NodeGroups[successor] = spec.NodeGroupChoice{Skip: held, LaunchTemplateVersion: want.LaunchTemplate.Version}
		}
		for _, old := range slices.Concat(l.others, l.failed) {
			a.leaving = append(a.leaving, old.ID)
		}
		for _, old := range l.others {
			a.add(a.retirement(old, successor))
		}
	}
	for _, held := range a.live.Groups {
		if !held.Ours() || held.Status == statusDeleting || slices.ContainsFunc(a.Spec.NodeGroups, func(g spec.NodeGroup) bool { return named(held.ID, held.Spec.Name, g.Name) }) {
			continue
		}
		if a.Prune {
			a.leaving = append(a.leaving, held.ID)
		}
		a.drop("node group "+held.ID, a.retirement(held, ""))
	}
}

func (a *applying) retirement(old Held[spec.NodeGroup], successor string) Action {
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
	return RetireNodeGroup.New(target, r, change).Deleting(a.withCascade(target, guard.Evictions))
}

// stable leaves out the role, which depends on the nodes that happen to run.
func (r Retirement) stable() any {
	r.KeepRole = ""
	return r
}

// sizeEdited is false while the file gives the desiredSize that it gave before.
func sizeEdited(want spec.NodeGroup, tags map[string]string) bool {
	return want.ScalingConfig.DesiredSize != nil && tags[SizeTag] != fmt.Sprint(*want.ScalingConfig.DesiredSize)
}

func (a *applying) createGroup(want spec.NodeGroup, base *Held[spec.NodeGroup]) string {
	group := NewGroup{NodeGroup: want}
	change, fields := Change{Title: "Create node group " + want.Name}, Diff(want, spec.NodeGroup{Name: want.Name})
	if base != nil {
		group = replacementOf(want, *base)
		change.Title, fields = fmt.Sprintf("Create node group %s to replace %s", group.Name, base.ID), append(shapeDiff(want, base.Spec), ConfigDiff(want.NodeConfig, base.Spec.NodeConfig)...)
		fields = slices.DeleteFunc(fields, func(f Field) bool { return f.Path == "scalingConfig.desiredSize" && !sizeEdited(want, base.Tags) })
	}
	group.Version, group.Tags = a.target, ownedAs(want.Name, group.Tags)
	if base != nil && !group.keepHopLimit(want, base.Spec) {
		a.blockRemoteAccess(base.ID, a.Waive)
	}
	if size := want.ScalingConfig.DesiredSize; size != nil {
		group.Tags[SizeTag] = fmt.Sprint(*size)
	}
	if group.Subnets == nil {
		group.Subnets = a.settings().ResourcesVpcConfig.SubnetIDs
	}
	if strings.HasPrefix(string(group.AMIType), "AL2_") && a.target > lastAL2 {
		a.find(Blocker, checkAMI, "node group "+want.Name, "give an AL2023 or Bottlerocket amiType", "AMI type %s has no images after %s", group.AMIType, lastAL2)
	}
	a.add(CreateNodeGroup.New(Resource{Part: NodeGroupPart, Name: group.Name}, group, change.With(fields, maxFields)))
	return group.Name
}

// replacementOf keeps whatever the file leaves out as the old group has it.
func replacementOf(want spec.NodeGroup, old Held[spec.NodeGroup]) NewGroup {
	group := NewGroup{NodeGroup: Overlay(old.Spec, want), Replaces: old.ID}
	group.NodeConfig = ConfigAfter(old.Spec.NodeConfig, want.NodeConfig)
	if group.ScalingConfig.DesiredSize = nil; sizeEdited(want, old.Tags) {
		group.ScalingConfig.DesiredSize = want.ScalingConfig.DesiredSize
	}
	if want.LaunchTemplate != (spec.LaunchTemplate{}) {
		if len(Diff(spec.LaunchTemplate{ID: want.LaunchTemplate.ID, Name: want.LaunchTemplate.Name}, old.Spec.LaunchTemplate)) > 0 {
			group.LaunchTemplate = want.LaunchTemplate
		}
		group.DiskSize, group.RemoteAccess = nil, want.RemoteAccess
	}
	if group.LaunchTemplate.ID != "" {
		group.LaunchTemplate.Name = "" // EKS returns both, and refuses both.
	}
	group.Name = successorName(want.Name, old.ID, []any{group.NodeShape, group.LaunchTemplate})
	return group
}

// ConfigAfter is a group's configuration once want is applied, with its size kept within the new limits.
func ConfigAfter(have, want spec.NodeConfig) spec.NodeConfig {
	if want.UpdateConfig.MaxUnavailable != nil || want.UpdateConfig.MaxUnavailablePercentage != nil {
		have.UpdateConfig.MaxUnavailable, have.UpdateConfig.MaxUnavailablePercentage = nil, nil
	}
	end := Overlay(have, want)
	end.ScalingConfig = WholeScaling(end.ScalingConfig)
	return end
}

// WholeScaling fills in the sizes that are left out, and keeps the desired one within the limits.
func WholeScaling(s spec.Scaling) spec.Scaling {
	desired := *cmp.Or(s.DesiredSize, s.MinSize, new(int32(2)))
	most := *cmp.Or(s.MaxSize, new(max(desired, 1)))
	least := *cmp.Or(s.MinSize, new(min(desired, most, 1)))
	return spec.Scaling{MinSize: &least, MaxSize: new(max(most, least)), DesiredSize: new(max(min(desired, most), least))}
}

// ConfigDiff is what applying want would change.
func ConfigDiff(want, have spec.NodeConfig) []Field { return Diff(ConfigAfter(have, want), have) }

func (a *applying) changeGroup(want spec.NodeGroup, held Held[spec.NodeGroup]) {
	target := Resource{Part: NodeGroupPart, Name: held.ID}
	config, have, tags := want.NodeConfig, held.Spec.NodeConfig, maps.Clone(want.Tags)
	if !sizeEdited(want, held.Tags) {
		config.ScalingConfig.DesiredSize = nil
	} else if size := *config.ScalingConfig.DesiredSize; held.Tags[SizeTag] != "" || size != *WholeScaling(have.ScalingConfig).DesiredSize {
		tags = Overlay(tags, map[string]string{SizeTag: fmt.Sprint(size)})
	}
	if fields := ConfigDiff(config, have); len(fields) > 0 {
		// EKS ignores disruption budgets when it scales a group down.
		shrinks := *ConfigAfter(have, config).ScalingConfig.DesiredSize < *WholeScaling(have.ScalingConfig).DesiredSize
		evicts := slices.ContainsFunc(config.Taints, func(t spec.Taint) bool { return t.Effect == "NO_EXECUTE" && !slices.Contains(have.Taints, t) })
		change := Change{Title: "Configure " + target.String(), Disruptive: shrinks || evicts}.With(fields, maxFields)
		action := ConfigureNodeGroup.New(target, spec.NodeGroup{Name: held.ID, NodeConfig: config}, change)
		if shrinks { // EKS chooses which nodes go, so it may be any.
			action = action.Deleting(NewDeletes(a.live.Cascades[target]))
		}
		a.add(action)
	}
	a.tag(target, held.ARN, tags, held.Tags)
}

// hasMachines is true if the cluster has, or is to have, nodes other than Fargate's.
func (a *applying) hasMachines() bool {
	return len(a.Spec.NodeGroups) > 0 || on(a.settings().ComputeConfig.Enabled, false) ||
		slices.ContainsFunc(a.live.Nodes, func(n Node) bool { return n.Kind != FargateNode }) ||
		slices.ContainsFunc(a.Spec.AwsAuth.MapRoles, func(m spec.Mapping) bool {
			return slices.Contains(m.Groups, "system:nodes") && !slices.Contains(m.Groups, "system:node-proxier")
		}) ||
		slices.ContainsFunc(a.Spec.AccessEntries, func(e spec.AccessEntry) bool { return e.Type.ForNodes() && e.Type != "FARGATE_LINUX" })
}
