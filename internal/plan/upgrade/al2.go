package upgrade

import (
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func (u *planner) replacesAL2(group plan.Observed[api.NodeGroup]) bool {
	return u.ReplaceAL2 && IsAL2(group.Spec.AMIType) && u.Upgrade.To > LastAL2Version
}

// replacesEveryAL2Node reports whether the plan was asked to replace AL2 groups, and leaves no AL2 node of any kind.
func (u *planner) replacesEveryAL2Node() bool {
	replaced := map[string]bool{}
	for _, group := range u.state.NodeGroups {
		replaced[group.ID] = u.isLeaving(group)
	}
	for _, hop := range u.hops {
		for _, update := range hop.nodeGroups {
			// A launch template version that the user gave is assumed to have another image.
			if update.Replacement != nil ||
				update.TemplateVersion != "" && (update.CustomAMI || update.Kind == api.ResourceScalingGroup) {
				replaced[update.Name] = true
			}
		}
	}
	stays := func(n plan.Node) bool {
		rolled := func(g plan.ScalingGroup) bool { return replaced[g.Name] && slices.Contains(g.Instances, n.Instance) }
		return n.OSImage == "Amazon Linux 2" && n.Kind != plan.FargateNode && !n.Leaving && !replaced[n.Group] &&
			!slices.ContainsFunc(u.state.ScalingGroups, rolled)
	}
	// An apply replaces a group because its file says so, without the option.
	asked := u.ReplaceAL2 || slices.ContainsFunc(u.state.NodeGroups, func(g plan.Observed[api.NodeGroup]) bool {
		return u.isLeaving(g) && IsAL2(g.Spec.AMIType)
	})
	return asked && !slices.ContainsFunc(u.state.Nodes, stays) &&
		!slices.ContainsFunc(u.state.NodeGroups, func(g plan.Observed[api.NodeGroup]) bool {
			return IsAL2(g.Spec.AMIType) && !replaced[g.ID]
		})
}

// al2023For returns the AL2023 AMI type with the same architecture and accelerator.
func al2023For(group api.NodeGroup) types.AMITypes {
	neuron := slices.ContainsFunc(group.InstanceTypes, func(t string) bool {
		return strings.HasPrefix(t, "inf") || strings.HasPrefix(t, "trn")
	})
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

// al2023Replacement returns the same group on AL2023. Its name is the same each time it is planned.
func (u *planner) al2023Replacement(old plan.Observed[api.NodeGroup]) plan.NewNodeGroup {
	want := api.NodeGroup{Name: old.Spec.Name, NodeShape: api.NodeShape{AMIType: al2023For(old.Spec)}}
	group := ReplacementFor(want, old)
	group.Name = ReplacementName(want.Name, old.ID, want.AMIType)
	group.Tags = plan.OwnedTags(want.Name, group.Tags)
	if size := old.Tags[plan.DesiredSizeTag]; size != "" {
		group.Tags[plan.DesiredSizeTag] = size
	}
	if version := u.NodeGroups[old.ID].LaunchTemplateVersion; version != "" {
		group.LaunchTemplate.Version = version
	}
	return group
}

// isFailedReplacement reports whether a group is a failed replacement, which planAL2Replacement deletes and creates
// again.
func (u *planner) isFailedReplacement(group plan.Observed[api.NodeGroup]) bool {
	return group.Status == "CREATE_FAILED" && group.IsOwned() &&
		slices.ContainsFunc(u.state.NodeGroups, func(old plan.Observed[api.NodeGroup]) bool {
			return u.replacesAL2(old) && u.al2023Replacement(old).Name == group.ID
		})
}

// planAL2Replacement replaces a group in place of its first roll to a version that has no AL2 images.
func (u *planner) planAL2Replacement(group plan.Observed[api.NodeGroup], at api.Version, choice api.NodeGroupChoice) {
	resource := api.Resource{Kind: api.ResourceNodeGroup, Name: group.ID}
	successor := u.al2023Replacement(group)
	if u.state.HasUserData[group.ID] && choice.LaunchTemplateVersion == "" {
		u.Findingf(api.SeverityBlocker, CheckAMI, resource.String(),
			"make a launch template version that suits AL2023, and give --launch-template-version "+group.ID+"=N"+
				u.skipHint(group.ID, at),
			"its launch template has user data written for AL2, whose bootstrap script AL2023 lacks")
		return
	}
	if !KeepHopLimit(&successor, api.NodeGroup{}, group.Spec) {
		// The replacement stays in the plan, so that it runs if the blocker is waived.
		BlockRemoteAccess(u.Plan, group.ID, nil)
	}
	replacement := &plan.Replacement{
		New: successor,
		Old: plan.Retirement{Name: group.ID, Successor: successor.Name, Force: choice.Force, MaxSurge: choice.MaxSurge},
	}
	begun := false
	if existing := plan.FindObserved(u.state.NodeGroups, successor.Name); existing != nil {
		replacement.DeleteFailed = u.isFailedReplacement(*existing)
		begun = !replacement.DeleteFailed
	}

	for i := range u.hops {
		hop := &u.hops[i]
		update := plan.VersionUpdate{
			Resource: resource, From: at.String(), To: hop.Version.String(), Force: choice.Force,
		}
		if !begun {
			hop.recordLag(at)
			if !u.mustRoll(hop, at) {
				continue
			}
		}
		at = hop.Version
		u.replaced += plan.DesiredSize(group)
		if hop.Version <= LastAL2Version && !begun {
			u.setGroupImage(&update, group)
			hop.nodeGroups = append(hop.nodeGroups, nodeGroupRoll(update, group, choice.MaxSurge))
			hop.Expect.NodeGroups = append(hop.Expect.NodeGroups, group.ID)
			continue
		}
		created := plan.Observed[api.NodeGroup]{ID: successor.Name}
		created.Spec.AMIType, created.Spec.ScalingConfig = successor.AMIType, group.Spec.ScalingConfig
		created.Spec.UpdateConfig = successor.UpdateConfig
		if !begun {
			u.setGroupImage(&update, created)
			replacement.New.ReleaseVersion = update.Image.Release
		}
		update.Replacement = replacement
		update.TemplateVersion = choice.LaunchTemplateVersion
		update.FromTemplate = group.Spec.LaunchTemplate.Version
		hop.nodeGroups = append(hop.nodeGroups, nodeGroupReplacement(update, group.Spec.AMIType))
		if !begun { // Otherwise the new group is already in the state, and is planned on its own.
			u.planRolls(u.hops[i:], created, at, api.NodeGroupChoice{MaxSurge: choice.MaxSurge})
		}
		return
	}
}

func nodeGroupReplacement(update plan.VersionUpdate, oldAMIType types.AMITypes) draftUpdate {
	r := update.Replacement
	groups := []api.Deletion{{ResourceRef: guard.AWSRef(api.ResourceNodeGroup, r.Old.Name)}}
	if r.DeleteFailed {
		groups = append(groups, api.Deletion{ResourceRef: guard.AWSRef(api.ResourceNodeGroup, r.New.Name)})
	}
	return draftUpdate{
		VersionUpdate: update, kind: plan.ReplaceNodeGroup,
		deletes: plan.NewDeletes(groups, guard.Evictions), oneWay: true,
		fields: []api.FieldChange{{Path: "amiType", From: string(oldAMIType), To: string(r.New.AMIType)}},
	}
}
