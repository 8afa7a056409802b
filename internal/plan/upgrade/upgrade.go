// Package upgrade plans upgrades and rollbacks, and summarizes the plans of a fleet. It makes no calls.
package upgrade

import (
	"cmp"
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/estimate"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// planner holds the state of planning one upgrade or rollback.
type planner struct {
	*plan.Plan
	Request
	state plan.State
	hops  []draftHop
	// leaving has the node groups that the same plan replaces or prunes.
	leaving []api.Resource
	// skew is how many minors nodes may fall behind.
	skew api.Version
	// replaced counts the nodes that the hops replace.
	replaced int
	// images are those that the hops write to EC2NodeClasses.
	images []plan.PlannedImages
	// patched names the nodes outside managed groups that are replaced for their image alone.
	patched []string
	// rollback is set while a rollback is planned.
	rollback bool
}

// Plan plans an upgrade. It returns an error for a request that is invalid for this cluster, and a plan with
// blockers for a cluster that is not ready.
func Plan(request Request, observed plan.State) (*plan.Plan, error) {
	p := plan.New(observed.Identity, observed.Running)
	draft, err := NewDraft(p, request.Resolve(observed), observed.AfterOperations(), nil)
	if err != nil {
		return nil, err
	}
	draft.AddTo(p)
	p.BlockDataLoss(p.HopScope.Waivers)
	estimate.Add(p, observed.AfterOperations(), request.UpgradeStrategy)
	p.Finalize()
	return p, nil
}

// NewDraft plans the hops of an upgrade, and adds its summary, findings and notes to p.
// Leaving has the node groups that the rest of p replaces or prunes.
func NewDraft(p *plan.Plan, request Request, state plan.State, leaving []api.Resource) (Draft, error) {
	mistakes := ValidateTarget(request.Version, state)
	if len(mistakes) == 0 {
		mistakes = ValidateReleases(request, state)
	}
	if err := append(mistakes, validateChoices(request, state)...).Err(); err != nil {
		return Draft{}, problem.New(problem.BadInput, "%v", err)
	}
	planWithSkew := func(into *plan.Plan, skew int) *planner {
		u := &planner{Plan: into, Request: request, state: state, leaving: leaving, skew: api.Version(skew)}
		u.planHops()
		return u
	}
	skew := 1
	if request.NodeRolls == api.RollFewest {
		skew = cmp.Or(request.Progress.Skew, maxSkew)
	}
	u := planWithSkew(p, skew)
	p.Upgrade.Replacements = api.NodeReplacements{
		EveryHop: planWithSkew(&plan.Plan{}, 1).replaced,
		Fewest:   planWithSkew(&plan.Plan{}, maxSkew).replaced,
	}
	u.noteTarget()
	u.noteImages()
	u.noteUpgrade()
	return Draft{hops: u.hops}, nil
}

func controlPlaneUpdate(from, to api.Version) *draftUpdate {
	update := plan.VersionUpdate{
		Resource: api.Resource{Kind: api.ResourceControlPlane}, From: from.String(), To: to.String(),
		Rollback: to < from,
	}
	return &draftUpdate{VersionUpdate: update, kind: plan.UpdateControlPlane, oneWay: true}
}

// planHops runs the planner of each kind of resource over the hops.
func (u *planner) planHops() {
	state := u.state
	earlier := len(u.Findings)
	u.Upgrade = &api.UpgradePlan{
		From: state.Version, To: u.Version, AddonVersions: api.AddonVersions{}, ImageReleases: api.ImageReleases{},
	}
	for v := state.Version; v <= u.Version; v++ {
		hop := draftHop{Hop: plan.Hop{Version: v, Expect: plan.Expectation{Version: v}}}
		if v > state.Version {
			hop.controlPlane = controlPlaneUpdate(v-1, v)
		}
		u.hops = append(u.hops, hop)
	}
	for _, addon := range plan.InUpdateOrder(state.Addons) {
		u.planAddon(addon)
	}
	for _, group := range state.NodeGroups {
		u.planNodeGroup(group)
	}
	for _, group := range state.ScalingGroups {
		u.planScalingGroup(group)
	}
	u.checkEmptyScalingGroups()
	u.checkUnmanagedNodes()
	u.planFargate()
	u.planNodePools()
	u.noteAbsentPools()
	u.planReleases()
	u.noteStayingReleases()
	u.checkOtherNodesInPatch()
	u.planFargatePatch()
	u.planHooks()
	u.finishHops(earlier)
	// Where EKS enforces its insights, a waiver of one has no effect without force. The preflight still blocks on the
	// others.
	for _, hop := range u.hops {
		if hop.controlPlane != nil {
			hop.controlPlane.Force = hasWaiverPrefix(u.HopScope, plan.CheckInsights+":"+plan.InsightObjectPrefix)
		}
	}
}

// finishHops drops a first hop that has nothing to do, restores what earlier runs have left, sets the preflight scope,
// and applies waivers to the findings from an index on.
func (u *planner) finishHops(earlier int) {
	if hops := u.hops; len(hops) > 1 && !hops[0].hasWork() && hops[0].Await == nil &&
		!hops[0].RecordsHooks && !u.Progress.Unverified {
		u.hops = hops[1:]
	}
	// An apply's first plan has these outside its hops, since it may have none.
	if !u.FromFile || u.Progress.Began != 0 {
		u.hops[0].actions = append(u.hops[0].actions, plan.RestoreActions(u.state.NodeGroups)...)
	}
	u.HopScope = u.preflightScope()
	plan.Waive(u.Findings[earlier:], u.HopScope.Waivers)
}

// choiceFor returns the request's options for a group, with any skip or force that a resume has added.
func (u *planner) choiceFor(group api.Resource) api.NodeGroupChoice {
	choice := u.NodeGroups[group.Name]
	choice.Skip = choice.Skip || slices.Contains(u.Progress.Skipped, group)
	choice.Force = choice.Force || slices.Contains(u.Progress.Forced, group.Name)
	if existing := plan.FindObserved(u.state.NodeGroups, group.Name); existing != nil {
		// A replacement has a name of its own, and keeps the surge of the group that it replaced.
		choice.MaxSurge = cmp.Or(choice.MaxSurge, u.NodeGroups[existing.Spec.Name].MaxSurge)
	}
	choice.MaxSurge = cmp.Or(choice.MaxSurge, u.MaxSurge)
	return choice
}

// noteUpgrade adds notes on how many nodes are replaced, and on how far back a rollback can go.
func (u *planner) noteUpgrade() {
	if counts := u.Upgrade.Replacements; counts.EveryHop > 0 && u.isPatch() {
		u.Notef("Node replacements: %d.", counts.EveryHop)
	} else if counts.EveryHop > 0 {
		u.Notef("Node replacements: %d with --node-rolls every-hop, %d with fewest.", counts.EveryHop, counts.Fewest)
		if u.NodeRolls == api.RollFewest && counts.Fewest < counts.EveryHop {
			u.Notef("If EKS refuses to leave nodes that far behind, they are rolled on the way.")
		}
	}
	switch from, to := u.Upgrade.From, u.Upgrade.To; {
	case to-from > 1:
		u.Notef("EKS rolls back one minor, within 7 days. This plan rules out a rollback to %s once it moves past "+
			"%s, and at its end can go back only to %s.",
			from, from+1, to-1)
	case to > from:
		u.Notef("For 7 days afterwards, eksflow rollback can go back to %s.", from)
	}
}
