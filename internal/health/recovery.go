package health

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// trial follows one workload until it is at its level, and has stayed there.
type trial struct {
	began time.Time
	// settledAt is zero until the workload is at its level, and again whenever it fails.
	settledAt time.Time
	// awaited are the pods that were starting when it last had enough, of which owed must still become Ready.
	awaited []types.UID
	owed    int
}

// see moves the trial on.
func (t *trial) see(w *Workload, level Level, now time.Time) {
	switch {
	case level.fails(w):
		t.settledAt, t.awaited = time.Time{}, nil
	case t.settledAt.IsZero() && t.settles(w, level.need(w)):
		t.settledAt, t.awaited = now, nil
	}
}

// settles is true once the workload has the pods that it needs, or once those that it lacked have become Ready.
// A large workload on spot nodes always has some pod starting, and is never seen whole.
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
		t.awaited, t.owed = nil, need-w.Ready
		for _, p := range w.pods {
			if p.state == starting {
				t.awaited = append(t.awaited, p.uid)
			}
		}
	}
	return false
}

// countArrivals drops the awaited pods that are Ready or gone, and is true once enough have been Ready.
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
