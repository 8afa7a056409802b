package plan

import (
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// Hop is one minor of an upgrade or a rollback. Its work is the plan's actions that name it.
type Hop struct {
	Version spec.Version `json:"version"`
	// Await is set where there are nodes that replace themselves.
	Await  *Move       `json:"await,omitempty"`
	Expect Expectation `json:"expect"`
	// Lag is how many minors the plan lets nodes fall behind when the control plane has moved.
	Lag int `json:"lag,omitempty"`
}

// draftHop is a hop with its moves, before they become actions.
type draftHop struct {
	Hop
	ControlPlane *Move
	Addons       []Move
	// NodeGroups are managed groups and Auto Scaling groups.
	NodeGroups []Move
	Fargate    *Move
}

func (h draftHop) moves() []Move {
	return slices.Concat(Maybe(h.ControlPlane), h.Addons, h.NodeGroups, Maybe(h.Fargate))
}

// Maybe is a list of one move, or of none.
func Maybe(move *Move) []Move {
	if move == nil {
		return nil
	}
	return []Move{*move}
}

// Move takes one part of a cluster to another version.
type Move struct {
	Resource
	From string `json:"from"`
	To   string `json:"to"`
	// Back is set in a rollback.
	Back bool `json:"back,omitempty"`
	// Force goes past a group's disruption budgets, or past the insights that would stop a control plane.
	Force bool `json:"force,omitempty"`
	// TemplateVersion is the launch template version that a group moves to, from FromTemplate.
	TemplateVersion string `json:"launchTemplateVersion,omitempty"`
	FromTemplate    string `json:"fromLaunchTemplateVersion,omitempty"`
	// CustomAMI groups are sent the template version and no Kubernetes version.
	CustomAMI bool `json:"customAmi,omitempty"`
	// Redo is set where EKS already reports To, but an earlier update did not finish.
	Redo bool `json:"redo,omitempty"`
	// Settings go with an add-on's update, since a new version may need them.
	Settings spec.AddonSettings `json:"settings,omitzero"`
	// Replacement is set where a group cannot be rolled, and gives way to another.
	Replacement *Replacement `json:"replacement,omitempty"`

	fields []Field
}

// Replacement makes a new group, and then retires the old.
type Replacement struct {
	// Discard is set where an earlier try at the new group failed, and is in the way.
	Discard bool       `json:"discard,omitempty"`
	New     NewGroup   `json:"new"`
	Old     Retirement `json:"old"`
}

// stable leaves out what follows from the nodes that happen to run.
func (m Move) stable() any {
	if m.Disruptive() {
		m.From, m.Redo = "", false
	}
	return m
}

// action makes the move an action of a hop.
func (m Move) action(hop spec.Version) Action {
	var kind KindOf[Move]
	var deletes Deletes
	switch {
	case m.Part == ControlPlanePart:
		kind = MoveControlPlane
	case m.Part == AddonPart:
		kind = UpdateAddon
	case m.Part == FargatePodsPart:
		kind, deletes = RecreateFargatePods, NewDeletes(nil, guard.Evictions)
	case m.Part == ScalingGroupPart:
		kind, deletes = RollScalingGroup, NewDeletes(nil, guard.Evictions, guard.ReplacedNodes)
	case m.Replacement != nil:
		kind, deletes = ReplaceNodeGroup, m.Replacement.deletes()
	case m.Part == NodeGroupPart:
		kind = RollNodeGroup
	}
	change := Change{Title: m.Title(), Disruptive: m.Disruptive(), OneWay: m.Part == ControlPlanePart || m.Replacement != nil}
	action := kind.New(m.Resource, m, change.With(m.fields, maxFields), m.To).Deleting(deletes)
	action.Hop = hop
	return action
}

func (r Replacement) deletes() Deletes {
	groups := []guard.Deletion{{Ref: guard.InAWS(NodeGroupPart, r.Old.Name)}}
	if r.Discard {
		groups = append(groups, guard.Deletion{Ref: guard.InAWS(NodeGroupPart, r.New.Name)})
	}
	return NewDeletes(groups, guard.Evictions)
}

// Title names the move's step.
func (m Move) Title() string {
	switch m.Part {
	case ControlPlanePart:
		if m.Back {
			return fmt.Sprintf("Roll the control plane back from %s to %s", m.From, m.To)
		}
		return fmt.Sprintf("Upgrade the control plane from %s to %s", m.From, m.To)
	case AddonPart:
		return m.addonTitle()
	case FargatePodsPart:
		return "Recreate Fargate pods on " + m.To
	case SelfReplacingPart:
		return "Wait for Karpenter and Auto Mode nodes on " + m.To
	}
	title := fmt.Sprintf("Roll %s from %s to %s", m.Resource, m.From, m.To)
	if m.Replacement != nil {
		title = fmt.Sprintf("Replace %s with %s, on AL2023 and %s", m.Resource, m.Replacement.New.Name, m.To)
	}
	if m.TemplateVersion != "" {
		title += " with launch template version " + m.TemplateVersion
	}
	if m.Force {
		title += ", past disruption budgets"
	}
	return title
}

func (m Move) addonTitle() string {
	switch {
	case m.Redo:
		return fmt.Sprintf("Repeat the failed update of %s to %s", m.Resource, m.To)
	case m.From == m.To:
		return fmt.Sprintf("Configure %s", m.Resource)
	}
	return fmt.Sprintf("Update %s from %s to %s", m.Resource, m.From, m.To)
}

// Disruptive is true of a move that takes nodes from under pods.
func (m Move) Disruptive() bool { return m.Part != ControlPlanePart && m.Part != AddonPart }

// Covers is true if approving a hop's action approved other too. A group that may move may do so in other
// strides, as when EKS refuses the skew or a roll is taken up again.
func (a Action) Covers(other Action) bool {
	if a.Hop == 0 || a.Target != other.Target || !a.Deletes.Approval().Covers(other.Deletes.Approval()) {
		return false
	}
	return a.ID == other.ID || a.Disruptive
}

// Pin is a version that the cluster's owner keeps in a file, such as Terraform's.
type Pin struct {
	Resource
	// Attribute is its place in Terraform's AWS provider.
	Attribute string `json:"attribute"`
	Before    string `json:"before,omitempty"`
	After     string `json:"after"`
}

func (p Pin) String() string {
	line := fmt.Sprintf("%s: %s = %q", p.Resource, p.Attribute, p.After)
	if p.Before != "" {
		line += " (was " + p.Before + ")"
	}
	return line
}

// Pinned is the list once a move has been made.
func Pinned(pins []Pin, m Move) []Pin {
	set := func(attribute, before, after string) {
		i := slices.IndexFunc(pins, func(p Pin) bool { return p.Resource == m.Resource && p.Attribute == attribute })
		switch {
		case i >= 0 && after != "":
			pins[i].After = after
		case after != "" && after != before:
			pins = append(pins, Pin{Resource: m.Resource, Attribute: attribute, Before: before, After: after})
		}
	}
	switch m.Part {
	case ControlPlanePart:
		set("aws_eks_cluster.version", m.From, m.To)
	case AddonPart:
		set("aws_eks_addon.addon_version", m.From, m.To)
	case ScalingGroupPart:
		set("aws_autoscaling_group.launch_template.version", m.FromTemplate, m.TemplateVersion)
	case NodeGroupPart:
		if r := m.Replacement; r != nil {
			pins = slices.DeleteFunc(pins, func(p Pin) bool { return p.Resource == m.Resource })
			m.Name = r.New.Name
			set("aws_eks_node_group.node_group_name", r.Old.Name, r.New.Name)
			set("aws_eks_node_group.ami_type", "", string(r.New.AMIType))
		}
		if !m.CustomAMI {
			set("aws_eks_node_group.version", m.From, m.To)
		}
		set("aws_eks_node_group.launch_template.version", m.FromTemplate, m.TemplateVersion)
	}
	return pins
}
