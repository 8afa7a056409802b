package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	shortSoak, longSoak = 10 * time.Second, 60 * time.Second
	// workloadGroup has the pods. It is skipped, since moving them would take many minutes and is not what is measured.
	workloadGroup = "apps"
)

// collectionPath matches what is listed or watched, and neither one object nor discovery.
var collectionPath = regexp.MustCompile(`^/(api|apis/[^/]+)/[^/]+(/namespaces/[^/]+)?/[^/]+$`)

// soakCost is what one upgrade of one hop cost its worker.
type soakCost struct {
	peak float64
	// run is all of it, and soak the time from the soak's start to its end.
	run, soak window
}

type window struct {
	from, to      time.Time
	lists, events int
}

func (c *window) contains(t time.Time) bool { return !t.Before(c.from) && !t.After(c.to) }

func (c *window) listRate() float64 { return float64(c.lists) / c.to.Sub(c.from).Seconds() }

// measureHealthWatch upgrades a cluster full of pods by two hops, with a short soak and a long one. An empty cluster
// is the baseline.
func (b *bench) measureHealthWatch(ctx context.Context) ([]row, error) {
	var tenants []*tenant
	for _, name := range []string{"health-empty", "health-full"} {
		t, err := b.newTenant(ctx, name)
		if err != nil {
			return nil, err
		}
		defer t.cleanUp(ctx)
		tenants = append(tenants, t)
	}
	empty, full := tenants[0], tenants[1]
	var idle soakCost
	var workloads *loadedCluster
	group, preparing := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		defer empty.cleanUp(ctx)
		if err = empty.addCluster(preparing, empty.soakCluster(1)); err == nil {
			idle, err = empty.soak(preparing, "1.33", shortSoak)
		}
		return err
	})
	group.Go(func() (err error) {
		if err = full.addCluster(preparing, full.soakCluster((b.pods+podsPerNode-1)/podsPerNode)); err == nil {
			workloads, err = full.createWorkloads(preparing, load{
				workloads: b.pods / podsPerWorkload, replicas: podsPerWorkload, hasStatefulSets: true,
				pinnedTo: workloadGroup,
			})
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	log.Println("The pods are Ready; the upgrades begin")

	scaling, stop := context.WithCancel(ctx)
	defer stop()
	go workloads.keepScaling(scaling)
	short, err := full.soak(ctx, "1.33", shortSoak)
	if err != nil {
		return nil, err
	}
	long, err := full.soak(ctx, finalVersion, longSoak)
	if err != nil {
		return nil, err
	}
	return b.healthRows(idle, short, long), nil
}

func (b *bench) healthRows(idle, short, long soakCost) []row {
	title := fmt.Sprintf("Watching %d pods: ", b.pods)
	peak := max(short.peak, long.peak)
	return []row{
		{
			title + "the worker's added memory", "at most 100 MB",
			fmt.Sprintf("%.0f MB: %.0f MB against %.0f MB on an empty cluster", (peak-idle.peak)/1e6, peak/1e6,
				idle.peak/1e6), peak-idle.peak <= 100e6,
		},
		{
			title + "list requests in the long soak", "at most one a second",
			fmt.Sprintf("%.2f a second: %d in %s", long.soak.listRate(), long.soak.lists,
				seconds(long.soak.to.Sub(long.soak.from))), long.soak.listRate() <= 1,
		},
		{
			measure:  title + "list requests in that whole run, with its preflights",
			measured: fmt.Sprintf("%d in %s", long.run.lists, seconds(long.run.to.Sub(long.run.from))),
		},
		{
			title + "history events in a soak", "no more in a longer one",
			fmt.Sprintf("%d in %s, %d in %s (the whole runs: %d and %d)",
				short.soak.events, b.scaled(shortSoak), long.soak.events, b.scaled(longSoak), short.run.events,
				long.run.events),
			long.soak.events <= short.soak.events,
		},
	}
}

// soakCluster returns a cluster with the sandbox's own short operations, so that a run is mostly gates and its soak.
func (t *tenant) soakCluster(nodes int) scenario.Cluster {
	return scenario.Cluster{
		Name: t.name, Region: homeRegion, Version: "1.32", Addons: []scenario.Addon{{Name: "kube-proxy"}},
		NodeGroups: []scenario.NodeGroup{{Name: workloadGroup, Size: nodes}, {Name: "web", Size: 1}},
		Behavior:   scenario.Behavior{DrainTimeout: &scenario.Duration{Duration: 2 * time.Minute}},
	}
}

// soak upgrades by one hop with a new worker, whose peak memory is then this run's.
func (t *tenant) soak(ctx context.Context, version string, soak time.Duration) (cost soakCost, err error) {
	if err := t.startWorker(ctx); err != nil {
		return cost, err
	}
	defer t.worker.Kill()
	input := t.upgradeInput(t.soakCluster(0), version)
	input.Soak = api.Duration(t.scaled(soak))
	input.NodeGroups = map[string]api.NodeGroupChoice{workloadGroup: {Skip: true}}
	cost.run.from = time.Now()
	run, err := t.startRun(ctx, input)
	if err != nil {
		return cost, err
	}
	var result api.Result
	if err := run.Get(ctx, &result); err != nil {
		return cost, err
	}
	cost.run.to = time.Now()
	// The skipped group's nodes need attention.
	i := slices.IndexFunc(result.Steps, func(s *api.Step) bool {
		return strings.HasPrefix(s.Title, "Soak") && s.State == api.StepDone
	})
	if result.Outcome != api.OutcomeNeedsAttention || i < 0 {
		return cost, fmt.Errorf("%s did not soak and finish; it ended as %s: %s", t.name, result.Outcome,
			result.Message)
	}
	cost.soak.from = result.Steps[i].StartedAt
	cost.soak.to = result.Steps[i].EndedAt
	if cost.peak, err = peakMemory(t.worker.PID()); err != nil {
		return cost, err
	}
	log.Printf("%s reached %s in %s", t.name, version, seconds(cost.run.to.Sub(cost.run.from)))
	return cost, t.count(ctx, run, &cost.run, &cost.soak)
}

// count adds up the requests and the history events of each span. Each page of a list counts, and so does a watch.
func (t *tenant) count(ctx context.Context, run client.WorkflowRun, spans ...*window) error {
	sent, err := t.readJournal(time.Time{})
	if err != nil {
		return err
	}
	for _, request := range sent.requests {
		for _, span := range spans {
			if span.contains(request.Time) && request.Method == http.MethodGet &&
				collectionPath.MatchString(request.Path) {
				span.lists++
			}
		}
	}
	history := t.temporal.GetWorkflowHistory(ctx, run.GetID(), run.GetRunID(), false,
		enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for history.HasNext() {
		event, err := history.Next()
		if err != nil {
			return err
		}
		for _, span := range spans {
			if span.contains(event.GetEventTime().AsTime()) {
				span.events++
			}
		}
	}
	return nil
}
