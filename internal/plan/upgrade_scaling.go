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

// scalingMove is a group's roll, less its versions. It is nil if the group is to stay on a version.
func (u *upgrading) scalingMove(group ScalingGroup, at spec.Version) *Move {
	resource, target := Resource{Part: ScalingGroupPart, Name: group.Name}, u.Upgrade.To
	choice := u.choiceFor(resource)
	move := &Move{Resource: resource, Force: choice.Force, TemplateVersion: choice.LaunchTemplateVersion, FromTemplate: group.TemplateVersion}
	giveTemplate := fmt.Sprintf("make a launch template version with a %s image and give --launch-template-version %s=N, or skip it with --skip-node-group %[2]s",
		target, text.ShellWord(group.Name))
	giveTemplate = u.either(giveTemplate, "upgrade with eksflow upgrade, which takes a launch template version for it")
	switch {
	case choice.Skip:
		u.checkLag(resource.String(), at, "it is skipped", "do not skip it")
	case at == target:
		return move
	case group.Unfit != "":
		u.find(Blocker, checkAMI, resource.String(), "roll it yourself, and skip it with --skip-node-group "+text.ShellWord(group.Name), "%s", group.Unfit)
	case move.TemplateVersion != "" && target-at > maxSkew:
		u.checkLag(resource.String(), at, "its image changes only at the last hop", "roll it on the way")
	case move.TemplateVersion != "":
		return move
	case group.Image.Parameter == "":
		u.find(Blocker, checkAMI, resource.String(), giveTemplate, "its image %s is not one of EKS's", group.Image.Name)
	case strings.Contains(group.Image.Parameter, "/amazon-linux-2/") || strings.Contains(group.Image.Parameter, "/amazon-linux-2-"):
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
	at, _ := span(nodes, u.Upgrade.To)
	template := u.scalingMove(group, at)
	if template == nil {
		return
	}
	unfinished := group.Surged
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
