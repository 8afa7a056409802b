package preflight

import (
	"cmp"
	"context"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// simulateOnScalingGroup checks Auto Scaling operations on a group, with the tag keys that they write.
func (a *awsChecker) simulateOnScalingGroup(
	ctx context.Context, group *aws.ScalingGroup, tagKeys []string, operations ...string,
) {
	p := aws.Permission{
		Resource: awssdk.ToString(group.AutoScalingGroupARN), Tags: map[string]string{}, TagKeys: tagKeys,
	}
	for _, tag := range group.Tags {
		p.Tags[awssdk.ToString(tag.Key)] = awssdk.ToString(tag.Value)
	}
	for _, operation := range operations {
		p.Actions = append(p.Actions, "autoscaling:"+operation)
	}
	a.simulate(ctx, p)
}

// rollScalingGroup checks the calls of a self-managed roll. It omits LaunchInstances and the load balancer reads,
// since a roll works without them.
func (a *awsChecker) rollScalingGroup(ctx context.Context, update plan.VersionUpdate) {
	group, err := a.Cluster.AWS.ScalingGroup(ctx, update.Name)
	if err != nil {
		a.err = err
		return
	}
	if len(group.Instances) > 0 {
		a.simulateOnScalingGroup(ctx, group, nil, "UpdateAutoScalingGroup", "TerminateInstanceInAutoScalingGroup")
		a.simulateOnScalingGroup(ctx, group, []string{observe.SurgeTag}, "CreateOrUpdateTags", "DeleteTags")
	}
	var suspending []string
	if group.IsRebalanceActive() && len(group.AvailabilityZones) > 1 && len(group.Instances) > 0 {
		suspending = append(suspending, "SuspendProcesses", "ResumeProcesses")
	}
	if group.WarmPool() != (aws.WarmPoolLimits{}) {
		suspending = append(suspending, "PutWarmPool")
	}
	if len(suspending) > 0 {
		a.simulateOnScalingGroup(ctx, group, nil, suspending...)
		a.simulateOnScalingGroup(ctx, group, []string{observe.SuspendedTag}, "CreateOrUpdateTags", "DeleteTags")
	}
	if group.Template() != nil && (update.From != update.To || update.ByImage || update.TemplateVersion != "") {
		a.updateScalingGroupTemplate(ctx, group, update)
	}
}

// updateScalingGroupTemplate checks the calls that give a group a launch template version with the new image.
func (a *awsChecker) updateScalingGroupTemplate(
	ctx context.Context, group *aws.ScalingGroup, update plan.VersionUpdate,
) {
	named := group.Template()
	template := api.LaunchTemplate{
		ID: awssdk.ToString(named.LaunchTemplateId), Name: awssdk.ToString(named.LaunchTemplateName),
	}
	if update.TemplateVersion == "" {
		isRolled := func(g plan.ScalingGroup) bool { return g.Name == update.Name }
		if i := slices.IndexFunc(a.State.ScalingGroups, isRolled); i >= 0 {
			err := a.Cluster.AWS.CheckImageParameter(ctx, a.State.ScalingGroups[i].Image, api.MinorOf(update.To))
			a.record(ctx, "ssm:GetParameter", "AWS's public image parameters", err)
		}
		a.tryTemplateVersion(ctx, template)
		if awssdk.ToString(named.Version) == "$Latest" {
			return // The group picks up the new version with no update.
		}
	}
	if len(group.Instances) == 0 {
		a.simulateOnScalingGroup(ctx, group, nil, "UpdateAutoScalingGroup")
	}
	template.Version = cmp.Or(update.TemplateVersion, awssdk.ToString(named.Version))
	subnet, _, _ := strings.Cut(awssdk.ToString(group.VPCZoneIdentifier), ",")
	launch := aws.LaunchRequest{Template: template, Subnet: subnet, Version: a.imageVersion()}
	if len(group.Instances) > 0 {
		launch.InstanceType = awssdk.ToString(group.Instances[0].InstanceType)
	}
	a.tryLaunch(ctx, launch)
}

// copyGroupSettings checks the calls that copy load balancers and tags to a replacement group. They are simulated on
// the old Auto Scaling group, since the new one does not exist yet and will be similar.
func (a *awsChecker) copyGroupSettings(ctx context.Context, old plan.Retirement) {
	group, err := a.Cluster.AWS.NodeGroupScalingGroup(ctx, a.Cluster.Name, old.Name)
	if a.abortIfTransient(ctx, err) || group == nil {
		return // The planner reports a group that cannot be read.
	}
	extras := group.Attachments(a.Cluster.Name)
	if len(extras.TargetGroups) > 0 {
		a.simulateOnScalingGroup(ctx, group, nil, "AttachLoadBalancerTargetGroups")
	}
	if len(extras.LoadBalancers) > 0 {
		a.simulateOnScalingGroup(ctx, group, nil, "AttachLoadBalancers")
	}
	var keys []string
	for _, tag := range extras.Tags {
		keys = append(keys, awssdk.ToString(tag.Key))
	}
	if len(keys) > 0 {
		a.simulateOnScalingGroup(ctx, group, keys, "CreateOrUpdateTags")
	}
}
