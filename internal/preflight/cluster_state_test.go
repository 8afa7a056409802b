package preflight

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// troubledCluster has something to find for each check that shares a list.
func troubledCluster(t *testing.T) *fakeCluster {
	f := newFakeCluster(t)
	f.hasKarpenter = true
	f.add("nodes", `{metadata: {name: k1, labels: {karpenter.sh/nodepool: spot}},
		status: {nodeInfo: {kubeletVersion: v1.33.1}, conditions: [{type: Ready, status: "True"}]}}`)
	f.add("nodepools", `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: spot},
		spec: {template: {spec: {terminationGracePeriod: 1h, nodeClassRef: {group: karpenter.k8s.aws, name: used}}}}}`)
	for _, name := range []string{"used", "unused"} {
		f.add("ec2nodeclasses", `{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: `+name+`},
			spec: {amiSelectorTerms: [{alias: ubuntu@latest}]}, status: {subnets: [{zone: a}]}}`)
	}
	f.add("deployments",
		`{metadata: {namespace: kube-system, name: karpenter, labels: {app.kubernetes.io/name: karpenter}},
		spec: {replicas: 2, template: {spec: {containers: [{name: controller, image: "karpenter:1.0.0"}]}}}}`)
	f.add("statefulsets", `{metadata: {namespace: shop, name: db}, spec: {replicas: 1}}`)
	f.add("pods", `{metadata: {namespace: shop, name: db-0, uid: db-0, labels: {app: db},
		annotations: {karpenter.sh/do-not-disrupt: "true"},
		ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, controller: true}]},
		spec: {nodeName: k1, restartPolicy: Always, nodeSelector: {topology.kubernetes.io/zone: b}},
		status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}`)
	f.add("poddisruptionbudgets",
		`{metadata: {namespace: shop, name: db}, spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}}`)
	return f
}

// widestScope is a scope to which every check applies.
func widestScope() plan.PreflightScope {
	return plan.PreflightScope{
		From: 33, To: 34, NodeKinds: []plan.NodeKind{plan.KarpenterNode}, DeletedProfiles: []string{"old"},
		Reduced: []plan.CapacityReduction{{Group: "web", RemovedNodes: 1}},
	}
}

// runOn returns the findings by "CHECK:OBJECT".
func runOn(t *testing.T, f *fakeCluster, request Request) map[string]api.Finding {
	t.Helper()
	request.Cluster = f.connect()
	findings, err := Run(t.Context(), request)
	require.NoError(t, err)
	byName := map[string]api.Finding{}
	for _, finding := range findings {
		byName[finding.Check+":"+finding.Object] = finding
	}
	return byName
}

func TestChecksShareOneListOfEachResource(t *testing.T) {
	f := troubledCluster(t)
	findings := runOn(t, f, Request{Scope: widestScope()})

	for name, text := range map[string]string{
		"disruption-budget:PodDisruptionBudget shop/db":             "terminationGracePeriod of 1h",
		"do-not-disrupt:StatefulSet shop/db":                        "terminationGracePeriod of 1h",
		"placement:StatefulSet shop/db":                             "NodePool spot will not match its node selector",
		"single-replica:StatefulSet shop/db":                        "one replica",
		"karpenter-image:EC2NodeClass used":                         "ubuntu@latest",
		"controller-compatibility:Deployment kube-system/karpenter": "karpenter 1.0.0",
		"workload-health:Deployment kube-system/karpenter":          "0 of 2 pods Ready",
	} {
		require.Contains(t, findings[name].Message, text, name)
		delete(findings, name)
	}
	require.Empty(t, findings)
	for _, resource := range []string{
		"nodes", "pods", "deployments", "statefulsets", "replicasets", "daemonsets", "poddisruptionbudgets",
		"persistentvolumes", "nodepools", "ec2nodeclasses", "fargate-profiles", "node-groups", "secrets",
	} {
		require.Equal(t, 1, f.readsOf(resource), resource)
	}
}

func TestDeniedListStopsOnlyTheChecksThatNeedIt(t *testing.T) {
	f := troubledCluster(t)
	f.denied = []string{"list statefulsets"}
	findings := runOn(t, f, Request{Scope: widestScope()})

	for _, name := range []string{"workload-health:cluster", "single-replica:cluster", "placement:cluster"} {
		require.Equal(t, api.SeverityCouldNotCheck, findings[name].Severity, name)
		require.Contains(t, findings[name].Fix, "allow the worker to list", name)
	}
	require.Contains(t, findings, "controller-compatibility:Deployment kube-system/karpenter")
	require.Contains(t, findings, "disruption-budget:PodDisruptionBudget shop/db")
}

func TestClusterWithoutKarpenterNeedsNoAccessToNodePools(t *testing.T) {
	f := newFakeCluster(t)
	f.denied = []string{"list nodepools", "list ec2nodeclasses"}
	require.Empty(t, runOn(t, f, Request{Scope: widestScope()}))
}

func TestOnlyADryRunMayDeferReadingSecrets(t *testing.T) {
	for _, dryRun := range []bool{true, false} {
		f := newFakeCluster(t)
		f.denied = []string{"list secrets"}
		findings := runOn(t, f, Request{Scope: plan.PreflightScope{From: 33, To: 34}, DryRun: dryRun})
		require.Equal(t, dryRun, findings["removed-api:cluster"].Deferred)
		require.Equal(t, !dryRun, findings["removed-api:cluster"].IsBlocking())
		require.Equal(t, api.SeverityOutOfScope, findings["controller-compatibility:cluster"].Severity)
	}
}

func TestKubernetesChecksWaitUntilTheRunHasAccess(t *testing.T) {
	f := troubledCluster(t)
	scope := widestScope()
	scope.NeedsLogin = true
	findings := runOn(t, f, Request{Scope: scope})

	require.Contains(t, findings, "disruption-budget:cluster")
	for name, finding := range findings {
		require.Equal(t, api.SeverityOutOfScope, finding.Severity, name)
	}
	require.Zero(t, f.readsOf("nodes"))
}
