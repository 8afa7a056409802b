package e2e_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// evictionsOf counts the worker's requests to evict the pods of a Deployment, by pod.
func (h *harness) evictionsOf(app string) map[string]int {
	requests := map[string]int{}
	for _, write := range h.kubeWrites() {
		if strings.Contains(write, "/pods/"+app+"-") && strings.Contains(write, "/eviction") {
			requests[write]++
		}
	}
	return requests
}

func TestDrainWaitsOnRefusedEvictionsAndDoesNotLoop(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	own := h.name + "-own"
	h.addCluster(scenario.Cluster{
		Version: "1.33", AutoScalingGroups: []scenario.AutoScalingGroup{{Name: own, Size: 1}},
	})
	h.startWorker()
	old := h.nodes(nil)[0].Name
	// The affinity simulates the scheduler's preference for the emptiest node.
	returning := func(name string, replicas int) string {
		return strings.Replace(deployment(name, name, replicas), "spec: {containers:",
			`spec: {tolerations: [{operator: Exists}], affinity: {nodeAffinity:
 {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, preference: {matchExpressions:
 [{key: kubernetes.io/hostname, operator: In, values: [`+old+`]}]}}]}}, containers:`, 1)
	}
	var up atomic.Bool
	up.Store(true)
	h.kubectlApply(yamlStream(
		returning("operator", 2), returning("guarded", 3), pdb("guarded", 2), deployment("web", "web", 1),
		deployment("forbidden", "forbidden", 1),
		deployment("twice", "twice", 1), pdb("twice", 0),
		strings.Replace(pdb("twice", 0), "name: twice", "name: again", 1),
		`{apiVersion: v1, kind: Pod, metadata: {name: denied}, spec: {containers: [{name: main, image: broker}]}}`,
		startWebhook(t, &up, "CREATE", "pods/eviction"),
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: keep}, spec: {
 matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE],
   resources: [pods/eviction]}]},
 validations: [{expression: "!request.name.startsWith('forbidden')", reason: Forbidden, message: not this one}]}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: keep},
 spec: {policyName: keep, validationActions: [Deny]}}`))
	for app, pods := range map[string]int{"operator": 2, "guarded": 3, "web": 1, "forbidden": 1, "twice": 1} {
		h.waitForAvailable(app, pods)
	}
	h.kubectl("wait", "--for=condition=Ready", "pod/denied")

	plan := h.upgrade("1.34", "--roll-self-managed", "--dry-run", "-o", "json").wantExit(3).decodeRun().Plan
	require.Contains(t, h.finding(plan.Findings, "tolerates-cordon", "default/operator").Message, "may come back")
	args := []string{"--yes", "--roll-self-managed", "--timeout", "stall=4s"}
	for _, blocker := range plan.Blockers() {
		args = append(args, "--waive", blocker.Waiver)
	}

	// On a slow machine, the stall timeout may end an earlier wait. Each drain evicts a returning pod once.
	held := []string{
		"pod default/denied (", "against policy", "not this one", "more than one PodDisruptionBudget", "it came back",
	}
	run, drains := h.upgrade("1.34", args...).wantExit(4), 1
	for ; slices.ContainsFunc(held, func(reason string) bool {
		return !strings.Contains(run.output(), reason)
	}); drains++ {
		require.Less(t, drains, 8, run.output())
		run = h.eksflow("resume", h.name).wantExit(4)
	}
	run.wantOutput("timeouts.stall")
	require.LessOrEqual(t, len(h.evictionsOf("operator")), 2*drains)
	require.NotContains(t, h.kubectl("get", "pods", "-l", "app=web", "-o", "wide"), old)
	require.Empty(t, h.awsCalls("TerminateInstanceInAutoScalingGroup"))

	h.eksflow("cancel", h.name).wantExit(0)
	h.upgrade("1.34", append(slices.Delete(args, 2, 4), "--force-node-group", own)...).wantExit(0)
	h.requireVersion("1.34")
	h.waitForAvailable("operator", 2)
}

func TestFargatePodsStopAtTheCanaryThatBreaks(t *testing.T) {
	h := setupCluster(t, scenario.Cluster{Version: "1.33"})
	file := func(role string) string {
		return "fargateProfiles: [{name: apps, podExecutionRoleArn: ROLE/" + role +
			", selectors: [{namespace: default}]}]"
	}
	profiles := func() []string {
		out, err := h.eks.ListFargateProfiles(h.ctx, &eks.ListFargateProfilesInput{ClusterName: &h.name})
		require.NoError(t, err)
		return out.FargateProfileNames
	}
	h.apply(file("one")).wantExit(0)
	h.kubectlApply(yamlStream(pdb("app", 3), strings.Replace(deployment("app", "app", 3), "template: {metadata: {",
		`template: {metadata: {annotations: {sandbox.eksflow.io/breaks-on: "1.34", `+
			`sandbox.eksflow.io/breaks-after: 1s}, `, 1)))
	h.waitForAvailable("app", 3)
	fewest := h.watchMinReady("app=app")

	// A replaced profile stays for as long as a budget holds its pods.
	h.apply(file("two"), "--timeout", "stall=1s", "--waive", "disruption-budget:PodDisruptionBudget default/app").
		wantExit(1).wantOutput("disruption budget app", "timeouts.stall")
	require.Contains(t, profiles(), "apps")
	h.kubectlApply(pdb("app", 1))
	h.apply(file("two")).wantExit(0)
	require.Len(t, profiles(), 1)
	require.Equal(t, strings.Repeat(profiles()[0], 3), strings.ReplaceAll(
		h.getField("default", "pods", `{.items[*].metadata.labels.eks\.amazonaws\.com/fargate-profile}`), " ", ""))

	// With no other profile to go to, the pods would all end at once.
	h.requireNoWrites(func() {
		h.apply("", "--prune").wantExit(3).wantOutput("(fargate-profile)", "which violates budget app")
	})

	// An operator's pod is listed and left, and the budget would allow the loss of a second pod.
	h.kubectl("create", "configmap", "flow")
	h.kubectlApply(
		`{apiVersion: v1, kind: Pod, metadata: {name: task, ownerReferences: [{apiVersion: v1, kind: ConfigMap,
  name: flow, controller: true,
 uid: ` + h.getField("default", "configmap/flow", "{.metadata.uid}") +
			`}]}, spec: {containers: [{name: main, image: task}]}}`)
	h.kubectl("wait", "--for=condition=Ready", "pod/task")
	task := h.getField("default", "pod/task", "{.metadata.uid}")
	run := h.upgrade("1.34", "--yes", "--steady", "6s", "--timeout", "health=4s").wantExit(4)
	run.wantOutput("default/task", "pod default/app-", "fargate-", "CrashLoopBackOff")
	h.eksflow("resume", h.name).wantExit(4)
	require.Equal(t, map[string]int{"app": 2}, fewest())
	require.Equal(t, task, h.getField("default", "pod/task", "{.metadata.uid}"))
}

// watchAWSAuth returns a function that lists each state of aws-auth, from now until it is called.
func (h *harness) watchAWSAuth() func() []map[string]string {
	configMaps := h.adminClient().CoreV1().ConfigMaps(metav1.NamespaceSystem)
	changes, err := configMaps.Watch(h.ctx, metav1.ListOptions{FieldSelector: "metadata.name=aws-auth"})
	require.NoError(h.t, err)
	return func() (states []map[string]string) {
		defer changes.Stop()
		last := h.getField("kube-system", "configmap/aws-auth", "{.metadata.resourceVersion}")
		for event := range changes.ResultChan() {
			object := event.Object.(*corev1.ConfigMap)
			if states = append(states, object.Data); object.ResourceVersion == last {
				return states
			}
		}
		h.t.Fatal("the watch of aws-auth ended early")
		return nil
	}
}
