package health

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// recovery tracks one workload until it has reached its level and stayed there.
type trial struct {
	began time.Time
	// reachedAt is when the workload reached its level. It is zero before that, and is reset when a pod fails.
	settledAt time.Time
	// startingPods are the pods that were starting when the workload last had enough Ready and starting pods together.
	// missing is how many of them must still become Ready.
	awaited []types.UID
	owed    int
}

// update advances the recovery with the workload's current state.
func (t *trial) see(w *Workload, level Level, now time.Time) {
	switch {
	case level.fails(w):
		t.settledAt = time.Time{}
		t.awaited = nil
	case t.settledAt.IsZero() && t.settles(w, level.need(w)):
		t.settledAt = now
		t.awaited = nil
	}
}

// trackProgress reports whether the workload has enough Ready pods, or the pods that it was missing have since become
// Ready. A large workload on spot nodes always has some pod starting, and is never fully Ready.
func (t *trial) settles(w *Workload, need int) bool {
	if w.Ready >= need {
		return true
	}
	if w.Ready+w.count(starting) < need {
		return false
	}
	if t.awaited != nil && t.countArrivals(w) {
		return true
	}
	if len(t.awaited) < max(t.owed, 1) {
		t.awaited = nil
		t.owed = need - w.Ready
		for _, p := range w.pods {
			if p.state == starting {
				t.awaited = append(t.awaited, p.uid)
			}
		}
	}
	return false
}

// dropStartedPods stops tracking the pods that are Ready or gone, and reports whether enough have become Ready.
func (t *trial) countArrivals(w *Workload) bool {
	left := []types.UID{}
	for _, uid := range t.awaited {
		switch state, exists := w.stateOf(uid); {
		case exists && state == ready:
			t.owed--
		case exists:
			left = append(left, uid)
		}
	}
	t.awaited = left
	return t.owed <= 0
}

func (t *trial) held(now time.Time, steady time.Duration) bool {
	return !t.settledAt.IsZero() && now.Sub(t.settledAt) >= steady
}
