package e2e_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	// oldFlowSchema is served up to 1.31.
	oldFlowSchema = `{apiVersion: flowcontrol.apiserver.k8s.io/v1beta3, kind: FlowSchema, metadata: {name: batch}, ` +
		`spec: {matchingPrecedence: 9000, priorityLevelConfiguration: {name: workload-low}}}`

	deadAPIService = `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.meter.example.com},
  spec: {group: meter.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100,
    insecureSkipTLSVerify: true, service: {namespace: default, name: meter}}}`

	policyService = `{apiVersion: v1, kind: Service, metadata: {name: policy}, spec: {selector: {app: policy}, ` +
		`ports: [{port: 443}]}}`
	// policyWebhook spares the default namespace, where its own backend runs.
	policyWebhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: policy}, webhooks: [{name: pods.policy.example.com,
  failurePolicy: Fail, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: default,
    name: policy}},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, rules: [{apiGroups: [""],
    apiVersions: [v1], resources: [pods], operations: [CREATE]}]}]}`
)

// finding returns the one finding of a check whose object has a word in it.
func (h *harness) finding(findings []api.Finding, check, word string) api.Finding {
	h.t.Helper()
	var found []api.Finding
	for _, f := range findings {
		if f.Check == check && strings.Contains(f.Object, word) {
			found = append(found, f)
		}
	}
	require.Len(h.t, found, 1, "%s on %s, among %v", check, word, findings)
	return found[0]
}

func TestEveryBlockerComesInOneReportBeforeAnyWrite(t *testing.T) {
	h := setupCluster(t, smallCluster("1.31"))
	require.Empty(t, h.upgrade("1.34", "--dry-run", "-o", "json").wantExit(0).decodeRun().Plan.Blockers(),
		"a healthy cluster has no blocker")

	h.helm("install", "legacy", h.writeChart("legacy", "templates/flow.yaml", oldFlowSchema)).wantExit(0)
	h.kubectlApply(yamlStream(deployment("solo", "solo", 1), pdb("solo", 1), policyService, policyWebhook,
		deadAPIService))
	require.NoError(t, sandbox.control.SetInsights(h.ctx, h.name, scenario.Insight{
		Name: "Cluster health issues", Status: "ERROR", Reason: "a role is gone", Recommendation: "Make it again",
	}))
	h.waitForAvailable("solo", 1)

	var dry, refused runJSON
	h.requireNoWrites(func() {
		dry = h.upgrade("1.33", "--dry-run", "-o", "json").wantExit(3).decodeRun()
		refused = h.upgrade("1.33", "--yes", "-o", "json").wantExit(3).wantOutput("Nothing was changed").decodeRun()
		h.upgrade("1.33", "--dry-run").wantExit(3).wantOutput("BLOCKER removed-api: release default/legacy",
			"--waive 'removed-api:release default/legacy'")
	})
	require.Equal(t, dry.Plan.Blockers(), refused.Plan.Blockers())
	blockers := dry.Plan.Blockers()
	require.Contains(t, h.finding(blockers, "disruption-budget", "default/solo").Message,
		h.getField("default", "pods", "{.items[0].metadata.name}"))
	require.Regexp(t, "FlowSchema.*batch", h.finding(blockers, "removed-api", "release default/legacy").Message)
	require.Contains(t, h.finding(blockers, "removed-api", "release default/legacy").Message, "1.32")
	h.finding(blockers, "webhook", "policy")
	h.finding(blockers, "api-service", "v1.meter.example.com")
	h.finding(blockers, "eks-insights", "Cluster health issues")
	h.finding(dry.Plan.Findings, "single-replica", "default/solo")

	// One backend is a warning, where none was a blocker. A check that cannot run does not pass.
	h.kubectlApply(deployment("policy", "policy", 1))
	h.waitForAvailable("policy", 1)
	h.addFault(scenario.Fault{
		Kind: scenario.Error, Operation: "DescribeSubnets", Status: 403, Code: "UnauthorizedOperation",
		Message: "not allowed",
	})
	flags := []string{"--dry-run", "-o", "json"}
	for _, blocker := range blockers {
		flags = append(flags, "--waive", blocker.Waiver)
	}
	waived := h.upgrade("1.33", flags...).wantExit(3).decodeRun().Plan
	require.EqualValues(t, "warning", h.finding(waived.Findings, "webhook", "policy").Severity)
	require.Len(t, waived.Blockers(), 1)
	require.EqualValues(t, "couldNotCheck", h.finding(waived.Blockers(), "subnet-addresses", "").Severity)
	require.Equal(t, "Fail", h.getField("", "validatingwebhookconfiguration/policy", "{.webhooks[0].failurePolicy}"))
}

func TestBudgetThatAppearsInMidRollLeavesTheRunWaiting(t *testing.T) {
	cluster := clusterWithOldGroups("web")
	cluster.Manifests = deployment("solo", "solo", 1)
	cluster.Behavior.DrainTimeout = duration(3 * time.Second)
	h := setupCluster(t, cluster)
	h.waitForAvailable("solo", 1)
	hold := h.holdOperation("UpdateNodegroupVersion")
	run := h.upgrade("1.34", "--yes")
	hold.waitForHits(1)
	h.kubectlApply(pdb("solo", 1))
	pod := h.getField("default", "pods", "{.items[0].metadata.name}")
	hold.remove()

	run.wantExit(4).wantOutput("blocked at: Roll node group web", "PodEvictionFailure",
		"PodDisruptionBudget default/solo holds pod "+pod, "eksflow resume")
	h.eksflow("resume", h.name, "--force-node-group", "wbe").wantExit(3).wantOutput("it rolls: web")
	h.upgrade("1.34", "--yes", "--force-node-group", "web").wantExit(5)

	// With nothing fixed, the checks block it before it calls EKS again.
	blocked := h.eksflow("resume", h.name, "-o", "json").wantExit(4).decodeRun()
	waiver := h.finding(blocked.Blocked.Findings, "disruption-budget", "default/solo").Waiver
	h.eksflow("resume", h.name, "--skip").wantExit(3).wantOutput("cannot be skipped")
	require.Len(t, h.startedUpdates(), 1)

	h.eksflow("resume", h.name, "--waive", waiver).wantExit(4).wantOutput("PodEvictionFailure")
	h.start("temporal", "workflow", "signal", "--name", "resume", "--workflow-id", blocked.WorkflowID, "--input",
		`{"forceNodeGroups":["web"]}`).wantExit(0)
	done := h.eksflow("watch", "--workflow-id", blocked.WorkflowID, "-o", "json").wantExit(0).decodeRun()

	h.requireVersion("1.34")
	sent := h.awsCalls("UpdateNodegroupVersion")
	require.Len(t, h.startedUpdates(), 3, "each resume starts a new update")
	require.NotContains(t, string(sent[0].Request)+string(sent[1].Request), `"force":true`)
	require.Contains(t, string(sent[2].Request), `"force":true`)
	require.Len(t, done.Waivers, 1)
	require.Equal(t, waiver, done.Waivers[0].Waiver)
	require.Equal(t, "update", done.Waivers[0].Via)
}
