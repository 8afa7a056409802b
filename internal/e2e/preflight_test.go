package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	// oldFlowSchema is served up to 1.31.
	oldFlowSchema = `{apiVersion: flowcontrol.apiserver.k8s.io/v1beta3, kind: FlowSchema, metadata: {name: batch}, ` +
		`spec: {matchingPrecedence: 9000, priorityLevelConfiguration: {name: workload-low}}}`

	deadAPIService = `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.meter.example.com},
  spec: {group: meter.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: default, name: meter}}}`

	policyService = `{apiVersion: v1, kind: Service, metadata: {name: policy}, spec: {selector: {app: policy}, ` +
		`ports: [{port: 443}]}}`
	// policyWebhook spares the default namespace, where its own backend runs.
	policyWebhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: policy}, webhooks: [{name: pods.policy.example.com,
  failurePolicy: Fail, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: policy}},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}]}`
)

func (w *world) awaitAvailable(deployment string, pods int) {
	w.t.Helper()
	eventually(w.t, deployment+" to be available", func() bool {
		return w.get("default", "deployment/"+deployment, "{.status.availableReplicas}") == fmt.Sprint(pods)
	})
}

// finding returns the one finding of a check whose object has a word in it.
func (w *world) finding(findings []api.Finding, check, word string) api.Finding {
	w.t.Helper()
	var found []api.Finding
	for _, f := range findings {
		if f.Check == check && strings.Contains(f.Object, word) {
			found = append(found, f)
		}
	}
	require.Len(w.t, found, 1, "%s on %s, among %v", check, word, findings)
	return found[0]
}

func TestEveryBlockerComesInOneReportBeforeAnyWrite(t *testing.T) {
	w := withCluster(t, small("1.31"))
	require.Empty(t, w.upgrade("1.34", "--dry-run", "-o", "json").exits(0).report().Plan.Blockers(),
		"a healthy cluster has no blocker")

	w.helm("install", "legacy", w.chart("legacy", "templates/flow.yaml", oldFlowSchema)).exits(0)
	w.create(documents(deployment("solo", "solo", 1), budget("solo", 1), policyService, policyWebhook, deadAPIService))
	require.NoError(t, sandbox.control.SetInsights(w.ctx, w.name, scenario.Insight{
		Name: "Cluster health issues", Status: "ERROR", Reason: "a role is gone", Recommendation: "Make it again",
	}))
	w.awaitAvailable("solo", 1)

	var dry, refused report
	w.writesNothing(func() {
		dry = w.upgrade("1.33", "--dry-run", "-o", "json").exits(3).report()
		refused = w.upgrade("1.33", "--yes", "-o", "json").exits(3).says("Nothing was changed").report()
		w.upgrade("1.33", "--dry-run").exits(3).says("BLOCKER removed-api: release default/legacy",
			"--waive 'removed-api:release default/legacy'")
	})
	require.Equal(t, dry.Plan.Blockers(), refused.Plan.Blockers())
	blockers := dry.Plan.Blockers()
	require.Contains(t, w.finding(blockers, "disruption-budget", "default/solo").Message,
		w.get("default", "pods", "{.items[0].metadata.name}"))
	require.Regexp(t, "FlowSchema.*batch", w.finding(blockers, "removed-api", "release default/legacy").Message)
	require.Contains(t, w.finding(blockers, "removed-api", "release default/legacy").Message, "1.32")
	w.finding(blockers, "webhook", "policy")
	w.finding(blockers, "api-service", "v1.meter.example.com")
	w.finding(blockers, "eks-insights", "Cluster health issues")
	w.finding(dry.Plan.Findings, "single-replica", "default/solo")

	// One backend is a risk, and none was a certainty. A check that cannot be made is no pass.
	w.create(deployment("policy", "policy", 1))
	w.awaitAvailable("policy", 1)
	w.fault(scenario.Fault{
		Kind: scenario.Error, Operation: "DescribeSubnets", Status: 403, Code: "UnauthorizedOperation",
		Message: "not allowed",
	})
	flags := []string{"--dry-run", "-o", "json"}
	for _, blocker := range blockers {
		flags = append(flags, "--waive", blocker.Waiver)
	}
	waived := w.upgrade("1.33", flags...).exits(3).report().Plan
	require.EqualValues(t, "warning", w.finding(waived.Findings, "webhook", "policy").Severity)
	require.Len(t, waived.Blockers(), 1)
	require.EqualValues(t, "couldNotCheck", w.finding(waived.Blockers(), "subnet-addresses", "").Severity)
	require.Equal(t, "Fail", w.get("", "validatingwebhookconfiguration/policy", "{.webhooks[0].failurePolicy}"))
}

func TestBudgetThatAppearsInMidRollLeavesTheRunWaiting(t *testing.T) {
	cluster := behind("web")
	cluster.Manifests = deployment("solo", "solo", 1)
	cluster.Behavior.DrainTimeout = lasting(3 * second)
	w := withCluster(t, cluster)
	w.awaitAvailable("solo", 1)
	hold := w.hold("UpdateNodegroupVersion")
	run := w.upgrade("1.34", "--yes")
	hold.awaitHits(1)
	w.create(budget("solo", 1))
	pod := w.get("default", "pods", "{.items[0].metadata.name}")
	hold.remove()

	run.exits(4).says("blocked at: Roll node group web", "PodEvictionFailure",
		"PodDisruptionBudget default/solo holds pod "+pod, "eksflow resume")
	w.eksflow("resume", w.name, "--force-node-group", "wbe").exits(3).says("it rolls: web")
	w.upgrade("1.34", "--yes", "--force-node-group", "web").exits(5)

	// With nothing mended, the checks stop it before EKS is asked again.
	blocked := w.eksflow("resume", w.name, "-o", "json").exits(4).report()
	waiver := w.finding(blocked.Blocked.Findings, "disruption-budget", "default/solo").Waiver
	w.eksflow("resume", w.name, "--skip").exits(3).says("cannot be skipped")
	require.Len(t, w.updates(), 1)

	w.eksflow("resume", w.name, "--waive", waiver).exits(4).says("PodEvictionFailure")
	w.start("temporal", "workflow", "signal", "--name", "resume", "--workflow-id", blocked.WorkflowID, "--input",
		`{"forceNodeGroups":["web"]}`).exits(0)
	done := w.eksflow("watch", "--workflow-id", blocked.WorkflowID, "-o", "json").exits(0).report()

	w.requireOn("1.34")
	sent := w.calls("UpdateNodegroupVersion")
	require.Len(t, w.updates(), 3, "each resume starts a new update")
	require.NotContains(t, string(sent[0].Request)+string(sent[1].Request), `"force":true`)
	require.Contains(t, string(sent[2].Request), `"force":true`)
	require.Len(t, done.Waivers, 1)
	require.Equal(t, waiver, done.Waivers[0].Waiver)
	require.Equal(t, "update", done.Waivers[0].Via)
}
