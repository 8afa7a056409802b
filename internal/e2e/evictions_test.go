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
func (w *world) evictionsOf(app string) map[string]int {
	requests := map[string]int{}
	for _, write := range w.kubeWrites() {
		if strings.Contains(write, "/pods/"+app+"-") && strings.Contains(write, "/eviction") {
			requests[write]++
		}
	}
	return requests
}

func TestDrainHoldsWhatIsRefusedAndEvictsNothingForEver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	own := w.name + "-own"
	w.addCluster(scenario.Cluster{
		Version: "1.33", AutoScalingGroups: []scenario.AutoScalingGroup{{Name: own, Size: 1}},
	})
	w.startWorker()
	old := w.nodes(nil)[0].Name
	// The preference stands in for the scheduler's liking for the emptiest node.
	returning := func(name string) string {
		return strings.Replace(deployment(name, name, 2), "spec: {containers:",
			`spec: {tolerations: [{operator: Exists}], affinity: {nodeAffinity:
 {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, preference: {matchExpressions:
 [{key: kubernetes.io/hostname, operator: In, values: [`+old+`]}]}}]}}, containers:`, 1)
	}
	var up atomic.Bool
	up.Store(true)
	w.create(documents(
		returning("operator"), returning("guarded"), budget("guarded", 1), deployment("web", "web", 1),
		deployment("forbidden", "forbidden", 1),
		deployment("twice", "twice", 1), budget("twice", 0),
		strings.Replace(budget("twice", 0), "name: twice", "name: again", 1),
		`{apiVersion: v1, kind: Pod, metadata: {name: denied}, spec: {containers: [{name: main, image: broker}]}}`,
		webhook(t, &up, "CREATE", "pods/eviction"),
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: keep}, spec: {
 matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}]},
 validations: [{expression: "!request.name.startsWith('forbidden')", reason: Forbidden, message: not this one}]}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: keep},
 spec: {policyName: keep, validationActions: [Deny]}}`))
	for app, pods := range map[string]int{"operator": 2, "guarded": 2, "web": 1, "forbidden": 1, "twice": 1} {
		w.awaitAvailable(app, pods)
	}
	w.kubectl("wait", "--for=condition=Ready", "pod/denied")

	plan := w.upgrade("1.34", "--roll-self-managed", "--dry-run", "-o", "json").exits(3).report().Plan
	require.Contains(t, w.finding(plan.Findings, "tolerates-cordon", "default/operator").Message, "may come back")
	args := []string{"--yes", "--roll-self-managed", "--timeout", "stall=4s"}
	for _, blocker := range plan.Blockers() {
		args = append(args, "--waive", blocker.Waiver)
	}

	// On a slow machine, the stall bound may end an earlier wait. Each drain evicts a returning pod once.
	held := []string{
		"pod default/denied (", "against policy", "not this one", "more than one PodDisruptionBudget", "it came back",
	}
	run, drains := w.upgrade("1.34", args...).exits(4), 1
	for ; slices.ContainsFunc(held, func(reason string) bool {
		return !strings.Contains(run.output(), reason)
	}); drains++ {
		require.Less(t, drains, 8, run.output())
		run = w.eksflow("resume", w.name).exits(4)
	}
	run.says("timeouts.stall")
	require.LessOrEqual(t, len(w.evictionsOf("operator")), 2*drains)
	require.NotContains(t, w.kubectl("get", "pods", "-l", "app=web", "-o", "wide"), old)
	require.Empty(t, w.calls("TerminateInstanceInAutoScalingGroup"))

	w.eksflow("cancel", w.name).exits(0)
	w.upgrade("1.34", append(slices.Delete(args, 2, 4), "--force-node-group", own)...).exits(0)
	w.requireOn("1.34")
	w.awaitAvailable("operator", 2)
}

func TestFargatePodsMoveOneAtATimeAndStopAtTheFirstThatBreaks(t *testing.T) {
	w := withCluster(t, scenario.Cluster{Version: "1.33"})
	file := func(role string) string {
		return "fargateProfiles: [{name: apps, podExecutionRoleArn: ROLE/" + role +
			", selectors: [{namespace: default}]}]"
	}
	profiles := func() []string {
		out, err := w.eks.ListFargateProfiles(w.ctx, &eks.ListFargateProfilesInput{ClusterName: &w.name})
		require.NoError(t, err)
		return out.FargateProfileNames
	}
	w.apply(file("one")).exits(0)
	w.create(documents(budget("app", 3), strings.Replace(deployment("app", "app", 3), "template: {metadata: {",
		`template: {metadata: {annotations: {sandbox.eksflow.io/breaks-on: "1.34", `+
			`sandbox.eksflow.io/breaks-after: 1s}, `, 1)))
	w.awaitAvailable("app", 3)
	fewest := w.fewestReady("app=app")

	// A replaced profile stays for as long as a budget holds its pods.
	w.apply(file("two"), "--timeout", "stall=1s", "--waive", "disruption-budget:PodDisruptionBudget default/app").
		exits(1).says("disruption budget app", "timeouts.stall")
	require.Contains(t, profiles(), "apps")
	w.create(budget("app", 1))
	w.apply(file("two")).exits(0)
	require.Len(t, profiles(), 1)
	require.Equal(t, strings.Repeat(profiles()[0], 3), strings.ReplaceAll(
		w.get("default", "pods", `{.items[*].metadata.labels.eks\.amazonaws\.com/fargate-profile}`), " ", ""))

	// With no other profile to go to, the pods would all end at once.
	w.writesNothing(func() { w.apply("", "--prune").exits(3).says("(fargate-profile)", "against budget app") })

	// An operator's pod is listed and left, and the budget would allow the loss of a second pod.
	w.kubectl("create", "configmap", "flow")
	w.create(
		`{apiVersion: v1, kind: Pod, metadata: {name: task, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: flow, controller: true,
 uid: ` + w.get("default", "configmap/flow", "{.metadata.uid}") +
			`}]}, spec: {containers: [{name: main, image: task}]}}`)
	w.kubectl("wait", "--for=condition=Ready", "pod/task")
	task := w.get("default", "pod/task", "{.metadata.uid}")
	run := w.upgrade("1.34", "--yes", "--steady", "6s", "--timeout", "health=4s").exits(4)
	run.says("default/task", "pod default/app-", "fargate-", "CrashLoopBackOff")
	w.eksflow("resume", w.name).exits(4)
	require.Equal(t, map[string]int{"app": 2}, fewest())
	require.Equal(t, task, w.get("default", "pod/task", "{.metadata.uid}"))
}

// everyAwsAuth returns a function that lists each state of aws-auth, from now until it is called.
func (w *world) everyAwsAuth() func() []map[string]string {
	configMaps := w.kube().CoreV1().ConfigMaps(metav1.NamespaceSystem)
	changes, err := configMaps.Watch(w.ctx, metav1.ListOptions{FieldSelector: "metadata.name=aws-auth"})
	require.NoError(w.t, err)
	return func() (states []map[string]string) {
		defer changes.Stop()
		last := w.get("kube-system", "configmap/aws-auth", "{.metadata.resourceVersion}")
		for event := range changes.ResultChan() {
			object := event.Object.(*corev1.ConfigMap)
			if states = append(states, object.Data); object.ResourceVersion == last {
				return states
			}
		}
		w.t.Fatal("the watch of aws-auth ended early")
		return nil
	}
}
