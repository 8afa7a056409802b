package upgrade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	// maxSkew is how many minors Kubernetes lets a kubelet lag the API server.
	maxSkew = 3
	// LastAL2Version is the last version with Amazon Linux 2 images.
	LastAL2Version api.Version = 32

	// CheckAMI names the check that a node group has an image for the target version.
	CheckAMI         = "node-group-ami"
	checkGroupHealth = "node-group-health"
)

func nodeGroupNodes(s plan.State, group plan.NodeGroup) []plan.Node {
	return s.NodesWhere(func(n plan.Node) bool { return n.Group == group.Name })
}

// versionRange returns the oldest and the newest kubelet version, or the fallback for both if there are no nodes.
func versionRange(nodes []plan.Node, fallback api.Version) (oldest, newest api.Version) {
	if len(nodes) == 0 {
		return fallback, fallback
	}
	oldest = nodes[0].Kubelet
	newest = nodes[0].Kubelet
	for _, node := range nodes {
		oldest = min(oldest, node.Kubelet)
		newest = max(newest, node.Kubelet)
	}
	return oldest, newest
}

// nodeGroupVersionRange returns a group's oldest and newest version, going by its kubelets too. After a failed roll, or
// with a custom AMI, the version that EKS reports may not be what the nodes run.
func nodeGroupVersionRange(s plan.State, group plan.NodeGroup) (oldest, newest api.Version) {
	oldest, newest = versionRange(nodeGroupNodes(s, group), group.Version)
	if hasCustomAMI(group) {
		return oldest, newest
	}
	return min(oldest, group.Version), max(newest, group.Version)
}

func hasCustomAMI(g plan.NodeGroup) bool { return g.AMIType == "CUSTOM" }
func isAL2Group(g plan.NodeGroup) bool   { return strings.HasPrefix(g.AMIType, "AL2_") }

// mustRoll reports whether nodes on a version must be replaced in a hop.
func (u *planner) mustRoll(hop *draftHop, at api.Version) bool {
	return at < hop.Version && (hop.Version == u.Upgrade.To || hop.Version+1-at > u.skew)
}

// recordLag records that some nodes are still on a version when the hop upgrades the control plane.
func (h *draftHop) recordLag(at api.Version) {
	if h.controlPlane != nil {
		h.Lag = max(h.Lag, int(h.Version-at))
	}
}

func nodeGroupRoll(update plan.VersionUpdate) draftUpdate {
	return draftUpdate{VersionUpdate: update, kind: plan.RollNodeGroup}
}

func (u *planner) isLeaving(group plan.NodeGroup) bool {
	return slices.Contains(u.leaving, api.Resource{Kind: api.ResourceNodeGroup, Name: group.Name})
}

func (u *planner) planNodeGroup(group plan.NodeGroup) {
	resource := api.Resource{Kind: api.ResourceNodeGroup, Name: group.Name}
	at, newest := nodeGroupVersionRange(u.state, group)
	choice := u.choiceFor(resource)
	switch {
	case u.isFailedReplacement(group):
		return
	case choice.Skip:
		u.reportSkew(resource.String(), at, u.FlagOrFile("it is skipped", "the file holds it back"),
			u.FlagOrFile("do not skip it", "remove its version"))
		return
	case u.isLeaving(group):
		u.planLeavingGroup(group, at, choice)
		return
	case u.replacesAL2(group):
		u.planAL2Replacement(group, at, choice)
		return
	}
	// A roll that stopped halfway may have left EKS reporting the new template.
	if halfway := hasCustomAMI(group) &&
		at < newest; choice.LaunchTemplateVersion == group.TemplateVersion && !halfway {
		choice.LaunchTemplateVersion = ""
	}
	if (at < u.Upgrade.To || choice.LaunchTemplateVersion != "") &&
		!u.checkRollable(group, at, choice.LaunchTemplateVersion) {
		return
	}
	u.planRolls(u.hops, group, at, choice)
}

// planRolls plans the rolls that take a group from a version through some hops.
func (u *planner) planRolls(hops []draftHop, group plan.NodeGroup, at api.Version, choice api.NodeGroupChoice) {
	for i := range hops {
		hop := &hops[i]
		update := plan.VersionUpdate{
			Resource: api.Resource{Kind: api.ResourceNodeGroup, Name: group.Name}, From: at.String(),
			To: hop.Version.String(), CustomAMI: hasCustomAMI(group), Force: choice.Force,
		}
		if hop.Version == u.Upgrade.To && choice.LaunchTemplateVersion != "" {
			update.TemplateVersion = choice.LaunchTemplateVersion
			update.FromTemplate = group.TemplateVersion
		} else if hasCustomAMI(group) && at < hop.Version {
			continue // Its one new image holds the target's kubelet.
		}
		hop.recordLag(at)
		if u.mustRoll(hop, at) || update.TemplateVersion != "" {
			update.Retry = at < hop.Version &&
				(hasCustomAMI(group) && update.TemplateVersion == group.TemplateVersion ||
					!hasCustomAMI(group) && group.Version == hop.Version)
			hop.nodeGroups = append(hop.nodeGroups, nodeGroupRoll(update))
			at = hop.Version
			u.replaced += group.DesiredSize
		}
		if at == hop.Version {
			hop.Expect.NodeGroups = append(hop.Expect.NodeGroups, group.Name)
		}
	}
}

// planLeavingGroup keeps a group that is deleted after the upgrade within the skew until the last hop, as far as it has
// images.
func (u *planner) planLeavingGroup(group plan.NodeGroup, at api.Version, choice api.NodeGroupChoice) {
	resource := api.Resource{Kind: api.ResourceNodeGroup, Name: group.Name}
	for i := range u.hops {
		hop := &u.hops[i]
		hasImage := !hasCustomAMI(group) && (!isAL2Group(group) || hop.Version <= LastAL2Version)
		if hop.Version >= u.Upgrade.To || !hasImage || group.Status != plan.StatusActive {
			continue
		}
		hop.recordLag(at)
		if u.mustRoll(hop, at) {
			hop.nodeGroups = append(hop.nodeGroups, nodeGroupRoll(plan.VersionUpdate{
				Resource: resource, From: at.String(), To: hop.Version.String(), Force: choice.Force,
			}))
			at = hop.Version
			u.replaced += group.DesiredSize
		}
	}
	if u.Upgrade.To-at > maxSkew {
		u.reportSkew(resource.String(), at, "it is deleted only after the upgrade", "replace it first")
	}
}

func (u *planner) skipHint(group string, at api.Version) string {
	return u.FlagOrFile(", or skip it with --skip-node-group "+group,
		fmt.Sprintf(", or hold it with version: %q in the file", at))
}

// blocksUpdates reports whether a health issue makes EKS refuse an update. EKS's error lists the issues that it
// tolerates.
func blocksUpdates(issue string) bool {
	code, _, _ := strings.Cut(issue, ":")
	return !slices.Contains([]string{
		"AsgInstanceLaunchFailures", "InstanceLimitExceeded", "InsufficientFreeAddresses", "ClusterUnreachable",
		"Ec2LaunchTemplateVersionMismatch",
	}, code)
}

func formatIssues(g plan.NodeGroup) string { return text.JoinFirst(g.Observed.Issues, 3) }

// checkRollable adds findings on a group's health and AMI, and reports whether to plan its roll.
func (u *planner) checkRollable(group plan.NodeGroup, at api.Version, template string) bool {
	object := api.Resource{Kind: api.ResourceNodeGroup, Name: group.Name}.String()
	target := u.Upgrade.To
	orSkip := u.skipHint(group.Name, at)
	if group.Status == "DEGRADED" && slices.ContainsFunc(group.Observed.Issues, blocksUpdates) {
		// The roll stays in the plan, so that it is attempted if the blocker is waived.
		u.Findingf(api.Blocker, checkGroupHealth, object, "repair or replace the group"+orSkip,
			"it is DEGRADED in a way that EKS will not update: %s", formatIssues(group))
	} else if group.Status == "DEGRADED" {
		u.Findingf(api.Warning, checkGroupHealth, object,
			"repair it first, since its roll may fail", "it is DEGRADED: %s", formatIssues(group))
	}
	switch {
	case strings.HasSuffix(group.Status, "_FAILED"):
		u.Findingf(api.Blocker, checkGroupHealth, object, "repair or delete the group"+orSkip,
			"it is %s, and EKS will not update it: %s", group.Status, formatIssues(group))
	case isAL2Group(group) && target > LastAL2Version:
		u.Findingf(api.Blocker, CheckAMI, object,
			u.FlagOrFile("have it replaced by an AL2023 group with --replace-al2",
				"give it an AL2023 or Bottlerocket amiType")+orSkip,
			"its AMI type %s has no images after %s", group.AMIType, LastAL2Version)
	case hasCustomAMI(group) && template == "":
		u.Findingf(api.Blocker, CheckAMI, object,
			fmt.Sprintf("make a launch template version with a %s image and give %s%s", target,
				u.FlagOrFile("--launch-template-version "+group.Name+"=N", "it as launchTemplate.version"), orSkip),
			"it has a custom AMI, and launch template version %s runs %s", group.TemplateVersion, at)
	case hasCustomAMI(group) && target-at > maxSkew:
		u.reportSkew(object, at, "its custom AMI changes only at the last hop", "roll it on the way")
	default:
		return true
	}
	return false
}

// reportSkew adds a finding for nodes that stay on a version while the control plane changes.
func (u *planner) reportSkew(object string, at api.Version, why, fix string) {
	u.reportSkewAs(plan.CheckSkew, object, at, why, fix)
}

// reportSkewAs is reportSkew with a different check name for the warning.
func (u *planner) reportSkewAs(check, object string, at api.Version, why, fix string) {
	switch lag := u.Upgrade.To - at; {
	case lag < 0 && u.Upgrade.To < u.Upgrade.From:
		u.Findingf(api.Blocker, plan.CheckSkew, object, fix,
			"%s, and kubelets on %s may not be newer than the control plane on %s", why, at, u.Upgrade.To)
	case lag > maxSkew && u.Upgrade.To > u.Upgrade.From:
		u.Findingf(api.Blocker, plan.CheckSkew, object, fmt.Sprintf("%s, or go no further than %s", fix, at+maxSkew),
			"%s, and kubelets on %s may not be more than %d minors behind %s", why, at, maxSkew, u.Upgrade.To)
	case lag != 0:
		u.Findingf(api.Warning, check, object, fix, "%s, so kubelets stay on %s", why, at)
	}
}
