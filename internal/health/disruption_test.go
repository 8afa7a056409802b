package health

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// place gives an owner one Ready pod on each of the nodes, which are named by letters.
func (c *fakeCluster) place(owner *metav1.OwnerReference, nodes string, states ...podState) {
	for i, node := range strings.Split(nodes, "") {
		c.node(node, corev1.ConditionTrue)
		onNode := func(p *corev1.Pod) { p.Spec.NodeName = node }
		c.podOf(owner, owner.Name+"-"+string(rune('0'+i)), append([]podState{isReady, onNode}, states...)...)
	}
}

func (c *fakeCluster) deployment(nodes string, states ...podState) {
	c.scale(int32(len(nodes)))
	c.place(ownedBy("ReplicaSet", "web-1"), nodes, states...)
}

func (c *fakeCluster) statefulSet(name, nodes string, owner *metav1.OwnerReference) {
	c.view.setStatefulSet(&appsv1.StatefulSet{
		ObjectMeta: named(name, owner), Spec: appsv1.StatefulSetSpec{Replicas: new(int32(len(nodes)))},
	}, false)
	c.place(ownedBy("StatefulSet", name), nodes)
}

func TestWaveLeavesEveryWorkloadReadyPods(t *testing.T) {
	operator := ownedBy("Kafka", "bus")
	for name, test := range map[string]struct {
		add  func(*fakeCluster)
		want string
	}{
		"a Deployment keeps one":         {func(c *fakeCluster) { c.deployment("abc") }, "abde"},
		"a single pod cannot be kept":    {func(c *fakeCluster) { c.deployment("b") }, "abcde"},
		"nor can all pods on one node":   {func(c *fakeCluster) { c.deployment("bb") }, "abcde"},
		"a StatefulSet keeps a majority": {func(c *fakeCluster) { c.statefulSet("db", "abcde", nil) }, "ab"},
		"a pod that is down is no reserve": {func(c *fakeCluster) {
			c.deployment("ab")
			c.web("z", crashes)
		}, "acde"},
		"each part of an operator's cluster keeps its own": {func(c *fakeCluster) {
			c.statefulSet("brokers", "ab", operator)
			c.statefulSet("keepers", "cd", operator)
		}, "ace"},
		"and so does one made of single pods": {func(c *fakeCluster) {
			c.statefulSet("shard-1", "a", operator)
			c.statefulSet("shard-2", "b", operator)
		}, "acde"},
		"a DaemonSet does not move": {func(c *fakeCluster) {
			c.view.setDaemonSet(&appsv1.DaemonSet{ObjectMeta: named("agent", nil)}, false)
			c.place(ownedBy("DaemonSet", "agent"), "abcde")
		}, "abcde"},
	} {
		c := newCluster(t)
		test.add(c)
		disruption := c.snapshot().Placement().NewDisruption()
		var wave strings.Builder
		for _, node := range strings.Split("abcde", "") {
			if disruption.Admit(node, func() bool { return true }) {
				wave.WriteString(node)
			}
		}
		require.Equal(t, test.want, wave.String(), name)
	}
}

func TestLastPodsAreThoseOfWorkloadsThatAreWhollyInTheWave(t *testing.T) {
	sharesClaim := func(p *corev1.Pod) {
		claim := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}
		p.Spec.Volumes = []corev1.Volume{{VolumeSource: claim}}
	}
	for name, test := range map[string]struct {
		add  func(*fakeCluster)
		want []types.UID
	}{
		"all on the node":     {func(c *fakeCluster) { c.deployment("aaa") }, []types.UID{"web-1-0"}},
		"one is elsewhere":    {add: func(c *fakeCluster) { c.deployment("aab") }},
		"it has only one":     {add: func(c *fakeCluster) { c.deployment("a") }},
		"they share a volume": {add: func(c *fakeCluster) { c.deployment("aa", sharesClaim) }},
		"the other has been evicted, and its replacement does not exist yet": {func(c *fakeCluster) {
			c.deployment("a")
			c.scale(2)
		}, []types.UID{"web-1-0"}},
	} {
		c := newCluster(t)
		test.add(c)
		require.Equal(t, test.want, c.snapshot().Placement().LastPods([]string{"a"}), name)
	}
}
