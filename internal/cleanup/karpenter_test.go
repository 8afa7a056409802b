package cleanup

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
)

const nodePool = `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: default}}`

func TestKarpenterPoolsThenClaimsThenClassesAreDeletedButNotAutoModes(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, nodePool,
		`{apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {name: node}}`,
		`{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: al2023}}`,
		`{kind: NodePool, metadata: {name: auto}, spec: {template: {spec: {nodeClassRef: {group: `+
			`eks.amazonaws.com}}}}}`,
		`{kind: NodeClaim, metadata: {name: auto-node}, spec: {nodeClassRef: {group: eks.amazonaws.com}}}`,
		`{kind: PodDisruptionBudget, metadata: {namespace: shop, name: web}}`,
		`{kind: Pod, metadata: {namespace: shop, name: web, annotations: {karpenter.sh/do-not-disrupt: "true"}}, `+
			`spec: {nodeName: node}}`)
	cleaner := newCleaner(t, cluster, approveAll(cluster))

	for _, awaited := range []string{"NodePool default", "NodeClaim node", "EC2NodeClass al2023"} {
		requireWaiting(t, cleaner.DeleteKarpenterNodes(t.Context()), awaited)
	}
	require.NoError(t, cleaner.DeleteKarpenterNodes(t.Context()))
	require.Equal(t, []string{
		"delete NodePool default", "delete PodDisruptionBudget shop/web", "patch Pod shop/web", "delete NodeClaim node",
		"delete EC2NodeClass al2023",
	}, cluster.Writes())
	require.Empty(t, cluster.Get("Pod shop/web").GetAnnotations())
}

func TestKarpenterStopsUsingCoreDNSBeforeItTerminatesCoreDNSsNodes(t *testing.T) {
	t.Parallel()
	const karpenter = "Deployment kube-system/karpenter"
	cluster := kubetest.New(t, nodePool,
		`{kind: Node, metadata: {name: node, labels: {karpenter.sh/nodepool: default}}}`,
		`{kind: Pod, metadata: {namespace: kube-system, name: dns, labels: {k8s-app: kube-dns}}, spec: {nodeName: `+
			`node}, status: {phase: Running}}`,
		`{kind: Deployment, metadata: {namespace: kube-system, name: karpenter},
		  spec: {template: {spec: {dnsPolicy: ClusterFirst}}}, status: {replicas: 2, updatedReplicas: 1}}`)
	cleaner := newCleaner(t, cluster, approveAll(cluster))

	for range 2 {
		requireWaiting(t, cleaner.DeleteKarpenterNodes(t.Context()), karpenter+" to run with dnsPolicy Default")
	}
	require.Equal(t, "Default", cluster.Field(karpenter, "spec", "template", "spec", "dnsPolicy"))
	cluster.Patch(karpenter, `status: {updatedReplicas: 2}`)
	requireWaiting(t, cleaner.DeleteKarpenterNodes(t.Context()), "NodePool default")
	require.Equal(t, []string{"patch " + karpenter, "delete NodePool default"}, cluster.Writes())
}

func TestOnlyWebhooksWithNoReadyPodAreSetToFailOpen(t *testing.T) {
	t.Parallel()
	const name = "MutatingWebhookConfiguration hooks"
	endpoints := func(service string, ready bool) string {
		return fmt.Sprintf(
			`{kind: EndpointSlice, metadata: {namespace: ops, name: %[1]s, labels: {kubernetes.io/service-name: %[1]s}},
			endpoints: [{conditions: {ready: %[2]t}}]}`, service, ready)
	}
	cluster := kubetest.New(t, endpoints("up", true), endpoints("down", false),
		`{kind: MutatingWebhookConfiguration, metadata: {name: hooks}, webhooks: [
		  {name: up, failurePolicy: Fail, clientConfig: {service: {namespace: ops, name: up}}},
		  {name: down, failurePolicy: Fail, reinvocationPolicy: IfNeeded,
		    clientConfig: {caBundle: Cg==, service: {namespace: ops, name: down, port: 443}}},
		  {name: outside, failurePolicy: Fail, clientConfig: {url: "https://hooks.example.com"}}]}`)
	original := cluster.Get(name)

	require.NoError(t, newCleaner(t, cluster, guard.Approval{}).DeleteKarpenterNodes(t.Context()))

	want := parse[admissionv1.MutatingWebhookConfiguration](t, jsonOf(original)).Webhooks
	want[1].FailurePolicy = new(admissionv1.Ignore)
	require.Equal(t, want, parse[admissionv1.MutatingWebhookConfiguration](t, jsonOf(cluster.Get(name))).Webhooks)
	requireRestorable(t, cluster, name, original)
}
