package upgrade

import (
	"cmp"
	"slices"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/estimate"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	rollbackWindow   = 7 * 24 * time.Hour
	checkEligibility = "rollback-eligibility"
)

// UpdateHistory is what a rollback needs to know about earlier updates.
type UpdateHistory struct {
	Now time.Time
	// UpgradedAt is when the upgrade to the current version began. It is zero if there was none.
	UpgradedAt time.Time
	// RolledBack is set if the control plane's last version change was a rollback.
	RolledBack bool
	// Addons maps each add-on that was updated since UpgradedAt to its earlier version, or to "" if EKS no longer
	// lists that.
	Addons map[string]string
}

// RollbackTarget returns the version that a rollback ends on.
func RollbackTarget(observed plan.State, history UpdateHistory) api.Version {
	version := observed.AfterOperations().Version
	if history.RolledBack || version < observed.Version {
		return version
	}
	return version - 1
}

// PlanRollback plans a rollback by one minor: nodes, add-ons, and then the control plane. After a rollback it plans
// only what is unfinished, since EKS allows no second one.
func PlanRollback(request Request, observed plan.State, history UpdateHistory) (*plan.Plan, error) {
	state := observed.AfterOperations()
	if err := validateChoices(request, state).Err(); err != nil {
		return nil, problem.New(problem.BadInput, "%v", err)
	}
	p := plan.New(observed.Identity, observed.Running)
	p.IsRollback = true
	u := planner{Plan: p, Request: request, state: state, rollback: true}
	from, to := state.Version, RollbackTarget(observed, history)
	if to == from {
		p.Notef("The control plane has been rolled back to %s already, and EKS allows no second step.", to)
	}
	p.Upgrade = &api.UpgradePlan{From: from, To: to, AddonVersions: api.AddonVersions{}}
	u.hops = []draftHop{{Hop: plan.Hop{Version: from, Expect: plan.Expectation{Version: to, Server: from}}}}
	if to < from {
		u.checkRollbackEligibility(history)
		plan.Waive(p.Findings, slices.Concat(u.Waive, u.Progress.Waived))
		if len(p.Blockers()) > 0 {
			p.Upgrade.To = from
			u.finishHops(0)
			Draft{hops: u.hops}.AddTo(p)
			p.Finalize()
			return p, nil
		}
		u.hops = append(u.hops, draftHop{
			Hop:          plan.Hop{Version: to, Expect: plan.Expectation{Version: to}},
			controlPlane: controlPlaneUpdate(from, to),
		})
	}
	poolsToHold := u.planNodeRollback()
	for _, addon := range slices.Backward(plan.InUpdateOrder(state.Addons)) {
		u.planAddonRollback(addon, history)
	}
	u.planReleases()
	u.checkReleasesLeftAhead()
	u.hops[0].RecordsHooks = to < from && len(state.Hop.Records[from].Hooks) > 0 && !state.Hop.Records[from].Reached
	u.finishHops(0)
	u.holdInFirstHop(poolsToHold)
	u.applyInsightWaivers()
	Draft{hops: u.hops}.AddTo(p)
	p.BlockDataLoss(p.HopScope.Waivers)
	estimate.Add(p, state, request.UpgradeStrategy)
	p.Finalize()
	return p, nil
}

func (u *planner) checkRollbackEligibility(history UpdateHistory) {
	const forward = "fix the cluster on its current version, or create a new one"
	from, to := u.Upgrade.From, u.Upgrade.To
	switch {
	case history.UpgradedAt.IsZero():
		u.Findingf(api.SeverityBlocker, checkEligibility, "last upgrade", forward,
			"EKS lists no upgrade of this cluster to %s, and rolls back only an upgrade", from)
	case history.Now.Sub(history.UpgradedAt) > rollbackWindow:
		u.Findingf(api.SeverityBlocker, checkEligibility, "last upgrade", forward,
			"it began on %s, and EKS rolls back only within 7 days of its end",
			history.UpgradedAt.UTC().Format("2006-01-02 at 15:04 UTC"))
	}
	switch {
	case !slices.Contains(u.state.Supported, to):
		u.Findingf(api.SeverityBlocker, checkEligibility, "version", forward, "EKS no longer supports %s", to)
	case u.state.StandardOnly && slices.Contains(u.state.Extended, to):
		u.Findingf(api.SeverityBlocker, checkEligibility, "upgrade policy",
			"set the cluster's upgradePolicy.supportType to EXTENDED, which costs more",
			"it is STANDARD, and %s is in extended support", to)
	}
}

// planNodeRollback rolls groups back before the control plane. Other nodes take their version from the control plane,
// so they can only follow it. It returns the NodePools to hold.
func (u *planner) planNodeRollback() (poolsToHold []string) {
	first := &u.hops[0]
	last := &u.hops[len(u.hops)-1]
	to := u.Upgrade.To
	for _, group := range u.state.NodeGroups {
		resource := api.Resource{Kind: api.ResourceNodeGroup, Name: group.ID}
		oldest, at := nodeGroupVersionRange(u.state, group)
		choice := u.choiceFor(resource)
		switch {
		case at <= to:
		case choice.Skip:
			u.reportSkew(resource.String(), at, "it is skipped", "do not skip it")
			continue
		case u.checkRollable(group, at, choice.LaunchTemplateVersion):
			first.nodeGroups = append(first.nodeGroups, nodeGroupRoll(plan.VersionUpdate{
				Resource: resource, From: at.String(), To: to.String(), Rollback: true, Force: choice.Force,
				CustomAMI:       hasCustomAMI(group),
				TemplateVersion: choice.LaunchTemplateVersion,
				FromTemplate:    group.Spec.LaunchTemplate.Version, Retry: true,
			}, group, choice.MaxSurge))
			oldest, at = to, to
		}
		if oldest == to && at == to {
			first.Expect.NodeGroups = append(first.Expect.NodeGroups, group.ID)
		}
	}
	last.Expect.NodeGroups = first.Expect.NodeGroups
	for _, group := range u.state.ScalingGroups {
		if update := u.scalingGroupRollback(group); update != nil {
			first.nodeGroups = append(first.nodeGroups, scalingGroupRoll(*update))
		}
	}
	u.checkEmptyScalingGroups()
	u.checkUnmanagedNodes()
	poolsToHold, karpenter := u.planPoolRollback()

	const follow = "stop them first; or waive this, and they are replaced straight after the control plane"
	if nodes := u.newerThanTarget(karpenter); len(nodes) > 0 && to < u.Upgrade.From {
		u.reportSkew("Karpenter nodes", u.mostSkewed(nodes),
			"they follow the control plane", "pin their image to "+to.String()+", or "+follow)
	}
	if nodes := u.newerThanTarget(u.checkFargateNodes()); len(nodes) > 0 &&
		!slices.Contains(u.Progress.Skipped, api.Resource{Kind: api.ResourceFargatePods}) {
		update := plan.VersionUpdate{
			Resource: api.Resource{Kind: api.ResourceFargatePods}, From: u.mostSkewed(nodes).String(), To: to.String(),
			Rollback: true, MaxSurge: u.MaxSurge,
		}
		last.actions = append(last.actions, fargateRecreation(update))
		if to < u.Upgrade.From {
			u.reportSkew(update.String(), u.mostSkewed(nodes), "a new pod gets the control plane's version", follow)
		}
	}
	return poolsToHold
}

func (u *planner) newerThanTarget(nodes []plan.Node) []plan.Node {
	return slices.DeleteFunc(nodes, func(n plan.Node) bool { return n.Kubelet <= u.Upgrade.To })
}

// planAddonRollback returns an add-on to its earlier version. EKS accepts only versions that it lists for the control
// plane's current version, so the last update may have to follow the control plane's rollback.
func (u *planner) planAddonRollback(addon plan.Observed[api.Addon], history UpdateHistory) {
	r := u.newAddonPlanner(addon)
	choice := u.Addons[addon.ID]
	from := u.Upgrade.From
	to := u.Upgrade.To
	hops := u.hops
	offered := r.builds.CompatibleWith(to)
	if choice.Skip || !r.checkHealth(addon) || !r.resolveVersions(addon.Spec.Version, choice.Version) {
		return
	}
	noNewer := offered.filter(func(b parsedBuild) bool { return !b.semver.GreaterThan(r.current) })
	before, moved := history.Addons[addon.ID]
	var goal *semver.Version
	if !moved {
		goal = offered.Find(addon.Spec.Version)
	}
	goal = cmp.Or(r.requested, goal, noNewer.Find(before), noNewer.DefaultFor(to), noNewer.Newest())
	onBoth := cmp.Or(offered.CompatibleWith(from).oldestAtLeast(cmp.Or(goal, r.current)),
		offered.CompatibleWith(from).Newest())
	if onBoth != nil && onBoth.GreaterThan(r.current) && offered.Find(addon.Spec.Version) != nil {
		onBoth = r.current
	}
	if goal == nil || onBoth == nil {
		r.block(CheckAddonVersion, "remove it",
			"EKS offers no version up to %s that runs on both %s and %s", addon.Spec.Version, from, to)
		return
	}
	for i, stop := range []*semver.Version{onBoth, goal}[2-len(hops):] {
		if !r.planUpdatesTo(i, stop) {
			return
		}
		hops[i].Expect.Addons = append(hops[i].Expect.Addons, plan.ExpectedAddon{
			Name: addon.ID, Version: stop.Original(), WasDegraded: addon.Status == "DEGRADED",
		})
	}
}

// applyInsightWaivers forces the control plane's rollback only if the operator has waived something. The preflight
// still blocks on the other insights.
func (u *planner) applyInsightWaivers() {
	scope, hops := &u.HopScope, u.hops
	excused := hasWaiverPrefix(*scope, plan.CheckSkew+":") || hasWaiverPrefix(*scope, CheckAddonVersion+":")
	scope.ExpectsVersionSkew = excused || hops[0].controlPlane == nil
	if update := hops[len(hops)-1].controlPlane; update != nil {
		update.Force = excused || hasWaiverPrefix(*scope, plan.CheckInsights+":")
	}
}
