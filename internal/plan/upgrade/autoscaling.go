package upgrade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

func scalingGroupNodes(s plan.State, group plan.ScalingGroup) []plan.Node {
	return s.NodesWhere(func(n plan.Node) bool {
		return n.Kind == plan.SelfManagedNode && slices.Contains(group.Instances, n.Instance)
	})
}

// scalingGroupVersionRange returns the oldest and newest version among a group's nodes, if it has any,
// and the image of its next node.
func scalingGroupVersionRange(
	s plan.State, group plan.ScalingGroup, fallback api.Version,
) (oldest, newest api.Version) {
	nodes := scalingGroupNodes(s, group)
	if group.Image.Version != 0 {
		nodes = append(nodes, plan.Node{Kubelet: group.Image.Version})
	}
	return versionRange(nodes, fallback)
}

// checkEmptyScalingGroups warns of the groups at size zero that the request does not allow rolling.
func (u *planner) checkEmptyScalingGroups() {
	for _, group := range u.state.EmptyScalingGroups {
		u.warnEmptyGroup(group, "give --roll-self-managed, or change its launch template yourself")
	}
}

// warnEmptyGroup warns of a group with no nodes whose next node may not be on the target version.
func (u *planner) warnEmptyGroup(group plan.ScalingGroup, fix string) {
	object := api.Resource{Kind: api.ResourceScalingGroup, Name: group.Name}.String()
	switch at := group.Image.Version; {
	case at != 0 && at != u.Upgrade.To:
		u.Findingf(api.SeverityWarning, CheckAMI, object, fix, "it has no node now, and its next one would run %s", at)
	case at == 0 && u.Upgrade.From != u.Upgrade.To:
		u.Findingf(api.SeverityWarning, CheckAMI, object, fix,
			"it has no node now, and keeps an image whose version eksflow cannot tell")
	}
}

// checkEmptyGroup reports whether a group with no nodes needs a new launch template version, or has a roll to finish. A
// group that is left behind gets only a warning, since no workload depends on it now.
func (u *planner) checkEmptyGroup(group plan.ScalingGroup) bool {
	choice := u.choiceFor(api.Resource{Kind: api.ResourceScalingGroup, Name: group.Name})
	switch {
	case choice.Skip:
		u.warnEmptyGroup(group, "do not skip it")
	case group.UnsupportedReason != "":
		u.warnEmptyGroup(group, "change its image yourself")
	case choice.LaunchTemplateVersion != "":
		return choice.LaunchTemplateVersion != group.TemplateVersion || group.RollInterrupted
	case group.Image.Parameter == "", isAL2Image(group.Image) && u.Upgrade.To > LastAL2Version:
		u.warnEmptyGroup(group, u.launchTemplateHint(group))
	default:
		return true
	}
	return false
}

func isAL2Image(i ami.Image) bool {
	return strings.Contains(i.Parameter, "/amazon-linux-2/") || strings.Contains(i.Parameter, "/amazon-linux-2-")
}

func (u *planner) launchTemplateHint(group plan.ScalingGroup) string {
	const fix = "make a launch template version with a %s image and give --launch-template-version %s=N, " +
		"or skip it with --skip-node-group %[2]s"
	return u.FlagOrFile(fmt.Sprintf(fix, u.Upgrade.To, text.ShellQuote(group.Name)),
		"upgrade with eksflow upgrade, which takes a launch template version for it")
}

// scalingGroupUpdate returns a group's update without From and To. If the group cannot be rolled, it adds a finding and
// returns nil.
func (u *planner) scalingGroupUpdate(group plan.ScalingGroup, at api.Version, version string) *plan.VersionUpdate {
	resource := api.Resource{Kind: api.ResourceScalingGroup, Name: group.Name}
	target := u.Upgrade.To
	choice := u.choiceFor(resource)
	update := &plan.VersionUpdate{
		Resource: resource, Force: choice.Force, MaxSurge: choice.MaxSurge, FromTemplate: group.TemplateVersion,
		TemplateVersion: version,
	}
	templateHint := u.launchTemplateHint(group)
	switch {
	case choice.Skip:
		u.reportSkew(resource.String(), at, "it is skipped", "do not skip it")
	case at == target && (update.TemplateVersion == "" || u.isPatch()):
		return update
	case group.UnsupportedReason != "":
		u.Findingf(api.SeverityBlocker, CheckAMI, resource.String(),
			"roll it yourself, and skip it with --skip-node-group "+text.ShellQuote(group.Name), "%s",
			group.UnsupportedReason)
	case update.TemplateVersion != "" && target-at > maxSkew && len(group.Instances) > 0:
		u.reportSkew(resource.String(), at, "its image changes only at the last hop", "roll it on the way")
	case update.TemplateVersion != "":
		return update
	case group.Image.Parameter == "":
		u.Findingf(api.SeverityBlocker, CheckAMI, resource.String(), templateHint,
			"its image %s is not one of EKS's", group.Image.Name)
	case isAL2Image(group.Image):
		if target <= LastAL2Version {
			return update
		}
		u.Findingf(api.SeverityBlocker, CheckAMI, resource.String(), templateHint,
			"it runs AL2, which has no images after %s, and AL2023 needs other user data", LastAL2Version)
	default:
		return update
	}
	return nil
}

func (u *planner) planScalingGroup(group plan.ScalingGroup) {
	nodes := scalingGroupNodes(u.state, group)
	if len(nodes) == 0 && !u.checkEmptyGroup(group) {
		return
	}
	at, _ := scalingGroupVersionRange(u.state, group, u.Upgrade.To)
	version := u.givenTemplateVersion(group)
	if !u.checkScalingGroupPatch(group, at, version != "") {
		return
	}
	template := u.scalingGroupUpdate(group, at, version)
	if template == nil {
		return
	}
	unfinished := group.RollInterrupted || len(nodes) == 0 && template.TemplateVersion != ""
	unfinished = at == u.Upgrade.To && u.needsSameMinorRoll(group, *template) || unfinished
	for i := range u.hops {
		hop := &u.hops[i]
		if template.TemplateVersion != "" && hop.Version < u.Upgrade.To {
			continue // Its one new image holds the target's kubelet.
		}
		hop.recordLag(at)
		if u.mustRoll(hop, at) || unfinished && at == hop.Version {
			update := *template
			update.From = at.String()
			update.To = hop.Version.String()
			u.setScalingGroupImage(&update, group)
			u.patched = append(u.patched, plan.NodeNames(u.outdatedScalingNodes(group, update))...)
			hop.nodeGroups = append(hop.nodeGroups, scalingGroupRoll(update))
			at = hop.Version
			unfinished = false
			u.replaced += len(nodes)
		}
	}
}

// scalingGroupRollback returns a group's update in a rollback, or nil.
func (u *planner) scalingGroupRollback(group plan.ScalingGroup) *plan.VersionUpdate {
	to := u.Upgrade.To
	if len(scalingGroupNodes(u.state, group)) == 0 && !u.checkEmptyGroup(group) {
		return nil
	}
	_, at := scalingGroupVersionRange(u.state, group, to)
	// An upgrade may have changed the template, and replaced no node.
	version := u.givenTemplateVersion(group)
	if at <= to && !group.RollInterrupted && (version == "" || version == group.TemplateVersion) {
		return nil
	}
	update := u.scalingGroupUpdate(group, at, version)
	if update != nil {
		update.From = at.String()
		update.To = to.String()
		update.Rollback = true
	}
	return update
}

func scalingGroupRoll(update plan.VersionUpdate) draftUpdate {
	return draftUpdate{
		VersionUpdate: update, kind: plan.RollScalingGroup,
		deletes: plan.NewDeletes(nil, guard.Evictions, guard.ReplacedNodes),
	}
}
