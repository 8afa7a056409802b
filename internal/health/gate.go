package health

import (
	"maps"
	"slices"
	"time"
)

// Rules are what workloads are checked against.
type Rules struct {
	Baseline Baseline
	Steady   time.Duration
	// Excused names the workloads that the user has waived.
	Excused []string
}

// forEachChecked visits the workloads that have a baseline level and are not waived. New and deleted workloads are
// skipped.
func (r Rules) each(s Snapshot, visit func(*Workload, Level)) {
	for name, w := range s.Workloads {
		if level, known := r.Baseline.Levels[name]; known && !slices.ContainsFunc(r.Excused, w.goesBy) {
			visit(w, level)
		}
	}
}

// Gate passes once every workload has reached its level, has had no new failure for the steady time, and has then
// reached its level again. They need not all be at their levels at the same moment, which never happens on a busy
// cluster.
type Gate struct {
	Rules
	trials map[string]*trial
	// finalCheck starts once every workload has been steady. It catches a pod that disappeared meanwhile and was not
	// replaced.
	closing map[string]*trial
	// hadFailure has the workloads that have had a failing pod.
	failed map[string]bool
}

// NewGate returns a gate with no snapshots.
func NewGate(rules Rules) *Gate {
	return &Gate{Rules: rules, trials: map[string]*trial{}, failed: map[string]bool{}}
}

// See adds a snapshot, and reports whether the gate has passed. If not, it describes the workloads that are below
// their levels. If there are none, the gate is only waiting for the steady time.
func (g *Gate) See(s Snapshot) (passed bool, short []string) {
	for name, w := range s.Workloads {
		g.failed[name] = g.failed[name] || w.count(failing) > 0
	}
	held, short := g.advance(g.trials, s, g.Steady)
	if !held && g.closing == nil {
		return false, short
	}
	if g.closing == nil {
		g.closing = map[string]*trial{}
	}
	closed, late := g.advance(g.closing, s, 0)
	short = append(short, late...)
	slices.Sort(short)
	return held && closed, slices.Compact(short)
}

func (g *Gate) advance(trials map[string]*trial, s Snapshot, steady time.Duration) (held bool, short []string) {
	held = true
	g.each(s, func(w *Workload, level Level) {
		if trials[w.Name] == nil {
			trials[w.Name] = &trial{}
		}
		t := trials[w.Name]
		t.see(w, level, s.At)
		if t.settledAt.IsZero() {
			short = append(short, Shortfall(w, level))
		}
		held = held && t.held(s.At, steady)
	})
	slices.Sort(short)
	return held, short
}

// Learned returns the baseline to store after the gate passes. Workloads that are new, larger or recovered get their
// current level.
func (g *Gate) Learned(s Snapshot) Baseline {
	b := Baseline{Levels: maps.Clone(g.Baseline.Levels), Operated: g.Baseline.Operated}
	for name, w := range s.Workloads {
		level := levelOf(w)
		old := b.Levels[name]
		if level.whole() && level.Ready >= old.Ready && !g.failed[name] && !old.Capped {
			b.Levels[name] = level
		}
	}
	b.noteOperated(s, func(now, before Operated) bool { return now.Pods >= now.wanted(before) })
	return b
}
