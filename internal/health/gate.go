package health

import (
	"maps"
	"slices"
	"time"
)

// Rules are what workloads are held to.
type Rules struct {
	Baseline Baseline
	Steady   time.Duration
	// Excused names workloads that a person has waived.
	Excused []string
}

// each visits the workloads that have a level to keep. One that is new, or has been deleted, has none.
func (r Rules) each(s Snapshot, visit func(*Workload, Level)) {
	for name, w := range s.Workloads {
		if level, known := r.Baseline.Levels[name]; known && !slices.ContainsFunc(r.Excused, w.goesBy) {
			visit(w, level)
		}
	}
}

// Gate passes once every workload has reached its level, has not failed for the steady time, and has reached it again.
// They need not be whole all at once, which on a busy cluster they never are.
type Gate struct {
	Rules
	trials map[string]*trial
	// closing holds the last look, which begins once all have held. It catches a pod that went meanwhile, and stays away.
	closing map[string]*trial
	// failed holds the workloads that have had a failing pod.
	failed map[string]bool
}

// NewGate has seen nothing.
func NewGate(rules Rules) *Gate {
	return &Gate{Rules: rules, trials: map[string]*trial{}, failed: map[string]bool{}}
}

// See returns whether the gate has passed, and if not, which workloads are short. With none, it only waits for time to pass.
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

// Learned returns the baseline after a pass. Workloads that are new, larger or recovered are protected as they are now.
func (g *Gate) Learned(s Snapshot) Baseline {
	b := Baseline{Levels: maps.Clone(g.Baseline.Levels), Operated: g.Baseline.Operated}
	for name, w := range s.Workloads {
		level, old := levelOf(w), b.Levels[name]
		if level.whole() && level.Ready >= old.Ready && !g.failed[name] && !old.Capped {
			b.Levels[name] = level
		}
	}
	b.noteOperated(s, func(now, before Operated) bool { return now.Pods >= now.wanted(before) })
	return b
}
