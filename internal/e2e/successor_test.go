package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// successorOf requires that a node group has given way to another, and returns that.
func (w *world) successorOf(old string) *types.Nodegroup {
	w.t.Helper()
	groups := slices.DeleteFunc(w.nodeGroups(), func(name string) bool { return !strings.HasPrefix(name, old) })
	require.Len(w.t, groups, 1)
	require.NotEqual(w.t, old, groups[0])
	return w.nodeGroup(groups[0])
}

func (w *world) launchData(group *types.Nodegroup) *ec2types.ResponseLaunchTemplateData {
	w.t.Helper()
	require.NotNil(w.t, group.LaunchTemplate)
	in := &ec2.DescribeLaunchTemplateVersionsInput{
		LaunchTemplateId: group.LaunchTemplate.Id, Versions: []string{*group.LaunchTemplate.Version},
	}
	return must(ec2.NewFromConfig(otherAWSUser()).DescribeLaunchTemplateVersions(w.ctx, in))(
		w).LaunchTemplateVersions[0].LaunchTemplateData
}

// addExtras does to a node group's Auto Scaling group what its owner would, and returns the check that
// a successor has it all.
func (w *world) addExtras(group string) (requireKept func()) {
	const key = "k8s.io/cluster-autoscaler/node-template/label/team"
	name := w.nodeGroup(group).Resources.AutoScalingGroups[0].Name
	client := autoscaling.NewFromConfig(otherAWSUser())
	targets :=
		[]string{*must(elbv2.NewFromConfig(otherAWSUser()).CreateTargetGroup(w.ctx, &elbv2.CreateTargetGroupInput{
			Name: new(fmt.Sprint("group-", serial.Add(1))), Protocol: "HTTP", Port: new(int32(80)),
			TargetType: "instance",
			VpcId:      must(ec2.NewFromConfig(otherAWSUser()).DescribeVpcs(w.ctx, nil))(w).Vpcs[0].VpcId,
		}))(w).TargetGroups[0].TargetGroupArn}
	must(client.AttachLoadBalancerTargetGroups(w.ctx, &autoscaling.AttachLoadBalancerTargetGroupsInput{
		AutoScalingGroupName: name, TargetGroupARNs: targets,
	}))(w)
	must(client.AttachLoadBalancers(w.ctx,
		&autoscaling.AttachLoadBalancersInput{AutoScalingGroupName: name, LoadBalancerNames: []string{group}}))(w)
	must(client.CreateOrUpdateTags(w.ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: []scalingtypes.Tag{
		{
			ResourceId: name, ResourceType: new("auto-scaling-group"), Key: new(key), Value: &group,
			PropagateAtLaunch: new(true),
		},
	}}))(w)
	return func() {
		w.t.Helper()
		successor := w.successorOf(group)
		kept := w.scalingGroup(*successor.Resources.AutoScalingGroups[0].Name)
		tags := map[string]string{}
		for _, tag := range kept.Tags {
			tags[*tag.Key] = *tag.Value
		}
		require.Equal(w.t, targets, kept.TargetGroupARNs)
		require.Equal(w.t, []string{group}, kept.LoadBalancerNames)
		require.Subset(w.t, tags, map[string]string{key: group, "eks:nodegroup-name": *successor.NodegroupName})
	}
}

func TestAL2SuccessorsKeepTheHopLimitLoadBalancersAndTags(t *testing.T) {
	w := withCluster(t, scenario.Cluster{
		Version: "1.32", Insights: []scenario.Insight{{Name: "Amazon Linux 2 compatibility", Status: "ERROR"}},
		NodeGroups: []scenario.NodeGroup{
			{Name: "filed", Size: 1, AMIType: "AL2_x86_64"}, {Name: "bare", Size: 1, AMIType: "AL2_x86_64"},
			{Name: "templated", AMIType: "AL2_x86_64", LaunchTemplate: true},
		},
	})
	filedKeeps, bareKeeps := w.addExtras("filed"), w.addExtras("bare")
	template := w.nodeGroup("templated").LaunchTemplate.Id

	w.apply(fmt.Sprintf(`nodeGroups: [{name: templated, amiType: AL2023_x86_64_STANDARD, launchTemplate: {id: %s, `+
		`version: "2"}}]`, *template)).
		exits(3).says("sets no hop limit", "instance-metadata:node group templated")
	w.upgrade("1.33", "--yes", "--replace-al2", "--skip-node-group", "filed").exits(3).
		says("eks-insights:insight Amazon Linux 2")
	require.Empty(t, w.writes())

	const file = `nodeGroups: [{name: filed, amiType: AL2023_x86_64_STANDARD, diskSize: 50}]`
	w.apply(file).exits(0).says("1 target group and 1 classic load balancer and 1 tag")
	filedKeeps()
	require.EqualValues(t, 50, *w.launchData(w.successorOf("filed")).BlockDeviceMappings[0].Ebs.VolumeSize)
	w.writesNothing(func() { w.apply(file).exits(0) })

	w.upgrade("1.33", "--yes", "--replace-al2").exits(0).says("hop limit")
	bareKeeps()
	for _, group := range []string{"filed", "bare", "templated"} {
		require.EqualValues(t, 2, *w.launchData(w.successorOf(group)).MetadataOptions.HttpPutResponseHopLimit, group)
	}
	require.Equal(t, template, w.successorOf("templated").LaunchTemplate.Id)
	require.EqualValues(t, "m5.large", w.launchData(w.successorOf("templated")).InstanceType)
	w.teardown("--dry-run").exits(0).says(*w.successorOf("bare").LaunchTemplate.Id)
}
