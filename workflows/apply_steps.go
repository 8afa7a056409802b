package workflows

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

func (a *applyRun) logIn(ctx workflow.Context) error {
	a.noKubeAccess = false
	return a.CheckKubernetesAccess(ctx, true)
}

func (a *applyRun) configureAddon(ctx workflow.Context, s run.Step, move plan.VersionUpdate) error {
	fillInValues(&move.Settings, move.Name, a.in.Spec.Addons)
	return s.UpdateEKS(ctx, a.Timeouts.Addon, run.Act.StartAddonUpdate, move)
}

func (a *applyRun) installAddon(ctx workflow.Context, s run.Step, want api.Addon) error {
	fillInValues(&want.AddonSettings, want.Name, a.in.Spec.Addons)
	return s.Write(ctx, run.AWSWrite, a.Timeouts.Addon, run.Act.CreateAddon, nil, want)
}

// fillInValues replaces the digest that a plan carries with the file's configuration values.
func fillInValues(settings *api.AddonSettings, name string, file []api.Addon) {
	for _, addon := range file {
		if addon.Name == name && spec.Given(settings.ConfigurationValues) {
			settings.ConfigurationValues = addon.ConfigurationValues
		}
	}
}

func (a *applyRun) itemRequest(item spec.AnyItem) deploy.Request {
	version := cmp.Or(a.in.Spec.Version, a.version)
	return deploy.Request{AnyItem: item, Encrypted: a.encrypted, Version: version}
}

func beforeUpgrade(action api.Action) bool { return action.BeforeUpgrade }
func afterUpgrade(action api.Action) bool  { return !action.BeforeUpgrade }

// itemWrite is how one kind of item is applied.
type itemWrite struct {
	policy   run.RetryPolicy
	activity any
}

// items returns the stage that applies manifests, patches and releases: in dependency order, and independent ones in
// parallel.
func (a *applyRun) items(timing func(api.Action) bool) run.Stage {
	writes := map[api.ActionKind]itemWrite{
		api.ActionKind(plan.ApplyManifest): {run.KubernetesWrite, run.Act.ApplyManifest},
		api.ActionKind(plan.ApplyPatch):    {run.KubernetesWrite, run.Act.ApplyPatch},
		api.ActionKind(plan.RecheckPatch):  {run.KubernetesWrite, run.Act.ApplyPatch},
		api.ActionKind(plan.DeployRelease): {run.HelmWrite, run.Act.DeployRelease},
	}
	byName := map[string]spec.AnyItem{}
	for _, item := range spec.Items(a.in.Spec) {
		byName[item.Item().Name] = item
	}
	applyItem := func(ctx workflow.Context, action api.Action) error {
		return run.RunAction(ctx, a.Run, plan.KindOf[plan.ItemIntent](action.Kind), action,
			func(ctx workflow.Context, s run.Step, intent plan.ItemIntent) error {
				request := a.itemRequest(byName[intent.Name])
				request.ContentDigest = intent.Content
				request.Keep = intent.Keep
				request.Take = intent.Take
				timeout := a.Timeouts.Item
				if intent.Timeout > 0 {
					timeout = spec.Timeout{Name: timeout.Name + ", or the item's own timeout", Limit: intent.Timeout}
				}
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

func (a *applyRun) createCluster(ctx workflow.Context, s run.Step, want plan.CreateClusterIntent) error {
	return s.Write(ctx, run.AWSWrite, a.Timeouts.ControlPlane, run.Act.CreateCluster, &a.Identity, want)
}

func (a *applyRun) changeSettings(ctx workflow.Context, s run.Step, want api.ClusterSettings) error {
	return s.UpdateSettings(ctx, a.Timeouts.ControlPlane, run.Act.StartClusterUpdate, want)
}

func (a *applyRun) disableAwsAuth(ctx workflow.Context, s run.Step, migration plan.DisableAwsAuthIntent) error {
	if err := s.Call(ctx, run.KubernetesRead, a.Timeouts.Read, run.Act.CheckMigration, migration).
		Get(ctx, nil); err != nil {
		return err
	}
	return a.changeSettings(ctx, s, api.ClusterSettings{
		AccessConfig: api.AccessConfig{AuthenticationMode: types.AuthenticationModeApi},
	})
}

func (a *applyRun) configureNodeGroup(ctx workflow.Context, s run.Step, want api.NodeGroup) error {
	if err := s.UpdateSettings(ctx, a.Timeouts.NodeGroup, run.Act.StartNodeGroupUpdate, want); err != nil {
		return err
	}
	return s.Call(ctx, run.KubernetesRead, a.Timeouts.Verify, run.Act.AwaitNodes, want.Name).Get(ctx, nil)
}

func (a *applyRun) removeItem(ctx workflow.Context, s run.Step, removal plan.ItemRemoval) error {
	var kept []string
	err := s.Write(ctx, run.HelmWrite, a.Timeouts.Item, run.Act.RemoveItem, &kept, removal)
	a.Status.Kept = append(a.Status.Kept, kept...)
	return err
}

func (a *applyRun) checkCascade(ctx workflow.Context, s run.Step, resource api.Resource) error {
	return s.Call(ctx, run.KubernetesRead, a.Timeouts.Read, run.Act.CheckCascade, resource).Get(ctx, nil)
}

func (a *applyRun) retireNodeGroup(ctx workflow.Context, s run.Step, old plan.Retirement) error {
	if err := a.checkCascade(ctx, s, api.Resource{Kind: api.ResourceNodeGroup, Name: old.Name}); err != nil {
		return err
	}
	return drainAndDeleteGroup(ctx, s, old)
}

func (a *applyRun) deleteAddon(ctx workflow.Context, s run.Step, removal plan.DeleteIntent) error {
	if !removal.Preserve {
		if err := a.checkCascade(ctx, s, removal.Resource); err != nil {
			return err
		}
	}
	return deleteResource(ctx, s, removal)
}
