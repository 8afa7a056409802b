package upgrade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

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

func nodeGroupNodes(s plan.State, group plan.Observed[api.NodeGroup]) []plan.Node {
	return s.NodesWhere(func(n plan.Node) bool { return n.Group == group.ID })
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
func nodeGroupVersionRange(s plan.State, group plan.Observed[api.NodeGroup]) (oldest, newest api.Version) {
	oldest, newest = versionRange(nodeGroupNodes(s, group), group.Spec.Version)
	if hasCustomAMI(group) {
		return oldest, newest
	}
	return min(oldest, group.Spec.Version), max(newest, group.Spec.Version)
}

func hasCustomAMI(g plan.Observed[api.NodeGroup]) bool { return g.Spec.AMIType == types.AMITypesCustom }

// IsAL2 reports whether an AMI type is one of Amazon Linux 2.
func IsAL2(amiType types.AMITypes) bool { return strings.HasPrefix(string(amiType), "AL2_") }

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

// nodeGroupRoll returns a group's roll. It shows the updateConfig that the surge, if there is one, sets for a while.
func nodeGroupRoll(update plan.VersionUpdate, group plan.Observed[api.NodeGroup], surge api.Surge) draftUpdate {
	update.MaxSurge = surge
	roll := draftUpdate{VersionUpdate: update, kind: plan.RollNodeGroup}
	if override, needed := plan.OverrideFor(group, surge); needed {
		roll.fields = []api.FieldChange{{
			Path: "updateConfig, until the roll ends", From: plan.UpdateConfigText(override.Own),
			To: plan.UpdateConfigText(override.Temporary),
		}}
	}
	return roll
}

func (u *planner) isLeaving(group plan.Observed[api.NodeGroup]) bool {
	return slices.Contains(u.leaving, api.Resource{Kind: api.ResourceNodeGroup, Name: group.ID})
}

func (u *planner) planNodeGroup(group plan.Observed[api.NodeGroup]) {
	resource := api.Resource{Kind: api.ResourceNodeGroup, Name: group.ID}
	at, newest := nodeGroupVersionRange(u.state, group)
	choice := u.choiceFor(resource)
	switch {
	case u.isFailedReplacement(group):
		return
	case choice.Skip:
		u.notPatched(resource.String(), "do not skip it", "it is skipped")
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
	choice.LaunchTemplateVersion = u.templateInPatch(resource.String(), choice.LaunchTemplateVersion,
		group.Spec.LaunchTemplate.Version)
	if !u.checkGroupImage(group, at, choice.LaunchTemplateVersion != "") {
		return
	}
	// A roll that stopped halfway may have left EKS reporting the new template.
	halfway := hasCustomAMI(group) && (at < newest || len(u.nodesOffCustomAMI(group)) > 0)
	if choice.LaunchTemplateVersion == group.Spec.LaunchTemplate.Version && !halfway {
		choice.LaunchTemplateVersion = ""
	}
	if (at < u.Upgrade.To || choice.LaunchTemplateVersion != "" || u.needsImage(group)) &&
		!u.checkRollable(group, at, choice.LaunchTemplateVersion) {
		return
	}
	u.planRolls(u.hops, group, at, choice)
}

// planRolls plans the rolls that take a group from a version through some hops.
func (u *planner) planRolls(
	hops []draftHop, group plan.Observed[api.NodeGroup], at api.Version, choice api.NodeGroupChoice,
) {
	for i := range hops {
		hop := &hops[i]
		update := plan.VersionUpdate{
			Resource: api.Resource{Kind: api.ResourceNodeGroup, Name: group.ID}, From: at.String(),
			To: hop.Version.String(), CustomAMI: hasCustomAMI(group), Force: choice.Force,
		}
		if hop.Version == u.Upgrade.To && choice.LaunchTemplateVersion != "" {
			update.TemplateVersion = choice.LaunchTemplateVersion
			update.FromTemplate = group.Spec.LaunchTemplate.Version
		} else if hasCustomAMI(group) && at < hop.Version {
			continue // Its one new image holds the target's kubelet.
		}
		hop.recordLag(at)
		last := hop.Version == u.Upgrade.To
		if u.mustRoll(hop, at) || update.TemplateVersion != "" || last && u.needsImage(group) {
			u.setGroupImage(&update, group)
			update.Retry = isRetry(update, group,
				at < hop.Version || u.needsImage(group) || u.isPatch() || len(u.nodesOffCustomAMI(group)) > 0)
			u.expectImage(hop, group.ID, update.Image)
			hop.nodeGroups = append(hop.nodeGroups, nodeGroupRoll(update, group, choice.MaxSurge))
			at = hop.Version
			u.replaced += plan.DesiredSize(group)
		} else if last && u.NodeImages == api.Latest {
			u.expectImage(hop, group.ID, u.groupImage(group, hop.Version))
		}
		if at == hop.Version {
			hop.Expect.NodeGroups = append(hop.Expect.NodeGroups, group.ID)
		}
	}
}

// isRetry reports whether EKS already shows the version that a roll goes to, while the group's nodes are behind.
func isRetry(update plan.VersionUpdate, group plan.Observed[api.NodeGroup], nodesBehind bool) bool {
	if hasCustomAMI(group) {
		return nodesBehind && update.TemplateVersion == group.Spec.LaunchTemplate.Version
	}
	return nodesBehind && group.Spec.Version.String() == update.To && update.Image.IsMetBy(group.Spec.ReleaseVersion)
}

// planLeavingGroup keeps a group that is deleted after the upgrade within the skew until the last hop, as far as it has
// images.
func (u *planner) planLeavingGroup(group plan.Observed[api.NodeGroup], at api.Version, choice api.NodeGroupChoice) {
	resource := api.Resource{Kind: api.ResourceNodeGroup, Name: group.ID}
	for i := range u.hops {
		hop := &u.hops[i]
		hasImage := !hasCustomAMI(group) && (!IsAL2(group.Spec.AMIType) || hop.Version <= LastAL2Version)
		if hop.Version >= u.Upgrade.To || !hasImage || group.Status != plan.StatusActive {
			continue
		}
		hop.recordLag(at)
		if u.mustRoll(hop, at) {
			update := plan.VersionUpdate{
				Resource: resource, From: at.String(), To: hop.Version.String(), Force: choice.Force,
			}
			u.setGroupImage(&update, group)
			hop.nodeGroups = append(hop.nodeGroups, nodeGroupRoll(update, group, choice.MaxSurge))
			at = hop.Version
			u.replaced += plan.DesiredSize(group)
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

// checkRollable adds findings on a group's health and AMI, and reports whether to plan its roll.
func (u *planner) checkRollable(group plan.Observed[api.NodeGroup], at api.Version, template string) bool {
	object := api.Resource{Kind: api.ResourceNodeGroup, Name: group.ID}.String()
	target := u.Upgrade.To
	orSkip := u.skipHint(group.ID, at)
	issues := text.JoinFirst(group.Issues, 3)
	if group.Status == "DEGRADED" && slices.ContainsFunc(group.Issues, blocksUpdates) {
		// The roll stays in the plan, so that it is attempted if the blocker is waived.
		u.Findingf(api.SeverityBlocker, checkGroupHealth, object, "repair or replace the group"+orSkip,
			"it is DEGRADED in a way that EKS will not update: %s", issues)
	} else if group.Status == "DEGRADED" {
		u.Findingf(api.SeverityWarning, checkGroupHealth, object,
			"repair it first, since its roll may fail", "it is DEGRADED: %s", issues)
	}
	switch {
	case strings.HasSuffix(group.Status, "_FAILED"):
		u.Findingf(api.SeverityBlocker, checkGroupHealth, object, "repair or delete the group"+orSkip,
			"it is %s, and EKS will not update it: %s", group.Status, issues)
	case IsAL2(group.Spec.AMIType) && target > LastAL2Version:
		u.Findingf(api.SeverityBlocker, CheckAMI, object,
			u.FlagOrFile("have it replaced by an AL2023 group with --replace-al2",
				"give it an AL2023 or Bottlerocket amiType")+orSkip,
			"its AMI type %s has no images after %s", group.Spec.AMIType, LastAL2Version)
	case hasCustomAMI(group) && template == "":
		u.Findingf(api.SeverityBlocker, CheckAMI, object,
			fmt.Sprintf("make a launch template version with a %s image and give %s%s", target,
				u.FlagOrFile("--launch-template-version "+group.ID+"=N", "it as launchTemplate.version"), orSkip),
			"it has a custom AMI, and launch template version %s runs %s", group.Spec.LaunchTemplate.Version, at)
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
		u.Findingf(api.SeverityBlocker, plan.CheckSkew, object, fix,
			"%s, and kubelets on %s may not be newer than the control plane on %s", why, at, u.Upgrade.To)
	case lag > maxSkew && u.Upgrade.To > u.Upgrade.From:
		u.Findingf(api.SeverityBlocker, plan.CheckSkew, object,
			fmt.Sprintf("%s, or go no further than %s", fix, at+maxSkew),
			"%s, and kubelets on %s may not be more than %d minors behind %s", why, at, maxSkew, u.Upgrade.To)
	case lag != 0:
		u.Findingf(api.SeverityWarning, check, object, fix, "%s, so kubelets stay on %s", why, at)
	}
}
