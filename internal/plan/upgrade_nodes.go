package plan

import (
	"fmt"
	"strings"

	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

const (
	// maxSkew is how many minors Kubernetes lets a kubelet lag the API server.
	maxSkew = 3
	// lastAL2 is the last version with Amazon Linux 2 images.
	lastAL2 spec.Version = 32

	checkSkew        = "kubelet-skew"
	checkAMI         = "node-group-ami"
	checkGroupHealth = "node-group-health"
)

// versionOf is the oldest kubelet in a group. After a failed roll, and with a
// custom AMI, the version that EKS reports may not be what the nodes run.
func versionOf(group NodeGroup, nodes []Node) spec.Version {
	var oldest spec.Version
	for _, node := range nodes {
		if node.Group == group.Name && node.Kubelet != 0 && (oldest == 0 || node.Kubelet < oldest) {
			oldest = node.Kubelet
		}
	}
	if oldest == 0 || group.AMIType != "CUSTOM" && group.Version < oldest {
		return group.Version
	}
	return oldest
}

func (p *Plan) addNodeGroup(group NodeGroup, choice spec.NodeGroupChoice, nodes []Node) {
	resource := Resource{Part: NodeGroupPart, Name: group.Name}
	at, target := versionOf(group, nodes), p.Upgrade.To
	if group.leaving {
		p.addLeavingGroup(group, at)
		return
	}
	if choice.Skip {
		p.checkLag(resource.String(), at, p.either("it is skipped", "the file holds it back"), p.either("do not skip it", "remove its version"))
		return
	}
	template := choice.LaunchTemplateVersion
	if template == group.TemplateVersion {
		template = ""
	}
	if (at < target || template != "") && !p.canRoll(group, at, template) {
		return
	}

	custom := group.AMIType == "CUSTOM"
	for i := range p.Upgrade.Hops {
		hop := &p.Upgrade.Hops[i]
		move := Move{Resource: resource, From: at.String(), To: hop.Version.String(), CustomAMI: custom}
		if hop.Version == target {
			move.TemplateVersion = template
		} else if custom {
			continue // Its one new image holds the target's kubelet.
		}
		if at < hop.Version || move.TemplateVersion != "" {
			move.Redo = !custom && group.Version == hop.Version && at < hop.Version
			hop.NodeGroups = append(hop.NodeGroups, move)
			at = hop.Version
		}
		hop.Expect.NodeGroups = append(hop.Expect.NodeGroups, group.Name)
	}
}

// addLeavingGroup keeps a group that goes at the end in step until the last hop, as far as it has images.
func (p *Plan) addLeavingGroup(group NodeGroup, at spec.Version) {
	resource := Resource{Part: NodeGroupPart, Name: group.Name}
	for i := range p.Upgrade.Hops {
		hop := &p.Upgrade.Hops[i]
		hasImage := group.AMIType != "CUSTOM" && (!strings.HasPrefix(group.AMIType, "AL2_") || hop.Version <= lastAL2)
		if hop.Version < p.Upgrade.To && at < hop.Version && hasImage && group.Status == statusActive {
			hop.NodeGroups = append(hop.NodeGroups, Move{Resource: resource, From: at.String(), To: hop.Version.String()})
			at = hop.Version
		}
	}
	if p.Upgrade.To-at > maxSkew {
		p.checkLag(resource.String(), at, "it goes only after the upgrade", "replace it first")
	}
}

func (p *Plan) canRoll(group NodeGroup, at spec.Version, template string) bool {
	object, target := Resource{Part: NodeGroupPart, Name: group.Name}.String(), p.Upgrade.To
	orSkip := p.either(", or skip it with --skip-node-group "+group.Name, fmt.Sprintf(", or hold it with version: %q in the file", at))
	switch {
	case strings.HasSuffix(group.Status, "_FAILED"):
		p.find(Blocker, checkGroupHealth, object, "repair or delete the group"+orSkip, "it is %s, and EKS will not update it", group.Status)
	case strings.HasPrefix(group.AMIType, "AL2_") && target > lastAL2:
		p.find(Blocker, checkAMI, object, "replace it with an AL2023 or Bottlerocket group"+orSkip,
			"its AMI type %s has no images after %s", group.AMIType, lastAL2)
	case group.AMIType == "CUSTOM" && template == "":
		p.find(Blocker, checkAMI, object,
			fmt.Sprintf("make a launch template version with a %s image and give %s%s", target,
				p.either("--launch-template-version "+group.Name+"=N", "it as launchTemplate.version"), orSkip),
			"it has a custom AMI, and launch template version %s runs %s", group.TemplateVersion, at)
	case group.AMIType == "CUSTOM" && target-at > maxSkew:
		p.checkLag(object, at, "its custom AMI changes only at the last hop", "roll it on the way")
	default:
		return true
	}
	return false
}

// checkUnmanagedNodes covers self-managed, Fargate, Karpenter and Auto Mode nodes.
func (p *Plan) checkUnmanagedNodes(nodes []Node) {
	var behind []string
	oldest := p.Upgrade.To
	for _, node := range nodes {
		if node.Group == "" && node.Kubelet != 0 && node.Kubelet < p.Upgrade.To {
			behind = append(behind, node.Name)
			oldest = min(oldest, node.Kubelet)
		}
	}
	p.checkLag("nodes outside managed node groups", oldest, "eksflow does not replace "+text.Some(behind, 3), "replace them yourself")
}

// checkLag reports nodes that stay on a version while the control plane moves.
func (p *Plan) checkLag(object string, at spec.Version, why, fix string) {
	switch lag := p.Upgrade.To - at; {
	case lag > maxSkew && p.Upgrade.To > p.Upgrade.From:
		p.find(Blocker, checkSkew, object, fmt.Sprintf("%s, or go no further than %s", fix, at+maxSkew),
			"%s, and kubelets on %s may not be more than %d minors behind %s", why, at, maxSkew, p.Upgrade.To)
	case lag > 0:
		p.find(Warning, checkSkew, object, fix, "%s, so kubelets stay on %s", why, at)
	}
}
