package health

import (
	"slices"
	"time"
)

// Watch finds the workloads that stay below their level for longer than a limit.
type Watch struct {
	Rules
	// Limit is how long a workload may take to recover.
	Limit  time.Duration
	trials map[string]*trial
}

// See adds a snapshot, and describes the workloads that have been below their level for longer than the limit.
func (w *Watch) See(s Snapshot) (regressed []string) {
	open := map[string]*trial{}
	w.each(s, func(workload *Workload, level Level) {
		t := w.trials[workload.Name]
		if t == nil && !level.Below(workload) {
			return
		}
		if t == nil {
			t = &trial{began: s.At}
		}
		t.see(workload, level, s.At)
		if !t.held(s.At, w.Steady) {
			open[workload.Name] = t
		}
		if t.settledAt.IsZero() && s.At.Sub(t.began) > w.Limit {
			regressed = append(regressed, Shortfall(workload, level))
		}
	})
	w.trials = open
	slices.Sort(regressed)
	return regressed
}
