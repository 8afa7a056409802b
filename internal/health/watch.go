package health

import (
	"slices"
	"time"
)

// Watch finds the workloads that stay below their level for longer than a limit.
type Watch struct {
	Rules
	// Limit is how long a workload may take to recover.
	Limit      time.Duration
	recoveries map[string]*recovery
}

// Observe adds a snapshot, and describes the workloads that have been below their level for longer than the limit.
func (w *Watch) Observe(s Snapshot) (regressed []string) {
	unfinished := map[string]*recovery{}
	w.forEachChecked(s, func(workload *Workload, level Level) {
		r := w.recoveries[workload.Name]
		if r == nil && !level.IsRegressed(workload) {
			return
		}
		if r == nil {
			r = &recovery{began: s.At}
		}
		r.update(workload, level, s.At)
		if !r.isSteady(s.At, w.Steady) {
			unfinished[workload.Name] = r
		}
		if r.reachedAt.IsZero() && s.At.Sub(r.began) > w.Limit {
			regressed = append(regressed, describeRegression(workload, level))
		}
	})
	w.recoveries = unfinished
	slices.Sort(regressed)
	return regressed
}
