package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/workflows/api"
)

const databaseCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: databases.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: Database, plural: databases}, versions: [{name: v1,
    served: true, storage: true,
  subresources: {scale: {specReplicasPath: .spec.instances, statusReplicasPath: .status.instances}},
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

// databasePod returns a pod that the Database orders owns. No operator runs, so nothing recreates it.
func (h *harness) databasePod() string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: orders-1,
  ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: orders, uid: %s, controller: true}]},
  spec: {containers: [{name: main, image: postgres}]}}`, h.getField("default", "database/orders", "{.metadata.uid}"))
}

// blockedCause returns the cause of a run that is blocked, in one line.
func (p *process) blockedCause() string {
	p.t.Helper()
	return strings.Join(strings.Fields(p.wantExit(4).decodeRun().Blocked.Cause), " ")
}

func TestRepeatedUpgradeKeepsItsHealthBaseline(t *testing.T) {
	cluster := clusterWithOldGroups("web")
	// Its pods crash on the new kubelets, but only a while after they were Ready.
	short := strings.NewReplacer(
		"replicas: 2", "replicas: 4", "annotations: {", `annotations: {sandbox.eksflow.io/breaks-after: 2s, `,
	).Replace(deploymentCrashingOn("short", "1.34"))
	cluster.Manifests = databaseCRD
	h := setupCluster(t, cluster)
	h.kubectlApply(yamlStream(short,
		`{apiVersion: example.com/v1, kind: Database, metadata: {name: orders}, spec: {instances: 1}}`))
	h.kubectlApply(h.databasePod())
	h.waitForAvailable("short", 4)
	h.kubectl("wait", "--for=condition=Ready", "pod/orders-1")
	crashing := strings.Fields(h.kubectl("get", "pods", "-l", "app=short", "-o", "name"))[0]
	h.kubectl("annotate", crashing, "sandbox.eksflow.io/crashing=true")
	h.waitForAvailable("short", 3)

	planned := h.upgrade("1.34", "--dry-run", "-o", "json").wantExit(0).decodeRun()
	require.Contains(t,
		h.finding(planned.Plan.Findings, "workload-health", "Deployment default/short").Message, "3 of 4")

	upgrade := func() *process {
		return h.upgrade("1.34", "--yes", "--steady", "4s", "--timeout", "health=4s", "-o", "json")
	}
	require.Contains(t, upgrade().blockedCause(),
		"Database default/orders (0 of 1 pods Ready, and had 1 of 1): 1 pod not created")
	h.requireVersion("1.34")
	h.eksflow("cancel", h.name).wantExit(0)

	// Nothing is left to do, and the rerun still uses the first run's baseline.
	cause := upgrade().blockedCause()
	require.Contains(t, cause, "Database default/orders")
	require.Regexp(t, `Deployment default/short \(0 of 4 pods Ready, and had 3 of 4\): `+
		`pod short-\S+ on node \S+ \(managed web, 1.34\): `+
		`container main is in CrashLoopBackOff`, cause)
	require.Contains(t, cause, "eksflow rollback "+h.name)

	// Scaling to zero is not a regression, and a recreated workload keeps its baseline.
	h.kubectl("scale", "database/orders", "--replicas=0")
	h.kubectl("delete", "deployment/short", "--cascade=foreground")
	h.kubectlApply(deployment("short", "broken", 4))
	cause = h.eksflow("resume", h.name, "-o", "json").blockedCause()
	require.Contains(t, cause, "Deployment default/short (0 of 4 pods Ready, and had 3 of 4)")
	require.NotContains(t, cause, "Database")

	h.kubectlApply(deployment("short", "fixed", 4))
	h.waitForAvailable("short", 4)
	h.eksflow("resume", h.name).wantExit(0)
	h.requireNoWrites(func() { upgrade().wantExit(0) })
}

func TestSoakIsWatchedThroughout(t *testing.T) {
	cluster := clusterWithOldGroups("web")
	cluster.Manifests = deployment("app", "app", 2)
	h := setupCluster(t, cluster)
	h.waitForAvailable("app", 2)
	h.requireNoWrites(func() {
		h.upgrade("1.34", "--yes", "--steady", "2h").wantExit(2).wantOutput("steady", "at most 1h")
		h.upgrade("1.34", "--yes", "--steady", "soon").wantExit(2).wantOutput("--steady", "is not a duration")
	})
	id := h.upgrade("1.34", "--yes", "--soak", "1h", "--timeout", "health=20s", "--detach", "-o", "json").wantExit(0).
		decodeRun().WorkflowID
	h.waitForStep(id, func(s *api.Step) bool { return strings.HasPrefix(s.Title, "Soak on 1.34") })
	h.kubectl("annotate", "pods", "-l", "app=app", "sandbox.eksflow.io/crashing=true")
	blocked := h.eksflow("watch", h.name, "-o", "json").wantExit(4).decodeRun()
	require.Contains(t, blocked.Blocked.Cause, "Deployment default/app (0 of 2 pods Ready, and had 2 of 2)")
	require.True(t, slices.ContainsFunc(blocked.Steps, func(s *api.Step) bool {
		return strings.HasPrefix(s.Title, "Soak") && s.State == api.StepFailed
	}))
	h.eksflow("cancel", h.name).wantExit(0)

	waived := h.upgrade("1.34", "--yes", "--waive", "workload-health:Deployment default/app")
	waived.wantExit(0).wantOutput("Check health after an earlier run's changes")
}

func TestCrashOnAKarpenterNodeIsNamedAndARollbackEndsTheBaseline(t *testing.T) {
	cluster := smallCluster("1.33")
	fragile := strings.Replace(deploymentCrashingOn("fragile", "1.34"), "spec: {containers:",
		"spec: {nodeSelector: {karpenter.sh/nodepool: spot}, containers:", 1)
	cluster.Manifests = fixtures.Karpenter + yamlStream(nodePool, fragile)
	h := setupCluster(t, cluster)
	h.waitForAvailable("fragile", 2)

	blocked := h.upgrade("1.34", "--yes", "--steady", "2s", "--timeout", "health=20s", "-o", "json").wantExit(4).
		decodeRun().Blocked
	require.Regexp(t, `pod fragile-\S+ on node \S+ \(Karpenter spot, 1.34\): container main is in CrashLoopBackOff`,
		blocked.Cause)
	require.Regexp(t, "NodePool spot|during the run", blocked.Step, "the add-ons alone must not get the blame")
	require.Contains(t, blocked.Cause, "eksflow cancel "+h.name+", then eksflow rollback "+h.name)

	h.eksflow("cancel", h.name).wantExit(0)
	back := []string{"rollback", h.name, "--yes"}
	for _, blocker := range h.eksflow("rollback", h.name, "--dry-run", "-o", "json").wantExit(3).
		decodeRun().Plan.Blockers() {
		back = append(back, "--waive", blocker.Waiver)
	}
	h.eksflow(back...).wantExit(0)
	require.Equal(t, "2", h.getField("default", "deployment/fragile", "{.status.readyReplicas}"))
	h.requireNoWrites(func() { h.upgrade("1.33", "--yes").wantExit(0) })
}
