package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scalingtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const second = time.Second

// placed is a Deployment that runs only on nodes with a label.
func placed(name string, replicas int, selector string) string {
	return strings.Replace(deployment(name, name, replicas), "spec: {containers:",
		"spec: {nodeSelector: {"+selector+"}, containers:", 1)
}

func (w *world) nodes(selector labels.Set) []corev1.Node {
	w.t.Helper()
	list, err := w.kube().CoreV1().Nodes().List(w.ctx, metav1.ListOptions{LabelSelector: selector.String()})
	require.NoError(w.t, err)
	return list.Items
}

func (w *world) scalingGroup(name string) scalingtypes.AutoScalingGroup {
	w.t.Helper()
	out, err := autoscaling.NewFromConfig(otherAWSUser()).DescribeAutoScalingGroups(w.ctx,
		&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	require.NoError(w.t, err)
	return out.AutoScalingGroups[0]
}

// requireItsOwnSize also requires that eksflow's tag is gone.
func (w *world) requireItsOwnSize(name string, size int32) {
	w.t.Helper()
	group := w.scalingGroup(name)
	require.Equal(w.t, []int32{size, size, size}, []int32{*group.MinSize, *group.DesiredCapacity, *group.MaxSize})
	for _, tag := range group.Tags {
		require.NotContains(w.t, *tag.Key, "eksflow")
	}
}

func TestEveryKindOfNodeReachesTheTargetWithinBudgets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	own := w.name + "-own"
	onFargate := func(object string) string {
		return strings.Replace(object, "metadata: {", "metadata: {namespace: serverless, ", 1)
	}
	apps := map[string]string{
		"managed": "eks.amazonaws.com/nodegroup: web", "own": "sandbox.eksflow.io/group: " + own,
		"karpenter": "karpenter.sh/nodepool: spot",
	}
	objects := []string{nodePool, `{apiVersion: v1, kind: Namespace, metadata: {name: serverless}}`,
		onFargate(deployment("fargate", "fargate", 3)), onFargate(budget("fargate", 2)),
		onFargate(
			`{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{name: main, image: bare}]}}`)}
	for app, selector := range apps {
		objects = append(objects, placed(app, 3, selector), budget(app, 2))
	}
	cluster := small("1.33")
	cluster.AutoScalingGroups = []scenario.AutoScalingGroup{{Name: own, Size: 2}}
	cluster.FargateProfiles = []scenario.FargateProfile{{Name: "serverless", Namespaces: []string{"serverless"}}}
	cluster.Manifests = fixtures.Karpenter + documents(objects...)
	w.addCluster(cluster)
	w.startWorker()
	for app := range apps {
		w.awaitAvailable(app, 3)
	}
	eventually(t, "the Fargate pods", func() bool {
		return w.get("serverless", "deployment/fargate", "{.status.availableReplicas}") == "3"
	})

	w.upgrade("1.34", "--dry-run").exits(0).says("--roll-self-managed", "serverless/bare", "replace themselves",
		"whatever eksflow's pauses and windows")
	w.kubectl("delete", "pod", "-n", "serverless", "bare")
	fewest := w.fewestReady("app in (managed, own, karpenter, fargate)")

	result := w.upgrade("1.34", "--yes", "--roll-self-managed", "-o", "json").exits(0).report()

	w.requireOn("1.34")
	require.Equal(t, map[string]int{"managed": 2, "own": 2, "karpenter": 2, "fargate": 2}, fewest())
	require.Len(t, w.nodes(labels.Set{"eks.amazonaws.com/compute-type": "fargate"}), 3)
	w.requireItsOwnSize(own, 2)
	require.Contains(t, fmt.Sprint(result.Versions),
		"Auto Scaling group "+own+`: aws_autoscaling_group.launch_template.version = "2" (was 1)`)
	w.writesNothing(func() { w.upgrade("1.34", "--yes", "--roll-self-managed").exits(0).says("Nothing to do") })
}

func TestSelfManagedRollIsTakenUpAtAnyNode(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	own := w.name + "-own"
	inGroup := labels.Set{"sandbox.eksflow.io/group": own}
	w.addCluster(scenario.Cluster{
		Version: "1.33", AutoScalingGroups: []scenario.AutoScalingGroup{{Name: own, Size: 2, CustomAMI: true}},
		Manifests: deployment("app", "app", 4),
	})
	w.startWorker()
	w.awaitAvailable("app", 4)
	cordoned := func() int {
		return len(slices.DeleteFunc(w.nodes(inGroup), func(n corev1.Node) bool { return !n.Spec.Unschedulable }))
	}
	w.upgrade("1.34", "--yes", "--roll-self-managed").exits(3).
		says("acme-node-1.33", "--launch-template-version "+own+"=N")
	roll := []string{"--yes", "--roll-self-managed", "--launch-template-version", own + "=2", "--timeout", "stall=4s"}

	// No node is touched until its replacement has joined.
	absent := w.hold("JoinNode")
	w.upgrade("1.34", roll...).exits(4).says("to join and be Ready", "timeouts.stall")
	require.Zero(t, cordoned())

	w.create(budget("app", 4))
	absent.remove()
	waiver := w.eksflow("resume", w.name, "-o", "json").exits(4).report().Blocked.Findings[0].Waiver
	w.eksflow("resume", w.name, "--waive", waiver).exits(4).
		says("to be drained of pod default/app-", "disruption budget app")
	require.Equal(t, 1, cordoned())
	w.eksflow("cancel", w.name).exits(0).says("one node more than its size")
	require.Zero(t, cordoned())
	require.Empty(t, w.calls("TerminateInstanceInAutoScalingGroup"))

	// Another run finishes it, through the death of its worker at the worst moment.
	w.kubectl("delete", "pdb", "app")
	silence := w.fault(scenario.Fault{
		Kind: scenario.HangReply, Operation: "TerminateInstanceInAutoScalingGroup", Times: 1,
	})
	run := w.upgrade("1.34", roll[:4]...)
	silence.awaitHits(1)
	w.worker.stop(syscall.SIGKILL)
	silence.remove()
	w.startWorker()

	run.exits(0)
	w.requireOn("1.34")
	require.Len(t, w.calls("TerminateInstanceInAutoScalingGroup"), 2)
	require.Len(t, w.nodes(inGroup), 2)
	w.requireItsOwnSize(own, 2)
}

func TestCustomAndAL2GroupsAreCaughtAndThenMoved(t *testing.T) {
	w := withCluster(t,
		scenario.Cluster{Version: "1.32", Manifests: documents(deployment("app", "app", 3), budget("app", 2)),
			NodeGroups: []scenario.NodeGroup{
				{Name: "custom", Size: 1, AMIType: "CUSTOM", LaunchTemplate: true},
				{Name: "legacy", Size: 2, AMIType: "AL2_x86_64"},
				{Name: "scripted", Size: 1, AMIType: "AL2_x86_64", UserData: "/etc/eks/bootstrap.sh shop"},
			}})
	w.awaitAvailable("app", 3)
	w.upgrade("1.33", "--dry-run").exits(3).says("node group custom",
		"--launch-template-version custom=N", "node group legacy", "AL2_x86_64", "--replace-al2")
	consent := []string{"--yes", "--launch-template-version", "custom=2", "--replace-al2"}
	w.upgrade("1.33", consent...).exits(3).says("node group scripted", "user data", "Nothing was changed")
	require.Empty(t, w.writes())
	fewest := w.fewestReady("app=app")

	// A node that is left behind is never plain success.
	w.upgrade("1.33", append(consent, "--skip-node-group", "scripted")...).exits(6).says("1 node not on 1.33",
		`ami_type = "AL2023_x86_64_STANDARD"`)

	sent := w.calls("UpdateNodegroupVersion")
	require.Len(t, sent, 1)
	require.NotContains(t, string(sent[0].Request), "1.33")
	require.Equal(t, "2", *w.nodeGroup("custom").LaunchTemplate.Version)
	groups := w.nodeGroups()
	require.Len(t, groups, 3)
	successor := w.nodeGroup(
		groups[slices.IndexFunc(groups, func(name string) bool { return strings.HasPrefix(name, "legacy-") })])
	require.EqualValues(t, "AL2023_x86_64_STANDARD", successor.AmiType)
	require.EqualValues(t, 2, *successor.ScalingConfig.DesiredSize)
	require.NotContains(t, groups, "legacy")
	require.Equal(t, map[string]int{"app": 2}, fewest())
}

func TestFewestRollsAsOftenAsEKSDemands(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		from    string
		skew    int
		updates []string
	}{
		"once, where it allows the skew": {
			"1.31", 3, []string{"control plane 1.32", "control plane 1.33", "control plane 1.34", "web 1.34"},
		},
		"and more where it refuses": {
			"1.32", 1, []string{"control plane 1.33", "web 1.33", "control plane 1.34", "web 1.34"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := withCluster(t, scenario.Cluster{
				Version: test.from, NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}},
				Behavior: scenario.Behavior{MaxNodeSkew: &test.skew},
				Addons:   []scenario.Addon{{Name: "kube-proxy"}},
			})
			dry := w.upgrade("1.34", "--node-rolls", "fewest", "--dry-run", "-o", "json").exits(0).report()
			w.upgrade("1.34", "--node-rolls", "fewest", "--plan-hash", dry.PlanHash).exits(0).
				says("1 with fewest", "gives up the way back to "+test.from)
			require.Equal(t, test.updates, without(w.updates(), "kube-proxy"))
			w.requireOn("1.34")
		})
	}
}
