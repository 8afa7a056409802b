package sandbox_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/internal/sandbox/targets"
)

const (
	zonalRegion         = "eu-west-3" // away from the other tests' load balancers and volumes
	zoneA, zoneB, zoneC = zonalRegion + "a", zonalRegion + "b", zonalRegion + "c"
	webSelector         = "eks.amazonaws.com/nodegroup=web"
)

// zonalCluster is a cluster whose subtests each change groups of their own.
type zonalCluster struct {
	testCluster
	scaling   *autoscaling.Client
	balancing *elbv2.Client
}

func TestNodesInZones(t *testing.T) {
	t.Parallel()
	c := zonalCluster{testCluster: startTestCluster(t, scenario.Cluster{
		Name: "zonal", Version: "1.33", Region: zonalRegion, Addons: []scenario.Addon{{Name: "aws-ebs-csi-driver"}},
		Manifests: fixtures.LoadBalancerController + fixtures.TargetGroupBindingCRD +
			fixtures.WaitForFirstConsumerStorageClass,
		NodeGroups: []scenario.NodeGroup{
			{Name: "web", Size: 2, Version: "1.32", Zones: []string{"b", "c"}},
			{Name: "sticky", Size: 1, Version: "1.32"},
		},
	})}
	c.scaling = autoscaling.NewFromConfig(c.aws)
	c.balancing = elbv2.NewFromConfig(c.aws)

	// One at a time, as each moves pods that the others' controllers run in.
	t.Run("a roll keeps zones, volumes and target groups", c.rollKeepsZonesVolumesAndTargets)
	t.Run("a roll fails on a pod that keeps returning", c.rollFailsOnAPodThatKeepsReturning)
	t.Run("the exclude label deregisters a node but a cordon does not", c.excludeLabelDeregistersANodeButCordonDoesNot)
	t.Run("a group rebalances unless that is suspended", c.groupRebalancesUnlessSuspended)
	t.Run("a warm pool supplies its old image", c.warmPoolSuppliesItsOldImage)
}

func (c zonalCluster) addGroup(t *testing.T, group scenario.AutoScalingGroup) (selector string) {
	require.NoError(t, testSandbox.AddAutoScalingGroup(t.Context(), c.name, group))
	return "sandbox.eksflow.io/group=" + group.Name
}

func (c zonalCluster) describeGroup(t *testing.T, name string) scalingtypes.AutoScalingGroup {
	in := &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}}
	return must(c.scaling.DescribeAutoScalingGroups(t.Context(), in))(t).AutoScalingGroups[0]
}

// waitForZones waits for Ready nodes in exactly those zones, and returns them in that order.
func (c zonalCluster) waitForZones(t *testing.T, selector string, want ...string) (found []corev1.Node) {
	t.Helper()
	waitFor(t, fmt.Sprint("nodes in ", want), func() bool {
		found = waitForNodes(t, c.name, selector, len(want), 0)
		var ordered []corev1.Node
		for _, zone := range want {
			if at := slices.IndexFunc(found, func(n corev1.Node) bool {
				return n.Labels[corev1.LabelTopologyZone] == zone
			}); at >= 0 {
				ordered = append(ordered, found[at])
				found = slices.Delete(slices.Clone(found), at, at+1)
			}
		}
		found = ordered
		return len(found) == len(want)
	})
	return found
}

func (c zonalCluster) roll(t *testing.T, group string) (update *types.Update) {
	client := eks.NewFromConfig(c.aws)
	in := &eks.UpdateNodegroupVersionInput{ClusterName: &c.name, NodegroupName: &group}
	id := must(client.UpdateNodegroupVersion(t.Context(), in))(t).Update.Id
	waitFor(t, "the roll", func() bool {
		in := &eks.DescribeUpdateInput{Name: &c.name, NodegroupName: &group, UpdateId: id}
		update = must(client.DescribeUpdate(t.Context(), in))(t).Update
		return update.Status != types.UpdateStatusInProgress
	})
	return update
}

func (c zonalCluster) waitForPodOn(t *testing.T, app, node string) {
	t.Helper()
	waitFor(t, app+" on "+node, func() bool {
		options := metav1.ListOptions{
			LabelSelector: "app=" + app, FieldSelector: "status.phase=Running,spec.nodeName=" + node,
		}
		return len(must(c.client.CoreV1().Pods("default").List(t.Context(), options))(t).Items) == 1
	})
}

func (c zonalCluster) targetStates(t *testing.T, arn string) map[string]targets.State {
	states := map[string]targets.State{}
	in := &elbv2.DescribeTargetHealthInput{TargetGroupArn: &arn}
	for _, each := range must(c.balancing.DescribeTargetHealth(t.Context(), in))(t).TargetHealthDescriptions {
		states[*each.Target.Id] = targets.State(each.TargetHealth.State)
	}
	return states
}

func (c zonalCluster) waitForTargetState(t *testing.T, arn string, node corev1.Node, want targets.State) {
	t.Helper()
	waitFor(t, fmt.Sprintf("%s to be %q", node.Name, want), func() bool {
		return c.targetStates(t, arn)[nodes.InstanceID(&node)] == want
	})
}

func (c zonalCluster) isInClassicLoadBalancer(t *testing.T, node corev1.Node) bool {
	found := must(elb.NewFromConfig(c.aws).DescribeLoadBalancers(t.Context(), nil))(t).LoadBalancerDescriptions
	return len(found) == 1 && slices.ContainsFunc(found[0].Instances, func(i elbtypes.Instance) bool {
		return *i.InstanceId == nodes.InstanceID(&node)
	})
}

func (c zonalCluster) setDelay(t *testing.T, arn, seconds string) {
	must(c.balancing.ModifyTargetGroupAttributes(t.Context(), &elbv2.ModifyTargetGroupAttributesInput{
		TargetGroupArn: &arn,
		Attributes:     []elbv2types.TargetGroupAttribute{{Key: new(targets.DelayAttribute), Value: &seconds}},
	}))(t)
}

func (c zonalCluster) newTargetGroup(t *testing.T, name string) string {
	return *must(c.balancing.CreateTargetGroup(t.Context(), &elbv2.CreateTargetGroupInput{
		Name: &name, Protocol: "HTTP", Port: new(int32(80)), TargetType: "instance",
		VpcId: must(ec2.NewFromConfig(c.aws).DescribeVpcs(t.Context(), nil))(t).Vpcs[0].VpcId,
	}))(t).TargetGroups[0].TargetGroupArn
}

// createInstanceModeService adds a Service in instance mode, and returns the target group that its binding names.
func (c zonalCluster) createInstanceModeService(t *testing.T, name string, delay int) (arn string) {
	c.apply(t, fmt.Sprintf(
		`{apiVersion: v1, kind: Service, spec: {type: LoadBalancer, ports: [{port: 80}]}, metadata: {name: %s,
  annotations: {service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: instance,
    service.beta.kubernetes.io/aws-load-balancer-target-group-attributes: "%s=%d"}}}`, name,
		targets.DelayAttribute, delay))
	bindings := schema.GroupVersionResource{Group: "elbv2.k8s.aws", Version: "v1beta1", Resource: "targetgroupbindings"}
	options := metav1.ListOptions{LabelSelector: "service.k8s.aws/stack-name=" + name}
	waitFor(t, "the binding", func() bool {
		for _, binding := range must(c.objects.Dynamic().Resource(bindings).List(t.Context(), options))(t).Items {
			arn, _, _ = unstructured.NestedString(binding.Object, "spec", "targetGroupARN")
		}
		return arn != ""
	})
	return arn
}

func (c zonalCluster) events(t *testing.T, operation string, node corev1.Node) []journal.Event {
	return readJournal(t, journal.EventsFile, func(e journal.Event) bool {
		return e.Operation == operation && e.Resource == nodes.InstanceID(&node)
	})
}

func (c zonalCluster) terminate(t *testing.T, node corev1.Node) {
	must(c.scaling.TerminateInstanceInAutoScalingGroup(t.Context(),
		&autoscaling.TerminateInstanceInAutoScalingGroupInput{
			InstanceId: new(nodes.InstanceID(&node)), ShouldDecrementDesiredCapacity: new(true),
		}))(t)
}

func (c zonalCluster) rollKeepsZonesVolumesAndTargets(t *testing.T) {
	ctx := t.Context()
	old := c.waitForZones(t, webSelector, zoneB, zoneC)
	c.patch(t, "/api/v1/nodes/"+old[1].Name, `{"metadata":{"labels":{"preferred":"true"}}}`)
	c.apply(t, `
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {storageClassName: ebs, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: db}, spec: {selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}],
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],
    affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
      {weight: 100, preference: {matchExpressions: [{key: preferred, operator: Exists}]}},
      {weight: 10, preference: {matchExpressions: [
        {key: topology.kubernetes.io/zone, operator: NotIn, values: [`+zoneC+`]}]}}]}}}}}}`)
	c.waitForPodOn(t, "db", old[1].Name)
	in := &eks.DescribeNodegroupInput{ClusterName: &c.name, NodegroupName: new("web")}
	name := must(eks.NewFromConfig(c.aws).DescribeNodegroup(ctx, in))(t).Nodegroup.Resources.AutoScalingGroups[0].Name
	attached := c.newTargetGroup(t, "of-web")
	must(c.scaling.AttachLoadBalancerTargetGroups(ctx, &autoscaling.AttachLoadBalancerTargetGroupsInput{
		AutoScalingGroupName: name, TargetGroupARNs: []string{attached},
	}))(t)

	require.Equal(t, types.UpdateStatusSuccessful, c.roll(t, "web").Status)
	fresh := c.waitForZones(t, webSelector, zoneB, zoneC)
	c.waitForPodOn(t, "db", fresh[1].Name)
	group := c.describeGroup(t, *name)
	require.Equal(t, []string{zoneB, zoneC}, group.AvailabilityZones)
	require.Equal(t, []string{attached}, group.TargetGroupARNs)
	require.Len(t, group.Instances, 2)
	instances := []string{nodes.InstanceID(&fresh[0]), nodes.InstanceID(&fresh[1])}
	require.ElementsMatch(t, instances, slices.Collect(maps.Keys(c.targetStates(t, attached))))
}

func (c zonalCluster) rollFailsOnAPodThatKeepsReturning(t *testing.T) {
	const sticky = "eks.amazonaws.com/nodegroup=sticky"
	old := c.waitForZones(t, sticky, zoneA)[0]
	c.apply(t,
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}},
  template: {metadata: {labels: {app: agent}},
    spec: {containers: [{name: agent, image: agent}], tolerations: [{operator: Exists}],
    nodeSelector: {kubernetes.io/hostname: `+old.Name+`}}}}}`)
	c.waitForPodOn(t, "agent", old.Name)
	require.NoError(t,
		testSandbox.SetBehavior(t.Context(), c.name, scenario.Behavior{DrainTimeout: duration(time.Second)}))
	changes := must(c.client.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{
		LabelSelector: corev1.LabelNodeExcludeBalancers, FieldSelector: "metadata.name=" + old.Name,
		ResourceVersion: old.ResourceVersion, TimeoutSeconds: new(int64(waitTimeout.Seconds())),
	}))(t)
	defer changes.Stop()

	update := c.roll(t, "sticky")
	require.Equal(t, types.UpdateStatusFailed, update.Status)
	require.Equal(t, types.ErrorCodePodEvictionFailure, update.Errors[0].ErrorCode)
	require.IsType(t, &corev1.Node{}, (<-changes.ResultChan()).Object, "the roll took the node out of load balancers")
	left := c.waitForZones(t, sticky, zoneA)[0]
	require.Equal(t, old.Name, left.Name)
	require.NotContains(t, left.Labels, corev1.LabelNodeExcludeBalancers)
}

func (c zonalCluster) excludeLabelDeregistersANodeButCordonDoesNot(t *testing.T) {
	ctx, name := t.Context(), new("exposed")
	all := c.waitForZones(t, c.addGroup(t, scenario.AutoScalingGroup{Name: *name, Size: 2}), zoneA, zoneA)
	cordoned, labelled := all[0], all[1]
	must(c.scaling.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: name, MinSize: new(int32(0)),
	}))(t)
	slow := c.createInstanceModeService(t, "slow", 3000)
	quick := c.createInstanceModeService(t, "quick", 1)
	attached := c.newTargetGroup(t, "attached")
	c.setDelay(t, attached, "1")
	must(c.scaling.AttachLoadBalancerTargetGroups(ctx, &autoscaling.AttachLoadBalancerTargetGroupsInput{
		AutoScalingGroupName: name, TargetGroupARNs: []string{attached},
	}))(t)
	for _, arn := range []string{slow, quick, attached} {
		c.waitForTargetState(t, arn, labelled, targets.Healthy)
	}
	described := must(
		c.balancing.DescribeTargetGroups(ctx, &elbv2.DescribeTargetGroupsInput{TargetGroupArns: []string{slow}}))(t)
	cluster := must(eks.NewFromConfig(c.aws).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &c.name}))(t).Cluster
	require.Equal(t, cluster.ResourcesVpcConfig.VpcId, described.TargetGroups[0].VpcId)
	c.apply(t,
		`{apiVersion: v1, kind: Service, metadata: {name: classic, annotations: {sandbox.eksflow.io/classic: "true"}},
  spec: {type: LoadBalancer, ports: [{port: 80}]}}`)
	waitFor(t, "the classic load balancer", func() bool { return c.isInClassicLoadBalancer(t, labelled) })

	c.patch(t, "/api/v1/nodes/"+cordoned.Name, `{"spec":{"unschedulable":true}}`)
	c.patch(t, "/api/v1/nodes/"+labelled.Name, `{"metadata":{"labels":{"`+corev1.LabelNodeExcludeBalancers+`":""}}}`)
	c.waitForTargetState(t, slow, labelled, targets.Draining)
	c.waitForTargetState(t, quick, labelled, "")
	waitFor(t, "the classic load balancer to drop the node", func() bool {
		return !c.isInClassicLoadBalancer(t, labelled)
	})
	require.True(t, c.isInClassicLoadBalancer(t, cordoned))
	require.Equal(t, targets.Healthy, c.targetStates(t, slow)[nodes.InstanceID(&cordoned)])
	require.Equal(t, targets.Healthy, c.targetStates(t, attached)[nodes.InstanceID(&labelled)],
		"Auto Scaling knows no labels")

	c.terminate(t, labelled)
	waitFor(t, "the lost target", func() bool { return len(c.events(t, journal.TargetLost, labelled)) == 1 })
	require.Equal(t, []string{slow}, c.events(t, journal.TargetLost, labelled)[0].TargetGroups,
		"Auto Scaling waits for its own")

	must(c.scaling.DetachLoadBalancerTargetGroups(ctx, &autoscaling.DetachLoadBalancerTargetGroupsInput{
		AutoScalingGroupName: name, TargetGroupARNs: []string{attached},
	}))(t)
	require.NotEqual(t, targets.Healthy, c.targetStates(t, attached)[nodes.InstanceID(&cordoned)])
}

func (c zonalCluster) groupRebalancesUnlessSuspended(t *testing.T) {
	ctx, name := t.Context(), new("spread")
	selector := c.addGroup(t, scenario.AutoScalingGroup{Name: *name, Size: 2, Zones: []string{"a", "b"}})
	old := c.waitForZones(t, selector, zoneA, zoneB)
	rebalance := []string{"AZRebalance"}
	must(c.scaling.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{
		AutoScalingGroupName: name, ScalingProcesses: rebalance,
	}))(t)
	require.Equal(t, rebalance[0], *c.describeGroup(t, *name).SuspendedProcesses[0].ProcessName)

	launch := &autoscaling.LaunchInstancesInput{
		AutoScalingGroupName: name, RequestedCapacity: new(int32(1)), AvailabilityZones: []string{zoneB},
		ClientToken: new("once"),
	}
	_, err := c.scaling.LaunchInstances(ctx, launch)
	requireAPIError(t, err, "ValidationError", "max size")
	must(c.scaling.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: name, MaxSize: new(int32(3)),
	}))(t)
	addFault(t, scenario.Fault{Kind: scenario.FailOperation, Operation: "LaunchInstances", Resource: *name, Times: 1})
	require.Equal(t,
		"InsufficientInstanceCapacity", *must(c.scaling.LaunchInstances(ctx, launch))(t).Errors[0].ErrorCode)
	first := must(c.scaling.LaunchInstances(ctx, launch))(t).Instances
	require.Len(t, first[0].InstanceIds, 1)
	require.Equal(t, first, must(c.scaling.LaunchInstances(ctx, launch))(t).Instances)
	c.waitForZones(t, selector, zoneA, zoneB, zoneB)
	c.terminate(t, old[0])
	c.waitForZones(t, selector, zoneB, zoneB)

	must(c.scaling.ResumeProcesses(ctx, &autoscaling.ResumeProcessesInput{
		AutoScalingGroupName: name, ScalingProcesses: rebalance,
	}))(t)
	launched := c.events(t, "RunInstances", c.waitForZones(t, selector, zoneA, zoneB)[0])[0]
	ended := c.events(t, "TerminateInstances", old[1])[0]
	require.Equal(t, "AZRebalance", ended.Cause)
	require.True(t, launched.Time.Before(ended.Time))
}

func (c zonalCluster) warmPoolSuppliesItsOldImage(t *testing.T) {
	ctx, name := t.Context(), new("warm")
	selector := c.addGroup(t, scenario.AutoScalingGroup{
		Name: *name, WarmPool: 1, CustomAMI: true, LaunchTemplateVersion: "$Latest",
	})
	found := must(c.scaling.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{
		Filters: []scalingtypes.Filter{{Name: new("tag-key"), Values: []string{"kubernetes.io/cluster/" + c.name}}},
	}))(t).AutoScalingGroups
	at := slices.IndexFunc(found, func(g scalingtypes.AutoScalingGroup) bool {
		return *g.AutoScalingGroupName == *name
	})
	require.Empty(t, found[at].Instances)
	require.EqualValues(t, 1, aws.ToInt32(found[at].WarmPoolSize))

	must(c.scaling.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: name, MinSize: new(int32(1)), MaxSize: new(int32(1)),
	}))(t)
	waitForMinors(t, c.name, selector, "1.33")
	pool := func() []scalingtypes.Instance {
		return must(c.scaling.DescribeWarmPool(ctx, &autoscaling.DescribeWarmPoolInput{AutoScalingGroupName: name}))(
			t).Instances
	}
	waitFor(t, "the pool to fill from the present version", func() bool {
		warm := pool()
		return len(warm) == 1 && *warm[0].LaunchTemplate.Version == "2"
	})
	must(c.scaling.PutWarmPool(ctx, &autoscaling.PutWarmPoolInput{AutoScalingGroupName: name, MinSize: new(int32(0))}))(
		t)
	waitFor(t, "the pool to empty", func() bool { return len(pool()) == 0 })
	must(c.scaling.DeleteWarmPool(ctx, &autoscaling.DeleteWarmPoolInput{AutoScalingGroupName: name}))(t)
	require.Nil(t, c.describeGroup(t, *name).WarmPoolConfiguration)
}
