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

const databaseCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: databases.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: Database, plural: databases}, versions: [{name: v1, served: true, storage: true,
  subresources: {scale: {specReplicasPath: .spec.instances, statusReplicasPath: .status.instances}},
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

// databasePod is one that the Database orders' operator would make. It has no operator, so nothing makes it again.
func (w *world) databasePod() string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: orders-1,
  ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: orders, uid: %s, controller: true}]},
  spec: {containers: [{name: main, image: postgres}]}}`, w.get("default", "database/orders", "{.metadata.uid}"))
}

// blockedAt returns the cause of a run that is blocked, in one line.
func (p *process) blockedAt() string {
	p.t.Helper()
	return strings.Join(strings.Fields(p.exits(4).report().Blocked.Cause), " ")
}

func TestOutageIsNoSuccessHoweverOftenTheUpgradeIsRepeated(t *testing.T) {
	cluster := behind("web")
	// Its pods crash on the new kubelets, but only a while after they were Ready.
	short := strings.NewReplacer(
		"replicas: 2", "replicas: 4", "annotations: {", `annotations: {sandbox.eksflow.io/breaks-after: 2s, `,
	).Replace(breaksOn("short", "1.34"))
	cluster.Manifests = databaseCRD
	w := withCluster(t, cluster)
	w.create(documents(short,
		`{apiVersion: example.com/v1, kind: Database, metadata: {name: orders}, spec: {instances: 1}}`))
	w.create(w.databasePod())
	w.awaitAvailable("short", 4)
	w.kubectl("wait", "--for=condition=Ready", "pod/orders-1")
	crashing := strings.Fields(w.kubectl("get", "pods", "-l", "app=short", "-o", "name"))[0]
	w.kubectl("annotate", crashing, "sandbox.eksflow.io/crashing=true")
	w.awaitAvailable("short", 3)

	planned := w.upgrade("1.34", "--dry-run", "-o", "json").exits(0).report()
	require.Contains(t,
		w.finding(planned.Plan.Findings, "workload-health", "Deployment default/short").Message, "3 of 4")

	upgrade := func() *process {
		return w.upgrade("1.34", "--yes", "--steady", "4s", "--timeout", "health=4s", "-o", "json")
	}
	require.Contains(t, upgrade().blockedAt(),
		"Database default/orders (0 of 1 pods Ready, and had 1 of 1): 1 pod not created")
	w.requireOn("1.34")
	w.eksflow("cancel", w.name).exits(0)

	// Nothing is left to do, and the rerun is held to the first run's baseline all the same.
	cause := upgrade().blockedAt()
	require.Contains(t, cause, "Database default/orders")
	require.Regexp(t, `Deployment default/short \(0 of 4 pods Ready, and had 3 of 4\): `+
		`pod short-\S+ on node \S+ \(managed web, 1.34\): `+
		`container main is in CrashLoopBackOff`, cause)
	require.Contains(t, cause, "eksflow rollback "+w.name)

	// Scaling to zero is no regression, and a workload that is made again keeps its level.
	w.kubectl("scale", "database/orders", "--replicas=0")
	w.kubectl("delete", "deployment/short", "--cascade=foreground")
	w.create(deployment("short", "broken", 4))
	cause = w.eksflow("resume", w.name, "-o", "json").blockedAt()
	require.Contains(t, cause, "Deployment default/short (0 of 4 pods Ready, and had 3 of 4)")
	require.NotContains(t, cause, "Database")

	w.create(deployment("short", "mended", 4))
	w.awaitAvailable("short", 4)
	w.eksflow("resume", w.name).exits(0)
	w.writesNothing(func() { upgrade().exits(0) })
}

func TestSoakIsWatchedThroughout(t *testing.T) {
	cluster := behind("web")
	cluster.Manifests = deployment("app", "app", 2)
	w := withCluster(t, cluster)
	w.awaitAvailable("app", 2)
	w.writesNothing(func() {
		w.upgrade("1.34", "--yes", "--steady", "2h").exits(2).says("steady", "at most 1h")
		w.upgrade("1.34", "--yes", "--steady", "soon").exits(2).says("--steady", "is not a duration")
	})
	id := w.upgrade("1.34", "--yes", "--soak", "1h", "--timeout", "health=20s", "--detach", "-o", "json").exits(0).
		report().WorkflowID
	w.awaitStep(id, func(s *api.Step) bool { return strings.HasPrefix(s.Title, "Soak on 1.34") })
	w.kubectl("annotate", "pods", "-l", "app=app", "sandbox.eksflow.io/crashing=true")
	blocked := w.eksflow("watch", w.name, "-o", "json").exits(4).report()
	require.Contains(t, blocked.Blocked.Cause, "Deployment default/app (0 of 2 pods Ready, and had 2 of 2)")
	require.True(t, slices.ContainsFunc(blocked.Steps, func(s *api.Step) bool {
		return strings.HasPrefix(s.Title, "Soak") && s.State == api.StepFailed
	}))
	w.eksflow("cancel", w.name).exits(0)

	waived := w.upgrade("1.34", "--yes", "--waive", "workload-health:Deployment default/app")
	waived.exits(0).says("Check health after an earlier run's changes")
}

func TestCrashOnAKarpenterNodeIsNamedAndARollbackEndsTheBaseline(t *testing.T) {
	cluster := small("1.33")
	fragile := strings.Replace(breaksOn("fragile", "1.34"), "spec: {containers:",
		"spec: {nodeSelector: {karpenter.sh/nodepool: spot}, containers:", 1)
	cluster.Manifests = fixtures.Karpenter + documents(nodePool, fragile)
	w := withCluster(t, cluster)
	w.awaitAvailable("fragile", 2)

	blocked := w.upgrade("1.34", "--yes", "--steady", "2s", "--timeout", "health=20s", "-o", "json").exits(4).
		report().Blocked
	require.Regexp(t, `pod fragile-\S+ on node \S+ \(Karpenter spot, 1.34\): container main is in CrashLoopBackOff`,
		blocked.Cause)
	require.Regexp(t, "Karpenter|during the run", blocked.Step, "the add-ons alone must not get the blame")
	require.Contains(t, blocked.Cause, "eksflow cancel "+w.name+", then eksflow rollback "+w.name)

	w.eksflow("cancel", w.name).exits(0)
	back := []string{"rollback", w.name, "--yes"}
	for _, blocker := range w.eksflow("rollback", w.name, "--dry-run", "-o", "json").exits(3).report().Plan.Blockers() {
		back = append(back, "--waive", blocker.Waiver)
	}
	w.eksflow(back...).exits(0)
	require.Equal(t, "2", w.get("default", "deployment/fragile", "{.status.readyReplicas}"))
	w.writesNothing(func() { w.upgrade("1.33", "--yes").exits(0) })
}
