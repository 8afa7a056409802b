package kube

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/text"
)

// longestProof caps how much longer than the steady time a pod that has crashed must then run.
const longestProof = 5 * time.Minute

// workloadRoll decides when one workload may lose its next Fargate pod. It only looks, and asks the cluster nothing.
type workloadRoll struct {
	name, namespace string
	rules           RecreationRules
	controllers     map[string]schema.GroupKind
	// original holds the old pods of the first look, and down those of them that were not Ready.
	original, down sets.Set[types.UID]
	// wasShort is how many pods the workload lacked at the first look. It need not end better than that.
	wasShort int
	watched  map[types.UID]*podWatch
	// shortSince is zero while the workload is whole.
	shortSince time.Time
	// returned is set once eviction is known not to move its pods.
	returned, finished bool
}

// podWatch is a new pod's record. Times are the worker's, as a kubelet's clock may differ.
type podWatch struct {
	restarts   int32
	transition metav1.Time
	readySince time.Time
	// proof is added to the steady time after a crash, so that a slow crash loop does not pass for health.
	proof time.Duration
}

// rollStep is what a workload needs next. It is zero if the workload is finished.
type rollStep struct {
	victim  *corev1.Pod
	awaited string
	// failing is set if a new pod has crashed or cannot run, and overdue if the wait has reached its limit.
	failing, overdue bool
}

func newWorkloadRoll(name, namespace string, rules RecreationRules) *workloadRoll {
	return &workloadRoll{
		name: name, namespace: namespace, rules: rules,
		controllers: map[string]schema.GroupKind{}, watched: map[types.UID]*podWatch{},
	}
}

// noteControllers remembers the pods' controllers, which outlive them, and returns all that it has seen.
func (w *workloadRoll) noteControllers(pods []*corev1.Pod) {
	for _, pod := range pods {
		owner := metav1.GetControllerOfNoCopy(pod)
		w.controllers[owner.Name] = controllerKind(owner)
	}
}

// cameBack is true if a pod that was made since the first look is old too.
func (w *workloadRoll) cameBack(pods []*corev1.Pod, isOld func(*corev1.Pod) bool) bool {
	return w.original != nil && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return isOld(pod) && !w.original.Has(pod.UID) })
}

// next takes the workload's pods, and how many its controllers want.
func (w *workloadRoll) next(pods []*corev1.Pod, wanted int, isOld func(*corev1.Pod) bool, now time.Time) rollStep {
	live := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	missing := max(wanted-len(live), 0)
	if w.original == nil {
		w.firstLook(live, missing, isOld)
		if missing > 0 {
			return rollStep{awaited: "the missing pods of " + w.name + ", which may be scaling up"}
		}
	}
	victim := w.victim(live, isOld)
	if victim != nil && w.down.Has(victim.UID) && !podReady(victim) {
		return rollStep{victim: victim} // It serves nothing, so nothing is lost.
	}
	if step := w.shortfall(live, missing, now); step.awaited != "" {
		return step
	}
	w.shortSince = time.Time{}
	if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil && isOld(pod) }); i >= 0 {
		return rollStep{awaited: "pod " + podName(pods[i]) + " to end"}
	}
	w.finished = victim == nil
	return rollStep{victim: victim}
}

func (w *workloadRoll) firstLook(live []*corev1.Pod, missing int, isOld func(*corev1.Pod) bool) {
	w.original = sets.New[types.UID]()
	w.down = sets.New[types.UID]()
	for _, pod := range live {
		switch {
		case isOld(pod):
			w.original.Insert(pod.UID)
			if !podReady(pod) {
				w.down.Insert(pod.UID)
			}
		case pod.Spec.NodeName == "":
			missing++
		}
	}
	w.wasShort = w.down.Len()
	if !w.rules.Retried {
		w.wasShort += missing
	}
}

// victim is the old pod to evict next: one that is not Ready, if there is any.
func (w *workloadRoll) victim(live []*corev1.Pod, isOld func(*corev1.Pod) bool) (victim *corev1.Pod) {
	for _, pod := range live {
		if isOld(pod) && !w.returned && (victim == nil || !podReady(pod)) {
			victim = pod
		}
	}
	return victim
}

// shortfall is zero if every new pod has been steady, but for as many failed ones as the workload lacked anyway.
func (w *workloadRoll) shortfall(live []*corev1.Pod, missing int, now time.Time) rollStep {
	w.shortSince = cmp.Or(w.shortSince, now)
	waited := now.Sub(w.shortSince)
	var starting, failed []*corev1.Pod
	var proof time.Duration
	for _, pod := range live {
		if w.original.Has(pod.UID) {
			continue
		}
		w.observeNewPod(pod, now)
		if w.isSteady(pod, now) {
			continue
		}
		proof = max(proof, w.watched[pod.UID].proof)
		// A pod that only fails its readiness probe looks like one that is starting, but for the time that it takes.
		if !podReady(pod) && (failureOf(pod) != "" || waited > w.rules.Limit/3) {
			failed = append(failed, pod)
		} else {
			starting = append(starting, pod)
		}
	}
	step := rollStep{overdue: waited > w.rules.Limit+w.rules.Steady+proof}
	tooFew := len(failed)+missing > w.wasShort && !slices.Contains(w.rules.Excused, w.name)
	switch {
	case tooFew && len(failed) > 0:
		step.awaited = w.describe(failed[0])
		step.failing = true
	case len(starting) > 0:
		step.awaited = w.describe(starting[0])
	case tooFew:
		step.awaited = fmt.Sprintf("the controller of %s to create %s", w.name, text.Count(missing, "missing pod"))
	default:
		// A workload that has been whole is held to that.
		w.wasShort = min(w.wasShort, len(failed)+missing)
		return rollStep{}
	}
	return step
}

// observeNewPod records a new pod's restarts and readiness.
func (w *workloadRoll) observeNewPod(pod *corev1.Pod, now time.Time) {
	var restarts int32
	var lastRun time.Duration
	for _, status := range containerStatuses(pod) {
		restarts += status.RestartCount
		if ended := status.LastTerminationState.Terminated; ended != nil {
			lastRun = max(lastRun, ended.FinishedAt.Sub(ended.StartedAt.Time))
		}
	}
	transition := podCondition(pod, corev1.PodReady).LastTransitionTime
	watch := w.watched[pod.UID]
	if watch == nil {
		watch = &podWatch{restarts: restarts}
		w.watched[pod.UID] = watch
	}
	if restarts != watch.restarts {
		// Those times are in whole seconds.
		watch.proof = min(2*(lastRun+time.Second), longestProof)
	}
	switch {
	case !podReady(pod):
		watch.readySince = time.Time{}
	case watch.readySince.IsZero(), restarts != watch.restarts, !transition.Equal(&watch.transition):
		watch.readySince = now
	}
	watch.restarts = restarts
	watch.transition = transition
}

// isSteady reports whether an observed pod has been Ready, with no restart, for long enough.
func (w *workloadRoll) isSteady(pod *corev1.Pod, now time.Time) bool {
	watch := w.watched[pod.UID]
	return podReady(pod) && now.Sub(watch.readySince) >= w.rules.Steady+watch.proof
}

// describe says what is awaited of a new pod, with its node and the reason.
func (w *workloadRoll) describe(pod *corev1.Pod) string {
	what := "the new pod " + podName(pod)
	if pod.Spec.NodeName != "" {
		what += " on node " + pod.Spec.NodeName
	}
	if !podReady(pod) {
		return what + " to be Ready (" + cmp.Or(failureOf(pod), string(pod.Status.Phase)) + ")"
	}
	watch := w.watched[pod.UID]
	what += " to stay Ready for " + (w.rules.Steady + watch.proof).String()
	if watch.restarts > 0 {
		what += " (" + text.Count(int(watch.restarts), "restart") + ")"
	}
	return what
}
