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

// killPoint is a moment in a run: so long after the nth activity of a name was scheduled, or has completed.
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

// measureResume gives each kill a run and a worker of its own.
func (b *bench) measureResume(ctx context.Context) ([]row, error) {
	if err := b.warmUp(ctx); err != nil {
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
			a, err := b.newTenant(ctx, fmt.Sprint("killed-", i))
			if err != nil {
				return err
			}
			defer a.cleanUp(ctx)
			gaps[i], err = a.measureRecovery(ctx, k)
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
		fmt.Sprintf("worst %s of %d kills in a wait, and %s of %d between steps", seconds(waiting), len(killsDuringWaits),
			seconds(between), len(killsBetweenSteps)),
		max(waiting, between) <= 15*time.Second,
	}}, nil
}

// measureRecovery returns the time from the kill to the next worker's first call about the cluster.
func (a *tenant) measureRecovery(ctx context.Context, k killPoint) (time.Duration, error) {
	cluster := a.lightCluster(a.name, homeRegion)
	if err := errors.Join(a.addCluster(ctx, cluster), a.startWorker(ctx)); err != nil {
		return 0, err
	}
	run, err := a.startUpgrade(ctx, cluster)
	if err != nil {
		return 0, err
	}
	if err := a.waitForKillPoint(ctx, run.GetID(), k); err != nil {
		return 0, err
	}
	killed := time.Now()
	a.worker.Kill()
	if err := a.startWorker(ctx); err != nil {
		return 0, err
	}
	if err := waitForDone(ctx, run); err != nil {
		return 0, err
	}
	r, err := a.readJournal(killed)
	if err != nil {
		return 0, err
	}
	// A worker's first call asks who it is. Any before that were on the wire at the kill.
	first := slices.IndexFunc(r.calls, func(c journal.Call) bool { return c.Operation == "GetCallerIdentity" })
	if first < 0 || first+1 == len(r.calls) {
		return 0, fmt.Errorf("%s: the run ended before the kill", a.name)
	}
	return r.calls[first+1].Time.Sub(killed), r.checkStages(cluster.Name, lightClusterStages)
}

// waitForKillPoint follows the history as it is written.
func (a *tenant) waitForKillPoint(ctx context.Context, workflowID string, k killPoint) error {
	var scheduled []*history.HistoryEvent
	for events := a.temporal.GetWorkflowHistory(ctx, workflowID, "", true,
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
