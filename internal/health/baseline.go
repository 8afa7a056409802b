package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Baseline is each workload's health before the first change.
type Baseline struct {
	Levels         map[string]Level `json:"levels"`
	OperatorOwners []OperatorOwner  `json:"operated,omitempty"`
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
	level.Capped = !level.isFullyReady() && slices.ContainsFunc(w.pods, func(p snapshotPod) bool {
		return p.unschedulable || p.status == failing
	})
	return level
}

func (l Level) isFullyReady() bool { return l.Ready >= l.Wanted }

// minReady returns how many Ready pods keep a workload at its level. Pods that a scale-up has added since may stay
// unscheduled.
func (l Level) minReady(w *Workload) int {
	switch {
	case l.isFullyReady() && (w.perNode || w.hasControllerDown):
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
func (l Level) hasNewFailures(w *Workload) bool {
	if l.isFullyReady() {
		return w.Ready < w.Wanted && w.count(failing) > 0
	}
	return w.Ready < l.minReady(w) && w.count(failing) > l.Failing
}

// IsRegressed reports whether the workload is currently worse than this level.
func (l Level) IsRegressed(w *Workload) bool { return w.Ready < l.minReady(w) || l.hasNewFailures(w) }

// Sampler builds a baseline from several snapshots. A workload gets its best share of Ready pods, so that a rollout
// does not lower it, minus the most pods that were seen failing, so that a flapping pod does not raise it.
type Sampler struct {
	best, worst map[string]Level
	last        Snapshot
}

// NewSampler returns a sampler with no snapshots.
func NewSampler() *Sampler { return &Sampler{best: map[string]Level{}, worst: map[string]Level{}} }

// Add adds a snapshot.
func (s *Sampler) Add(snapshot Snapshot) {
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
		level.Capped = !level.isFullyReady() && levelOf(w).Capped
		b.Levels[name] = level
	}
	b.updateOperatorOwners(s.last, func(OperatorOwner, OperatorOwner) bool { return true })
	return b
}

// Accept returns the baseline with each regressed workload lowered to its current level.
func (b Baseline) Accept(now Baseline) Baseline {
	levels := maps.Clone(now.Levels)
	for name, old := range b.Levels {
		if level, exists := levels[name]; !exists || level.isFullyReady() && !old.isFullyReady() {
			levels[name] = old
		}
	}
	return Baseline{Levels: levels, OperatorOwners: now.OperatorOwners}
}

// updateOperatorOwners copies a snapshot's operator owners into the baseline, if keep accepts them. keep is also given
// the previous record.
func (b *Baseline) updateOperatorOwners(s Snapshot, keep func(now, before OperatorOwner) bool) {
	known := map[string]OperatorOwner{}
	for _, o := range b.OperatorOwners {
		known[workloadName(o.Ref)] = o
	}
	for _, o := range s.operatorOwners {
		if !keep(o, known[workloadName(o.Ref)]) {
			continue
		}
		if o.Replicas != nil {
			o.Pods = min(o.Pods, int(*o.Replicas)) // The rest are being scaled down.
		}
		known[workloadName(o.Ref)] = o
	}
	b.OperatorOwners = slices.SortedFunc(maps.Values(known), func(x, y OperatorOwner) int {
		return strings.Compare(workloadName(x.Ref), workloadName(y.Ref))
	})
}

// describeRegression describes a workload that is below its level, with the causes.
func describeRegression(w *Workload, level Level) string {
	return fmt.Sprintf("%s (%d of %d pods Ready, and had %d of %d): %s", w.Name, w.Ready, w.Wanted, level.Ready,
		level.Wanted, w.Causes())
}
