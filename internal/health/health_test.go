package health

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

const steady = 30 * time.Second

// fakeCluster feeds a view with Kubernetes objects, on a fake clock.
type fakeCluster struct {
	t      *testing.T
	view   *View
	now    time.Time
	others map[string]kube.PodOwner
	base   Baseline
}

func newCluster(t *testing.T) *fakeCluster {
	c := &fakeCluster{t: t, now: time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC), others: map[string]kube.PodOwner{}}
	c.view = NewView(func(_ context.Context, ref api.ObjectRef) (kube.PodOwner, error) {
		return c.others[ref.Name], nil
	})
	c.node("up", corev1.ConditionTrue)
	c.node("down", corev1.ConditionFalse)
	return c
}

func (c *fakeCluster) node(name string, ready corev1.ConditionStatus) {
	c.view.setNode(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"karpenter.sh/nodepool": "spot"}},
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: "v1.34.1"},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}},
		},
	}, false)
}

func ownedBy(kind, name string) *metav1.OwnerReference {
	version := "example.com/v1"
	if kind == "Deployment" || kind == "ReplicaSet" || kind == "DaemonSet" || kind == "StatefulSet" {
		version = appsVersion
	}
	return &metav1.OwnerReference{APIVersion: version, Kind: kind, Name: name, Controller: new(true)}
}

func named(name string, owner *metav1.OwnerReference) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name)}
	if owner != nil {
		meta.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	return meta
}

// scale makes or resizes the Deployment web.
func (c *fakeCluster) scale(replicas int32) {
	c.view.setDeployment(&appsv1.Deployment{
		ObjectMeta: named("web", nil), Spec: appsv1.DeploymentSpec{Replicas: &replicas},
	}, false)
	c.view.setReplicaSet(&appsv1.ReplicaSet{ObjectMeta: named("web-1", ownedBy("Deployment", "web"))}, false)
}

// A podState edits a running pod that is not Ready.
type podState func(*corev1.Pod)

func isReady(p *corev1.Pod)    { p.Status.Conditions[0].Status = corev1.ConditionTrue }
func isStarting(*corev1.Pod)   {}
func isGone(p *corev1.Pod)     { p.DeletionTimestamp = new(metav1.Now()) }
func onDownNode(p *corev1.Pod) { p.Spec.NodeName = "down" }

func hasNoRoom(p *corev1.Pod) {
	p.Spec.NodeName = ""
	p.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable", Message: "no room"},
	}
}

func madeFor(node string) podState {
	return func(p *corev1.Pod) {
		name := corev1.NodeSelectorRequirement{Key: "metadata.name", Operator: "In", Values: []string{node}}
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{name}}},
			},
		}}
	}
}

func crashes(p *corev1.Pod) {
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "main", RestartCount: 1,
		State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		LastTerminationState: corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137},
		},
	}}
}

func (c *fakeCluster) podOf(owner *metav1.OwnerReference, name string, states ...podState) {
	p := &corev1.Pod{
		ObjectMeta: named(name, owner), Spec: corev1.PodSpec{NodeName: "up", RestartPolicy: corev1.RestartPolicyAlways},
		Status: corev1.PodStatus{
			Phase:      corev1.PodRunning,
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}},
		},
	}
	for _, state := range states {
		state(p)
	}
	c.view.setPod(p, false)
}

// web sets pods of the Deployment, each named by one letter.
func (c *fakeCluster) web(names string, states ...podState) {
	for _, name := range names {
		c.podOf(ownedBy("ReplicaSet", "web-1"), string(name), states...)
	}
}

func (c *fakeCluster) snapshot() Snapshot {
	c.now = c.now.Add(time.Second)
	snapshot, err := c.view.TakeSnapshot(c.t.Context(), c.base, c.now)
	require.NoError(c.t, err)
	return snapshot
}

// takeBaseline samples once, and again after each change.
func (c *fakeCluster) takeBaseline(changes ...func()) {
	sampler := NewSampler()
	sampler.Add(c.snapshot())
	for _, change := range changes {
		change()
		sampler.Add(c.snapshot())
	}
	c.base = sampler.Baseline()
}

// runGate runs a gate for up to five minutes, with a change each second. It returns how long it took, or the last
// regressions.
func (c *fakeCluster) runGate(change func(second int)) (took time.Duration, short []string) {
	g := NewGate(Rules{Baseline: c.base, Steady: steady})
	for second := range 300 {
		if change != nil {
			change(second)
		}
		snapshot := c.snapshot()
		passed, now := g.Observe(snapshot)
		if passed {
			c.base = g.UpdatedBaseline(snapshot)
			return time.Duration(second) * time.Second, nil
		}
		if len(now) > 0 {
			short = now
		}
	}
	require.NotEmpty(c.t, short)
	return 0, short
}

func (c *fakeCluster) passes(change func(int)) time.Duration {
	c.t.Helper()
	took, short := c.runGate(change)
	require.Empty(c.t, short)
	return took
}

func (c *fakeCluster) blocks(change func(int)) string {
	c.t.Helper()
	_, short := c.runGate(change)
	require.Len(c.t, short, 1)
	return short[0]
}

func healthyCluster(t *testing.T) *fakeCluster {
	c := newCluster(t)
	c.scale(4)
	c.web("abcd", isReady)
	c.takeBaseline()
	return c
}

func TestHealthMustHoldForTheSteadyTime(t *testing.T) {
	c := healthyCluster(t)
	require.Equal(t, steady, c.passes(nil))
	require.Equal(t,
		"Deployment shop/web (3 of 4 pods Ready, and had 4 of 4): pod d on node up (Karpenter spot, 1.34): "+
			"container main is in CrashLoopBackOff, after OOMKilled (exit code 137)",
		c.blocks(func(second int) {
			if second == 15 {
				c.web("d", crashes)
			}
		}))
}

func TestCrashBetweenSnapshotsRestartsTheSteadyTime(t *testing.T) {
	c := healthyCluster(t)
	require.Equal(t, 21*time.Second+steady, c.passes(func(second int) {
		if second == 20 {
			c.web("d", crashes)
			c.web("d", isReady)
		}
	}))
}

func TestCrashLoopSlowerThanTheSteadyTimeIsNoRecovery(t *testing.T) {
	c := healthyCluster(t)
	restarted := func(restarts int32, ran time.Duration) podState {
		return func(p *corev1.Pod) {
			last := &corev1.ContainerStateTerminated{
				StartedAt: metav1.NewTime(c.now.Add(-ran)), FinishedAt: metav1.NewTime(c.now), ExitCode: 1,
			}
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{
				Name: "main", RestartCount: restarts, LastTerminationState: corev1.ContainerState{Terminated: last},
				State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(c.now)}},
			}}
		}
	}
	c.web("d", isReady, restarted(3, 2*time.Second))
	require.Less(t, c.passes(nil), steady+5*time.Second, "it only had a hard start")
	require.Contains(t, c.blocks(func(second int) {
		if second%60 == 0 {
			c.web("d", isReady, restarted(int32(4+second/60), time.Minute))
		}
	}), "has restarted")
}

func TestPartlyReadyWorkloadMustKeepItsShare(t *testing.T) {
	c := newCluster(t)
	c.scale(4)
	c.web("abc", isReady)
	c.web("d", hasNoRoom)
	c.takeBaseline()
	c.passes(nil)
	c.web("d", isReady)
	c.passes(nil)
	c.web("d", hasNoRoom)
	c.web("d", isGone)
	c.web("e", hasNoRoom)
	c.passes(nil) // A spare node gave it room only for a while.
	c.web("abc", crashes)
	require.Contains(t, c.blocks(nil), "0 of 4 pods Ready, and had 3 of 4")
}

func TestBaselineIsNeitherLoweredByADeployNorRaisedByAFlappingPod(t *testing.T) {
	c := newCluster(t)
	c.scale(2)
	c.web("a", isReady)
	c.web("b", isStarting)
	c.takeBaseline(func() { c.web("b", isReady) }, func() { c.web("a", isGone) })
	require.Equal(t, Level{Ready: 2, Wanted: 2}, c.base.Levels["Deployment shop/web"])
	c.web("c", isReady)
	c.takeBaseline(func() { c.web("c", crashes) }, func() { c.web("c", isReady) })
	require.Equal(t, Level{Ready: 1, Wanted: 2, Failing: 1}, c.base.Levels["Deployment shop/web"])
	c.passes(func(second int) { c.web("c", []podState{crashes, isReady}[second%2]) })
}

func TestRecreatedWorkloadKeepsItsLevel(t *testing.T) {
	c := healthyCluster(t)
	c.view.setDeployment(&appsv1.Deployment{ObjectMeta: named("web", nil)}, true)
	c.web("abcd", isGone)
	c.passes(nil)
	c.scale(4)
	c.view.setReplicaSet(&appsv1.ReplicaSet{
		ObjectMeta: named("web-1", ownedBy("Deployment", "web")),
		Status: appsv1.ReplicaSetStatus{
			Conditions: []appsv1.ReplicaSetCondition{
				{Type: appsv1.ReplicaSetReplicaFailure, Reason: "FailedCreate", Message: "denied"},
			},
		},
	}, false)
	require.Contains(t, c.blocks(nil), "4 pods not created: FailedCreate: denied")
}

func TestNewWorkloadIsCheckedOnceItHasBeenFullyReady(t *testing.T) {
	c := newCluster(t)
	c.takeBaseline()
	c.scale(1)
	c.web("a", crashes)
	c.passes(nil)
	c.web("a", isReady)
	c.snapshot()
	c.passes(nil)
	c.web("a", crashes)
	c.blocks(nil)
}

func TestScalingIsNoRegressionUnlessItsPodsFail(t *testing.T) {
	c := healthyCluster(t)
	c.scale(1)
	c.web("bcd", isGone)
	c.passes(nil)
	c.scale(6)
	c.web("efg", isReady)
	c.web("hi", hasNoRoom)
	c.passes(nil)
	c.web("hi", crashes)
	c.blocks(nil)
}

func TestWorkloadThatAlwaysHasAPodStartingPasses(t *testing.T) {
	churn := func(c *fakeCluster) func(int) {
		pod := func(i int, states ...podState) {
			c.podOf(ownedBy("ReplicaSet", "web-1"), fmt.Sprint("spot-", i), states...)
		}
		c.web("cd", isGone)
		return func(second int) {
			pod(second/10-2, isGone)
			pod(second/10-1, isReady)
			pod(second/10, isStarting)
		}
	}
	c := healthyCluster(t)
	require.Less(t, c.passes(churn(c)), 2*time.Minute)

	c = healthyCluster(t)
	c.web("b", isGone)
	c.web("e", hasNoRoom)
	c.web("cd", isGone)
	c.web("f", isReady)
	require.Contains(t, c.blocks(func(second int) {
		c.podOf(ownedBy("ReplicaSet", "web-1"), fmt.Sprint("spot-", second-1), isGone)
		c.podOf(ownedBy("ReplicaSet", "web-1"), fmt.Sprint("spot-", second), isReady)
	}), "pod e, which has no node: Unschedulable: no room", "churn does not hide a pod that is stuck")
}

func TestPodThatGoesDuringTheSteadyTimeMustComeBack(t *testing.T) {
	for heals, want := range map[bool]int{true: 0, false: 1} {
		c := healthyCluster(t)
		_, short := c.runGate(func(second int) {
			switch {
			case second == 25:
				c.web("d", onDownNode)
			case second == 50:
				c.web("d", isGone)
				c.web("e", hasNoRoom)
			case second == 90 && heals:
				c.web("e", isReady)
			}
		})
		require.Len(t, short, want)
	}
}

func TestDaemonSetCountsOnlyOnReadyNodes(t *testing.T) {
	c, agent := newCluster(t), ownedBy("DaemonSet", "agent")
	desire := func(n int32) {
		c.view.setDaemonSet(&appsv1.DaemonSet{
			ObjectMeta: named("agent", nil), Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: n},
		}, false)
	}
	desire(1)
	c.podOf(agent, "a", isReady)
	c.takeBaseline()
	desire(2)
	c.podOf(agent, "b", onDownNode)
	c.passes(nil)
	c.podOf(agent, "b", onDownNode, crashes)
	c.blocks(nil)
	c.podOf(agent, "b", isStarting)
	require.Contains(t, c.blocks(nil), "running, but not Ready")
}

func TestWorkloadsAreNamedByTopLevelOwner(t *testing.T) {
	c := newCluster(t)
	c.others["brokers"] = kube.PodOwner{Generation: 1, Controller: ownedBy("Kafka", "events")}
	c.podOf(ownedBy("PodSet", "brokers"), "broker", isReady)
	c.view.setStatefulSet(&appsv1.StatefulSet{ObjectMeta: named("zoo", ownedBy("Kafka", "events"))}, false)
	c.podOf(ownedBy("StatefulSet", "zoo"), "zoo-0", isReady)
	c.view.setReplicaSet(&appsv1.ReplicaSet{ObjectMeta: named("cart-1", ownedBy("Rollout", "cart"))}, false)
	c.podOf(ownedBy("ReplicaSet", "cart-1"), "cart", isReady)
	c.podOf(nil, "bare", isReady)
	c.podOf(ownedBy("Job", "nightly"), "job", func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever })
	c.takeBaseline()
	require.Equal(t, map[string]Level{
		"Kafka shop/events": {Ready: 2, Wanted: 2}, "Rollout shop/cart": {Ready: 1, Wanted: 1},
		"Pod shop/bare": {Ready: 1, Wanted: 1},
	}, c.base.Levels)
}

func TestLostOperatorPodIsDistinguishedFromScaleDown(t *testing.T) {
	for name, test := range map[string]struct {
		before, after kube.PodOwner
		gone          string
		regressed     bool
	}{
		"it still asks for three": {
			kube.PodOwner{Replicas: new(int64(3))}, kube.PodOwner{Replicas: new(int64(3))}, "c", true,
		},
		"it was scaled down": {
			kube.PodOwner{Replicas: new(int64(3))}, kube.PodOwner{Replicas: new(int64(2))}, "c", false,
		},
		"its spec is unchanged":         {kube.PodOwner{Generation: 4}, kube.PodOwner{Generation: 4}, "c", true},
		"its spec was edited":           {kube.PodOwner{Generation: 4}, kube.PodOwner{Generation: 5}, "c", false},
		"it was deleted":                {kube.PodOwner{Generation: 4}, kube.PodOwner{Gone: true}, "abc", false},
		"it is unreadable, and emptied": {kube.PodOwner{}, kube.PodOwner{}, "abc", true},
	} {
		t.Run(name, func(t *testing.T) {
			c, db := newCluster(t), ownedBy("Database", "db")
			c.others["db"] = test.before
			for _, pod := range "abc" {
				c.podOf(db, string(pod), isReady)
			}
			c.takeBaseline()
			c.others["db"] = test.after
			for _, pod := range test.gone {
				c.podOf(db, string(pod), isGone)
			}
			_, short := c.runGate(nil)
			require.Equal(t, test.regressed, len(short) > 0, short)
		})
	}
}

func TestWatchReportsOnlyWhatStaysDown(t *testing.T) {
	c := healthyCluster(t)
	watch := Watch{Rules: Rules{Baseline: c.base, Steady: steady}, Limit: 2 * time.Minute}
	firstAlarm := func(change func(second int)) int {
		for second := range 1000 {
			change(second)
			if len(watch.Observe(c.snapshot())) > 0 {
				return second
			}
		}
		return -1
	}
	downFor := func(down, period int) func(int) {
		return func(second int) { c.web("d", map[bool]podState{true: crashes, false: isReady}[second%period < down]) }
	}
	require.Equal(t, -1, firstAlarm(downFor(60, 200)), "it heals each time")
	require.InDelta(t, 120, firstAlarm(downFor(5, 20)), 5, "it never holds")
}

func TestAcceptedAndWaivedWorkloadsNoLongerBlock(t *testing.T) {
	c := healthyCluster(t)
	c.web("d", crashes)
	passed, _ := NewGate(Rules{Baseline: c.base, Waived: []string{"Deployment shop/web"}}).Observe(c.snapshot())
	require.True(t, passed)
	old := c.base
	c.takeBaseline()
	c.base = old.Accept(c.base)
	c.passes(nil)
	c.web("c", crashes)
	require.Contains(t, c.blocks(nil), "2 of 4 pods Ready, and had 3 of 4")
}

func TestFreshPodDoesNotRaiseACrashingWorkloadsLevel(t *testing.T) {
	c := newCluster(t)
	c.scale(1)
	c.web("a", crashes)
	c.takeBaseline()
	c.web("a", isGone)
	c.web("b", isReady)
	c.passes(nil)
	c.web("b", crashes)
	c.passes(nil)
}

func TestPlaceholderAndFargateDaemonPodsAreNoRegression(t *testing.T) {
	c, agent := healthyCluster(t), ownedBy("DaemonSet", "agent")
	daemons := &appsv1.DaemonSet{
		ObjectMeta: named("agent", nil), Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 1},
	}
	c.view.setDaemonSet(daemons, false)
	c.podOf(agent, "agent-1", isReady)
	c.takeBaseline()

	c.web("d", isGone)
	c.web("e", hasNoRoom, func(p *corev1.Pod) { p.Spec.Priority = new(int32(-1)) })
	c.view.nodes["fargate"] = plan.Node{Name: "fargate", Kind: plan.FargateNode, Ready: true}
	daemons.Status.DesiredNumberScheduled = 2
	c.view.setDaemonSet(daemons, false)
	c.podOf(agent, "agent-2", hasNoRoom, madeFor("fargate"))
	c.passes(nil)
}

func TestScaleUpOfOneControllerDoesNotHideLossOfAnother(t *testing.T) {
	c := newCluster(t)
	scale := func(name string, replicas int32) {
		meta := named(name, ownedBy("Search", "logs"))
		c.view.setStatefulSet(&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: &replicas}},
			false)
		for i := range replicas {
			c.podOf(ownedBy("StatefulSet", name), fmt.Sprint(name, i), isReady)
		}
	}
	scale("master", 1)
	scale("data", 2)
	c.takeBaseline()

	scale("data", 4)
	c.podOf(ownedBy("StatefulSet", "master"), "master0", isGone)
	require.Contains(t, c.blocks(nil), "pod master0 on node up is still terminating")
	c.podOf(ownedBy("StatefulSet", "master"), "master0", hasNoRoom)
	require.Contains(t, c.blocks(nil), "pod master0, which has no node")
}

func TestCustomDaemonSetMayShrinkWithTheCluster(t *testing.T) {
	c, agent := newCluster(t), ownedBy("AdvancedDaemonSet", "agent")
	c.others["agent"] = kube.PodOwner{Generation: 1}
	c.podOf(agent, "a", isReady, madeFor("up"))
	c.podOf(agent, "b", isReady, madeFor("up"))
	c.takeBaseline()

	c.podOf(agent, "b", isGone)
	c.podOf(agent, "c", onDownNode, madeFor("down"))
	c.passes(nil)
	c.podOf(agent, "d", crashes, madeFor("up"))
	require.Contains(t, c.blocks(nil), "CrashLoopBackOff")
}
