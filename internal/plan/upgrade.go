package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// Upgrade is the way from one version to another.
type Upgrade struct {
	From spec.Version `json:"from"`
	To   spec.Version `json:"to"`
	// Hops move one minor at a time and end at To. The first may be at From, to bring up
	// what an earlier upgrade left behind, or to lower nodes and add-ons for a rollback.
	Hops []Hop `json:"hops"`
	// Replacements is how many nodes would be replaced with each choice of nodeRolls.
	Replacements Replacements `json:"nodeReplacements,omitzero"`
	Offers       spec.Offers  `json:"offers,omitempty"`
	Reach        Reach        `json:"reach"`
}

// Replacements leaves out nodes that replace themselves, which they do at every hop.
type Replacements struct {
	EveryHop int `json:"everyHop"`
	Fewest   int `json:"fewest"`
}

// hasMoves is true if any hop changes anything.
func (p *Plan) hasMoves() bool {
	return slices.ContainsFunc(p.hops, func(hop draftHop) bool { return len(hop.moves()) > 0 })
}

// upgrading is one call of addUpgrade or ForRollback.
type upgrading struct {
	*Plan
	UpgradeRequest
	state State
	// skew is how many minors nodes may fall behind.
	skew     spec.Version
	replaced int
}

// ForUpgrade plans an upgrade. A request that makes no sense for this cluster
// is an error. A cluster that is not fit for it gives a plan with blockers.
func ForUpgrade(request UpgradeRequest, observed State) (*Plan, error) {
	p := &Plan{Cluster: observed.Identity, Running: observed.Running}
	if err := p.addUpgrade(request, observed.settled()); err != nil {
		return nil, err
	}
	p.listHops()
	p.seal()
	return p, nil
}

func (p *Plan) addUpgrade(request UpgradeRequest, state State) error {
	if err := append(checkTarget(request.Version, state), checkChoices(request, state)...).Err(); err != nil {
		return problem.New(problem.BadInput, "%v", err)
	}
	route := func(p *Plan, skew int) int {
		u := upgrading{Plan: p, UpgradeRequest: request, state: state, skew: spec.Version(skew)}
		u.route()
		return u.replaced
	}
	counts, skew := Replacements{EveryHop: route(&Plan{}, 1), Fewest: route(&Plan{}, maxSkew)}, 1
	if request.NodeRolls == spec.Fewest {
		skew = cmp.Or(request.Progress.Skew, maxSkew)
	}
	route(p, skew)
	p.Upgrade.Replacements = counts
	p.noteUpgrade(request.NodeRolls == spec.Fewest)
	return nil
}

func (u *upgrading) route() {
	state, earlier := u.state, len(u.Findings)
	u.Upgrade = &Upgrade{From: state.Version, To: u.Version, Offers: spec.Offers{}}
	for v := state.Version; v <= u.Version; v++ {
		hop := draftHop{Hop: Hop{Version: v, Expect: Expectation{Version: v}}}
		if v > state.Version {
			hop.ControlPlane = &Move{Resource: Resource{Part: ControlPlanePart}, From: (v - 1).String(), To: v.String()}
		}
		u.hops = append(u.hops, hop)
	}
	for _, addon := range inUpdateOrder(state.Addons) {
		u.addAddon(addon)
	}
	for _, group := range state.NodeGroups {
		u.addNodeGroup(group)
	}
	for _, group := range state.ScalingGroups {
		u.addScalingGroup(group)
	}
	u.checkEmptyScalingGroups()
	u.checkLooseNodes()
	u.addFargate()
	u.addSelfReplacing()
	u.finish(earlier)
	// Where EKS enforces its insights, a waiver of one would be of no use without force. The preflight still holds the rest.
	for _, hop := range u.hops {
		if hop.ControlPlane != nil {
			hop.ControlPlane.Force = u.Upgrade.Reach.waives(CheckInsights + ":" + InsightObject)
		}
	}
}

// finish drops a first hop that has nothing to do, and applies waivers to the findings from an index on.
func (u *upgrading) finish(earlier int) {
	if hops := u.hops; len(hops) > 1 && len(hops[0].moves()) == 0 && hops[0].Await == nil && !u.Progress.Unverified {
		u.hops = hops[1:]
	}
	u.Upgrade.Reach = u.reach()
	Waive(u.Findings[earlier:], u.Upgrade.Reach.Waivers)
}

// choiceFor is the request's word on a group, with what has been said since.
func (u *upgrading) choiceFor(group Resource) spec.NodeGroupChoice {
	choice := u.NodeGroups[group.Name]
	choice.Skip = choice.Skip || slices.Contains(u.Progress.Skipped, group)
	choice.Force = choice.Force || slices.Contains(u.Progress.Forced, group.Name)
	return choice
}

// listHops turns the drafts into the upgrade's hops and the plan's actions.
func (p *Plan) listHops() {
	for _, hop := range p.hops {
		p.Upgrade.Hops = append(p.Upgrade.Hops, hop.Hop)
		for _, move := range hop.moves() {
			p.add(move.action(hop.Version))
			p.Versions = Pinned(p.Versions, move)
		}
	}
	p.hops = nil
}

// HopActions returns the actions that belong to hops.
func (p *Plan) HopActions() []Action {
	return slices.DeleteFunc(slices.Clone(p.Actions), func(a Action) bool { return a.Hop == 0 })
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *Plan) noteUpgrade(fewest bool) {
	u := p.Upgrade
	if counts := u.Replacements; counts.EveryHop > 0 {
		p.note("Node replacements: %d with --node-rolls every-hop, %d with fewest.", counts.EveryHop, counts.Fewest)
		if fewest && counts.Fewest < counts.EveryHop {
			p.note("If EKS refuses to leave nodes that far behind, they are rolled on the way.")
		}
	}
	switch {
	case u.To-u.From > 1:
		p.note("EKS rolls back one minor, within 7 days. This plan gives up the way back to %s once it moves past %s, and at its end can go back only to %s.",
			u.From, u.From+1, u.To-1)
	case u.To > u.From:
		p.note("For 7 days afterwards, eksflow rollback can go back to %s.", u.From)
	}
}

// either words a fix for the command that is being planned.
func (p *Plan) either(withFlags, inFile string) string {
	if p.fromFile {
		return inFile
	}
	return withFlags
}
