package workflows

import (
	"cmp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// look finds the cluster, if there is one, and whether the run can get into it yet.
func (a *apply) look(ctx workflow.Context) error {
	found, err := a.findCluster(ctx, a.changeable)
	a.version, a.blind = found.Version, true
	if err != nil || found.Identity.ARN == "" || found.Status == types.ClusterStatusCreating {
		return err
	}
	err = a.checkKubernetesAccess(ctx, found.Busy)
	// An earlier run may have stopped between making the cluster and letting itself in.
	if is(err, problem.BadInput) && !a.unreachable && plan.GrantsAdmin(a.in.Spec.AccessEntries, found.Principal) {
		return nil
	}
	a.blind = false
	return err
}

// makePlan looks at each item with its own content alone, and then at the rest.
func (a *apply) makePlan(ctx workflow.Context, s step) (p *plan.Plan, err error) {
	items := a.in.Spec.Items()
	request := a.request()
	request.Items = make([]plan.ItemPlan, len(items))
	places := make([]int, len(items))
	for i := range places {
		places[i] = i
	}
	err = inParallel(ctx, maxParallel, places, func(ctx workflow.Context, i int) error {
		item := a.itemRequest(items[i])
		item.MaxFields = min(max(maxPlannedFields/len(items), 1), 50)
		return s.schedule(ctx, kubernetesRead, a.bounds.Read, "Plan "+items[i].Item().Name, act.PlanItem, item, a.blind).Get(ctx, &request.Items[i])
	})
	if err == nil {
		err = s.call(ctx, awsRead, a.bounds.Read, act.PlanApply, request, a.blind).Get(ctx, &p)
	}
	// What comes before an upgrade may be what makes the cluster fit for it, so the checks wait until then.
	if err == nil && !preparesUpgrade(p.Apply) {
		err = s.preflight(ctx, p)
	}
	return p, err
}

func preparesUpgrade(work *plan.Apply) bool {
	return work.Login || slices.ContainsFunc(work.Before, func(task plan.ItemTask) bool { return task.Title != "" })
}

// request is the file without its items.
func (a *apply) request() plan.ApplyRequest {
	request := plan.ApplyRequest{Spec: a.in.Spec, Prune: a.in.Prune, Manner: a.in.Manner}
	request.Spec.Manifests, request.Spec.Patches, request.Spec.Releases = nil, nil, nil
	return request
}

// planUpgrade plans again in mid-upgrade, when only the plan's upgrade is of use.
func (a *apply) planUpgrade(ctx workflow.Context, s step, progress plan.Progress) (p *plan.Plan, err error) {
	request := a.request()
	request.Progress = progress
	if err := s.call(ctx, awsRead, a.bounds.Read, act.PlanApply, request, false).Get(ctx, &p); err != nil {
		return nil, err
	}
	return p, s.preflight(ctx, p)
}

func (r *run) configureAddon(ctx workflow.Context, move plan.Move) error {
	return r.step(ctx, move.Title(), func(s step) error { return s.update(ctx, r.bounds.Addon, act.StartAddonUpdate, move) })
}

// maxPlannedFields is shared among the items, to keep a plan within a payload.
const maxPlannedFields = 800

func (a *apply) itemRequest(item spec.AnyItem) activities.ItemRequest {
	version := cmp.Or(a.in.Spec.Version, a.version)
	return activities.ItemRequest{AnyItem: item, Encrypted: a.in.Encrypted(), Version: version}
}

// items runs each item once all that it depends on is ready, and independent ones side by side.
func (a *apply) items(tasks []plan.ItemTask) stage {
	return func(ctx workflow.Context) error {
		byName := map[string]spec.AnyItem{}
		for _, item := range a.in.Spec.Items() {
			byName[item.Item().Name] = item
		}
		return byDependency(ctx, tasks, func(ctx workflow.Context, task plan.ItemTask) error {
			request := a.itemRequest(byName[task.Name])
			request.Content = task.Content
			bound := a.bounds.Item
			if own := request.Item().Timeout; own > 0 {
				bound = spec.Bound{Name: bound.Name + ", or the item's own timeout", Limit: own}
			}
			return a.step(ctx, task.Title, func(s step) error {
				switch {
				case request.Release != nil:
					return s.write(ctx, helmWrite, bound, act.DeployRelease, nil, request)
				case request.Patch != nil:
					return s.write(ctx, kubernetesWrite, bound, act.ApplyPatch, nil, request)
				}
				return s.write(ctx, kubernetesWrite, bound, act.ApplyManifest, nil, request)
			})
		})
	}
}

func (r *run) createCluster(ctx workflow.Context, s step, want plan.NewCluster) error {
	return s.write(ctx, awsWrite, r.bounds.ControlPlane, act.CreateCluster, &r.identity, want)
}

func (r *run) changeSettings(ctx workflow.Context, s step, want spec.Settings) error {
	return s.configure(ctx, r.bounds.ControlPlane, act.StartClusterUpdate, want)
}

func (r *run) turnOffAwsAuth(ctx workflow.Context, s step, migration plan.Migration) error {
	if err := s.call(ctx, kubernetesRead, r.bounds.Read, act.CheckMigration, migration).Get(ctx, nil); err != nil {
		return err
	}
	return r.changeSettings(ctx, s, spec.Settings{AccessConfig: spec.AccessConfig{AuthenticationMode: types.AuthenticationModeApi}})
}

func (r *run) createNodeGroup(ctx workflow.Context, s step, want plan.NewGroup) error {
	return s.write(ctx, awsWrite, r.bounds.NodeGroup, act.CreateNodeGroup, nil, want)
}

func (r *run) configureNodeGroup(ctx workflow.Context, s step, want spec.NodeGroup) error {
	if err := s.configure(ctx, r.bounds.NodeGroup, act.StartNodeGroupUpdate, want); err != nil {
		return err
	}
	return s.call(ctx, kubernetesRead, r.bounds.Verify, act.AwaitNodes, want.Name).Get(ctx, nil)
}

// retire deletes a group only once its successor is Ready and it is empty.
func (r *run) retire(ctx workflow.Context, s step, old plan.Retirement) error {
	if old.Successor != "" {
		if err := s.call(ctx, kubernetesRead, r.bounds.Verify, act.AwaitNodes, old.Successor).Get(ctx, nil); err != nil {
			return err
		}
	}
	var keep *spec.Mapping
	if old.KeepRole != "" {
		if err := s.call(ctx, kubernetesRead, r.bounds.Read, act.ReadMapping, old.KeepRole).Get(ctx, &keep); err != nil {
			return err
		}
	}
	r.cordoned = true
	if err := s.write(ctx, drainWrite, r.bounds.NodeGroup, act.Drain, nil, old); err != nil {
		return err
	}
	return s.write(ctx, awsWrite, r.bounds.NodeGroup, act.Delete, nil, plan.Removal{Resource: plan.Resource{Part: plan.NodeGroupPart, Name: old.Name}}, keep)
}

func (r *run) remove(ctx workflow.Context, s step, removal plan.Removal) error {
	bound := r.bounds.Addon
	switch removal.Part {
	case plan.ControlPlanePart:
		bound = r.bounds.ControlPlane
	case plan.NodeGroupPart:
		bound = r.bounds.NodeGroup
	case plan.FargatePart:
		bound = r.bounds.Fargate
	}
	return s.write(ctx, awsWrite, bound, act.Delete, nil, removal, (*spec.Mapping)(nil))
}

func (r *run) removeItem(ctx workflow.Context, s step, removal plan.ItemRemoval) error {
	var kept []string
	err := s.write(ctx, helmWrite, r.bounds.Item, act.RemoveItem, &kept, removal)
	r.status.Kept = append(r.status.Kept, kept...)
	return err
}
