package upgrade

import (
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// planPoolRollback plans each pool's turn in a rollback. It returns the pools to hold first, and Karpenter's nodes that
// can only follow the control plane.
func (u *planner) planPoolRollback() (toHold []string, following []plan.Node) {
	following = u.state.NodesWhere(func(n plan.Node) bool { return n.Kind == plan.KarpenterNode })
	for _, pool := range u.poolsInTurn() {
		u.checkPool(pool)
		holds, early := u.planRollbackTurn(pool)
		if holds && pool.Hold != plan.Held {
			toHold = append(toHold, pool.Name)
		}
		if last := &u.hops[len(u.hops)-1]; holds || pool.Hold == plan.Held {
			last.HeldPools = append(last.HeldPools, pool.Name)
		}
		if early {
			following = slices.DeleteFunc(following, func(n plan.Node) bool { return n.Pool == pool.Name })
		}
	}
	for i := range u.hops {
		u.hops[i].HoldsDrift = u.HoldsDrift() && len(u.state.NodePools) > 0
	}
	u.planDriftWaits()
	u.noteNodePools()
	return toHold, following
}

// planRollbackTurn plans one pool's release. It reports whether the pool is held until then, and whether its nodes go
// back before the control plane, which only a pinned image allows.
func (u *planner) planRollbackTurn(pool plan.NodePool) (holds, early bool) {
	hop := &u.hops[len(u.hops)-1]
	release := u.releaseOf(pool, u.Upgrade.To, u.finalImages(pool))
	release.Rollback = true
	replaces := reaches(pool, release) && len(u.newerThanTarget(u.nodesOf(pool))) > 0
	pinned, changes := pool.Images.IsPinned(), pool.Images.Unfinished
	if release.Images != nil {
		pinned = release.Images.Alias() == ""
		changes = changes || !pool.Images.Terms.Equal(release.Images)
	}
	pending := (changes || pinned && replaces) && !u.isSkipped(pool) && !u.hasReleased(release, u.hops[0].Version)
	// EKS refuses to roll back past a zero budget in Auto Mode, so those pools get no new hold.
	holds = u.willHold(pool) && !pool.AutoMode && (pending || hop.controlPlane != nil && !pinned)
	if pinned && pending {
		hop = &u.hops[0]
	}
	u.addRollbackTurn(hop, pool, release, holds || pending, replaces)
	return holds, pinned && pending && replaces
}

func (u *planner) addRollbackTurn(hop *draftHop, pool plan.NodePool, release plan.PoolRelease, due, replaces bool) {
	inEKSRollback := pool.AutoMode && hop.controlPlane != nil
	if inEKSRollback && pool.Hold == plan.Held {
		u.Notef("EKS may report the hold on NodePool %s in a rollback insight. Waive that insight.", pool.Name)
	}
	switch {
	case u.isSkipped(pool), !due && pool.Hold == plan.NotHeld:
	case inEKSRollback && replaces:
		change := api.Change{
			Title: "Lift the hold on NodePool " + pool.Name + ", so that EKS can roll its nodes back", Disruptive: true,
		}
		hop.actions = append(hop.actions,
			plan.LiftNodePoolHold.New(plan.PoolResource(pool.Name), pool.Name, change, hop.Version.String()))
		u.awaitDrift(hop, release.To)
	default:
		u.addRelease(hop, release, replaces)
	}
}

// holdInFirstHop holds pools in the first hop that remains. A hold alone must not keep a hop, since a hold that is
// reverted would then be planned for ever.
func (u *planner) holdInFirstHop(pools []string) {
	if hop := &u.hops[0]; len(pools) > 0 {
		hop.actions = append(hop.actions, holdAction(plan.PoolHold{Only: pools}, pools, hop.Version))
	}
}
