package plan

import (
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/workflows/api"
)

// VersionUpdate is the intent of an action that takes one resource to another version.
type VersionUpdate struct {
	api.Resource
	From string `json:"from"`
	To   string `json:"to"`
	// Rollback is set in a rollback.
	Rollback bool `json:"back,omitempty"`
	// Force ignores a group's PodDisruptionBudgets, or the insights that would stop a control plane update.
	Force bool `json:"force,omitempty"`
	// MaxSurge is how many nodes, or Fargate pods of a workload, are replaced at once, if the request says.
	MaxSurge api.Surge `json:"maxSurge,omitempty"`
	// TemplateVersion is the launch template version that a group moves to, from FromTemplate.
	TemplateVersion string `json:"launchTemplateVersion,omitempty"`
	FromTemplate    string `json:"fromLaunchTemplateVersion,omitempty"`
	// Image, if set, is the image that a group moves to, from FromRelease.
	Image       ImageGoal `json:"image,omitzero"`
	FromRelease string    `json:"fromRelease,omitempty"`
	// ByImage also replaces the self-managed or Fargate nodes that are on To, if their image is older. ByTemplate does
	// so for those from another launch template version than the given one.
	ByImage    bool `json:"byImage,omitempty"`
	ByTemplate bool `json:"byTemplate,omitempty"`
	// CustomAMI groups are sent the template version and no Kubernetes version.
	CustomAMI bool `json:"customAmi,omitempty"`
	// Retry is set if EKS already reports To, but an earlier update did not finish.
	Retry bool `json:"redo,omitempty"`
	// Settings are sent with an add-on's update, since the new version may need them.
	Settings api.AddonSettings `json:"settings,omitzero"`
	// Replacement is set if the group cannot be rolled, and is replaced by a new one.
	Replacement *Replacement `json:"replacement,omitempty"`
}

// Replacement creates a new node group, and then drains and deletes the old one.
type Replacement struct {
	// DeleteFailed is set if an earlier attempt at the new group failed, and must be deleted first.
	DeleteFailed bool         `json:"discard,omitempty"`
	New          NewNodeGroup `json:"new"`
	Old          Retirement   `json:"old"`
}

var _ DriftingIntent = VersionUpdate{}

// Stable omits the fields that depend on which nodes happen to be running.
func (m VersionUpdate) Stable() any {
	if m.Disruptive() {
		m.From, m.FromRelease, m.Retry = "", "", false
	}
	return m
}

// Title returns the title of the update's step.
func (m VersionUpdate) Title() string {
	switch m.Kind {
	case api.ResourceControlPlane:
		if m.Rollback {
			return fmt.Sprintf("Roll the control plane back from %s to %s", m.From, m.To)
		}
		return fmt.Sprintf("Upgrade the control plane from %s to %s", m.From, m.To)
	case api.ResourceAddon:
		return m.addonTitle()
	case api.ResourceFargatePods:
		if m.ByImage {
			return "Recreate the Fargate pods, if any, whose kubelet is not the newest on " + m.To
		}
		return "Recreate Fargate pods on " + m.To
	case api.ResourceKarpenterNodes:
		return "Wait for Karpenter and Auto Mode nodes on " + m.To
	case api.ResourceNodeGroup, api.ResourceScalingGroup:
		if m.Force {
			return m.groupTitle() + ", past disruption budgets"
		}
		return m.groupTitle()
	default:
		return fmt.Sprintf("Update %s from %s to %s", m.Resource, m.From, m.To)
	}
}

// groupTitle says what changes on a group's nodes, which is not always their Kubernetes version.
func (m VersionUpdate) groupTitle() string {
	var template string
	if m.TemplateVersion != "" {
		template = " with launch template version " + m.TemplateVersion
	}
	switch {
	case m.Replacement != nil:
		return fmt.Sprintf("Replace %s with %s, on AL2023 and %s%s", m.Resource, m.Replacement.New.Name, m.To, template)
	case m.From != m.To:
		return fmt.Sprintf("Roll %s from %s to %s%s", m.Resource, m.From, m.To, template)
	case m.TemplateVersion != "":
		return fmt.Sprintf("Roll %s to launch template version %s, staying on %s", m.Resource, m.TemplateVersion, m.To)
	case m.Image.Release != "" && m.FromRelease != "" && m.Image.Kind.Compare(m.FromRelease, m.Image.Release) != 0:
		return fmt.Sprintf("Patch %s from image %s to %s", m.Resource, m.FromRelease, m.Image.Release)
	case m.Image.Release != "":
		return fmt.Sprintf("Patch the remaining nodes of %s to image %s", m.Resource, m.Image.Release)
	}
	return fmt.Sprintf("Finish the interrupted roll of %s on %s", m.Resource, m.To)
}

func (m VersionUpdate) addonTitle() string {
	switch {
	case m.Retry:
		return fmt.Sprintf("Repeat the failed update of %s to %s", m.Resource, m.To)
	case m.From == m.To:
		return fmt.Sprintf("Configure %s", m.Resource)
	}
	return fmt.Sprintf("Update %s from %s to %s", m.Resource, m.From, m.To)
}

// Disruptive reports whether the update replaces nodes.
func (m VersionUpdate) Disruptive() bool {
	return m.Kind != api.ResourceControlPlane && m.Kind != api.ResourceAddon
}

// ApprovalCovers reports whether approving the hop action a also approved other. An approved roll of a group covers a
// roll between other versions, as when EKS refuses the skew or an interrupted roll resumes. A hold covers every
// NodePool that the cluster has by then, so any action on pools covers the others. Any approval covers putting back
// what eksflow has changed for a while.
func ApprovalCovers(a api.Action, other api.Action) bool {
	if ChangesNodePools(a) && ChangesNodePools(other) || RestoreUpdateConfig.Is(other) {
		return true
	}
	if a.Hop == 0 || a.Target != other.Target || !GuardApproval(a.Deletes).Covers(GuardApproval(other.Deletes)) {
		return false
	}
	if a.When != "" {
		return a.ID == other.ID && a.Digest == other.Digest // A chart may be published again under its version.
	}
	return a.ID == other.ID || a.Disruptive
}

// UpdatePins returns pins as they are after an update.
func UpdatePins(pins []api.VersionPin, m VersionUpdate) []api.VersionPin {
	set := func(attribute, before, after string) {
		i := slices.IndexFunc(pins, func(p api.VersionPin) bool {
			return p.Resource == m.Resource && p.Attribute == attribute
		})
		switch {
		case i >= 0 && after != "":
			pins[i].After = after
		case after != "" && after != before:
			pins = append(pins, api.VersionPin{
				Resource: m.Resource, Attribute: attribute, Before: before, After: after,
			})
		}
	}
	switch m.Kind {
	case api.ResourceControlPlane:
		set("aws_eks_cluster.version", m.From, m.To)
	case api.ResourceAddon:
		set("aws_eks_addon.addon_version", m.From, m.To)
	case api.ResourceRelease:
		set("helm_release.version", m.From, m.To)
	case api.ResourceNodePool:
		set("EC2NodeClass.spec.amiSelectorTerms", m.From, m.To)
	case api.ResourceScalingGroup:
		set("aws_autoscaling_group.launch_template.version", m.FromTemplate, m.TemplateVersion)
	case api.ResourceNodeGroup:
		if r := m.Replacement; r != nil {
			pins = slices.DeleteFunc(pins, func(p api.VersionPin) bool { return p.Resource == m.Resource })
			m.Name = r.New.Name
			set("aws_eks_node_group.node_group_name", r.Old.Name, r.New.Name)
			set("aws_eks_node_group.ami_type", "", string(r.New.AMIType))
		}
		if !m.CustomAMI {
			set("aws_eks_node_group.version", m.From, m.To)
		}
		set("aws_eks_node_group.release_version", m.FromRelease, m.Image.Release)
		set("aws_eks_node_group.launch_template.version", m.FromTemplate, m.TemplateVersion)
	default: // Nothing else has a version in the owner's files.
	}
	return pins
}
