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

// maxCrashPenalty limits the extra time that a pod must stay Ready after a crash.
const maxCrashPenalty = 5 * time.Minute

// workloadRoll decides when one workload's next Fargate pods may be evicted. It makes no requests.
type workloadRoll struct {
	name, namespace string
	options         FargateRollOptions
	controllers     map[string]schema.GroupKind
	// original has the old pods of the first pass, and initiallyUnready those of them that were not Ready.
	original, initiallyUnready sets.Set[types.UID]
	// allowedUnready is how many pods the workload lacked in the first pass. It need not end healthier than that.
	allowedUnready int
	newPods        map[types.UID]*newPodState
	// wave has the old pods that may be down together. Another attempt waits for all new pods, and chooses again.
	wave sets.Set[types.UID]
	// starting is how many pods were on their way to Ready in the last pass.
	starting int
	// waitingSince is when the wait for new pods began, or the last eviction. It is zero while the workload is healthy.
	waitingSince time.Time
	// cannotMove is set once eviction is known not to move the workload's pods.
	cannotMove, finished bool
}

// newPodState tracks a new pod. Its times come from the worker's clock, since a kubelet's may differ.
type newPodState struct {
	restarts   int32
	transition metav1.Time
	readySince time.Time
	// crashPenalty is added to the steady time after a crash, so that a slow crash loop does not count as healthy.
	crashPenalty time.Duration
}

// rollStep is what a workload needs next. It is zero if the workload is finished.
type rollStep struct {
	evict   []*corev1.Pod
	awaited string
	// failing is set if a new pod has crashed or cannot run, and timedOut if the wait has reached its timeout.
	failing, timedOut bool
}

func newWorkloadRoll(name, namespace string, options FargateRollOptions) *workloadRoll {
	return &workloadRoll{
		name: name, namespace: namespace, options: options,
		controllers: map[string]schema.GroupKind{}, newPods: map[types.UID]*newPodState{},
	}
}

// recordControllers records the pods' controllers, so that they are still known when their pods are gone.
func (w *workloadRoll) recordControllers(pods []*corev1.Pod) {
	for _, pod := range pods {
		owner := metav1.GetControllerOfNoCopy(pod)
		w.controllers[owner.Name] = controllerKind(owner)
	}
}

// hasOldReplacement reports whether a pod that was created since the first pass is old too.
func (w *workloadRoll) hasOldReplacement(pods []*corev1.Pod, isOld func(*corev1.Pod) bool) bool {
	return w.original != nil && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return isOld(pod) && !w.original.Has(pod.UID)
	})
}

// nextStep decides the next step, given the workload's pods and how many its controllers want.
func (w *workloadRoll) nextStep(pods []*corev1.Pod, wanted int, isOld func(*corev1.Pod) bool, now time.Time) rollStep {
	live := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	missing := max(wanted-len(live), 0)
	first := w.original == nil
	if first {
		w.recordBaseline(live, missing, isOld)
	}
	w.starting = w.countStarting(live, missing)
	if first && missing > 0 {
		return rollStep{awaited: "the missing pods of " + w.name + ", which may be scaling up"}
	}
	candidates := w.podsToEvict(live, isOld)
	if len(candidates) > 0 && w.initiallyUnready.Has(candidates[0].UID) && !isPodReady(candidates[0]) {
		return rollStep{evict: candidates[:1]} // It serves no traffic, so evicting it costs nothing.
	}
	step := w.checkNewPods(live, missing, now)
	if step.awaited == "" {
		w.waitingSince = time.Time{}
		if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool {
			return pod.DeletionTimestamp != nil && isOld(pod)
		}); i >= 0 {
			step.awaited = "pod " + podName(pods[i]) + " to terminate"
		}
	}
	switch {
	case step.failing, step.timedOut:
	case step.awaited != "":
		step.evict = w.restOfWave(candidates, live)
	case len(candidates) == 0:
		w.finished, w.starting = true, 0
	default:
		w.starting = 0 // Whatever is still down, the workload may lack.
		step.evict = w.chooseWave(candidates, live, wanted, isOld)
	}
	return step
}

func (w *workloadRoll) recordBaseline(live []*corev1.Pod, missing int, isOld func(*corev1.Pod) bool) {
	w.original = sets.New[types.UID]()
	w.initiallyUnready = sets.New[types.UID]()
	for _, pod := range live {
		switch {
		case isOld(pod):
			w.original.Insert(pod.UID)
			if !isPodReady(pod) {
				w.initiallyUnready.Insert(pod.UID)
			}
		case pod.Spec.NodeName == "":
			missing++
		}
	}
	w.allowedUnready = w.initiallyUnready.Len()
	if !w.options.IsRetry {
		w.allowedUnready += missing
	}
}

// checkNewPods returns what to wait for. It is zero once every new pod is steady, allowing for as many failed or
// missing pods as the workload lacked at the start.
func (w *workloadRoll) checkNewPods(live []*corev1.Pod, missing int, now time.Time) rollStep {
	w.waitingSince = cmp.Or(w.waitingSince, now)
	waited := now.Sub(w.waitingSince)
	var starting, failed []*corev1.Pod
	var crashPenalty time.Duration
	for _, pod := range live {
		if w.original.Has(pod.UID) {
			continue
		}
		w.observeNewPod(pod, now)
		if w.isSteady(pod, now) {
			continue
		}
		crashPenalty = max(crashPenalty, w.newPods[pod.UID].crashPenalty)
		// A pod that only fails its readiness probe looks like one that is starting, so after a while it counts as
		// failed.
		if !isPodReady(pod) && (podFailure(pod) != "" || waited > w.options.Timeout/3) {
			failed = append(failed, pod)
		} else {
			starting = append(starting, pod)
		}
	}
	step := rollStep{timedOut: waited > w.options.Timeout+w.options.Steady+crashPenalty}
	tooFew := len(failed)+missing > w.allowedUnready && !slices.Contains(w.options.Waived, w.name)
	switch {
	case tooFew && len(failed) > 0:
		step.awaited = w.describeWait(failed[0])
		step.failing = true
	case len(starting) > 0:
		step.awaited = w.describeWait(starting[0])
	case tooFew:
		step.awaited = fmt.Sprintf("the controller of %s to create %s", w.name, text.Count(missing, "missing pod"))
	default:
		// Once a workload has improved, it must not get worse again.
		w.allowedUnready = min(w.allowedUnready, len(failed)+missing)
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
	state := w.newPods[pod.UID]
	if state == nil {
		state = &newPodState{restarts: restarts}
		w.newPods[pod.UID] = state
	}
	if restarts != state.restarts {
		// Container times are in whole seconds, so add one.
		state.crashPenalty = min(2*(lastRun+time.Second), maxCrashPenalty)
	}
	switch {
	case !isPodReady(pod):
		state.readySince = time.Time{}
	case state.readySince.IsZero(), restarts != state.restarts, !transition.Equal(&state.transition):
		state.readySince = now
	}
	state.restarts = restarts
	state.transition = transition
}

// isSteady reports whether an observed pod has been Ready, with no restart, for long enough.
func (w *workloadRoll) isSteady(pod *corev1.Pod, now time.Time) bool {
	state := w.newPods[pod.UID]
	return isPodReady(pod) && now.Sub(state.readySince) >= w.options.Steady+state.crashPenalty
}

// describeWait says what a new pod is awaited to do, with its node and the reason.
func (w *workloadRoll) describeWait(pod *corev1.Pod) string {
	what := "the new pod " + podName(pod)
	if pod.Spec.NodeName != "" {
		what += " on node " + pod.Spec.NodeName
	}
	if !isPodReady(pod) {
		return what + " to be Ready (" + cmp.Or(podFailure(pod), string(pod.Status.Phase)) + ")"
	}
	state := w.newPods[pod.UID]
	what += " to stay Ready for " + (w.options.Steady + state.crashPenalty).String()
	if state.restarts > 0 {
		what += " (" + text.Count(int(state.restarts), "restart") + ")"
	}
	return what
}
