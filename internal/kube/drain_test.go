package kube

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	readyNode = `{kind: Node, metadata: {name: node, labels: {topology.kubernetes.io/zone: a}}, status: {conditions: ` +
		`[{type: Ready, status: "True"}]}}`
	webPDB = `{kind: PodDisruptionBudget, metadata: {namespace: shop, name: web}, spec: {selector: {matchLabels: ` +
		`{app: web}}}}`

	toleratesAll = "tolerations: [{operator: Exists}]"
)

var allowEvictions = guard.Approval{Rules: []api.DeleteRule{guard.Evictions}}

// podOnNode returns a Ready pod on the node "node", whose controller is named web.
func podOnNode(name, controllerKind, spec string) string {
	return fmt.Sprintf(`{kind: Pod, spec: {nodeName: node, %s}, status: {conditions: [{type: Ready, status: "True"}]},
	  metadata: {namespace: shop, name: %s, labels: {app: web},
	    ownerReferences: [{apiVersion: apps/v1, kind: %s, name: web, controller: true}]}}`,
		spec, name, controllerKind)
}

func refuseEviction(cluster *kubetest.Server, pod string) {
	refusal := apierrors.NewTooManyRequests("Cannot evict pod", 10)
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{
		{Type: policyv1.DisruptionBudgetCause, Message: "budget web needs 2 healthy pods"},
	}
	cluster.Fail(http.MethodPost, "/api/v1/namespaces/shop/pods/"+pod+"/eviction", refusal)
}

func forced(drain *Drain) *Drain {
	drain.Force = true
	return drain
}

func TestPodsThatCameBackShareOneBudgetAcrossAWave(t *testing.T) {
	t.Parallel()
	onOther := func(object string) string { return strings.Replace(object, "nodeName: node", "nodeName: other", 1) }
	cluster := kubetest.New(t, readyNode, strings.Replace(readyNode, "name: node", "name: other", 1), webPDB,
		podOnNode("web-1", "ReplicaSet", toleratesAll), onOther(podOnNode("web-2", "ReplicaSet", toleratesAll)))
	cluster.Patch("PodDisruptionBudget shop/web", `status: {disruptionsAllowed: 1}`)
	drain := connect(t, cluster, allowEvictions).NewDrain("node", "other")
	requireWaiting(t, drain.EvictPods(t.Context()), "from draining nodes node, other")
	cluster.Add(podOnNode("web-3", "ReplicaSet", toleratesAll))
	cluster.Add(onOther(podOnNode("web-4", "ReplicaSet", toleratesAll)))
	requireWaiting(t, drain.EvictPods(t.Context()), "does not allow terminating 2 pods at once")
}

func TestNodeThatIsUncordonedInMidDrainIsCordonedAgain(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, readyNode)
	drain := connect(t, cluster, allowEvictions).NewDrain("node")
	drain.Cordon = func(node *corev1.Node) { Cordon(node, "own") }
	require.NoError(t, drain.EvictPods(t.Context()))
	require.Equal(t, []string{"patch Node node"}, cluster.Writes())
}

func TestDrainEvictsOnlyThePodsThatMustMove(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, readyNode, podOnNode("web-1", "ReplicaSet", ""), podOnNode("agent", "DaemonSet", ""),
		`{kind: Pod, metadata: {namespace: shop, name: elsewhere}, spec: {nodeName: other}}`,
		`{kind: Pod, metadata: {namespace: shop, name: done}, spec: {nodeName: node}, status: {phase: Succeeded}}`,
		`{kind: Pod, metadata: {namespace: shop, name: static, annotations: {kubernetes.io/config.mirror: a}}, spec: `+
			`{nodeName: node}}`)
	drain := connect(t, cluster, allowEvictions).NewDrain("node")
	require.EqualError(t, drain.EvictPods(t.Context()),
		"waiting for pod shop/web-1 to be evicted from draining node node")
	require.NoError(t, drain.EvictPods(t.Context()))
	require.NoError(t, connect(t, cluster, allowEvictions).NewDrain("absent").EvictPods(t.Context()))
	require.Equal(t, []string{"evict Pod shop/web-1"}, cluster.Writes())
}

func TestRefusedEvictionBlocksADrainUnlessItIsForced(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, readyNode, podOnNode("web-1", "ReplicaSet", ""), podOnNode("web-2", "ReplicaSet", ""))
	refuseEviction(cluster, "web-1")
	client := connect(t, cluster, allowEvictions)
	drain := client.NewDrain("node")
	for range 2 {
		requireWaiting(t, drain.EvictPods(t.Context()), "pod shop/web-1 (budget web needs 2 healthy pods)")
	}
	require.NoError(t, forced(client.NewDrain("node")).EvictPods(t.Context()))
	require.Equal(t, []string{"evict Pod shop/web-2"}, cluster.Writes())

	cluster.Fail(http.MethodPost, "/api/v1/namespaces/shop/pods/web-1/eviction", errServer)
	requireWaiting(t, forced(client.NewDrain("node")).EvictPods(t.Context()), "etcd is down")
}

func TestTerminatingPodIsAwaitedOnlyWhileItsNodeIsReady(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, readyNode, podOnNode("web-1", "ReplicaSet", ""))
	cluster.Patch("Pod shop/web-1", `metadata: {finalizers: [example.com/hold]}`)
	drain := forced(connect(t, cluster, allowEvictions).NewDrain("node"))
	requireWaiting(t, drain.EvictPods(t.Context()), "pod shop/web-1")
	requireWaiting(t, drain.EvictPods(t.Context()), "terminating, with finalizer example.com/hold")
	cluster.Patch("Node node", `status: {conditions: [{type: Ready, status: Unknown}]}`)
	require.NoError(t, drain.EvictPods(t.Context()))
	require.Equal(t, []string{"evict Pod shop/web-1"}, cluster.Writes())
}

func TestPodThatToleratesTheCordonIsEvictedOnceAndThenLeftIfItsPDBAllows(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, readyNode, webPDB, podOnNode("web-1", "ReplicaSet", toleratesAll))
	drain := connect(t, cluster, allowEvictions).NewDrain("node")
	requireWaiting(t, drain.EvictPods(t.Context()), "pod shop/web-1")
	cluster.Add(podOnNode("web-2", "ReplicaSet", toleratesAll))
	requireWaiting(t, drain.EvictPods(t.Context()),
		"it came back to the cordoned node, and disruption budget web does not allow")
	cluster.Patch("PodDisruptionBudget shop/web", `status: {disruptionsAllowed: 1}`)
	require.NoError(t, drain.EvictPods(t.Context()))
	require.Equal(t, []string{"node"}, drain.NodesWithPodsLeft())
	require.Equal(t, []string{"evict Pod shop/web-1"}, cluster.Writes())
}

func TestPodsBoundToTheNodeByNameAreNotEvictedForever(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, readyNode)
	drain := connect(t, cluster, allowEvictions).NewDrain("node")
	for i := range 1 + maxLateArrivals {
		cluster.Add(podOnNode(fmt.Sprint("web-", i), "ReplicaSet", ""))
		requireWaiting(t, drain.EvictPods(t.Context()), "to be evicted")
	}
	cluster.Add(podOnNode("web-last", "ReplicaSet", ""))
	require.NoError(t, drain.EvictPods(t.Context()))
	require.Equal(t, []string{"node"}, drain.NodesWithPodsLeft())
}

func TestWhatBlocksADrainIsNamed(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, readyNode, webPDB, podOnNode("web-1", "ReplicaSet", toleratesAll),
		podOnNode("web-2", "StatefulSet", "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"),
		`{kind: PersistentVolume, metadata: {name: disk}, spec: {claimRef: {namespace: shop, name: data},
		  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.ebs.csi.aws.com/zone,
		    operator: In, values: [a]}]}]}}}}`)
	client := connect(t, cluster, guard.Approval{})
	onNode := func(name string) bool { return name == "node" }

	blocking, err := client.DescribeBlockingPDBs(t.Context(), onNode)
	require.NoError(t, err)
	require.Equal(t, []string{"PodDisruptionBudget shop/web holds pod web-1, web-2"}, blocking)
	tolerating, err := client.DescribePodsToleratingCordon(t.Context(), onNode)
	require.NoError(t, err)
	require.Equal(t, []string{"pod shop/web-1 tolerates the cordon"}, tolerating)
	zonal, err := client.FindZoneBoundPod(t.Context(), "node")
	require.NoError(t, err)
	require.Equal(t, "shop/web-2", zonal)
}
