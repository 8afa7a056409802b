package planning

import (
	"context"
	"errors"
	"slices"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy"
	"github.com/eksflow/eksflow/internal/hooks"
	"github.com/eksflow/eksflow/internal/hoprecord"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// readUpgradeHops reads what an upgrade's hooks and releases need, and tries each move.
func readUpgradeHops(
	ctx context.Context, attempt *step.Attempt, request upgrade.Request, state *plan.State,
) (err error) {
	if len(request.Hooks) > 0 {
		if state.Hop.Records, err = hoprecord.Read(ctx, attempt); err != nil {
			return err
		}
	}
	var keys []string
	for _, release := range request.Releases {
		keys = append(keys, spec.ReleaseKey(release))
	}
	if err := readInstalled(ctx, attempt, keys, state); err != nil {
		return err
	}
	future := state.AfterOperations()
	if len(upgrade.ValidateReleases(request, future))+len(upgrade.ValidateTarget(request.Version, future)) > 0 {
		return nil // The planner reports these.
	}
	return tryMoves(ctx, attempt, upgrade.ReleaseMoves(request, future), request.Releases, state)
}

// readRollbackHops reads which releases the upgrade moved, and tries taking each back.
func readRollbackHops(
	ctx context.Context, attempt *step.Attempt, request upgrade.Request, state *plan.State, to api.Version,
) (err error) {
	if state.Hop.Records, err = hoprecord.Read(ctx, attempt); err != nil {
		return err
	}
	keys := spec.SortedKeys(upgrade.RecordedMoves(state.Hop.Records, to))
	if err := readInstalled(ctx, attempt, keys, state); err != nil {
		return err
	}
	return tryMoves(ctx, attempt, upgrade.RollbackMoves(request, state.AfterOperations(), to), request.Releases, state)
}

func readInstalled(ctx context.Context, attempt *step.Attempt, keys []string, state *plan.State) error {
	state.Hop.Installed = map[string]plan.InstalledRelease{}
	for _, key := range keys {
		work, err := attempt.ItemWork(ctx, false)
		if err != nil {
			return err
		}
		installed, found, err := work.ReadInstalled(key)
		if err != nil {
			return explainReleaseError(key, err)
		}
		if found {
			state.Hop.Installed[key] = installed
		}
	}
	return nil
}

func tryMoves(
	ctx context.Context, attempt *step.Attempt, moves []plan.ReleaseMove, releases []api.Release, state *plan.State,
) error {
	for _, move := range moves {
		work, err := attempt.ItemWork(ctx, false)
		if err != nil {
			return err
		}
		tried, err := work.TryMove(ctx, deploy.NewMoveRequest(move, releases))
		if err != nil {
			return explainReleaseError(move.Release, err)
		}
		state.Hop.Moves = append(state.Hop.Moves, tried)
	}
	return nil
}

// explainReleaseError names the release in an error. A denied request ends the plan at once, since the usual cause is
// a role that was made for upgrades without releases.
func explainReleaseError(key string, err error) error {
	if kube.IsAccessDenied(err) {
		return problem.New(problem.Refused,
			"release %s: %v. Moving a release, and its dry run, need the access of deploy/rbac/admin.yaml", key, err)
	}
	if failed, ok := errors.AsType[*problem.Error](err); ok {
		return problem.New(failed.Kind, "release %s: %s", key, failed.Message)
	}
	return err
}

// checkHooks adds the findings of each hook that the plan runs.
func checkHooks(ctx context.Context, attempt *step.Attempt, p *plan.Plan, all []api.Hook, waivers []string) error {
	for _, hook := range all {
		i := slices.IndexFunc(p.Actions, func(a api.Action) bool {
			return plan.RunHook.Is(a) && a.Target.Name == hook.Name
		})
		if i < 0 || p.NeedsLogin {
			continue
		}
		findings, err := hooks.Check(ctx, attempt, hooks.Request{Hook: hook, Hop: p.Actions[i].Hop})
		if err != nil {
			return err
		}
		// An item of the same apply may first create what the hook needs, such as its Namespace.
		if j := slices.IndexFunc(p.Actions, func(a api.Action) bool { return a.BeforeUpgrade }); j >= 0 {
			for k := range findings {
				findings[k].Severity = api.SeverityWarning
				findings[k].MayBeFixedBy = p.Actions[j].Title
			}
		}
		plan.Waive(findings, waivers)
		p.AddFindings(findings)
	}
	return nil
}
