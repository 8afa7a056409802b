package workflows

import (
	"cmp"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// items returns the stage that applies manifests, patches and releases: in dependency order, and independent ones in
// parallel.
func (a *applyRun) items(timing func(api.Action) bool) run.Stage {
	writes := map[api.ActionKind]itemWrite{
		api.ActionKind(plan.ApplyManifest): {run.KubernetesWrite, acts.ApplyManifest},
		api.ActionKind(plan.ApplyPatch):    {run.KubernetesWrite, acts.ApplyPatch},
		api.ActionKind(plan.RecheckPatch):  {run.KubernetesWrite, acts.ApplyPatch},
		api.ActionKind(plan.DeployRelease): {run.HelmWrite, acts.DeployRelease},
	}
	byName := map[string]spec.AnyItem{}
	for _, item := range spec.Items(a.in.Spec) {
		byName[item.Item().Name] = item
	}
	applyItem := func(ctx workflow.Context, action api.Action) error {
		return run.Perform(ctx, a.Run, plan.KindOf[plan.ItemIntent](action.Kind), action,
			func(ctx workflow.Context, s run.Step, intent plan.ItemIntent) error {
				request := a.itemRequest(byName[intent.Name])
				request.ContentDigest = intent.Content
				request.Keep = intent.Keep
				request.Take = intent.Take
				timeout := ownTimeout(a.Timeouts.Item, "item", intent.Timeout)
				how := writes[action.Kind]
				return s.Write(ctx, how.policy, timeout, how.activity, nil, request)
			})
	}
	return run.Stage{
		Pick: run.Where(func(action api.Action) bool { return writes[action.Kind].activity != nil && timing(action) }),
		Run: func(ctx workflow.Context, actions []api.Action) error {
			return run.ByDependency(ctx, actions, applyItem)
		},
	}
}

// itemWrite is how one kind of item is applied.
type itemWrite struct {
	policy   run.RetryPolicy
	activity any
}

func (a *applyRun) itemRequest(item spec.AnyItem) deploy.Request {
	version := cmp.Or(a.in.Spec.Version, a.version)
	return deploy.Request{AnyItem: item, Encrypted: a.encrypted, Version: version}
}

func beforeUpgrade(action api.Action) bool { return action.BeforeUpgrade }

func afterUpgrade(action api.Action) bool { return !action.BeforeUpgrade }

func (a *applyRun) removeItem(ctx workflow.Context, s run.Step, removal plan.ItemRemoval) error {
	var kept []string
	err := s.Write(ctx, run.HelmWrite, a.Timeouts.Item, acts.RemoveItem, &kept, removal)
	a.Status.Kept = append(a.Status.Kept, kept...)
	return err
}
