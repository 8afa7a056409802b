package upgrade

import (
	"path"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// controllerScope returns the planned steps by which controllers change their version.
func (u *planner) controllerScope() plan.ControllerScope {
	scope := plan.ControllerScope{Table: u.Controllers}
	for _, move := range u.state.Hop.Moves {
		namespace, name, _ := strings.Cut(move.Release, "/")
		scope.Moves = append(scope.Moves, plan.RenderedMove{
			HopStep:   plan.HopStep{Title: moveTitle(move.ReleaseMove), Hop: move.Hop, When: move.When},
			Namespace: namespace, Name: name, KubeVersion: move.KubeVersion, Workloads: move.Workloads,
		})
	}
	for _, hop := range u.hops {
		for _, hook := range u.Hooks {
			action := hookAction(hook, hop.Version)
			if hook.WaitFor != nil &&
				slices.ContainsFunc(hop.actions, func(a api.Action) bool { return a.ID == action.ID }) {
				scope.Waits = append(scope.Waits, plan.PlannedWait{
					HopStep: plan.HopStep{Title: action.Title, Hop: hop.Version, When: hook.When},
					WaitFor: spec.ExpandWait(*hook.WaitFor, path.Base(u.state.Identity.ARN), hop.Version, hook.When),
				})
			}
		}
	}
	return scope
}
