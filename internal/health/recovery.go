package health

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// recovery tracks one workload until it has reached its level and stayed there.
type recovery struct {
	began time.Time
	// reachedAt is when the workload reached its level. It is zero before that, and is reset when a pod fails.
	reachedAt time.Time
	// startingPods are the pods that were starting when the workload last had enough Ready and starting pods together.
	// missing is how many of them must still become Ready.
	startingPods []types.UID
	missing      int
}

// update advances the recovery with the workload's current state.
func (r *recovery) update(w *Workload, level Level, now time.Time) {
	switch {
	case level.hasNewFailures(w):
		r.reachedAt = time.Time{}
		r.startingPods = nil
	case r.reachedAt.IsZero() && r.trackProgress(w, level.minReady(w)):
		r.reachedAt = now
		r.startingPods = nil
	}
}

// trackProgress reports whether the workload has enough Ready pods, or the pods that it was missing have since become
// Ready. A large workload on spot nodes always has some pod starting, and is never fully Ready.
func (r *recovery) trackProgress(w *Workload, need int) bool {
	if w.Ready >= need {
		return true
	}
	if w.Ready+w.count(starting) < need {
		return false
	}
	if r.startingPods != nil && r.dropStartedPods(w) {
		return true
	}
	if len(r.startingPods) < max(r.missing, 1) {
		r.startingPods = nil
		r.missing = need - w.Ready
		for _, p := range w.pods {
			if p.status == starting {
				r.startingPods = append(r.startingPods, p.uid)
			}
		}
	}
	return false
}

// dropStartedPods stops tracking the pods that are Ready or gone, and reports whether enough have become Ready.
func (r *recovery) dropStartedPods(w *Workload) bool {
	stillStarting := []types.UID{}
	for _, uid := range r.startingPods {
		switch state, exists := w.statusOf(uid); {
		case exists && state == ready:
			r.missing--
		case exists:
			stillStarting = append(stillStarting, uid)
		}
	}
	r.startingPods = stillStarting
	return r.missing <= 0
}

func (r *recovery) isSteady(now time.Time, steady time.Duration) bool {
	return !r.reachedAt.IsZero() && now.Sub(r.reachedAt) >= steady
}
