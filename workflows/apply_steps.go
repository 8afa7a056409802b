package workflows

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

func (a *applyRun) logIn(ctx workflow.Context) error {
	a.noKubeAccess = false
	return a.CheckKubernetesAccess(ctx, true)
}

// configureAddons returns the stage that changes the settings of some add-ons.
func (a *applyRun) configureAddons(which func(api.Action) bool) run.Stage {
	match := func(action api.Action) bool { return plan.ConfigureAddon.Is(action) && which(action) }
	return run.ForEach(match, 1, func(ctx workflow.Context, action api.Action) error {
		return run.Perform(ctx, a.Run, plan.ConfigureAddon, action, a.configureAddon)
	})
}

// givesCNIARole reports whether an action changes the VPC CNI's role. That comes before new nodes, whose own role may
// lack the CNI's permissions.
func givesCNIARole(action api.Action) bool {
	return action.Target.Name == plan.VPCCNI && slices.ContainsFunc(action.Fields, func(f api.FieldChange) bool {
		return f.Path == "serviceAccountRoleArn" || f.Path == "podIdentityAssociations"
	})
}

func (a *applyRun) configureAddon(ctx workflow.Context, s run.Step, update plan.VersionUpdate) error {
	fillInValues(&update.Settings, update.Name, a.in.Spec.Addons)
	return s.UpdateEKS(ctx, a.Timeouts.Addon, acts.StartAddonUpdate, update)
}

func (a *applyRun) installAddon(ctx workflow.Context, s run.Step, want api.Addon) error {
	fillInValues(&want.AddonSettings, want.Name, a.in.Spec.Addons)
	return s.Write(ctx, run.AWSWrite, a.Timeouts.Addon, acts.CreateAddon, nil, want)
}

// fillInValues replaces the digest that a plan carries with the file's configuration values.
func fillInValues(settings *api.AddonSettings, name string, file []api.Addon) {
	for _, addon := range file {
		if addon.Name == name && spec.IsGiven(settings.ConfigurationValues) {
			settings.ConfigurationValues = addon.ConfigurationValues
		}
	}
}

func (a *applyRun) createCluster(ctx workflow.Context, s run.Step, want plan.CreateClusterIntent) error {
	want.ResourcesVpcConfig.SubnetIDs = a.networkIDs.Resolve(want.ResourcesVpcConfig.SubnetIDs)
	return s.Write(ctx, run.AWSWrite, a.Timeouts.ControlPlane, acts.CreateCluster, &a.Identity, want)
}

func (a *applyRun) changeSettings(ctx workflow.Context, s run.Step, want api.ClusterSettings) error {
	want.ResourcesVpcConfig.SubnetIDs = a.networkIDs.Resolve(want.ResourcesVpcConfig.SubnetIDs)
	return s.UpdateSettings(ctx, a.Timeouts.ControlPlane, acts.StartClusterUpdate, want)
}

func (a *applyRun) disableAwsAuth(ctx workflow.Context, s run.Step, migration plan.DisableAwsAuthIntent) error {
	if err := s.Call(ctx, run.KubernetesRead, a.Timeouts.Read, acts.CheckMigration, nil, migration); err != nil {
		return err
	}
	return a.changeSettings(ctx, s, api.ClusterSettings{
		AccessConfig: api.AccessConfig{AuthenticationMode: types.AuthenticationModeApi},
	})
}

func (a *applyRun) configureNodeGroup(ctx workflow.Context, s run.Step, want api.NodeGroup) error {
	if err := s.UpdateSettings(ctx, a.Timeouts.NodeGroup, acts.StartNodeGroupUpdate, want); err != nil {
		return err
	}
	return s.Call(ctx, run.KubernetesRead, a.Timeouts.Verify, acts.AwaitNodes, nil, want.Name)
}

func (a *applyRun) checkCascade(ctx workflow.Context, s run.Step, resource api.Resource) error {
	return s.Call(ctx, run.KubernetesRead, a.Timeouts.Read, acts.CheckCascade, nil, resource)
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
