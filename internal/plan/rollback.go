package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

const (
	rollbackWindow   = 7 * 24 * time.Hour
	checkEligibility = "rollback-eligibility"
)

// Past is what a rollback must know besides the state.
type Past struct {
	Now time.Time
	// UpgradedAt is when the upgrade to the present version began. It is zero if there was none.
	UpgradedAt time.Time
	// RolledBack is set if the control plane's last move was a rollback.
	RolledBack bool
	// Addons has each add-on that was updated since UpgradedAt, with its version before, if EKS still knows that.
	Addons map[string]string
}

// ForRollback plans the way back by one minor: nodes, add-ons, and then the control plane.
// After a rollback it plans only what that left undone, since there is no second step back.
func ForRollback(request UpgradeRequest, observed State, past Past) (*Plan, error) {
	state := observed.settled()
	if err := checkChoices(request, state).Err(); err != nil {
		return nil, problem.New(problem.BadInput, "%v", err)
	}
	p := &Plan{Cluster: observed.Identity, Running: observed.Running}
	u := upgrading{Plan: p, UpgradeRequest: request, state: state}
	from, to := state.Version, state.Version-1
	if past.RolledBack || state.Version < observed.Version {
		to = from
		p.note("The control plane has been rolled back to %s already, and EKS allows no second step.", to)
	}
	p.Upgrade = &Upgrade{From: from, To: to, Offers: spec.Offers{}}
	p.hops = []draftHop{{Hop: Hop{Version: from, Expect: Expectation{Version: to, Server: from}}}}
	if to < from {
		if u.checkEligible(past); len(p.Findings) > 0 && !u.allWaived() {
			p.Upgrade.To = from
			u.finish(0)
			p.listHops()
			p.seal()
			return p, nil
		}
		p.hops = append(p.hops, draftHop{Hop: Hop{Version: to, Expect: Expectation{Version: to}},
			ControlPlane: &Move{Resource: Resource{Part: ControlPlanePart}, From: from.String(), To: to.String(), Back: true}})
	}
	u.lowerNodes()
	for _, addon := range slices.Backward(inUpdateOrder(state.Addons)) {
		u.lowerAddon(addon, past)
	}
	u.finish(0)
	u.settleInsights()
	p.listHops()
	p.seal()
	return p, nil
}

func (u *upgrading) allWaived() bool {
	Waive(u.Findings, slices.Concat(u.Waive, u.Progress.Waived))
	return len(u.Blockers()) == 0
}

func (u *upgrading) checkEligible(past Past) {
	const forward = "mend the cluster where it stands, or make a new one"
	from, to := u.Upgrade.From, u.Upgrade.To
	switch {
	case past.UpgradedAt.IsZero():
		u.find(Blocker, checkEligibility, "last upgrade", forward, "EKS lists no upgrade of this cluster to %s, and rolls back only an upgrade", from)
	case past.Now.Sub(past.UpgradedAt) > rollbackWindow:
		u.find(Blocker, checkEligibility, "last upgrade", forward, "it began on %s, and EKS rolls back only within 7 days of its end",
			past.UpgradedAt.UTC().Format("2006-01-02 at 15:04 UTC"))
	}
	switch {
	case !slices.Contains(u.state.Supported, to):
		u.find(Blocker, checkEligibility, "version", forward, "EKS no longer supports %s", to)
	case u.state.StandardOnly && slices.Contains(u.state.Extended, to):
		u.find(Blocker, checkEligibility, "upgrade policy", "set the cluster's upgradePolicy.supportType to EXTENDED, which costs more",
			"it is STANDARD, and %s is in extended support", to)
	}
}

// lowerNodes puts groups back before the control plane. Other nodes take their version from it, so can only follow.
func (u *upgrading) lowerNodes() {
	first, last, to := &u.hops[0], &u.hops[len(u.hops)-1], u.Upgrade.To
	for _, group := range u.state.NodeGroups {
		resource := Resource{Part: NodeGroupPart, Name: group.Name}
		oldest, at := u.state.spanOf(group)
		choice := u.choiceFor(resource)
		switch {
		case at <= to:
		case choice.Skip:
			u.checkLag(resource.String(), at, "it is skipped", "do not skip it")
			continue
		case u.canRoll(group, at, choice.LaunchTemplateVersion):
			first.NodeGroups = append(first.NodeGroups, Move{
				Resource: resource, From: at.String(), To: to.String(), Back: true, Force: choice.Force, CustomAMI: group.custom(),
				TemplateVersion: choice.LaunchTemplateVersion, FromTemplate: group.TemplateVersion, Redo: true,
			})
			oldest, at = to, to
		}
		if oldest == to && at == to {
			first.Expect.NodeGroups = append(first.Expect.NodeGroups, group.Name)
		}
	}
	last.Expect.NodeGroups = first.Expect.NodeGroups
	for _, group := range u.state.ScalingGroups {
		first.NodeGroups = append(first.NodeGroups, Maybe(u.scalingMoveBack(group))...)
	}
	u.checkEmptyScalingGroups()
	u.checkLooseNodes()
	u.addSelfReplacing()

	const follow = "stop them first; or waive this, and they are replaced straight after the control plane"
	if nodes := u.newer(u.state.nodesWhere(func(n Node) bool { return n.Kind == KarpenterNode })); len(nodes) > 0 && to < u.Upgrade.From {
		u.checkLag("Karpenter nodes", u.furthest(nodes), "they follow the control plane", "pin their image to "+to.String()+", or "+follow)
	}
	if nodes := u.newer(u.movableFargate()); len(nodes) > 0 && !slices.Contains(u.Progress.Skipped, Resource{Part: FargatePodsPart}) {
		last.Fargate = &Move{Resource: Resource{Part: FargatePodsPart}, From: u.furthest(nodes).String(), To: to.String(), Back: true}
		if to < u.Upgrade.From {
			u.checkLag(last.Fargate.String(), u.furthest(nodes), "a new pod gets the control plane's version", follow)
		}
	}
}

func (u *upgrading) newer(nodes []Node) []Node {
	return slices.DeleteFunc(nodes, func(n Node) bool { return n.Kubelet <= u.Upgrade.To })
}

// lowerAddon goes back to where the add-on was. EKS takes only what it lists for the
// control plane's present version, so the last part of the way may have to follow it.
func (u *upgrading) lowerAddon(addon Addon, past Past) {
	r, choice := u.routeOf(addon), u.Addons[addon.Name]
	from, to, hops := u.Upgrade.From, u.Upgrade.To, u.hops
	offered := r.builds.on(to)
	if choice.Skip || !r.checkHealth(addon) || !r.resolve(addon.Version, choice.Version) {
		return
	}
	noNewer := offered.where(func(b build) bool { return !b.order.GreaterThan(r.at) })
	before, moved := past.Addons[addon.Name]
	var goal *semver.Version
	if !moved {
		goal = offered.exactly(addon.Version)
	}
	goal = cmp.Or(r.end, goal, noNewer.exactly(before), noNewer.defaultFor(to), noNewer.newest())
	onBoth := cmp.Or(offered.on(from).atLeast(cmp.Or(goal, r.at)), offered.on(from).newest())
	if onBoth != nil && onBoth.GreaterThan(r.at) && offered.exactly(addon.Version) != nil {
		onBoth = r.at
	}
	if goal == nil || onBoth == nil {
		r.block(checkAddonVersion, "remove it", "EKS offers no version up to %s that runs on both %s and %s", addon.Version, from, to)
		return
	}
	for i, stop := range []*semver.Version{onBoth, goal}[2-len(hops):] {
		if !r.reach(i, stop) {
			return
		}
		hops[i].Expect.Addons = append(hops[i].Expect.Addons, ExpectedAddon{Name: addon.Name, Version: stop.Original(), WasDegraded: addon.Status == "DEGRADED"})
	}
}

// settleInsights sends force only for what a person has waived. The preflight still holds the rest against the run.
func (u *upgrading) settleInsights() {
	reach, hops := &u.Upgrade.Reach, u.hops
	excused := reach.waives(CheckSkew+":") || reach.waives(checkAddonVersion+":")
	reach.Mending = excused || hops[0].ControlPlane == nil
	if move := hops[len(hops)-1].ControlPlane; move != nil {
		move.Force = excused || reach.waives(CheckInsights+":")
	}
}
