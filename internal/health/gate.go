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
	// Waived names the workloads that the user has waived.
	Waived []string
}

// forEachChecked visits the workloads that have a baseline level and are not waived. New and deleted workloads are
// skipped.
func (r Rules) forEachChecked(s Snapshot, visit func(*Workload, Level)) {
	for name, w := range s.Workloads {
		if level, known := r.Baseline.Levels[name]; known && !slices.ContainsFunc(r.Waived, w.isNamed) {
			visit(w, level)
		}
	}
}

// Gate passes once every workload has reached its level, has had no new failure for the steady time, and has then
// reached its level again. They need not all be at their levels at the same moment, which never happens on a busy
// cluster.
type Gate struct {
	Rules
	recoveries map[string]*recovery
	// finalCheck starts once every workload has been steady. It catches a pod that disappeared meanwhile and was not
	// replaced.
	finalCheck map[string]*recovery
	// hadFailure has the workloads that have had a failing pod.
	hadFailure map[string]bool
}

// NewGate returns a gate with no snapshots.
func NewGate(rules Rules) *Gate {
	return &Gate{Rules: rules, recoveries: map[string]*recovery{}, hadFailure: map[string]bool{}}
}

// Observe adds a snapshot, and reports whether the gate has passed. If not, it describes the workloads that are below
// their levels. If there are none, the gate is only waiting for the steady time.
func (g *Gate) Observe(s Snapshot) (passed bool, regressed []string) {
	for name, w := range s.Workloads {
		g.hadFailure[name] = g.hadFailure[name] || w.count(failing) > 0
	}
	allSteady, regressed := g.advance(g.recoveries, s, g.Steady)
	if !allSteady && g.finalCheck == nil {
		return false, regressed
	}
	if g.finalCheck == nil {
		g.finalCheck = map[string]*recovery{}
	}
	finalPassed, regressedLater := g.advance(g.finalCheck, s, 0)
	regressed = append(regressed, regressedLater...)
	slices.Sort(regressed)
	return allSteady && finalPassed, slices.Compact(regressed)
}

func (g *Gate) advance(
	recoveries map[string]*recovery, s Snapshot, steady time.Duration,
) (allSteady bool, regressed []string) {
	allSteady = true
	g.forEachChecked(s, func(w *Workload, level Level) {
		if recoveries[w.Name] == nil {
			recoveries[w.Name] = &recovery{}
		}
		r := recoveries[w.Name]
		r.update(w, level, s.At)
		if r.reachedAt.IsZero() {
			regressed = append(regressed, describeRegression(w, level))
		}
		allSteady = allSteady && r.isSteady(s.At, steady)
	})
	slices.Sort(regressed)
	return allSteady, regressed
}

// UpdatedBaseline returns the baseline to store after the gate passes. Workloads that are new, larger or recovered get
// their current level.
func (g *Gate) UpdatedBaseline(s Snapshot) Baseline {
	b := Baseline{Levels: maps.Clone(g.Baseline.Levels), OperatorOwners: g.Baseline.OperatorOwners}
	for name, w := range s.Workloads {
		level := levelOf(w)
		old := b.Levels[name]
		if level.isFullyReady() && level.Ready >= old.Ready && !g.hadFailure[name] && !old.Capped {
			b.Levels[name] = level
		}
	}
	b.updateOperatorOwners(s, func(now, before OperatorOwner) bool { return now.Pods >= now.desiredPods(before) })
	return b
}
