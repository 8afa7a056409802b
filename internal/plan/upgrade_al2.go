package plan

import (
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/spec"
)

func (u *upgrading) replacesAL2(group NodeGroup) bool {
	return u.ReplaceAL2 && group.onAL2() && u.Upgrade.To > lastAL2
}

// replacesEveryAL2Node is true if the plan was asked to replace AL2 groups, and leaves no AL2 node of any kind.
func (u *upgrading) replacesEveryAL2Node() bool {
	replaced := map[string]bool{}
	for _, group := range u.state.NodeGroups {
		replaced[group.Name] = group.leaving
	}
	for _, hop := range u.hops {
		for _, move := range hop.NodeGroups {
			// A launch template version that the user gave is taken to have another image.
			if move.Replacement != nil || move.TemplateVersion != "" && (move.CustomAMI || move.Part == ScalingGroupPart) {
				replaced[move.Name] = true
			}
		}
	}
	stays := func(n Node) bool {
		rolled := func(g ScalingGroup) bool { return replaced[g.Name] && slices.Contains(g.Instances, n.Instance) }
		return n.OSImage == "Amazon Linux 2" && n.Kind != FargateNode && !n.Leaving && !replaced[n.Group] &&
			!slices.ContainsFunc(u.state.ScalingGroups, rolled)
	}
	// An apply replaces a group by its file, and not by the option.
	asked := u.ReplaceAL2 || slices.ContainsFunc(u.state.NodeGroups, func(g NodeGroup) bool { return g.leaving && g.onAL2() })
	return asked && !slices.ContainsFunc(u.state.Nodes, stays) &&
		!slices.ContainsFunc(u.state.NodeGroups, func(g NodeGroup) bool { return g.onAL2() && !replaced[g.Name] })
}

// al2023For keeps the architecture and the accelerator.
func al2023For(group spec.NodeGroup) types.AMITypes {
	neuron := slices.ContainsFunc(group.InstanceTypes, func(t string) bool { return strings.HasPrefix(t, "inf") || strings.HasPrefix(t, "trn") })
	switch {
	case group.AMIType == types.AMITypesAl2Arm64:
		return types.AMITypesAl2023Arm64Standard
	case group.AMIType == types.AMITypesAl2X8664Gpu && neuron:
		return types.AMITypesAl2023X8664Neuron
	case group.AMIType == types.AMITypesAl2X8664Gpu:
		return types.AMITypesAl2023X8664Nvidia
	}
	return types.AMITypesAl2023X8664Standard
}

// successorOf is the same group on AL2023. Its name is the same whenever it is planned.
func (u *upgrading) successorOf(old NodeGroup) NewGroup {
	want := spec.NodeGroup{Name: old.Held.Spec.Name, NodeShape: spec.NodeShape{AMIType: al2023For(old.Held.Spec)}}
	group := replacementOf(want, old.Held)
	group.Name, group.Tags = successorName(want.Name, old.Name, want.AMIType), ownedAs(want.Name, group.Tags)
	if version := u.NodeGroups[old.Name].LaunchTemplateVersion; version != "" {
		group.LaunchTemplate.Version = version
	}
	return group
}

// isFailedSuccessor is true of a group that addReplacement deletes and makes again.
func (u *upgrading) isFailedSuccessor(group NodeGroup) bool {
	return group.Status == "CREATE_FAILED" && group.Held.Ours() &&
		slices.ContainsFunc(u.state.NodeGroups, func(old NodeGroup) bool { return u.replacesAL2(old) && u.successorOf(old).Name == group.Name })
}

// addReplacement lets the replacement stand in for the group's first roll past AL2's end.
func (u *upgrading) addReplacement(group NodeGroup, at spec.Version, choice spec.NodeGroupChoice) {
	resource, successor := Resource{Part: NodeGroupPart, Name: group.Name}, u.successorOf(group)
	if group.UserData && choice.LaunchTemplateVersion == "" {
		u.find(Blocker, checkAMI, resource.String(),
			"make a launch template version that suits AL2023, and give --launch-template-version "+group.Name+"=N"+u.orSkip(group.Name, at),
			"its launch template has user data written for AL2, whose bootstrap script AL2023 lacks")
		return
	}
	if !successor.keepHopLimit(spec.NodeGroup{}, group.Held.Spec) {
		u.blockRemoteAccess(group.Name, nil) // The replacement stays in the plan, so that a waiver has it made.
	}
	replacement := &Replacement{New: successor, Old: Retirement{Name: group.Name, Successor: successor.Name, Force: choice.Force}}
	begun := false
	if i := slices.IndexFunc(u.state.NodeGroups, func(g NodeGroup) bool { return g.Name == successor.Name }); i >= 0 {
		replacement.Discard = u.isFailedSuccessor(u.state.NodeGroups[i])
		begun = !replacement.Discard
	}

	for i := range u.hops {
		hop := &u.hops[i]
		move := Move{Resource: resource, From: at.String(), To: hop.Version.String(), Force: choice.Force}
		if !begun && !u.due(hop, at) {
			continue
		}
		at, u.replaced = hop.Version, u.replaced+group.DesiredSize
		if hop.Version <= lastAL2 && !begun {
			hop.NodeGroups, hop.Expect.NodeGroups = append(hop.NodeGroups, move), append(hop.Expect.NodeGroups, group.Name)
			continue
		}
		move.Replacement, move.TemplateVersion, move.FromTemplate = replacement, choice.LaunchTemplateVersion, group.TemplateVersion
		move.fields = []Field{{Path: "amiType", From: group.AMIType, To: string(successor.AMIType)}}
		hop.NodeGroups = append(hop.NodeGroups, move)
		if !begun { // Otherwise the successor is in the state, and has a route of its own.
			u.rollThrough(u.hops[i:], NodeGroup{Name: successor.Name, DesiredSize: group.DesiredSize}, at, spec.NodeGroupChoice{})
		}
		return
	}
}
