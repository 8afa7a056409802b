package nodes_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

func putManagedNode(c *steptest.Cluster, name, group string) {
	node := steptest.Node(name, "1.33")
	node.Labels[kube.NodeGroupLabel] = group
	c.Put("nodes/"+name, node)
}

func isCordoned(c *steptest.Cluster, name string) bool {
	return steptest.Get[corev1.Node](c, "nodes/"+name).Spec.Unschedulable
}

func TestGroupIsCordonedEmptyNodesFirstAndRestoredUnlessItIsBeingDeleted(t *testing.T) {
	c := steptest.New(t)
	ctx := awstest.WriteContext(t, guard.Approval{})
	putManagedNode(c, "busy", "old")
	putManagedNode(c, "empty", "old")
	putManagedNode(c, "other", "new")
	c.Put("pods/web", corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.PodSpec{NodeName: "busy"}})

	cordoned, err := nodes.CordonGroup(ctx, c.Attempt(), plan.Retirement{Name: "old"})
	require.NoError(t, err)
	require.Equal(t, []string{"empty", "busy"}, append(cordoned[0].Names(), cordoned[1].Names()...))
	require.True(t, isCordoned(c, "busy"))
	require.False(t, isCordoned(c, "other"))

	for _, status := range []string{"DELETING", "ACTIVE"} {
		c.AWS.Respond("GET /clusters/shop/node-groups/old", `{"nodegroup":{"status":"`+status+`"}}`)
		require.NoError(t, nodes.Restore(ctx, c.Attempt(), "old"))
		require.Equal(t, status == "DELETING", isCordoned(c, "busy"))
	}
}

func TestGroupIsDrainedInWavesOverItsZonesAfterACanary(t *testing.T) {
	c := steptest.New(t)
	for _, name := range namesInZones("aaabbbccc") {
		node := steptest.Node(name, "1.33")
		node.Labels[kube.NodeGroupLabel], node.Labels[corev1.LabelTopologyZone] = "old", name[:1]
		c.Put("nodes/"+name, node)
		c.Put("pods/"+name, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{NodeName: name}})
	}
	old := plan.Retirement{Name: "old", MaxSurge: api.SurgePercent(33)}
	waves, err := nodes.CordonGroup(awstest.WriteContext(t, guard.Approval{}), c.Attempt(), old)
	require.NoError(t, err)
	var names [][]string
	for _, wave := range waves {
		names = append(names, wave.Names())
	}
	require.Equal(t, [][]string{{"a1"}, {"a2", "b4", "c7"}, {"a3", "b5", "c8"}, {"b6", "c9"}}, names)
}

func TestSuccessorStartsAtLeastAsLargeAsTheGroupItReplaces(t *testing.T) {
	c := steptest.New(t)
	c.AWS.Respond("GET /clusters/shop/node-groups/old", `{"nodegroup":{"scalingConfig":{"desiredSize":7}}}`)
	c.AWS.Respond("POST /clusters/shop/node-groups", "{}")
	want := plan.NewNodeGroup{Replaces: "old"}
	want.Name = "new"
	want.NodeRole = "role"
	want.Subnets = []string{"subnet-1"}
	want.ScalingConfig = api.Scaling{DesiredSize: new(int32(2)), MaxSize: new(int32(10))}
	require.NoError(t, nodes.CreateGroup(awstest.WriteContext(t, guard.Approval{}), c.Attempt(), want))
	require.Contains(t, c.AWS.Requests("POST /clusters/shop/node-groups")[0].Body, `"desiredSize":7`)
}

func TestSuccessorGrowsOnlyUpToItsMaximum(t *testing.T) {
	c := steptest.New(t)
	ctx := awstest.WriteContext(t, guard.Approval{})
	c.AWS.Respond("GET /clusters/shop/node-groups/new", `{"nodegroup":{"scalingConfig":{"desiredSize":1,"maxSize":3}}}`)
	request := nodes.SuccessorRequest{Successor: "new", Size: 5}
	_, err := nodes.RequiredSize(ctx, c.Attempt(), request)
	steptest.RequireWaiting(t, err, "0 of 1 nodes are Ready")

	putManagedNode(c, "first", "new")
	size, err := nodes.RequiredSize(ctx, c.Attempt(), request)
	require.NoError(t, err)
	require.EqualValues(t, 3, size)
}

func TestSuccessorGetsTheOldGroupsAttachmentsAndOwnTags(t *testing.T) {
	c := steptest.New(t)
	for _, name := range []string{"old", "new"} {
		c.AWS.Respond("GET /clusters/shop/node-groups/"+name,
			`{"nodegroup":{"resources":{"autoScalingGroups":[{"name":"`+name+`"}]}}}`)
	}
	c.AWS.Handle("DescribeAutoScalingGroups", func(r awstest.Request) (string, *awstest.Error) {
		name := r.Form.Get("AutoScalingGroupNames.member.1")
		xml := "<AutoScalingGroupName>" + name + "</AutoScalingGroupName>"
		if name == "old" {
			xml += "<TargetGroupARNs><member>arn:tg</member></TargetGroupARNs>" +
				"<Tags><member><Key>eks:nodegroup-name</Key></member><member><Key>team</Key></member></Tags>"
		}
		return "<AutoScalingGroups><member>" + xml + "</member></AutoScalingGroups>", nil
	})
	c.AWS.Respond("CreateOrUpdateTags", "")
	c.AWS.Respond("AttachLoadBalancerTargetGroups", "")
	require.NoError(t,
		nodes.CopyAttachments(awstest.WriteContext(t, guard.Approval{}), c.Attempt(),
			plan.Retirement{Name: "old", Successor: "new"}))

	attached := c.AWS.Requests("AttachLoadBalancerTargetGroups")[0]
	require.Equal(t, "new", attached.Form.Get("AutoScalingGroupName"))
	require.Equal(t, []string{"arn:tg"}, attached.List("TargetGroupARNs.member"))
	tags := c.AWS.Requests("CreateOrUpdateTags")[0].Form
	require.Equal(t, "team", tags.Get("Tags.member.1.Key"))
	require.False(t, tags.Has("Tags.member.2.Key"))
}
