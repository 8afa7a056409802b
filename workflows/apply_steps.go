package workflows

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/items"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

func (a *applyRun) logIn(ctx workflow.Context) error {
	a.noKubeAccess = false
	return a.checkKubernetesAccess(ctx, true)
}

func (a *applyRun) configureAddon(ctx workflow.Context, s step, move plan.VersionUpdate) error {
	fillInValues(&move.Settings, move.Name, a.in.Spec.Addons)
	return s.updateEKS(ctx, a.timeouts.Addon, act.StartAddonUpdate, move)
}

func (a *applyRun) installAddon(ctx workflow.Context, s step, want spec.Addon) error {
	fillInValues(&want.AddonSettings, want.Name, a.in.Spec.Addons)
	return s.write(ctx, AWSWrite, a.timeouts.Addon, act.CreateAddon, nil, want)
}

// fillInValues replaces the digest that a plan carries with the file's configuration values.
func fillInValues(settings *spec.AddonSettings, name string, file []spec.Addon) {
	for _, addon := range file {
		if addon.Name == name && spec.Given(settings.ConfigurationValues) {
			settings.ConfigurationValues = addon.ConfigurationValues
		}
	}
}

func (a *applyRun) itemRequest(item spec.AnyItem) items.Request {
	version := cmp.Or(a.in.Spec.Version, a.version)
	return items.Request{AnyItem: item, Encrypted: a.encrypted, Version: version}
}

func beforeUpgrade(action plan.Action) bool { return action.BeforeUpgrade }
func afterUpgrade(action plan.Action) bool  { return !action.BeforeUpgrade }

// itemWrite is how one kind of item is applied.
type itemWrite struct {
	policy   retryPolicy
	activity any
}

// items returns the stage that applies manifests, patches and releases: in dependency order, and independent ones in
// parallel.
func (a *applyRun) items(timing func(plan.Action) bool) stage {
	writes := map[plan.ActionKind]itemWrite{
		plan.ActionKind(plan.ApplyManifest): {kubernetesWrite, act.ApplyManifest},
		plan.ActionKind(plan.ApplyPatch):    {kubernetesWrite, act.ApplyPatch},
		plan.ActionKind(plan.RecheckPatch):  {kubernetesWrite, act.ApplyPatch},
		plan.ActionKind(plan.DeployRelease): {helmWrite, act.DeployRelease},
	}
	byName := map[string]spec.AnyItem{}
	for _, item := range a.in.Spec.Items() {
		byName[item.Item().Name] = item
	}
	applyItem := func(ctx workflow.Context, action plan.Action) error {
		return runAction(ctx, a.run, plan.KindOf[plan.ItemIntent](action.Kind), action, func(ctx workflow.Context, s step, intent plan.ItemIntent) error {
			request := a.itemRequest(byName[intent.Name])
			request.ContentDigest, request.Keep, request.Take = intent.Content, intent.Keep, intent.Take
			timeout := a.timeouts.Item
			if intent.Timeout > 0 {
				timeout = spec.Bound{Name: timeout.Name + ", or the item's own timeout", Limit: intent.Timeout}
			}
			how := writes[action.Kind]
			return s.write(ctx, how.policy, timeout, how.activity, nil, request)
		})
	}
	return stage{
		pick: where(func(action plan.Action) bool { return writes[action.Kind].activity != nil && timing(action) }),
		run:  func(ctx workflow.Context, actions []plan.Action) error { return byDependency(ctx, actions, applyItem) },
	}
}

func (a *applyRun) createCluster(ctx workflow.Context, s step, want plan.CreateClusterIntent) error {
	return s.write(ctx, AWSWrite, a.timeouts.ControlPlane, act.CreateCluster, &a.identity, want)
}

func (a *applyRun) changeSettings(ctx workflow.Context, s step, want spec.Settings) error {
	return s.updateSettings(ctx, a.timeouts.ControlPlane, act.StartClusterUpdate, want)
}

func (a *applyRun) disableAwsAuth(ctx workflow.Context, s step, migration plan.DisableAwsAuthIntent) error {
	if err := s.call(ctx, kubernetesRead, a.timeouts.Read, act.CheckMigration, migration).Get(ctx, nil); err != nil {
		return err
	}
	return a.changeSettings(ctx, s, spec.Settings{AccessConfig: spec.AccessConfig{AuthenticationMode: types.AuthenticationModeApi}})
}

func (a *applyRun) configureNodeGroup(ctx workflow.Context, s step, want spec.NodeGroup) error {
	if err := s.updateSettings(ctx, a.timeouts.NodeGroup, act.StartNodeGroupUpdate, want); err != nil {
		return err
	}
	return s.call(ctx, kubernetesRead, a.timeouts.Verify, act.AwaitNodes, want.Name).Get(ctx, nil)
}

func (a *applyRun) removeItem(ctx workflow.Context, s step, removal plan.ItemRemoval) error {
	var kept []string
	err := s.write(ctx, helmWrite, a.timeouts.Item, act.RemoveItem, &kept, removal)
	a.status.Kept = append(a.status.Kept, kept...)
	return err
}

func (a *applyRun) checkCascade(ctx workflow.Context, s step, resource plan.Resource) error {
	return s.call(ctx, kubernetesRead, a.timeouts.Read, act.CheckCascade, resource).Get(ctx, nil)
}

func (a *applyRun) retireNodeGroup(ctx workflow.Context, s step, old plan.Retirement) error {
	if err := a.checkCascade(ctx, s, plan.Resource{Kind: plan.ResourceNodeGroup, Name: old.Name}); err != nil {
		return err
	}
	return drainAndDeleteGroup(ctx, s, old)
}

func (a *applyRun) deleteAddon(ctx workflow.Context, s step, removal plan.DeleteIntent) error {
	if !removal.Preserve {
		if err := a.checkCascade(ctx, s, removal.Resource); err != nil {
			return err
		}
	}
	return deleteResource(ctx, s, removal)
}
