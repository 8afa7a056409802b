package plan

import (
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
	"github.com/eksflow/eksflow/internal/text"
)

// Upgrade is the way from one version to another.
type Upgrade struct {
	From spec.Version `json:"from"`
	To   spec.Version `json:"to"`
	// Hops ascend one minor at a time and end at To. The first may be at From,
	// to bring up what an earlier upgrade left behind.
	Hops []Hop `json:"hops"`
}

// Hop is the work at one minor, in the order of its fields.
type Hop struct {
	Version      spec.Version `json:"version"`
	ControlPlane *Move        `json:"controlPlane,omitempty"`
	Addons       []Move       `json:"addons,omitempty"`
	NodeGroups   []Move       `json:"nodeGroups,omitempty"`
	Expect       Expectation  `json:"expect"`
}

// Move is one EKS update.
type Move struct {
	Resource
	From string `json:"from"`
	To   string `json:"to"`
	// TemplateVersion is the launch template version that a node group moves to.
	TemplateVersion string `json:"launchTemplateVersion,omitempty"`
	// CustomAMI groups are sent the template version and no Kubernetes version.
	CustomAMI bool `json:"customAmi,omitempty"`
	// Redo is set where EKS already reports To, but an earlier update did not finish.
	Redo bool `json:"redo,omitempty"`
	// Settings go with an add-on's update, since a new version may need them.
	Settings spec.AddonSettings `json:"settings,omitzero"`

	fields []Field
}

// Title names the move's step.
func (m Move) Title() string {
	switch {
	case m.Part == ControlPlanePart:
		return fmt.Sprintf("Upgrade the control plane from %s to %s", m.From, m.To)
	case m.Part == AddonPart && m.Redo:
		return fmt.Sprintf("Repeat the failed update of %s to %s", m.Resource, m.To)
	case m.Part == AddonPart && m.From == m.To:
		return fmt.Sprintf("Configure %s", m.Resource)
	case m.Part == AddonPart:
		return fmt.Sprintf("Update %s from %s to %s", m.Resource, m.From, m.To)
	case m.TemplateVersion != "":
		return fmt.Sprintf("Roll %s from %s to %s with launch template version %s", m.Resource, m.From, m.To, m.TemplateVersion)
	}
	return fmt.Sprintf("Roll %s from %s to %s", m.Resource, m.From, m.To)
}

// Moves lists the hop's updates in order.
func (h Hop) Moves() []Move {
	var moves []Move
	if h.ControlPlane != nil {
		moves = append(moves, *h.ControlPlane)
	}
	return slices.Concat(moves, h.Addons, h.NodeGroups)
}

// ForUpgrade plans an upgrade. A request that makes no sense for this cluster
// is an error. A cluster that is not fit for it gives a plan with blockers.
func ForUpgrade(target spec.Version, options spec.UpgradeOptions, observed State) (*Plan, error) {
	p := &Plan{Cluster: observed.Identity, Running: observed.Running}
	if err := p.addUpgrade(target, options, observed.settled()); err != nil {
		return nil, err
	}
	p.listUpgrade()
	p.seal()
	return p, nil
}

func (p *Plan) addUpgrade(target spec.Version, options spec.UpgradeOptions, state State) error {
	if err := checkRequest(target, options, state); err != nil {
		return problem.New(problem.BadInput, "%v", err)
	}
	p.Upgrade = &Upgrade{From: state.Version, To: target}
	for v := state.Version; v <= target; v++ {
		hop := Hop{Version: v, Expect: Expectation{Version: v}}
		if v > state.Version {
			hop.ControlPlane = &Move{Resource: Resource{Part: ControlPlanePart}, From: (v - 1).String(), To: v.String()}
		}
		p.Upgrade.Hops = append(p.Upgrade.Hops, hop)
	}
	for _, addon := range inUpdateOrder(state.Addons) {
		p.addAddon(addon, options.Addons[addon.Name], newCatalog(state.Builds[addon.Name]))
	}
	for _, group := range state.NodeGroups {
		p.addNodeGroup(group, options.NodeGroups[group.Name], state.Nodes)
	}
	p.checkUnmanagedNodes(state.Nodes)

	if hops := p.Upgrade.Hops; len(hops) > 1 && len(hops[0].Moves()) == 0 {
		p.Upgrade.Hops = hops[1:]
	}
	return nil
}

func (p *Plan) listUpgrade() {
	for _, hop := range p.Upgrade.Hops {
		for _, move := range hop.Moves() {
			change := Change{Title: move.Title(), Disruptive: move.Part == NodeGroupPart, OneWay: move.Part == ControlPlanePart}
			p.Changes = append(p.Changes, change.With(move.fields, maxFields))
		}
	}
}

// either words a fix for the command that is being planned.
func (p *Plan) either(withFlags, inFile string) string {
	if p.Apply != nil {
		return inFile
	}
	return withFlags
}

func checkRequest(target spec.Version, options spec.UpgradeOptions, state State) error {
	var ps strict.Problems
	switch {
	case target < state.Version:
		ps.Add("version", "the cluster is on %s, so %s would be a downgrade; give %s or later", state.Version, target, state.Version)
	case target > state.Version && !slices.Contains(state.Supported, target):
		var offered []string
		for _, v := range slices.Sorted(slices.Values(state.Supported)) {
			if v >= state.Version {
				offered = append(offered, v.String())
			}
		}
		ps.Add("version", "EKS does not support %s in this region; give one of: %s", target, text.Some(offered, 10))
	}

	var addons, groups []string
	for _, addon := range state.Addons {
		addons = append(addons, addon.Name)
	}
	for _, name := range spec.SortedKeys(options.Addons) {
		if !slices.Contains(addons, name) {
			ps.Add("addons."+name, "the cluster has no such managed add-on; %s", strict.Suggest(name, addons))
		}
	}
	for _, group := range state.NodeGroups {
		groups = append(groups, group.Name)
		if options.NodeGroups[group.Name].LaunchTemplateVersion != "" && group.TemplateVersion == "" {
			ps.Add("nodeGroups."+group.Name+".launchTemplateVersion", "the group was made without a launch template, and EKS cannot add one; leave this out")
		}
	}
	for _, name := range spec.SortedKeys(options.NodeGroups) {
		if !slices.Contains(groups, name) {
			ps.Add("nodeGroups."+name, "the cluster has no such managed node group; %s", strict.Suggest(name, groups))
		}
	}
	return ps.Err()
}
