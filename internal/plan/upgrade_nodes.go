package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

const (
	// maxSkew is how many minors Kubernetes lets a kubelet lag the API server.
	maxSkew = 3
	// lastAL2 is the last version with Amazon Linux 2 images.
	lastAL2 spec.Version = 32

	checkAMI         = "node-group-ami"
	checkGroupHealth = "node-group-health"
)

// nodesWhere keeps the nodes that pass a test, and that report a version.
func (s State) nodesWhere(keep func(Node) bool) []Node {
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(n Node) bool { return n.Kubelet == 0 || !keep(n) })
}

func (s State) nodesOf(group NodeGroup) []Node {
	return s.nodesWhere(func(n Node) bool { return n.Group == group.Name })
}

// span is the oldest and the newest kubelet, or twice the fallback if there is none.
func span(nodes []Node, fallback spec.Version) (oldest, newest spec.Version) {
	if len(nodes) == 0 {
		return fallback, fallback
	}
	oldest, newest = nodes[0].Kubelet, nodes[0].Kubelet
	for _, node := range nodes {
		oldest, newest = min(oldest, node.Kubelet), max(newest, node.Kubelet)
	}
	return oldest, newest
}

// spanOf believes kubelets. After a failed roll, and with a custom AMI, the
// version that EKS reports may not be what the nodes run.
func (s State) spanOf(group NodeGroup) (oldest, newest spec.Version) {
	oldest, newest = span(s.nodesOf(group), group.Version)
	if group.custom() {
		return oldest, newest
	}
	return min(oldest, group.Version), max(newest, group.Version)
}

func (g NodeGroup) custom() bool { return g.AMIType == "CUSTOM" }
func (g NodeGroup) onAL2() bool  { return strings.HasPrefix(g.AMIType, "AL2_") }

// due is true if nodes on a version must be replaced in a hop. It also records how far they lag.
func (u *upgrading) due(hop *draftHop, at spec.Version) bool {
	if hop.ControlPlane != nil {
		hop.Lag = max(hop.Lag, int(hop.Version-at))
	}
	return at < hop.Version && (hop.Version == u.Upgrade.To || hop.Version+1-at > u.skew)
}

func (u *upgrading) addNodeGroup(group NodeGroup) {
	resource := Resource{Part: NodeGroupPart, Name: group.Name}
	at, newest := u.state.spanOf(group)
	choice := u.choiceFor(resource)
	switch {
	case u.isFailedSuccessor(group):
		return
	case choice.Skip:
		u.checkLag(resource.String(), at, u.either("it is skipped", "the file holds it back"), u.either("do not skip it", "remove its version"))
		return
	case group.leaving:
		u.addLeavingGroup(group, at, choice)
		return
	case u.replacesAL2(group):
		u.addReplacement(group, at, choice)
		return
	}
	// A roll that stopped halfway may have left EKS reporting the new template.
	if halfway := group.custom() && at < newest; choice.LaunchTemplateVersion == group.TemplateVersion && !halfway {
		choice.LaunchTemplateVersion = ""
	}
	if (at < u.Upgrade.To || choice.LaunchTemplateVersion != "") && !u.canRoll(group, at, choice.LaunchTemplateVersion) {
		return
	}
	u.rollThrough(u.hops, group, at, choice)
}

// rollThrough takes a group that stands on a version through some hops.
func (u *upgrading) rollThrough(hops []draftHop, group NodeGroup, at spec.Version, choice spec.NodeGroupChoice) {
	for i := range hops {
		hop := &hops[i]
		move := Move{
			Resource: Resource{Part: NodeGroupPart, Name: group.Name}, From: at.String(), To: hop.Version.String(), CustomAMI: group.custom(), Force: choice.Force,
		}
		if hop.Version == u.Upgrade.To && choice.LaunchTemplateVersion != "" {
			move.TemplateVersion, move.FromTemplate = choice.LaunchTemplateVersion, group.TemplateVersion
		} else if group.custom() && at < hop.Version {
			continue // Its one new image holds the target's kubelet.
		}
		if u.due(hop, at) || move.TemplateVersion != "" {
			move.Redo = at < hop.Version && (group.custom() && move.TemplateVersion == group.TemplateVersion || !group.custom() && group.Version == hop.Version)
			hop.NodeGroups = append(hop.NodeGroups, move)
			at, u.replaced = hop.Version, u.replaced+group.DesiredSize
		}
		if at == hop.Version {
			hop.Expect.NodeGroups = append(hop.Expect.NodeGroups, group.Name)
		}
	}
}

// addLeavingGroup keeps a group that goes at the end in step until the last hop, as far as it has images.
func (u *upgrading) addLeavingGroup(group NodeGroup, at spec.Version, choice spec.NodeGroupChoice) {
	resource := Resource{Part: NodeGroupPart, Name: group.Name}
	for i := range u.hops {
		hop := &u.hops[i]
		hasImage := !group.custom() && (!group.onAL2() || hop.Version <= lastAL2)
		if hop.Version < u.Upgrade.To && hasImage && group.Status == statusActive && u.due(hop, at) {
			hop.NodeGroups = append(hop.NodeGroups, Move{Resource: resource, From: at.String(), To: hop.Version.String(), Force: choice.Force})
			at, u.replaced = hop.Version, u.replaced+group.DesiredSize
		}
	}
	if u.Upgrade.To-at > maxSkew {
		u.checkLag(resource.String(), at, "it goes only after the upgrade", "replace it first")
	}
}

func (u *upgrading) orSkip(group string, at spec.Version) string {
	return u.either(", or skip it with --skip-node-group "+group, fmt.Sprintf(", or hold it with version: %q in the file", at))
}

// stopsUpdates is true of every health issue but those that EKS's refusal names as tolerated.
func stopsUpdates(issue string) bool {
	code, _, _ := strings.Cut(issue, ":")
	return !slices.Contains([]string{
		"AsgInstanceLaunchFailures", "InstanceLimitExceeded", "InsufficientFreeAddresses", "ClusterUnreachable", "Ec2LaunchTemplateVersionMismatch",
	}, code)
}

func (g NodeGroup) issues() string { return text.Some(g.Held.Issues, 3) }

func (u *upgrading) canRoll(group NodeGroup, at spec.Version, template string) bool {
	object, target, orSkip := Resource{Part: NodeGroupPart, Name: group.Name}.String(), u.Upgrade.To, u.orSkip(group.Name, at)
	if group.Status == "DEGRADED" && slices.ContainsFunc(group.Held.Issues, stopsUpdates) {
		// The roll stays in the plan, so that a waiver has it tried.
		u.find(Blocker, checkGroupHealth, object, "repair or replace the group"+orSkip, "it is DEGRADED in a way that EKS will not update: %s", group.issues())
	} else if group.Status == "DEGRADED" {
		u.find(Warning, checkGroupHealth, object, "repair it first, since its roll may fail", "it is DEGRADED: %s", group.issues())
	}
	switch {
	case strings.HasSuffix(group.Status, "_FAILED"):
		u.find(Blocker, checkGroupHealth, object, "repair or delete the group"+orSkip, "it is %s, and EKS will not update it: %s", group.Status, group.issues())
	case group.onAL2() && target > lastAL2:
		u.find(Blocker, checkAMI, object, u.either("have it replaced by an AL2023 group with --replace-al2", "give it an AL2023 or Bottlerocket amiType")+orSkip,
			"its AMI type %s has no images after %s", group.AMIType, lastAL2)
	case group.custom() && template == "":
		u.find(Blocker, checkAMI, object,
			fmt.Sprintf("make a launch template version with a %s image and give %s%s", target,
				u.either("--launch-template-version "+group.Name+"=N", "it as launchTemplate.version"), orSkip),
			"it has a custom AMI, and launch template version %s runs %s", group.TemplateVersion, at)
	case group.custom() && target-at > maxSkew:
		u.checkLag(object, at, "its custom AMI changes only at the last hop", "roll it on the way")
	default:
		return true
	}
	return false
}

// checkLag reports nodes that stay on a version while the control plane moves.
func (p *Plan) checkLag(object string, at spec.Version, why, fix string) {
	p.checkStay(CheckSkew, object, at, why, fix)
}

// checkStay is checkLag where the reason has a check of its own.
func (p *Plan) checkStay(check, object string, at spec.Version, why, fix string) {
	switch lag := p.Upgrade.To - at; {
	case lag < 0 && p.Upgrade.To < p.Upgrade.From:
		p.find(Blocker, CheckSkew, object, fix, "%s, and kubelets on %s may not be newer than the control plane on %s", why, at, p.Upgrade.To)
	case lag > maxSkew && p.Upgrade.To > p.Upgrade.From:
		p.find(Blocker, CheckSkew, object, fmt.Sprintf("%s, or go no further than %s", fix, at+maxSkew),
			"%s, and kubelets on %s may not be more than %d minors behind %s", why, at, maxSkew, p.Upgrade.To)
	case lag != 0:
		p.find(Warning, check, object, fix, "%s, so kubelets stay on %s", why, at)
	}
}
