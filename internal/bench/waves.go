package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
)

//go:embed self_managed.tf
var selfManagedConfiguration []byte

const (
	// The durations of the waves are a quarter of those on EKS. At a tenth, a wave's pods would take the two cores
	// longer to move than to start.
	wavesDivisor = 4
	// minHealthyPercent is terraform-aws-eks's default for an instance refresh.
	minHealthyPercent = 66
	// wavesStagger keeps the tools from all starting at once.
	wavesStagger = 10 * time.Second
)

// measureWaves replaces a large self-managed group and a small one in waves, and a large one by an instance refresh.
func (b *bench) measureWaves(ctx context.Context) ([]row, error) {
	times := b.nodeTimesAt(wavesDivisor)
	tofu := &replacer{times: times, size: b.nodes, configuration: selfManagedConfiguration}
	small, large := &replacer{times: times, size: b.nodes / 8}, &replacer{times: times, size: b.nodes}
	err := b.raceReplacers(ctx, wavesStagger, []string{"refresh", "waves-small", "waves-large"}, tofu, small, large)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(tofu.checkRefresh(), small.checkWaves(), large.checkWaves()); err != nil {
		return nil, err
	}

	floor, smallFloor := large.waveFloor(), small.waveFloor()
	refreshFloor := times.refreshFloor(tofu.size, minHealthyPercent)
	return []row{
		{
			fmt.Sprintf("%d self-managed nodes at %s, with budgets", large.size, surge),
			fmt.Sprintf("at most 1.10 × floor, and 1.5 × the time for %d nodes", small.size),
			fmt.Sprintf("%s: %.3f × floor, %.2f × %d nodes", seconds(large.wall), ratio(large.wall, floor),
				ratio(large.wall, small.wall), small.size),
			ratio(large.wall, floor) <= 1.10 && ratio(large.wall, small.wall) <= 1.5,
		},
		{
			measure:  fmt.Sprintf("&emsp;%d nodes", small.size),
			measured: fmt.Sprintf("%s: %.3f × floor", seconds(small.wall), ratio(small.wall, smallFloor)),
		},
		{
			measure: "&emsp;Floors, with " + times.String(),
			measured: fmt.Sprintf("%s for %d nodes, %s for %d, and %s for the instance refresh", seconds(floor),
				large.size, seconds(smallFloor), small.size, seconds(refreshFloor)),
		},
		{
			fmt.Sprintf("The same beside OpenTofu's instance refresh at %d%% healthy", minHealthyPercent),
			"no slower to the last node",
			fmt.Sprintf("%s against %s: %.2f × OpenTofu", seconds(large.toLastNode), seconds(tofu.toLastNode),
				ratio(large.toLastNode, tofu.toLastNode)),
			large.toLastNode <= tofu.toLastNode,
		},
		{
			measure:  "&emsp;Lowest availability",
			measured: fmt.Sprintf("eksflow %s; OpenTofu %s", large.seen.availability(), tofu.seen.availability()),
		},
	}, nil
}

func (r *replacer) waveFloor() time.Duration {
	return r.times.waveFloor(r.seen.batches(waveSizes(r.size, surge.Of(r.size)), allowedEvictions))
}

// checkWaves returns an error unless eksflow evicted every pod, replaced each node once, and began with a canary.
func (r *replacer) checkWaves() error {
	if evictions, pods := r.journal.evictions(), r.cluster.workloads*r.cluster.replicas; evictions < pods {
		return fmt.Errorf("%s evicted %d of %d pods", r.name, evictions, pods)
	}
	return errors.Join(r.journal.checkStages(r.name, nil), r.journal.checkWaves(r.name, r.size, r.times.boot))
}

// checkRefresh returns an error unless one instance refresh replaced each node once.
func (r *replacer) checkRefresh() error {
	operations := r.journal.operations[r.name]
	if len(operations) != 1 || operations[0].Operation != "StartInstanceRefresh" {
		return fmt.Errorf("%s did other work than one instance refresh: %v", r.name, operations)
	}
	return r.journal.checkReplaced(r.name, r.size, "InstanceRefresh")
}

// checkReplaced returns an error unless that many instances were launched, and as many terminated for one cause.
func (r tenantJournal) checkReplaced(cluster string, want int, cause string) error {
	for _, termination := range r.terminations {
		if termination.Cause != cause {
			return fmt.Errorf("%s: %s was terminated by %q, not %q", cluster, termination.Resource, termination.Cause,
				cause)
		}
	}
	if len(r.launches) != want || len(r.terminations) != want {
		return fmt.Errorf("%s launched %d instances and terminated %d, not %d", cluster, len(r.launches),
			len(r.terminations), want)
	}
	return nil
}

// checkWaves is like checkReplaced for instances that a caller terminates. It also requires that the first booted
// alone, and that there were never more extra instances than the wave that drains and the one that boots.
func (r tenantJournal) checkWaves(cluster string, nodes int, boot time.Duration) error {
	if err := r.checkReplaced(cluster, nodes, ""); err != nil {
		return err
	}
	// A launch is journalled after moto has answered, which is a little into the boot.
	if nodes > 1 && r.launches[1].Time.Sub(r.launches[0].Time) < boot/2 {
		return fmt.Errorf("%s launched a second instance before its canary had booted", cluster)
	}
	for i, launch := range r.launches {
		gone, _ := slices.BinarySearchFunc(r.terminations, launch.Time, func(e journal.Event, t time.Time) int {
			return e.Time.Compare(t)
		})
		if extra := i + 1 - gone; extra > 2*surge.Of(nodes) {
			return fmt.Errorf("%s had %d extra instances, at a surge of %d", cluster, extra, surge.Of(nodes))
		}
	}
	return nil
}
