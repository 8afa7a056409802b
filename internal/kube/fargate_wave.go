package kube

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// podsToEvict returns the old pods, with those that are not Ready first.
func (w *workloadRoll) podsToEvict(live []*corev1.Pod, isOld func(*corev1.Pod) bool) []*corev1.Pod {
	var unready, ready []*corev1.Pod
	for _, pod := range live {
		switch {
		case !isOld(pod) || w.cannotMove:
		case isPodReady(pod):
			ready = append(ready, pod)
		default:
			unready = append(unready, pod)
		}
	}
	return append(unready, ready...)
}

// chooseWave starts a wave, once the last one's pods are steady. It leaves a Ready pod if the workload has two.
func (w *workloadRoll) chooseWave(
	candidates, live []*corev1.Pod, wanted int, isOld func(*corev1.Pod) bool,
) []*corev1.Pod {
	size := 1
	if w.mayLoseSeveral(live, isOld) {
		size = max(min(w.options.MaxSurge.Of(wanted), countReady(live)-1, len(candidates)), 1)
	}
	w.wave = sets.New[types.UID]()
	for _, pod := range candidates[:size] {
		w.wave.Insert(pod.UID)
	}
	return candidates[:size]
}

// mayLoseSeveral reports whether a canary has passed: a new pod runs on Fargate, and no new pod is down. It reads that
// from the pods, so it holds across attempts. A StatefulSet never may, since its pods may be a quorum, and by default
// come back one by one.
func (w *workloadRoll) mayLoseSeveral(live []*corev1.Pod, isOld func(*corev1.Pod) bool) bool {
	passed := false
	for _, pod := range live {
		if !isOld(pod) && !isPodReady(pod) {
			return false
		}
		passed = passed || !isOld(pod) && pod.Labels[FargateProfileLabel] != ""
	}
	return passed && !slices.Contains(slices.Collect(maps.Values(w.controllers)), statefulSetKind)
}

// restOfWave returns the wave's pods that a budget or the cluster's limit has held back, less any that are needed to
// leave a Ready pod.
func (w *workloadRoll) restOfWave(candidates, live []*corev1.Pod) (rest []*corev1.Pod) {
	spare := countReady(live) - 1
	for _, pod := range candidates {
		if w.wave.Has(pod.UID) && len(rest) < spare {
			rest = append(rest, pod)
		}
	}
	return rest
}

// noteEviction gives the evicted pod's replacement the whole timeout.
func (w *workloadRoll) noteEviction() { w.waitingSince = time.Time{} }

// countStarting counts the pods that are missing or not Ready yet. Those that the workload lacked at the start do not
// count, or they would hold other workloads up for good.
func (w *workloadRoll) countStarting(live []*corev1.Pod, missing int) int {
	down := missing
	for _, pod := range live {
		if !w.original.Has(pod.UID) && !isPodReady(pod) && podFailure(pod) == "" {
			down++
		}
	}
	return max(down-w.allowedUnready, 0)
}

func countReady(pods []*corev1.Pod) (n int) {
	for _, pod := range pods {
		if isPodReady(pod) {
			n++
		}
	}
	return n
}
