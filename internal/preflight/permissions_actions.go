package preflight

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

const eksService = "eks.amazonaws.com"

// withIntent calls check with an action's intent, if the action is of one of the kinds.
func with[Intent any](ctx context.Context, action plan.Action, ask func(context.Context, Intent), kinds ...plan.KindOf[Intent]) {
	for _, kind := range kinds {
		if intent, err := kind.IntentOf(action); err == nil {
			ask(ctx, intent)
		}
	}
}

// checkAction checks the calls that the current action makes, and those that AWS authorizes on its behalf.
func (a *awsAsker) askForAction(ctx context.Context) {
	with(ctx, a.action, a.moveControlPlane, plan.MoveControlPlane)
	with(ctx, a.action, a.updateAddon, plan.UpdateAddon, plan.ConfigureAddon)
	with(ctx, a.action, a.installAddon, plan.InstallAddon, plan.InstallNetworkAddon)
	with(ctx, a.action, a.rollGroup, plan.RollNodeGroup)
	with(ctx, a.action, a.replaceGroup, plan.ReplaceNodeGroup)
	with(ctx, a.action, a.createGroup, plan.CreateNodeGroup)
	with(ctx, a.action, a.configureGroup, plan.ConfigureNodeGroup)
	with(ctx, a.action, a.retireGroup, plan.RetireNodeGroup)
	with(ctx, a.action, a.rollScalingGroup, plan.RollScalingGroup)
	with(ctx, a.action, a.createCluster, plan.CreateCluster)
	with(ctx, a.action, a.createProfile, plan.CreateProfile)
	with(ctx, a.action, a.putPodIdentity, plan.PutPodIdentity)
}

func (a *awsAsker) onCluster(ctx context.Context, actions ...string) {
	a.simulate(ctx, cloud.Permission{Actions: actions, Resource: a.Plan.Cluster.ARN})
}

// tagsOf returns a resource's tags. It never returns nil, which tells the simulator that they are unknown.
func tagsOf[T any](held plan.Held[T]) map[string]string {
	if held.Tags == nil {
		return map[string]string{}
	}
	return held.Tags
}

func (a *awsAsker) moveControlPlane(ctx context.Context, _ plan.Move) {
	described, err := a.Cluster.Describe(ctx)
	if err != nil {
		a.err = err
		return
	}
	held := observe.ClusterOf(*described)
	a.simulate(ctx, cloud.Permission{Actions: []string{"eks:UpdateClusterVersion"}, Resource: held.ARN, Tags: tagsOf(held)})
}

func (a *awsAsker) updateAddon(ctx context.Context, move plan.Move) {
	i := slices.IndexFunc(a.State.Addons, func(addon plan.Addon) bool { return addon.Name == move.Name })
	if i < 0 {
		return
	}
	held := a.State.Addons[i].Held
	a.simulate(ctx, cloud.Permission{Actions: []string{"eks:UpdateAddon"}, Resource: held.ARN, Tags: tagsOf(held)})
	a.passRole(ctx, cmp.Or(move.Settings.ServiceAccountRoleARN, held.Spec.ServiceAccountRoleARN), eksService)
}

func (a *awsAsker) installAddon(ctx context.Context, addon spec.Addon) {
	a.onCluster(ctx, "eks:CreateAddon")
	a.passRole(ctx, addon.ServiceAccountRoleARN, eksService)
}

// simulateOnGroup checks an IAM action on a node group. It returns the group, or false if an earlier action of the
// plan has yet to create it.
func (a *awsAsker) onGroup(ctx context.Context, name, action string) (spec.NodeGroup, bool) {
	i := slices.IndexFunc(a.State.NodeGroups, func(group plan.NodeGroup) bool { return group.Name == name })
	if i < 0 {
		future := a.regionalARN("eks", "nodegroup/"+a.Cluster.Name+"/"+name+"/*")
		a.simulate(ctx, cloud.Permission{Actions: []string{action}, Resource: future})
		return spec.NodeGroup{}, false
	}
	held := a.State.NodeGroups[i].Held
	a.simulate(ctx, cloud.Permission{Actions: []string{action}, Resource: held.ARN, Tags: tagsOf(held)})
	return held.Spec, true
}

func (a *awsAsker) rollGroup(ctx context.Context, move plan.Move) {
	if group, exists := a.onGroup(ctx, move.Name, "eks:UpdateNodegroupVersion"); exists {
		group.LaunchTemplate.Version = cmp.Or(move.TemplateVersion, group.LaunchTemplate.Version)
		a.launchGroup(ctx, group)
	}
}

func (a *awsAsker) launchGroup(ctx context.Context, group spec.NodeGroup) {
	a.launch(ctx, cloud.Launch{
		Template: group.LaunchTemplate, InstanceType: cmp.Or(group.InstanceTypes...), Subnet: cmp.Or(group.Subnets...),
		Version: a.imageVersion(), ARM: strings.Contains(string(group.AMIType), "ARM_64"),
	})
}

// imageVersion returns a minor that EKS has images for.
func (a *awsAsker) imageVersion() spec.Version {
	if a.State.Version == 0 && len(a.State.Supported) > 0 {
		return slices.Max(a.State.Supported)
	}
	return a.State.Version
}

func (a *awsAsker) replaceGroup(ctx context.Context, move plan.Move) {
	a.createGroup(ctx, move.Replacement.New)
	a.retireGroup(ctx, move.Replacement.Old)
}

func (a *awsAsker) createGroup(ctx context.Context, group plan.NewGroup) {
	a.onCluster(ctx, "eks:CreateNodegroup")
	a.passRole(ctx, group.NodeRole, eksService)
	a.readRole(ctx, "AWSServiceRoleForAmazonEKSNodegroup") // EKS looks its service-linked role up as the caller.
	a.launchGroup(ctx, group.NodeGroup)
	switch name := templateName(group.LaunchTemplate); {
	case group.HopLimit == 0:
	case name == "":
		a.addTemplate(ctx)
	default:
		// The planner has read the template, and reports what is wrong with it.
		template, err := a.Cluster.AWS.Template(ctx, name, cmp.Or(group.LaunchTemplate.Version, "$Default"))
		if !a.mustRetry(ctx, err) && err == nil && template.HopLimit() == 0 {
			a.addTemplateVersion(ctx, group.LaunchTemplate)
		}
	}
}

func (a *awsAsker) retireGroup(ctx context.Context, old plan.Retirement) {
	a.onGroup(ctx, old.Name, "eks:DeleteNodegroup")
	if old.Successor != "" {
		a.onGroup(ctx, old.Successor, "eks:UpdateNodegroupConfig") // It grows if it lacks room in a zone.
		a.handOver(ctx, old)
	}
}

func (a *awsAsker) configureGroup(ctx context.Context, group spec.NodeGroup) {
	a.onGroup(ctx, group.Name, "eks:UpdateNodegroupConfig")
}

func (a *awsAsker) createCluster(ctx context.Context, cluster plan.NewCluster) {
	a.passRole(ctx, cluster.RoleARN, eksService)
	a.passRole(ctx, cluster.ComputeConfig.NodeRoleARN, eksService)
}

func (a *awsAsker) createProfile(ctx context.Context, profile spec.FargateProfile) {
	a.onCluster(ctx, "eks:CreateFargateProfile")
	// AWS does not say which service it names for this role, so the role is only listed.
	a.roles = appendNew(a.roles, profile.PodExecutionRoleARN)
}

func (a *awsAsker) putPodIdentity(ctx context.Context, identity spec.PodIdentity) {
	a.passRole(ctx, identity.RoleARN, "pods."+eksService)
}
