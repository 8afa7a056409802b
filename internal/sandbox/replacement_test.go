package sandbox_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// A busy machine only lengthens these, so the tests assert an order or a least time.
const bootTime, terminationDelay, scaleDownStep = time.Second, 300 * time.Millisecond, 200 * time.Millisecond

func TestReplacingNodes(t *testing.T) {
	t.Parallel()
	oneZone := []string{"a"}
	c := zonalCluster{testCluster: startTestCluster(t, scenario.Cluster{
		Name: "replacing", Version: "1.33", Region: "eu-central-1", WatchCache: true,
		Behavior: scenario.Behavior{
			NodeBoot: duration(bootTime), TerminationDelay: duration(terminationDelay),
			ScaleDownStep: duration(scaleDownStep),
		},
		NodeGroups: []scenario.NodeGroup{
			{Name: "system", Size: 1},
			{Name: "serial", Size: 3, Version: "1.32", Zones: oneZone},
			{
				Name: "half", Size: 6, Version: "1.32", Zones: oneZone,
				UpdateConfig: scenario.UpdateConfig{Percentage: 50},
			},
			{
				Name: "minimal", Size: 3, Version: "1.32", Zones: oneZone,
				UpdateConfig: scenario.UpdateConfig{MaxUnavailable: 2, Strategy: "MINIMAL"},
			},
			{Name: "stuck", Size: 3, Version: "1.32", Zones: oneZone},
		},
	})}
	c.scaling = autoscaling.NewFromConfig(c.aws)

	// One at a time, as they share the cluster's behaviour and capacity.
	t.Run("a roll follows its updateConfig", c.rollFollowsItsUpdateConfig)
	t.Run("a failed roll gives up its surge", c.failedRollGivesUpItsSurge)
	t.Run("a pod takes its time to stop", c.podTakesItsTimeToStop)
	t.Run("a launch gets what capacity there is", c.launchGetsWhatCapacityThereIs)
	t.Run("a desired capacity stays unfilled", c.desiredCapacityStaysUnfilled)
	t.Run("a refresh replaces batches without a drain", c.refreshReplacesBatchesWithoutADrain)
	t.Run("a refresh launches first, skips and is cancelled", c.refreshLaunchesFirstSkipsAndIsCancelled)
}

// watchNodes returns a function that waits for that many nodes to join or leave, and returns a + or - for each.
func (c zonalCluster) watchNodes(t *testing.T, selector string) func(count int) string {
	options := metav1.ListOptions{LabelSelector: selector, TimeoutSeconds: new(int64(waitTimeout.Seconds()))}
	options.ResourceVersion = must(c.client.CoreV1().Nodes().List(t.Context(), options))(t).ResourceVersion
	changes := must(c.client.CoreV1().Nodes().Watch(t.Context(), options))(t)
	t.Cleanup(changes.Stop)
	return func(count int) (order string) {
		for event := range changes.ResultChan() {
			order += map[watch.EventType]string{watch.Added: "+", watch.Deleted: "-"}[event.Type]
			if len(order) == count {
				break
			}
		}
		return order
	}
}

func (c zonalCluster) rollFollowsItsUpdateConfig(t *testing.T) {
	for group, want := range map[string]struct {
		order string
		least time.Duration
	}{
		"serial":  {"++-", bootTime + 3*terminationDelay + 2*scaleDownStep},
		"half":    {"+++---+++---", 2*(bootTime+terminationDelay) + 3*scaleDownStep},
		"minimal": {"--++-+", 2 * (bootTime + terminationDelay)},
	} {
		changes, began := c.watchNodes(t, "eks.amazonaws.com/nodegroup="+group), time.Now()
		require.Equal(t, types.UpdateStatusSuccessful, c.roll(t, group).Status)
		require.GreaterOrEqual(t, time.Since(began), want.least, group)
		require.Equal(t, want.order, changes(len(want.order)), group)
	}
}

func (c zonalCluster) failedRollGivesUpItsSurge(t *testing.T) {
	const selector = "eks.amazonaws.com/nodegroup=stuck"
	second := waitForNodes(t, c.name, selector, 3, 0)[1].Name
	c.apply(t, `
{apiVersion: v1, kind: Pod, metadata: {name: kept, labels: {app: kept}},
  spec: {nodeName: `+second+`, containers: [{name: app, image: app}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: kept},
  spec: {minAvailable: 1, selector: {matchLabels: {app: kept}}}}`)
	c.waitForPodOn(t, "kept", second)
	setTimeout := func(d time.Duration) {
		require.NoError(t, testSandbox.SetBehavior(t.Context(), c.name, scenario.Behavior{DrainTimeout: duration(d)}))
	}
	setTimeout(3 * time.Second)
	defer setTimeout(waitTimeout)

	require.Equal(t, types.ErrorCodePodEvictionFailure, c.roll(t, "stuck").Errors[0].ErrorCode)
	require.Equal(t, []string{"1.32", "1.32", "1.33"}, kubeletMinors(t, c.name, selector))
	in := &eks.DescribeNodegroupInput{ClusterName: &c.name, NodegroupName: new("stuck")}
	resources := must(eks.NewFromConfig(c.aws).DescribeNodegroup(t.Context(), in))(t).Nodegroup.Resources
	require.EqualValues(t, 3, *c.describeGroup(t, *resources.AutoScalingGroups[0].Name).DesiredCapacity)
}

func (c zonalCluster) podTakesItsTimeToStop(t *testing.T) {
	ctx, pods := t.Context(), c.client.CoreV1().Pods("default")
	setShutdown := func(d time.Duration) {
		require.NoError(t, testSandbox.SetBehavior(ctx, c.name, scenario.Behavior{PodShutdown: duration(d)}))
	}
	setShutdown(time.Hour)
	defer setShutdown(0)
	node := waitForNodes(t, c.name, "eks.amazonaws.com/nodegroup=system", 1, 0)[0].Name
	for app, grace := range map[string]int{"slow": 3600, "hurried": 1} {
		c.apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}},
  spec: {nodeName: %s, terminationGracePeriodSeconds: %d, containers: [{name: app, image: app}]}}`, app, node, grace))
		c.waitForPodOn(t, app, node)
	}
	began := time.Now()
	require.NoError(t, pods.Delete(ctx, "slow", metav1.DeleteOptions{}))
	require.NoError(t, pods.Delete(ctx, "hurried", metav1.DeleteOptions{}))
	waitFor(t, "the grace period to end", func() bool {
		_, err := pods.Get(ctx, "hurried", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	require.GreaterOrEqual(t, time.Since(began), time.Second)
	require.Equal(t, corev1.PodRunning, must(pods.Get(ctx, "slow", metav1.GetOptions{}))(t).Status.Phase)
}

func (c zonalCluster) resize(t *testing.T, group string, maxSize, desired int32) {
	must(c.scaling.UpdateAutoScalingGroup(t.Context(), &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: &group, MaxSize: &maxSize, DesiredCapacity: &desired,
	}))(t)
}

func (c zonalCluster) limit(t *testing.T, capacity scenario.Capacity) {
	require.NoError(t, testSandbox.SetCapacity(t.Context(), c.name, capacity))
}

func (c zonalCluster) launchGetsWhatCapacityThereIs(t *testing.T) {
	ctx, name := t.Context(), "scarce"
	selector := c.addGroup(t, scenario.AutoScalingGroup{Name: name})
	c.resize(t, name, 10, 0)
	c.limit(t, scenario.Capacity{Group: name, Zones: map[string]int{"a": 2}})
	in := &autoscaling.LaunchInstancesInput{
		AutoScalingGroupName: &name, RequestedCapacity: new(int32(3)), ClientToken: new("first"),
	}
	began := time.Now()
	first := must(c.scaling.LaunchInstances(ctx, in))(t)
	require.Len(t, first.Instances[0].InstanceIds, 2)
	require.Equal(t, "InsufficientInstanceCapacity", *first.Errors[0].ErrorCode)
	require.EqualValues(t, 2, *c.describeGroup(t, name).DesiredCapacity)
	waitForNodes(t, c.name, selector, 2, 0)
	require.GreaterOrEqual(t, time.Since(began), bootTime)

	c.limit(t, scenario.Capacity{Quota: new(0)})
	require.Equal(t, first.Instances, must(c.scaling.LaunchInstances(ctx, in))(t).Instances)
	in.ClientToken, in.RetryStrategy = new("second"), scalingtypes.RetryStrategyRetryWithGroupConfiguration
	second := must(c.scaling.LaunchInstances(ctx, in))(t)
	require.Empty(t, second.Instances)
	require.Equal(t, "VcpuLimitExceeded", *second.Errors[0].ErrorCode)
	c.limit(t, scenario.Capacity{})
	waitForNodes(t, c.name, selector, 5, 0)
}

func (c zonalCluster) desiredCapacityStaysUnfilled(t *testing.T) {
	name := "unfilled"
	selector := c.addGroup(t, scenario.AutoScalingGroup{Name: name, Zones: []string{"a", "b"}})
	c.limit(t, scenario.Capacity{Zones: map[string]int{"a": 0}, Quota: new(3)})
	defer c.limit(t, scenario.Capacity{})
	c.resize(t, name, 4, 4)
	c.waitForZones(t, selector, slices.Repeat([]string{c.aws.Region + "b"}, 3)...)
	require.EqualValues(t, 4, *c.describeGroup(t, name).DesiredCapacity)
	in := &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &name}
	newest := must(c.scaling.DescribeScalingActivities(t.Context(), in))(t).Activities[0]
	require.Equal(t, scalingtypes.ScalingActivityStatusCodeFailed, newest.StatusCode)
	require.Contains(t, *newest.StatusMessage, "vCPU limit")
	c.resize(t, name, 4, 0) // or it would launch during the next test
}

// startRefresh refreshes a group to version 2 of its template.
func (c zonalCluster) startRefresh(t *testing.T, group string, preferences scalingtypes.RefreshPreferences) error {
	_, err := c.scaling.StartInstanceRefresh(t.Context(), &autoscaling.StartInstanceRefreshInput{
		AutoScalingGroupName: &group, Preferences: &preferences,
		DesiredConfiguration: &scalingtypes.DesiredConfiguration{
			LaunchTemplate: &scalingtypes.LaunchTemplateSpecification{
				LaunchTemplateId: c.describeGroup(t, group).LaunchTemplate.LaunchTemplateId, Version: new("2"),
			},
		},
	})
	return err
}

func (c zonalCluster) waitForRefresh(
	t *testing.T, group string, want scalingtypes.InstanceRefreshStatus,
) (newest scalingtypes.InstanceRefresh) {
	t.Helper()
	waitFor(t, "the refresh to be "+string(want), func() bool {
		in := &autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: &group}
		newest = must(c.scaling.DescribeInstanceRefreshes(t.Context(), in))(t).InstanceRefreshes[0]
		return newest.Status == want
	})
	return newest
}

// instanceEvents returns a + for each instance that was launched since a time, and a - for each that a refresh ended.
func (c zonalCluster) instanceEvents(t *testing.T, since time.Time) string {
	var order strings.Builder
	for _, e := range readJournal(t, journal.EventsFile, func(e journal.Event) bool {
		return e.Cluster == c.name && e.Time.After(since) && e.Zone != ""
	}) {
		if e.Operation == "RunInstances" {
			order.WriteString("+")
		} else if e.Cause == "InstanceRefresh" {
			order.WriteString("-")
		}
	}
	return order.String()
}

func (c zonalCluster) refreshReplacesBatchesWithoutADrain(t *testing.T) {
	name := "refreshed"
	selector := c.addGroup(t, scenario.AutoScalingGroup{Name: name, Version: "1.32", Size: 6, CustomAMI: true})
	node := waitForNodes(t, c.name, selector, 6, 0)[0].Name
	c.apply(t, `{apiVersion: v1, kind: Pod, metadata: {name: also-kept, labels: {app: kept}},
  spec: {nodeName: `+node+`, containers: [{name: app, image: app}]}}`)
	c.patch(t, "/apis/policy/v1/namespaces/default/poddisruptionbudgets/kept", `{"spec":{"minAvailable":2}}`)
	must(c.scaling.UpdateAutoScalingGroup(t.Context(), &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: &name, HealthCheckGracePeriod: new(int32(1)),
	}))(t)

	began, preferences := time.Now(), scalingtypes.RefreshPreferences{MinHealthyPercentage: new(int32(66))}
	require.NoError(t, c.startRefresh(t, name, preferences))
	requireAPIError(t, c.startRefresh(t, name, preferences), "InstanceRefreshInProgress", "")
	done := c.waitForRefresh(t, name, scalingtypes.InstanceRefreshStatusSuccessful)
	require.GreaterOrEqual(t, done.EndTime.Sub(*done.StartTime), 3*time.Second, "each batch warms up")
	require.EqualValues(t, 100, *done.PercentageComplete)
	require.Equal(t, "--++--++--++", c.instanceEvents(t, began))
	require.Equal(t, "2", *c.describeGroup(t, name).LaunchTemplate.Version)
	waitForMinors(t, c.name, selector, slices.Repeat([]string{"1.33"}, 6)...)
}

func (c zonalCluster) refreshLaunchesFirstSkipsAndIsCancelled(t *testing.T) {
	ctx, name := t.Context(), "careful"
	c.addGroup(t, scenario.AutoScalingGroup{Name: name, Version: "1.32", Size: 2, CustomAMI: true})
	cancel := &autoscaling.CancelInstanceRefreshInput{AutoScalingGroupName: &name}
	_, err := c.scaling.CancelInstanceRefresh(ctx, cancel)
	requireAPIError(t, err, "ActiveInstanceRefreshNotFound", name)
	requireAPIError(t, c.startRefresh(t, name, scalingtypes.RefreshPreferences{MaxHealthyPercentage: new(int32(150))}),
		"ValidationError", "MinHealthyPercentage")

	began := time.Now()
	require.NoError(t, c.startRefresh(t, name, scalingtypes.RefreshPreferences{
		MinHealthyPercentage: new(int32(50)), InstanceWarmup: new(int32(3600)),
	}))
	waitFor(t, "the first batch", func() bool { return c.instanceEvents(t, began) == "-+" })
	must(c.scaling.CancelInstanceRefresh(ctx, cancel))(t)
	require.EqualValues(t, 2, *c.waitForRefresh(t, name, scalingtypes.InstanceRefreshStatusCancelled).InstancesToUpdate)
	require.Equal(t, "1", *c.describeGroup(t, name).LaunchTemplate.Version)

	began = time.Now()
	require.NoError(t, c.startRefresh(t, name, scalingtypes.RefreshPreferences{
		MinHealthyPercentage: new(int32(100)), MaxHealthyPercentage: new(int32(200)), SkipMatching: new(true),
	}))
	c.waitForRefresh(t, name, scalingtypes.InstanceRefreshStatusSuccessful)
	require.Equal(t, "+-", c.instanceEvents(t, began))
}
