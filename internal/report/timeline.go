package report

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/eksflow/eksflow/workflows"
)

// activityWaits are the activities that spend their time polling. All others count as work.
var activityWaits = map[string]Cause{
	"AwaitUpdate": forEKS, "AwaitIdle": forEKS, "CreateCluster": forEKS, "CreateNodeGroup": forEKS,
	"CreateAddon": forEKS, "CreateFargateProfile": forEKS, "Delete": forEKS,
	"AwaitNodes": forCluster, "AwaitWorkloads": forCluster, "AwaitDrift": forCluster, "RunHealthCheck": forCluster, "Verify": forCluster,
	"AwaitLockRelease": forLock,
}

// timerWaits go by how a timer's summary or a step's title begins, since names of the user's come later.
var timerWaits = []struct {
	words *regexp.Regexp
	cause Cause
}{
	{regexp.MustCompile(`^(Get approval|Wait for approval|Blocked\b|Paused\b)`), forPerson},
	{regexp.MustCompile(`^(Soak|Stage \S+: soak)\b`), forSoak},
	{regexp.MustCompile(`^Wait for .*\bwindow\b`), forWindow},
}

func causeOf(words string) Cause {
	for _, wait := range timerWaits {
		if wait.words.MatchString(words) {
			return wait.cause
		}
	}
	return ""
}

func (s *span) cause() Cause {
	if s.activity != "" {
		return activityWaits[s.activity]
	}
	return causeOf(s.summary)
}

// timelineOf lays the history's waits over the run's steps. What has not ended lasts until end.
func timelineOf(run *Run, spans []*span, end time.Time) (entries []Entry) {
	if len(run.Steps) == 0 && run.Goal == "" {
		return bareTimeline(spans, end, run.ClosedAt.IsZero())
	}
	for _, step := range run.Steps {
		if step.StartedAt.IsZero() {
			continue
		}
		entry := Entry{
			Title: step.Title, State: step.State, Start: step.StartedAt.UTC(), End: cmp.Or(step.EndedAt, end).UTC(),
			WaitingFor: step.WaitingFor, Error: step.LastError, UpdateIDs: step.UpdateIDs,
		}
		if entry.Waits = waitsIn(entry, spans); len(entry.Waits) == 0 && causeOf(entry.Title) != "" {
			entry.Waits = []Wait{{causeOf(entry.Title), entry.Start, entry.End}}
		}
		entries = append(entries, entry)
	}
	for _, cluster := range clustersOf(run.Stages) {
		if !cluster.StartedAt.IsZero() {
			entries = append(entries, clusterEntry(cluster, end))
		}
	}
	slices.SortStableFunc(entries, func(x, y Entry) int { return x.Start.Compare(y.Start) })
	return entries
}

func waitsIn(entry Entry, spans []*span) (waits []Wait) {
	for _, s := range spans {
		// Steps can run side by side, so an activity must also bear this one's title.
		if s.start.Before(entry.Start) || !s.start.Before(entry.End) || s.activity != "" && s.step != entry.Title {
			continue
		}
		wait := Wait{s.cause(), s.start, s.end}
		if wait.End.IsZero() || wait.End.After(entry.End) {
			wait.End = entry.End
		}
		if wait.For != "" {
			waits = append(waits, wait)
		}
	}
	return waits
}

func clusterEntry(cluster stagedCluster, end time.Time) Entry {
	entry := Entry{
		Title: "Upgrade " + cluster.Name + " in " + cluster.Region, State: workflows.StepDone,
		Start: cluster.StartedAt.UTC(), End: cmp.Or(cluster.EndedAt, end).UTC(),
	}
	switch cluster.State {
	case workflows.ClusterUpgrading:
		entry.State = workflows.StepRunning
	case workflows.ClusterFailed, workflows.ClusterBlocked:
		entry.State = workflows.StepFailed
	case workflows.ClusterStopped, workflows.ClusterSkipped:
		entry.State = workflows.StepStopped
	}
	return entry
}

// bareTimeline is for a run that gave no account of its steps.
func bareTimeline(spans []*span, end time.Time, open bool) (entries []Entry) {
	for i, s := range spans {
		entry := Entry{Title: cmp.Or(s.summary, s.activity, "Timer"), State: s.state, Start: s.start, End: cmp.Or(s.end, end)}
		switch {
		case s.state != "":
		case s.activity == "" && i+1 < len(spans): // A timer that bounded a wait is left running when the wait ends.
			entry.State, entry.End = workflows.StepDone, spans[i+1].start
		case open:
			entry.State = workflows.StepRunning
		default:
			entry.State = workflows.StepStopped
		}
		if cause := s.cause(); cause != "" {
			entry.Waits = []Wait{{cause, entry.Start, entry.End}}
		}
		if s.updateID != "" {
			entry.UpdateIDs = []string{s.updateID}
		}
		entries = append(entries, entry)
	}
	return entries
}

// causes are in the order in which they claim a moment that several share.
var causes = []struct {
	Cause
	label string
}{
	{forEKS, "Waiting for EKS"}, {forCluster, "Waiting for nodes or health"}, {forPerson, "Waiting for a person"},
	{forSoak, "Soak"}, {forWindow, "Waiting for a window"}, {forLock, "Waiting for another run"}, {work, "Work"},
}

// timeSpent shares out the time between start and end, counting each moment once.
func timeSpent(entries []Entry, start, end time.Time) map[Cause]time.Duration {
	type edge struct {
		at    time.Time
		cause Cause
		by    int
	}
	edges := []edge{{start, work, 1}, {end, work, -1}}
	for _, entry := range entries {
		for _, wait := range entry.Waits {
			edges = append(edges, edge{wait.Start, wait.For, 1}, edge{wait.End, wait.For, -1})
		}
	}
	slices.SortStableFunc(edges, func(x, y edge) int { return x.at.Compare(y.at) })
	spent, going := map[Cause]time.Duration{}, map[Cause]int{}
	for i, e := range edges[:len(edges)-1] {
		going[e.cause] += e.by
		for _, c := range causes {
			if going[c.Cause] > 0 {
				spent[c.Cause] += edges[i+1].at.Sub(e.at)
				break
			}
		}
	}
	return spent
}
