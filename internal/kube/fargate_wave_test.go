package kube

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/kube/kubetest"
	"github.com/eksflow/eksflow/workflows/api"
)

// fargateWorkload is a workload whose controller replaces each evicted pod at once.
type fargateWorkload struct {
	options FargateRollOptions
	kind    string
	roll    *workloadRoll
	pods    []*corev1.Pod
	now     time.Time
	created int
}

func newFargateWorkload(kind string, replicas int, surge api.Surge) *fargateWorkload {
	f := &fargateWorkload{
		kind: kind, now: time.Unix(0, 0),
		options: FargateRollOptions{MaxSurge: surge, Steady: 30 * time.Second, Timeout: 15 * time.Minute},
	}
	for range replicas {
		f.pods = append(f.pods, f.newPod("old", readyPod))
	}
	f.beginAttempt()
	return f
}

func (f *fargateWorkload) beginAttempt() {
	f.roll = newWorkloadRoll(f.kind+" shop/web", "shop", f.options)
	f.options.IsRetry = true
}

func (f *fargateWorkload) newPod(prefix string, build func(string) *corev1.Pod) *corev1.Pod {
	f.created++
	pod := build(fmt.Sprint(prefix, f.created))
	pod.Labels = map[string]string{FargateProfileLabel: "apps"}
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "apps/v1", Kind: f.kind, Name: "web", Controller: new(true)},
	}
	return pod
}

// pass makes a pass ten seconds after the last, and evicts at most limit pods. It returns how many it did.
func (f *fargateWorkload) pass(t *testing.T, limit int, replacement func(string) *corev1.Pod) int {
	f.now = f.now.Add(10 * time.Second)
	f.roll.recordControllers(f.pods)
	isOld := func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, "old") }
	step := f.roll.nextStep(f.pods, len(f.pods), isOld, f.now)
	require.False(t, step.timedOut)
	evicted := step.evict[:min(len(step.evict), limit)]
	for _, pod := range evicted {
		f.pods[slices.Index(f.pods, pod)] = f.newPod("new", replacement)
		f.roll.noteEviction()
	}
	return len(evicted)
}

// lose makes passes for five minutes, and returns how many pods they evicted.
func (f *fargateWorkload) lose(t *testing.T, replacement func(string) *corev1.Pod) (lost int) {
	for range 30 {
		lost += f.pass(t, len(f.pods), replacement)
	}
	return lost
}

func (f *fargateWorkload) passCanary(t *testing.T) {
	require.Equal(t, 1, f.pass(t, len(f.pods), readyPod))
	for range 3 {
		require.Zero(t, f.pass(t, len(f.pods), readyPod), "the canary is not steady yet")
	}
}

func TestFargateWavesFollowACanary(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		workload *fargateWorkload
		want     []int
	}{
		"the default":      {newFargateWorkload("ReplicaSet", 11, 0), []int{1, 2, 2, 2, 2, 2}},
		"a share":          {newFargateWorkload("ReplicaSet", 12, api.SurgePercent(33)), []int{1, 4, 4, 3}},
		"a count":          {newFargateWorkload("ReplicaSet", 8, 5), []int{1, 5, 2}},
		"all but one":      {newFargateWorkload("ReplicaSet", 4, api.SurgePercent(100)), []int{1, 3}},
		"a single replica": {newFargateWorkload("ReplicaSet", 1, 5), []int{1}},
		"a quorum":         {newFargateWorkload("StatefulSet", 3, 5), []int{1, 1, 1}},
	} {
		var waves []int
		for f := test.workload; !f.roll.finished; {
			if n := f.pass(t, len(f.pods), readyPod); n > 0 {
				waves = append(waves, n)
			}
		}
		require.Equal(t, test.want, waves, name)
	}
}

func TestBrokenFargateWorkloadLosesItsCanaryOrOneWave(t *testing.T) {
	t.Parallel()
	for name, broken := range map[string]func(string) *corev1.Pod{"crash": crashedPod, "never Ready": startingPod} {
		f := newFargateWorkload("ReplicaSet", 20, 5)
		require.Equal(t, 1, f.lose(t, broken), name)
		f.beginAttempt()
		require.Zero(t, f.lose(t, broken), name)

		f = newFargateWorkload("ReplicaSet", 20, 5)
		f.passCanary(t)
		require.Equal(t, 5, f.lose(t, broken), name)
		f.beginAttempt()
		require.Zero(t, f.lose(t, broken), name)
	}
}

func TestFargateWaveThatIsHeldBack(t *testing.T) {
	t.Parallel()
	begun := func(t *testing.T, replacement func(string) *corev1.Pod) *fargateWorkload {
		f := newFargateWorkload("ReplicaSet", 20, 5)
		f.passCanary(t)
		require.Equal(t, 2, f.pass(t, 2, replacement))
		return f
	}
	t.Run("goes on up to its size", func(t *testing.T) {
		require.Equal(t, 3, begun(t, startingPod).lose(t, startingPod))
	})
	t.Run("ends at a crash", func(t *testing.T) {
		require.Zero(t, begun(t, crashedPod).lose(t, readyPod))
	})
	t.Run("ends at a kill, until its pods are steady", func(t *testing.T) {
		f := begun(t, startingPod)
		f.beginAttempt()
		require.Zero(t, f.lose(t, readyPod))
	})
	t.Run("leaves a Ready pod when others fail meanwhile", func(t *testing.T) {
		f := begun(t, startingPod)
		for _, pod := range slices.Concat(f.pods[:1], f.pods[6:]) {
			pod.Status.Conditions = nil
		}
		require.Equal(t, 2, f.lose(t, startingPod))
		require.Equal(t, 1, countReady(f.pods))
	})
	t.Run("may outlast the timeout of one pod", func(t *testing.T) {
		f := newFargateWorkload("ReplicaSet", 100, api.SurgePercent(100))
		f.passCanary(t)
		for range 99 {
			require.Equal(t, 1, f.pass(t, 1, readyPod))
		}
	})
}

func TestPodOnEC2IsNoCanaryForFargate(t *testing.T) {
	t.Parallel()
	f := newFargateWorkload("ReplicaSet", 10, 5)
	f.pods[0] = f.newPod("ec2-", readyPod)
	f.pods[0].Labels = nil
	require.Equal(t, 1, f.lose(t, crashedPod))
}

func TestFargateWorkloadsShareALimitOnStartingPods(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t)
	var old []string
	for i := range maxStartingPods + 5 {
		name := fmt.Sprint("app", i)
		cluster.Add(fmt.Sprintf(`{kind: ReplicaSet, metadata: {namespace: shop, name: %s}, spec: {replicas: 1}}`, name))
		addFargatePod(cluster, name, "ReplicaSet", "apps")
		cluster.Patch("Pod shop/"+name, fmt.Sprintf(
			`metadata: {ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: %s, controller: true}]}`, name))
		old = append(old, "fargate-"+name)
	}
	roll := connect(t, cluster, allowEvictions).NewFargateRoll(FargateRollOptions{Timeout: time.Hour})
	passWith := func(launches int) int {
		roll.launches = rate.NewLimiter(rate.Every(time.Hour), launches)
		requireWaiting(t, roll.EvictFromNodes(t.Context(), old), "")
		return len(cluster.Writes())
	}
	require.Equal(t, launchesPerSecond, passWith(launchesPerSecond))
	require.Equal(t, maxStartingPods, passWith(1000))
	require.Equal(t, maxStartingPods, passWith(1000))
}

func TestBudgetHoldsBackTheRestOfAFargateWave(t *testing.T) {
	t.Parallel()
	cluster := kubetest.New(t, `{kind: ReplicaSet, metadata: {namespace: shop, name: web}, spec: {replicas: 5}}`)
	for _, name := range []string{"a", "b", "c", "d"} {
		addFargatePod(cluster, name, "ReplicaSet", "old")
	}
	addFargatePod(cluster, "moved", "ReplicaSet", "new")
	refuseEviction(cluster, "c")
	roll := connect(t, cluster, allowEvictions).NewFargateRoll(FargateRollOptions{MaxSurge: 4, Timeout: time.Hour})
	requireWaiting(t, roll.EvictFromProfile(t.Context(), "old", nil), "budget web needs 2 healthy pods")
	require.Equal(t, []string{"evict Pod shop/a", "evict Pod shop/b"}, cluster.Writes())
}
