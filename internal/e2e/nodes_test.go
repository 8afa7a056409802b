package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// requireOriginalSize requires that an Auto Scaling group has that size, and no tag of eksflow's.
func (h *harness) requireOriginalSize(name string, size int32) {
	h.t.Helper()
	group := h.scalingGroup(name)
	require.Equal(h.t, []int32{size, size, size}, []int32{*group.MinSize, *group.DesiredCapacity, *group.MaxSize})
	for _, tag := range group.Tags {
		require.NotContains(h.t, *tag.Key, "eksflow")
	}
}

func TestEveryKindOfNodeReachesTheTargetWithinBudgets(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	own := h.name + "-own"
	onFargate := func(object string) string {
		return strings.Replace(object, "metadata: {", "metadata: {namespace: serverless, ", 1)
	}
	apps := map[string]string{
		"managed": "eks.amazonaws.com/nodegroup: web", "own": "sandbox.eksflow.io/group: " + own,
		"karpenter": "karpenter.sh/nodepool: spot",
	}
	objects := []string{nodePool, `{apiVersion: v1, kind: Namespace, metadata: {name: serverless}}`,
		onFargate(deployment("fargate", "fargate", 3)), onFargate(pdb("fargate", 2)),
		onFargate(
			`{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{name: main, image: bare}]}}`)}
	for app, selector := range apps {
		objects = append(objects, deploymentOnNodes(app, 3, selector), pdb(app, 2))
	}
	cluster := smallCluster("1.33")
	cluster.AutoScalingGroups = []scenario.AutoScalingGroup{{Name: own, Size: 2}}
	cluster.FargateProfiles = []scenario.FargateProfile{{Name: "serverless", Namespaces: []string{"serverless"}}}
	cluster.Manifests = fixtures.Karpenter + yamlStream(objects...)
	h.addCluster(cluster)
	h.startWorker()
	for app := range apps {
		h.waitForAvailable(app, 3)
	}
	eventually(t, "the Fargate pods", func() bool {
		return h.getField("serverless", "deployment/fargate", "{.status.availableReplicas}") == "3"
	})

	h.upgrade("1.34", "--dry-run").wantExit(0).
		wantOutput("--roll-self-managed", "serverless/bare", "Hold the drift of NodePool spot",
			"A hold stops only drift")
	h.kubectl("delete", "pod", "-n", "serverless", "bare")
	fewest := h.watchMinReady("app in (managed, own, karpenter, fargate)")

	result := h.upgrade("1.34", "--yes", "--roll-self-managed", "-o", "json").wantExit(0).decodeRun()

	h.requireVersion("1.34")
	require.Equal(t, map[string]int{"managed": 2, "own": 2, "karpenter": 2, "fargate": 2}, fewest())
	require.Len(t, h.nodes(labels.Set{"eks.amazonaws.com/compute-type": "fargate"}), 3)
	h.requireOriginalSize(own, 2)
	require.Contains(t, fmt.Sprint(result.Versions),
		"Auto Scaling group "+own+`: aws_autoscaling_group.launch_template.version = "2" (was 1)`)
	h.requireNoWrites(func() {
		h.upgrade("1.34", "--yes", "--roll-self-managed").wantExit(0).wantOutput("Nothing to do")
	})
}

func TestSelfManagedRollResumesAtAnyNode(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	own := h.name + "-own"
	inGroup := labels.Set{"sandbox.eksflow.io/group": own}
	h.addCluster(scenario.Cluster{
		Version: "1.33", AutoScalingGroups: []scenario.AutoScalingGroup{{Name: own, Size: 2, CustomAMI: true}},
		Manifests: deployment("app", "app", 4),
	})
	h.startWorker()
	h.waitForAvailable("app", 4)
	cordoned := func() int {
		return len(slices.DeleteFunc(h.nodes(inGroup), func(n corev1.Node) bool { return !n.Spec.Unschedulable }))
	}
	h.upgrade("1.34", "--yes", "--roll-self-managed").wantExit(3).
		wantOutput("acme-node-1.33", "--launch-template-version "+own+"=N")
	roll := []string{"--yes", "--roll-self-managed", "--launch-template-version", own + "=2", "--timeout", "stall=4s"}

	// No node is touched until its replacement has joined.
	absent := h.holdOperation("JoinNode")
	h.upgrade("1.34", roll...).wantExit(4).wantOutput("to join and be Ready", "timeouts.stall")
	require.Zero(t, cordoned())

	h.kubectlApply(pdb("app", 4))
	absent.remove()
	waiver := h.eksflow("resume", h.name, "-o", "json").wantExit(4).decodeRun().Blocked.Findings[0].Waiver
	h.eksflow("resume", h.name, "--waive", waiver).wantExit(4).
		wantOutput("waiting for pod default/app-", "disruption budget app")
	require.Equal(t, 1, cordoned())
	h.eksflow("cancel", h.name).wantExit(0).wantOutput("2 nodes more than its size")
	require.Zero(t, cordoned())
	require.Empty(t, h.awsCalls("TerminateInstanceInAutoScalingGroup"))

	// Another run finishes it, although its worker is killed during a termination.
	h.kubectl("delete", "pdb", "app")
	silence := h.addFault(scenario.Fault{
		Kind: scenario.HangReply, Operation: "TerminateInstanceInAutoScalingGroup", Times: 1,
	})
	run := h.upgrade("1.34", roll[:4]...)
	silence.waitForHits(1)
	h.worker.stop(syscall.SIGKILL)
	silence.remove()
	h.startWorker()

	run.wantExit(0)
	h.requireVersion("1.34")
	require.Len(t, h.awsCalls("TerminateInstanceInAutoScalingGroup"), 2)
	require.Len(t, h.nodes(inGroup), 2)
	h.requireOriginalSize(own, 2)
}

func TestSelfManagedGroupMovesBetweenTemplateVersionsOfOneMinor(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	own := h.name + "-own"
	h.addCluster(scenario.Cluster{
		Version: "1.34", AutoScalingGroups: []scenario.AutoScalingGroup{{Name: own, Size: 2}},
	})
	h.startWorker()
	created := must(ec2.NewFromConfig(otherUserConfig()).CreateLaunchTemplateVersion(h.ctx,
		&ec2.CreateLaunchTemplateVersionInput{
			LaunchTemplateId: h.scalingGroup(own).LaunchTemplate.LaunchTemplateId, SourceVersion: new("1"),
			LaunchTemplateData: &ec2types.RequestLaunchTemplateData{EbsOptimized: new(true)},
		}))(h)
	later := fmt.Sprint(*created.LaunchTemplateVersion.VersionNumber)
	move := func(version string) *process {
		return h.upgrade("current", "--yes", "--roll-self-managed", "--launch-template-version", own+"="+version)
	}
	h.upgrade("current", "--yes", "--launch-template-version", own+"="+later).wantExit(2).
		wantOutput("--roll-self-managed")

	for _, version := range []string{later, "1"} {
		move(version).wantExit(0)

		h.requireOriginalSize(own, 2)
		group := h.scalingGroup(own)
		versions := []string{*group.LaunchTemplate.Version}
		for _, instance := range group.Instances {
			versions = append(versions, *instance.LaunchTemplate.Version)
		}
		require.Equal(t, []string{version, version, version}, versions)
		h.requireNoWrites(func() { move(version).wantExit(0).wantOutput("Nothing to do") })
	}
}

func TestCustomAndAL2GroupsBlockAndAreThenUpgraded(t *testing.T) {
	h := setupCluster(t,
		scenario.Cluster{Version: "1.32", Manifests: yamlStream(deployment("app", "app", 3), pdb("app", 2)),
			NodeGroups: []scenario.NodeGroup{
				{Name: "custom", Size: 1, AMIType: "CUSTOM", LaunchTemplate: true},
				{Name: "legacy", Size: 2, AMIType: "AL2_x86_64"},
				{Name: "scripted", Size: 1, AMIType: "AL2_x86_64", UserData: "/etc/eks/bootstrap.sh shop"},
			}})
	h.waitForAvailable("app", 3)
	h.upgrade("1.33", "--dry-run").wantExit(3).wantOutput("node group custom",
		"--launch-template-version custom=N", "node group legacy", "AL2_x86_64", "--replace-al2")
	consent := []string{"--yes", "--launch-template-version", "custom=2", "--replace-al2"}
	h.upgrade("1.33", consent...).wantExit(3).wantOutput("node group scripted", "user data", "Nothing was changed")
	require.Empty(t, h.awsWrites())
	fewest := h.watchMinReady("app=app")

	// A node that is left behind is never plain success.
	h.upgrade("1.33", append(consent, "--skip-node-group", "scripted")...).wantExit(6).wantOutput("1 node not on 1.33",
		`ami_type = "AL2023_x86_64_STANDARD"`)

	sent := h.awsCalls("UpdateNodegroupVersion")
	require.Len(t, sent, 1)
	require.NotContains(t, string(sent[0].Request), "1.33")
	require.Equal(t, "2", *h.nodeGroup("custom").LaunchTemplate.Version)
	groups := h.nodeGroups()
	require.Len(t, groups, 3)
	successor := h.nodeGroup(
		groups[slices.IndexFunc(groups, func(name string) bool { return strings.HasPrefix(name, "legacy-") })])
	require.EqualValues(t, "AL2023_x86_64_STANDARD", successor.AmiType)
	require.EqualValues(t, 2, *successor.ScalingConfig.DesiredSize)
	require.NotContains(t, groups, "legacy")
	require.Equal(t, map[string]int{"app": 2}, fewest())
}

func TestFewestRollsOnlyWhenSkewRequires(t *testing.T) {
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
			h := setupCluster(t, scenario.Cluster{
				Version: test.from, NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}},
				Behavior: scenario.Behavior{MaxNodeSkew: &test.skew},
				Addons:   []scenario.Addon{{Name: "kube-proxy"}},
			})
			dry := h.upgrade("1.34", "--node-rolls", "fewest", "--dry-run", "-o", "json").wantExit(0).decodeRun()
			h.upgrade("1.34", "--node-rolls", "fewest", "--plan-hash", dry.PlanHash).wantExit(0).
				wantOutput("1 with fewest", "rules out a rollback to "+test.from)
			require.Equal(t, test.updates, without(h.startedUpdates(), "kube-proxy"))
			h.requireVersion("1.34")
		})
	}
}
