package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

var regions = []string{homeRegion, "eu-west-1"}

// maxCallsPerMinute is a minute's calls, plus the rate limiter's one-second burst, plus one more second for calls that
// arrive late.
const maxCallsPerMinute = aws.DefaultRate * (60 + 2)

// scaleGroup is many light clusters that one worker upgrades at once.
type scaleGroup struct {
	*tenant
	members []scenario.Cluster

	journal tenantJournal
	memory  float64
	cpu     time.Duration
}

// measureScale upgrades a large group and a small one at the same time. Each has its own worker, and so its own rate
// limiter.
func (b *bench) measureScale(ctx context.Context) ([]row, error) {
	if err := b.warmUp(ctx, "scale"); err != nil {
		return nil, err
	}
	many, few := &scaleGroup{}, &scaleGroup{}
	for c, size := range map[*scaleGroup]int{many: b.clusters, few: b.clusters / 10} {
		t, err := b.newTenant(ctx, fmt.Sprint("scale-", size))
		if err != nil {
			return nil, err
		}
		defer t.cleanUp(ctx)
		c.tenant = t
		if err := c.createClusters(ctx, size); err != nil {
			return nil, err
		}
	}
	log.Println("The clusters are up; the upgrades begin")
	group, both := errgroup.WithContext(ctx)
	group.Go(func() error { return many.upgrade(both) })
	group.Go(func() error { return few.upgrade(both) })
	if err := group.Wait(); err != nil {
		return nil, err
	}

	title := fmt.Sprintf("%d clusters at once: ", len(many.members))
	against := fmt.Sprintf("no more than with %d", len(few.members))
	rates, within := many.rates()
	return []row{
		{
			measure: title + "wall time",
			measured: fmt.Sprintf("%s (%s with %d)", seconds(many.journal.span()), seconds(few.journal.span()),
				len(few.members)),
		},
		{
			title + "the worker's peak memory", "at most 500 MB",
			fmt.Sprintf("%.0f MB (%.0f MB with %d)", many.memory/1e6, few.memory/1e6, len(few.members)),
			many.memory <= 500e6,
		},
		{
			title + "AWS calls a second", fmt.Sprintf("%d a region, after a burst of %[1]d", aws.DefaultRate),
			rates, within,
		},
		{
			title + "AWS calls for each", against,
			fmt.Sprintf("%.1f against %.1f", many.callsPerCluster(), few.callsPerCluster()),
			many.callsPerCluster() <= few.callsPerCluster(),
		},
		{
			title + "the worker's CPU time for each", against,
			fmt.Sprintf("%d ms against %d ms", many.cpuPerCluster().Milliseconds(), few.cpuPerCluster().Milliseconds()),
			many.cpuPerCluster() <= few.cpuPerCluster(),
		},
	}, nil
}

func (c *scaleGroup) createClusters(ctx context.Context, size int) error {
	for i := range size {
		cluster := c.lightCluster(fmt.Sprint(c.name, "-", i), regions[i%len(regions)])
		if err := c.addCluster(ctx, cluster); err != nil {
			return err
		}
		c.members = append(c.members, cluster)
	}
	return c.startWorker(ctx)
}

func (c *scaleGroup) upgrade(ctx context.Context) (err error) {
	began, runs := time.Now(), make([]client.WorkflowRun, len(c.members))
	for i, cluster := range c.members {
		if runs[i], err = c.startUpgrade(ctx, cluster); err != nil {
			return err
		}
	}
	for _, run := range runs {
		if err := waitForDone(ctx, run); err != nil {
			return err
		}
	}
	if c.memory, err = peakMemory(c.worker.PID()); err != nil {
		return err
	}
	c.worker.Kill()
	c.cpu = c.worker.State().UserTime() + c.worker.State().SystemTime()
	if c.journal, err = c.readJournal(began); err != nil {
		return err
	}
	for _, cluster := range c.members {
		err = errors.Join(err, c.journal.checkStages(cluster.Name, lightClusterStages))
	}
	log.Printf("%d clusters took %s", len(c.members), seconds(time.Since(began)))
	return err
}

func (c *scaleGroup) callsPerCluster() float64 {
	return float64(len(c.journal.calls)) / float64(len(c.members))
}

func (c *scaleGroup) cpuPerCluster() time.Duration { return c.cpu / time.Duration(len(c.members)) }

func (c *scaleGroup) rates() (described string, within bool) {
	var lines []string
	within = true
	for _, region := range regions {
		calls := slices.DeleteFunc(slices.Clone(c.journal.calls), func(call journal.Call) bool {
			return call.Region != region
		})
		minute := maxCallsIn(calls, time.Minute)
		lines = append(lines, fmt.Sprintf("%s: mean %.1f, busiest minute %.1f, busiest second %d",
			region, float64(len(calls))/tenantJournal{calls: calls}.span().Seconds(), float64(minute)/60,
			maxCallsIn(calls, time.Second)))
		within = within && minute <= maxCallsPerMinute
	}
	return strings.Join(lines, "; "), within
}
