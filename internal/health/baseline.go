package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Baseline is each workload's health before the first change.
type Baseline struct {
	Levels   map[string]Level `json:"levels"`
	Operated []Operated       `json:"operated,omitempty"`
}

// Level is one workload's share of Ready pods.
type Level struct {
	Ready   int `json:"ready"`
	Wanted  int `json:"wanted"`
	Failing int `json:"failing,omitempty"`
	// Capped stops the level from being raised. Its pods were unschedulable or kept failing, which a spare node or a
	// fresh pod can hide for a while.
	Capped bool `json:"capped,omitempty"`
}

func levelOf(w *Workload) Level {
	level := Level{Ready: w.Ready, Wanted: w.Wanted, Failing: min(w.count(failing), w.Wanted-w.Ready)}
	level.Capped = !level.whole() && slices.ContainsFunc(w.pods, func(p member) bool { return p.unschedulable || p.state == failing })
	return level
}

func (l Level) whole() bool { return l.Ready >= l.Wanted }

// minReady returns how many Ready pods keep a workload at its level. Pods that a scale-up has added since may stay
// unscheduled.
func (l Level) need(w *Workload) int {
	switch {
	case l.whole() && (w.perNode || w.partDown):
		return w.Wanted
	case l.Ready == 0, w.Wanted == 0:
		return 0
	case w.perNode: // The nodes on which it failed may be the ones that are left.
		return max(min(l.Ready*w.Wanted/l.Wanted, w.Wanted-(l.Wanted-l.Ready)), 1)
	}
	return max(min(l.Ready, l.Ready*w.Wanted/l.Wanted), 1)
}

// hasNewFailures reports whether the workload is short of Ready pods because more of them fail than at the baseline.
// Scaling does not excuse that.
func (l Level) fails(w *Workload) bool {
	if l.whole() {
		return w.Ready < w.Wanted && w.count(failing) > 0
	}
	return w.Ready < l.need(w) && w.count(failing) > l.Failing
}

// Below reports whether the workload is currently worse than this level.
func (l Level) Below(w *Workload) bool { return w.Ready < l.need(w) || l.fails(w) }

// Sampler builds a baseline from several snapshots. A workload gets its best share of Ready pods, so that a rollout
// does not lower it, minus the most pods that were seen failing, so that a flapping pod does not raise it.
type Sampler struct {
	best, worst map[string]Level
	last        Snapshot
}

// NewSampler returns a sampler with no snapshots.
func NewSampler() *Sampler { return &Sampler{best: map[string]Level{}, worst: map[string]Level{}} }

// See adds a snapshot.
func (s *Sampler) See(snapshot Snapshot) {
	s.last = snapshot
	for name, w := range snapshot.Workloads {
		level := levelOf(w)
		if best, seen := s.best[name]; !seen || level.Ready*best.Wanted >= best.Ready*level.Wanted {
			s.best[name] = level
		}
		if level.Failing > s.worst[name].Failing {
			s.worst[name] = level
		}
	}
}

// Baseline returns the levels of the workloads in the last snapshot.
func (s *Sampler) Baseline() Baseline {
	b := Baseline{Levels: map[string]Level{}}
	for name, w := range s.last.Workloads {
		level := s.best[name]
		level.Failing = min(s.worst[name].Failing, level.Wanted)
		level.Ready = min(level.Ready, level.Wanted-level.Failing)
		level.Capped = !level.whole() && levelOf(w).Capped
		b.Levels[name] = level
	}
	b.noteOperated(s.last, func(Operated, Operated) bool { return true })
	return b
}

// Accept returns the baseline with each regressed workload lowered to its current level.
func (b Baseline) Accept(now Baseline) Baseline {
	levels := maps.Clone(now.Levels)
	for name, old := range b.Levels {
		if level, exists := levels[name]; !exists || level.whole() && !old.whole() {
			levels[name] = old
		}
	}
	return Baseline{Levels: levels, Operated: now.Operated}
}

// updateOperatorOwners copies a snapshot's operator owners into the baseline, if keep accepts them. keep is also given
// the previous record.
func (b *Baseline) noteOperated(s Snapshot, keep func(now, before Operated) bool) {
	known := map[string]Operated{}
	for _, o := range b.Operated {
		known[NameOf(o.Ref)] = o
	}
	for _, o := range s.operated {
		if !keep(o, known[NameOf(o.Ref)]) {
			continue
		}
		if o.Replicas != nil {
			o.Pods = min(o.Pods, int(*o.Replicas)) // The rest are being scaled down.
		}
		known[NameOf(o.Ref)] = o
	}
	b.Operated = slices.SortedFunc(maps.Values(known), func(x, y Operated) int { return strings.Compare(NameOf(x.Ref), NameOf(y.Ref)) })
}

// describeRegression describes a workload that is below its level, with the causes.
func Shortfall(w *Workload, level Level) string {
	return fmt.Sprintf("%s (%d of %d pods Ready, and had %d of %d): %s", w.Name, w.Ready, w.Wanted, level.Ready, level.Wanted, w.Causes())
}
