package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"golang.org/x/sync/errgroup"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
)

// killPoint is a moment in a run: a delay after the nth activity of a name was scheduled, or completed.
type killPoint struct {
	activity  string
	nth       int
	completed bool
	delay     time.Duration
}

// The delays differ in their fractions, so that the kills fall at different times after a heartbeat.
var (
	killsDuringWaits = []killPoint{
		{activity: "AwaitUpdate", nth: 1, delay: 2100 * time.Millisecond},
		{activity: "AwaitUpdate", nth: 1, delay: 5600 * time.Millisecond},
		{activity: "AwaitUpdate", nth: 2, delay: 1050 * time.Millisecond},
		{activity: "AwaitUpdate", nth: 3, delay: 4300 * time.Millisecond},
	}
	killsBetweenSteps = []killPoint{
		{activity: "PlanUpgrade", nth: 2, completed: true},
		{activity: "StartControlPlaneUpgrade", nth: 1},
		{activity: "AwaitUpdate", nth: 1, completed: true},
		{activity: "StartAddonUpdate", nth: 1, completed: true},
		{activity: "StartNodeGroupRoll", nth: 1},
		{activity: "AwaitUpdate", nth: 3, completed: true},
	}
)

// measureResume measures how soon work resumes after a worker is killed. Each kill has its own run and worker.
func (b *bench) measureResume(ctx context.Context) ([]row, error) {
	if err := b.warmUp(ctx, "resume"); err != nil {
		return nil, err
	}
	kills := slices.Concat(killsDuringWaits, killsBetweenSteps)
	gaps := make([]time.Duration, len(kills))
	group, ctx := errgroup.WithContext(ctx)
	for i, k := range kills {
		group.Go(func() error {
			// Apart, so that the new workers do not all start at once.
			if err := sleep(ctx, time.Duration(i)*time.Second); err != nil {
				return err
			}
			t, err := b.newTenant(ctx, fmt.Sprint("killed-", i))
			if err != nil {
				return err
			}
			defer t.cleanUp(ctx)
			gaps[i], err = t.measureRecovery(ctx, k)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	log.Println("Work resumed after", gaps)
	waiting := slices.Max(gaps[:len(killsDuringWaits)])
	between := slices.Max(gaps[len(killsDuringWaits):])
	return []row{{
		"Work resumes after SIGKILL of the worker", "at most 15 s",
		fmt.Sprintf("worst %s of %d kills in a wait, and %s of %d between steps", seconds(waiting),
			len(killsDuringWaits),
			seconds(between), len(killsBetweenSteps)),
		max(waiting, between) <= 15*time.Second,
	}}, nil
}

// measureRecovery returns the time from the kill to the next worker's first call about the cluster.
func (t *tenant) measureRecovery(ctx context.Context, k killPoint) (time.Duration, error) {
	cluster := t.lightCluster(t.name, homeRegion)
	if err := errors.Join(t.addCluster(ctx, cluster), t.startWorker(ctx)); err != nil {
		return 0, err
	}
	run, err := t.startUpgrade(ctx, cluster)
	if err != nil {
		return 0, err
	}
	if err := t.waitForKillPoint(ctx, run.GetID(), k); err != nil {
		return 0, err
	}
	killed := time.Now()
	t.worker.Kill()
	if err := t.startWorker(ctx); err != nil {
		return 0, err
	}
	if err := waitForDone(ctx, run); err != nil {
		return 0, err
	}
	r, err := t.readJournal(killed)
	if err != nil {
		return 0, err
	}
	// A worker's first call asks who it is. Any before that were on the wire at the kill.
	first := slices.IndexFunc(r.calls, func(c journal.Call) bool { return c.Operation == "GetCallerIdentity" })
	if first < 0 || first+1 == len(r.calls) {
		return 0, fmt.Errorf("%s: the run ended before the kill", t.name)
	}
	return r.calls[first+1].Time.Sub(killed), r.checkStages(cluster.Name, lightClusterStages)
}

// waitForKillPoint follows the history as it is written, and returns at the kill point.
func (t *tenant) waitForKillPoint(ctx context.Context, workflowID string, k killPoint) error {
	var scheduled []*history.HistoryEvent
	for events := t.temporal.GetWorkflowHistory(ctx, workflowID, "", true,
		enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if err != nil {
			return err
		}
		if event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName() == k.activity {
			scheduled = append(scheduled, event)
		}
		if len(scheduled) < k.nth {
			continue
		}
		if !k.completed ||
			event.GetActivityTaskCompletedEventAttributes().GetScheduledEventId() == scheduled[k.nth-1].GetEventId() {
			return sleep(ctx, k.delay)
		}
	}
	return fmt.Errorf("%s ended before %s number %d", workflowID, k.activity, k.nth)
}
