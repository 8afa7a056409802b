package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

func (s State) nodesIn(group ScalingGroup) []Node {
	return s.nodesWhere(func(n Node) bool { return n.Kind == SelfManagedNode && slices.Contains(group.Instances, n.Instance) })
}

// spanIn counts the image of a group's next node with the nodes that it has, which may be none.
func (s State) spanIn(group ScalingGroup, fallback spec.Version) (oldest, newest spec.Version) {
	nodes := s.nodesIn(group)
	if group.Image.Version != 0 {
		nodes = append(nodes, Node{Kubelet: group.Image.Version})
	}
	return span(nodes, fallback)
}

// checkEmptyScalingGroups reports the groups at size zero that eksflow has no consent to move.
func (u *upgrading) checkEmptyScalingGroups() {
	for _, group := range u.state.EmptyScalingGroups {
		u.warnOfImage(group, "give --roll-self-managed, or change its launch template yourself")
	}
}

// warnOfImage reports a group with no node whose next one may not be on the target.
func (u *upgrading) warnOfImage(group ScalingGroup, fix string) {
	object := Resource{Part: ScalingGroupPart, Name: group.Name}.String()
	switch at := group.Image.Version; {
	case at != 0 && at != u.Upgrade.To:
		u.find(Warning, checkAMI, object, fix, "it has no node now, and its next one would run %s", at)
	case at == 0 && u.Upgrade.From != u.Upgrade.To:
		u.find(Warning, checkAMI, object, fix, "it has no node now, and keeps an image whose version eksflow cannot tell")
	}
}

// movesEmpty is true of a group with no node if its launch template is to change, or a roll of it is to be finished.
// One that is left is reported, and blocks nothing, since no workload depends on it now.
func (u *upgrading) movesEmpty(group ScalingGroup) bool {
	choice := u.choiceFor(Resource{Part: ScalingGroupPart, Name: group.Name})
	switch {
	case choice.Skip:
		u.warnOfImage(group, "do not skip it")
	case group.Unfit != "":
		u.warnOfImage(group, "change its image yourself")
	case choice.LaunchTemplateVersion != "":
		return choice.LaunchTemplateVersion != group.TemplateVersion || group.Surged
	case group.Image.Parameter == "", group.Image.onAL2() && u.Upgrade.To > lastAL2:
		u.warnOfImage(group, u.giveTemplate(group))
	default:
		return true
	}
	return false
}

func (i Image) onAL2() bool {
	return strings.Contains(i.Parameter, "/amazon-linux-2/") || strings.Contains(i.Parameter, "/amazon-linux-2-")
}

func (u *upgrading) giveTemplate(group ScalingGroup) string {
	const fix = "make a launch template version with a %s image and give --launch-template-version %s=N, or skip it with --skip-node-group %[2]s"
	return u.either(fmt.Sprintf(fix, u.Upgrade.To, text.ShellWord(group.Name)),
		"upgrade with eksflow upgrade, which takes a launch template version for it")
}

// scalingMove is a group's roll, less its versions. It is nil if the group is to stay on a version.
func (u *upgrading) scalingMove(group ScalingGroup, at spec.Version) *Move {
	resource, target := Resource{Part: ScalingGroupPart, Name: group.Name}, u.Upgrade.To
	choice := u.choiceFor(resource)
	move := &Move{Resource: resource, Force: choice.Force, TemplateVersion: choice.LaunchTemplateVersion, FromTemplate: group.TemplateVersion}
	giveTemplate := u.giveTemplate(group)
	switch {
	case choice.Skip:
		u.checkLag(resource.String(), at, "it is skipped", "do not skip it")
	case at == target:
		return move
	case group.Unfit != "":
		u.find(Blocker, checkAMI, resource.String(), "roll it yourself, and skip it with --skip-node-group "+text.ShellWord(group.Name), "%s", group.Unfit)
	case move.TemplateVersion != "" && target-at > maxSkew && len(group.Instances) > 0:
		u.checkLag(resource.String(), at, "its image changes only at the last hop", "roll it on the way")
	case move.TemplateVersion != "":
		return move
	case group.Image.Parameter == "":
		u.find(Blocker, checkAMI, resource.String(), giveTemplate, "its image %s is not one of EKS's", group.Image.Name)
	case group.Image.onAL2():
		if target <= lastAL2 {
			return move
		}
		u.find(Blocker, checkAMI, resource.String(), giveTemplate, "it runs AL2, which has no images after %s, and AL2023 needs other user data", lastAL2)
	default:
		return move
	}
	return nil
}

func (u *upgrading) addScalingGroup(group ScalingGroup) {
	nodes := u.state.nodesIn(group)
	if len(nodes) == 0 && !u.movesEmpty(group) {
		return
	}
	at, _ := u.state.spanIn(group, u.Upgrade.To)
	template := u.scalingMove(group, at)
	if template == nil {
		return
	}
	unfinished := group.Surged || len(nodes) == 0 && template.TemplateVersion != ""
	for i := range u.hops {
		hop := &u.hops[i]
		if template.TemplateVersion != "" && hop.Version < u.Upgrade.To {
			continue // Its one new image holds the target's kubelet.
		}
		if u.due(hop, at) || unfinished && at == hop.Version {
			move := *template
			move.From, move.To = at.String(), hop.Version.String()
			hop.NodeGroups = append(hop.NodeGroups, move)
			at, unfinished, u.replaced = hop.Version, false, u.replaced+len(nodes)
		}
	}
}

// scalingMoveBack is a group's part in a rollback, or nil.
func (u *upgrading) scalingMoveBack(group ScalingGroup) *Move {
	to, empty := u.Upgrade.To, len(u.state.nodesIn(group)) == 0
	if empty && !u.movesEmpty(group) {
		return nil
	}
	_, at := u.state.spanIn(group, to)
	givenTemplate := empty && u.NodeGroups[group.Name].LaunchTemplateVersion != ""
	if at <= to && !group.Surged && !givenTemplate {
		return nil
	}
	move := u.scalingMove(group, at)
	if move != nil {
		move.From, move.To, move.Back = at.String(), to.String(), true
	}
	return move
}
