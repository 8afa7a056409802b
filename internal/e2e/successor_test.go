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
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// successorOf requires that a node group has been replaced, and returns its replacement.
func (h *harness) successorOf(old string) *types.Nodegroup {
	h.t.Helper()
	groups := slices.DeleteFunc(h.nodeGroups(), func(name string) bool { return !strings.HasPrefix(name, old) })
	require.Len(h.t, groups, 1)
	require.NotEqual(h.t, old, groups[0])
	return h.nodeGroup(groups[0])
}

func (h *harness) launchData(group *types.Nodegroup) *ec2types.ResponseLaunchTemplateData {
	h.t.Helper()
	require.NotNil(h.t, group.LaunchTemplate)
	in := &ec2.DescribeLaunchTemplateVersionsInput{
		LaunchTemplateId: group.LaunchTemplate.Id, Versions: []string{*group.LaunchTemplate.Version},
	}
	out := must(ec2.NewFromConfig(otherUserConfig()).DescribeLaunchTemplateVersions(h.ctx, in))(h)
	return out.LaunchTemplateVersions[0].LaunchTemplateData
}

// addScalingGroupAttachments adds load balancers and a tag to a node group's Auto Scaling group. It returns a function
// that requires the same of the group's replacement.
func (h *harness) addScalingGroupAttachments(group string) (requireKept func()) {
	const key = "k8s.io/cluster-autoscaler/node-template/label/team"
	name := h.nodeGroup(group).Resources.AutoScalingGroups[0].Name
	client := autoscaling.NewFromConfig(otherUserConfig())
	targets :=
		[]string{*must(elbv2.NewFromConfig(otherUserConfig()).CreateTargetGroup(h.ctx, &elbv2.CreateTargetGroupInput{
			Name: new(fmt.Sprint("group-", idCounter.Add(1))), Protocol: "HTTP", Port: new(int32(80)),
			TargetType: "instance",
			VpcId:      must(ec2.NewFromConfig(otherUserConfig()).DescribeVpcs(h.ctx, nil))(h).Vpcs[0].VpcId,
		}))(h).TargetGroups[0].TargetGroupArn}
	must(client.AttachLoadBalancerTargetGroups(h.ctx, &autoscaling.AttachLoadBalancerTargetGroupsInput{
		AutoScalingGroupName: name, TargetGroupARNs: targets,
	}))(h)
	must(client.AttachLoadBalancers(h.ctx,
		&autoscaling.AttachLoadBalancersInput{AutoScalingGroupName: name, LoadBalancerNames: []string{group}}))(h)
	must(client.CreateOrUpdateTags(h.ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: []scalingtypes.Tag{
		{
			ResourceId: name, ResourceType: new("auto-scaling-group"), Key: new(key), Value: &group,
			PropagateAtLaunch: new(true),
		},
	}}))(h)
	return func() {
		h.t.Helper()
		successor := h.successorOf(group)
		kept := h.scalingGroup(*successor.Resources.AutoScalingGroups[0].Name)
		tags := map[string]string{}
		for _, tag := range kept.Tags {
			tags[*tag.Key] = *tag.Value
		}
		require.Equal(h.t, targets, kept.TargetGroupARNs)
		require.Equal(h.t, []string{group}, kept.LoadBalancerNames)
		require.Subset(h.t, tags, map[string]string{key: group, "eks:nodegroup-name": *successor.NodegroupName})
	}
}

func TestAL2SuccessorsKeepTheHopLimitLoadBalancersAndTags(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{
		Version: "1.32", Insights: []scenario.Insight{{Name: "Amazon Linux 2 compatibility", Status: "ERROR"}},
		NodeGroups: []scenario.NodeGroup{
			{Name: "filed", Size: 1, AMIType: "AL2_x86_64"}, {Name: "bare", Size: 1, AMIType: "AL2_x86_64"},
			{Name: "templated", AMIType: "AL2_x86_64", LaunchTemplate: true},
			{Name: "inherited", AMIType: "AL2_x86_64", LaunchTemplate: true},
		},
	})
	filedKeeps := h.addScalingGroupAttachments("filed")
	bareKeeps := h.addScalingGroupAttachments("bare")
	template := h.nodeGroup("templated").LaunchTemplate.Id

	h.apply(fmt.Sprintf(`nodeGroups: [{name: templated, amiType: AL2023_x86_64_STANDARD, launchTemplate: {id: %s, `+
		`version: "2"}}]`, *template)).
		wantExit(3).wantOutput("sets no hop limit", "instance-metadata:node group templated")
	h.upgrade("1.33", "--yes", "--replace-al2", "--skip-node-group", "filed").wantExit(3).
		wantOutput("eks-insights:insight Amazon Linux 2")
	require.Empty(t, h.awsWrites())

	const file = `nodeGroups: [{name: filed, amiType: AL2023_x86_64_STANDARD, diskSize: 50},
  {name: inherited, amiType: AL2023_x86_64_STANDARD}]`
	h.apply(file).wantExit(0).wantOutput("1 target group and 1 classic load balancer and 1 tag")
	filedKeeps()
	require.EqualValues(t, 50, *h.launchData(h.successorOf("filed")).BlockDeviceMappings[0].Ebs.VolumeSize)
	h.requireNoWrites(func() { h.apply(file).wantExit(0) })

	// An autoscaler empties a successor before the drain, so the upgrade must grow it again.
	h.kubectlApply(spreadOverNodes(deployment("app", "app", 4), "app", ""))
	h.waitForAvailable("app", 4)
	oldNode := h.nodes(labels.Set{"eks.amazonaws.com/nodegroup": "bare"})[0].Name
	cordon := h.addFault(scenario.Fault{Kind: scenario.KubeHold, Operation: "PATCH", Resource: "/nodes/" + oldNode})
	run := h.upgrade("1.33", "--yes", "--replace-al2")
	cordon.waitForHits(1)
	groups := h.nodeGroups()
	isSuccessor := func(name string) bool { return strings.HasPrefix(name, "bare-") }
	h.scaleToZero(groups[slices.IndexFunc(groups, isSuccessor)])
	cordon.remove()
	run.wantExit(0).wantOutput("hop limit")
	require.EqualValues(t, 1, *h.successorOf("bare").ScalingConfig.DesiredSize)
	bareKeeps()
	for _, group := range []string{"filed", "bare", "templated", "inherited"} {
		require.EqualValues(t, 2, *h.launchData(h.successorOf(group)).MetadataOptions.HttpPutResponseHopLimit, group)
	}
	require.Equal(t, template, h.successorOf("templated").LaunchTemplate.Id)
	require.EqualValues(t, "m5.large", h.launchData(h.successorOf("templated")).InstanceType)
	h.teardown("--dry-run").wantExit(0).wantOutput(*h.successorOf("bare").LaunchTemplate.Id)
}
