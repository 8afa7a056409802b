package preflight

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

const eksService = "eks.amazonaws.com"

// untestedKinds are left out on purpose, as docs/permissions.md says. They make no AWS call, or one whose denial fails
// the step at once.
var untestedKinds = []func(api.Action) bool{
	plan.EnableAccessEntries.Is, plan.ConfigureCluster.Is, plan.DisableAwsAuth.Is, plan.RestrictEndpoint.Is,
	plan.TagResource.Is, plan.DeleteFailed.Is, plan.PutAccessEntry.Is, plan.DeleteAccessEntry.Is,
	plan.MergeMappings.Is, plan.RemoveMappings.Is, plan.DeletePodIdentity.Is, plan.DeleteFargateProfile.Is,
	plan.MoveCoreDNS.Is, plan.DeleteAddon.Is, plan.RecreateFargatePods.Is,
	plan.ApplyManifest.Is, plan.ApplyPatch.Is, plan.RecheckPatch.Is, plan.DeployRelease.Is, plan.RemoveItem.Is,
	plan.MoveRelease.Is, plan.RunHook.Is, plan.ChangesNodePools,
}

// withIntent calls check with an action's intent if the action is of one of the kinds, and reports whether it did.
func withIntent[Intent any](
	ctx context.Context, action api.Action, check func(context.Context, Intent), kinds ...plan.KindOf[Intent],
) bool {
	for _, kind := range kinds {
		if intent, err := kind.IntentOf(action); err == nil {
			check(ctx, intent)
			return true
		}
	}
	return false
}

// checkAction checks the calls that the current action makes, and those that AWS authorizes on its behalf. It reports
// false for a kind that it does not know.
func (a *awsChecker) checkAction(ctx context.Context) (known bool) {
	return cmp.Or(
		withIntent(ctx, a.action, a.updateControlPlane, plan.UpdateControlPlane),
		withIntent(ctx, a.action, a.updateAddon, plan.UpdateAddon, plan.ConfigureAddon),
		withIntent(ctx, a.action, a.installAddon, plan.InstallAddon, plan.InstallNetworkAddon),
		withIntent(ctx, a.action, a.rollGroup, plan.RollNodeGroup),
		withIntent(ctx, a.action, a.restoreUpdateConfig, plan.RestoreUpdateConfig),
		withIntent(ctx, a.action, a.replaceGroup, plan.ReplaceNodeGroup),
		withIntent(ctx, a.action, a.createGroup, plan.CreateNodeGroup),
		withIntent(ctx, a.action, a.configureGroup, plan.ConfigureNodeGroup),
		withIntent(ctx, a.action, a.retireGroup, plan.RetireNodeGroup),
		withIntent(ctx, a.action, a.rollScalingGroup, plan.RollScalingGroup),
		withIntent(ctx, a.action, a.createCluster, plan.CreateCluster),
		withIntent(ctx, a.action, a.createProfile, plan.CreateFargateProfile),
		withIntent(ctx, a.action, a.putPodIdentity, plan.PutPodIdentity),
		a.checkCreatedAction(ctx),
		slices.ContainsFunc(untestedKinds, func(is func(api.Action) bool) bool { return is(a.action) }),
	)
}

func (a *awsChecker) simulateOnCluster(ctx context.Context, actions ...string) {
	a.simulate(ctx, aws.Permission{Actions: actions, Resource: a.Plan.Cluster.ARN})
}

// knownTags returns a resource's tags, and never nil, which would tell the simulator that they are unknown.
func knownTags(tags map[string]string) map[string]string {
	if tags == nil {
		return map[string]string{}
	}
	return tags
}

func (a *awsChecker) updateControlPlane(ctx context.Context, _ plan.VersionUpdate) {
	described, err := a.Cluster.Describe(ctx)
	if err != nil {
		a.err = err
		return
	}
	observed := observe.ClusterOf(*described)
	a.simulate(ctx, aws.Permission{
		Actions: []string{"eks:UpdateClusterVersion"}, Resource: observed.ARN, Tags: knownTags(observed.Tags),
	})
}

func (a *awsChecker) updateAddon(ctx context.Context, update plan.VersionUpdate) {
	observed := plan.FindObserved(a.State.Addons, update.Name)
	if observed == nil {
		return
	}
	a.simulate(ctx, aws.Permission{
		Actions: []string{"eks:UpdateAddon"}, Resource: observed.ARN, Tags: knownTags(observed.Tags),
	})
	a.passRole(ctx, cmp.Or(update.Settings.ServiceAccountRoleARN, observed.Spec.ServiceAccountRoleARN), eksService)
	a.putAddonIdentities(ctx, update.Settings)
}

// putAddonIdentities checks the associations that EKS creates for an add-on as its caller.
func (a *awsChecker) putAddonIdentities(ctx context.Context, settings api.AddonSettings) {
	for _, identity := range settings.PodIdentityAssociations {
		a.simulateOnCluster(ctx, "eks:CreatePodIdentityAssociation")
		a.passRole(ctx, identity.RoleARN, "pods."+eksService)
	}
}

func (a *awsChecker) installAddon(ctx context.Context, addon api.Addon) {
	a.simulateOnCluster(ctx, "eks:CreateAddon")
	a.passRole(ctx, addon.ServiceAccountRoleARN, eksService)
	a.putAddonIdentities(ctx, addon.AddonSettings)
}

// simulateOnGroup checks an IAM action on a node group. It returns the group, or false if an earlier action of the
// plan has yet to create it.
func (a *awsChecker) simulateOnGroup(ctx context.Context, name, action string) (api.NodeGroup, bool) {
	observed := plan.FindObserved(a.State.NodeGroups, name)
	if observed == nil {
		future := a.regionalARN("eks", "nodegroup/"+a.Cluster.Name+"/"+name+"/*")
		a.simulate(ctx, aws.Permission{Actions: []string{action}, Resource: future})
		return api.NodeGroup{}, false
	}
	a.simulate(ctx, aws.Permission{Actions: []string{action}, Resource: observed.ARN, Tags: knownTags(observed.Tags)})
	return observed.Spec, true
}

func (a *awsChecker) rollGroup(ctx context.Context, update plan.VersionUpdate) {
	if group, exists := a.simulateOnGroup(ctx, update.Name, "eks:UpdateNodegroupVersion"); exists {
		group.LaunchTemplate.Version = cmp.Or(update.TemplateVersion, group.LaunchTemplate.Version)
		a.tryGroupLaunch(ctx, group)
	}
	if group := plan.FindObserved(a.State.NodeGroups, update.Name); group != nil {
		if _, needed := plan.OverrideFor(*group, update.MaxSurge); needed {
			a.changeUpdateConfig(ctx, *group, "eks:TagResource", "eks:UntagResource")
		}
	}
}

func (a *awsChecker) restoreUpdateConfig(ctx context.Context, name string) {
	if group := plan.FindObserved(a.State.NodeGroups, name); group != nil {
		a.changeUpdateConfig(ctx, *group, "eks:UntagResource")
	}
}

// changeUpdateConfig checks the change of a group's updateConfig, and some calls on the tag that records it.
func (a *awsChecker) changeUpdateConfig(ctx context.Context, group plan.Observed[api.NodeGroup], tagActions ...string) {
	a.simulateOnGroup(ctx, group.ID, "eks:UpdateNodegroupConfig")
	a.simulate(ctx, aws.Permission{
		Actions: tagActions, Resource: group.ARN, Tags: knownTags(group.Tags), TagKeys: []string{plan.UpdateConfigTag},
	})
}

func (a *awsChecker) tryGroupLaunch(ctx context.Context, group api.NodeGroup) {
	if _, _, isName := spec.ParseSubnetName(cmp.Or(group.Subnets...)); isName {
		if templateName(group.LaunchTemplate) != "" {
			a.addUnknown("ec2:RunInstances", "its subnets do not exist yet")
		}
		return
	}
	a.tryLaunch(ctx, aws.LaunchRequest{
		Template: group.LaunchTemplate, InstanceType: cmp.Or(group.InstanceTypes...), Subnet: cmp.Or(group.Subnets...),
		Version: a.imageVersion(), ARM: strings.Contains(string(group.AMIType), "ARM_64"),
	})
}

// imageVersion returns a minor that EKS has images for.
func (a *awsChecker) imageVersion() api.Version {
	if a.State.Version == 0 && len(a.State.Supported) > 0 {
		return slices.Max(a.State.Supported)
	}
	return a.State.Version
}

func (a *awsChecker) replaceGroup(ctx context.Context, update plan.VersionUpdate) {
	a.createGroup(ctx, update.Replacement.New)
	a.retireGroup(ctx, update.Replacement.Old)
}

func (a *awsChecker) createGroup(ctx context.Context, group plan.NewNodeGroup) {
	a.simulateOnCluster(ctx, "eks:CreateNodegroup")
	a.passRole(ctx, group.NodeRole, eksService)
	a.tryGetRole(ctx, "AWSServiceRoleForAmazonEKSNodegroup") // EKS looks its service-linked role up as the caller.
	a.tryGroupLaunch(ctx, group.NodeGroup)
	switch name := templateName(group.LaunchTemplate); {
	case group.HopLimit == 0:
	case name == "":
		a.tryNewTemplate(ctx)
	default:
		// The planner has read the template, and reports what is wrong with it.
		template, err := a.Cluster.AWS.LaunchTemplate(ctx, name, cmp.Or(group.LaunchTemplate.Version, "$Default"))
		if !a.abortIfTransient(ctx, err) && err == nil && template.HopLimit() == 0 {
			a.tryTemplateVersion(ctx, group.LaunchTemplate)
		}
	}
}

func (a *awsChecker) retireGroup(ctx context.Context, old plan.Retirement) {
	a.simulateOnGroup(ctx, old.Name, "eks:DeleteNodegroup")
	if old.Successor != "" {
		a.simulateOnGroup(ctx, old.Successor, "eks:UpdateNodegroupConfig") // It grows if it lacks room in a zone.
		a.copyGroupSettings(ctx, old)
	}
}

func (a *awsChecker) configureGroup(ctx context.Context, group api.NodeGroup) {
	a.simulateOnGroup(ctx, group.Name, "eks:UpdateNodegroupConfig")
}

func (a *awsChecker) createCluster(ctx context.Context, cluster plan.CreateClusterIntent) {
	a.passRole(ctx, cluster.RoleARN, eksService)
	a.passRole(ctx, cluster.ComputeConfig.NodeRoleARN, eksService)
}

func (a *awsChecker) createProfile(ctx context.Context, profile api.FargateProfile) {
	a.simulateOnCluster(ctx, "eks:CreateFargateProfile")
	// AWS does not say which service it names for this role, so the role is only listed.
	a.roles = appendUnique(a.roles, profile.PodExecutionRoleARN)
}

func (a *awsChecker) putPodIdentity(ctx context.Context, identity api.PodIdentity) {
	a.passRole(ctx, identity.RoleARN, "pods."+eksService)
}
