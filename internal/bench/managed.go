package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

//go:embed managed.tf
var managedConfiguration []byte

const (
	// The durations of a managed roll are a tenth of those on EKS, since one node at a time takes over two hours there.
	managedDivisor = 10
	// managedStagger lets the race, which runs beside this part, get under way before the parallel rolls begin.
	managedStagger = 45 * time.Second
)

// measureManaged rolls three managed groups: by eksflow with a surge, by OpenTofu on EKS's default, and by OpenTofu on
// a group that is set to the same number of nodes as the surge.
func (b *bench) measureManaged(ctx context.Context) ([]row, error) {
	times, atOnce := b.nodeTimesAt(managedDivisor), surge.Of(b.nodes)
	group := func(configuration []byte, maxUnavailable int) *replacer {
		return &replacer{
			times: times, size: b.nodes, configuration: configuration,
			updateConfig: &scenario.UpdateConfig{MaxUnavailable: maxUnavailable},
		}
	}
	serial, own, parallel := group(managedConfiguration, 1), group(nil, 1), group(managedConfiguration, atOnce)
	err := b.raceReplacers(ctx, managedStagger, []string{"managed-serial", "managed-surge", "managed-parallel"},
		serial, own, parallel)
	if err != nil {
		return nil, err
	}
	roll, configure := "UpdateNodegroupVersion "+finalVersion, "UpdateNodegroupConfig"
	if err := errors.Join(serial.journal.checkStages(serial.name, []string{roll}),
		parallel.journal.checkStages(parallel.name, []string{roll}),
		own.journal.checkStages(own.name, []string{configure, roll, configure})); err != nil {
		return nil, err
	}

	const target = "at most 0.25 × OpenTofu leaving that default"
	compare := func(measure string, own, serial time.Duration) row {
		return row{
			measure, target,
			fmt.Sprintf("%s against %s: %.3f × OpenTofu", seconds(own), seconds(serial), ratio(own, serial)),
			ratio(own, serial) <= 0.25,
		}
	}
	return []row{
		compare(fmt.Sprintf("%d managed nodes on EKS's default setting, with `--max-surge %s`: to the last node",
			own.size, surge), own.toLastNode, serial.toLastNode),
		compare("&emsp;To the command's end, if EKS scales down as slowly as it drains", own.wall, serial.wall),
		{
			measure: fmt.Sprint("&emsp;OpenTofu set to ", surge),
			measured: fmt.Sprintf("%s to the last node, %s to the end", seconds(parallel.toLastNode),
				seconds(parallel.wall)),
		},
		{
			measure: "&emsp;Floors, with " + times.String(),
			measured: fmt.Sprintf("eksflow %s; OpenTofu on the default %s; OpenTofu at %s %s",
				own.managedFloors(atOnce), serial.managedFloors(1), surge, parallel.managedFloors(atOnce)),
		},
		{
			measure: "&emsp;Lowest availability",
			measured: fmt.Sprintf("eksflow %s; OpenTofu on the default %s; OpenTofu at %s %s", own.seen.availability(),
				serial.seen.availability(), surge, parallel.seen.availability()),
		},
	}, nil
}

// managedFloors describes the floors to the last node and to the end, for a roll of that many nodes at once.
func (r *replacer) managedFloors(atOnce int) string {
	extra := max(2*len(allZones), atOnce)
	last := r.times.managedFloor(r.seen.batches(batchSizes(r.size, atOnce), allowedEvictions), extra)
	after := time.Duration(extra) * r.times.scaleDownStep()
	if r.configuration == nil {
		// eksflow first takes its baseline and sets updateConfig, and in the end restores that.
		last += r.times.steady + r.times.configUpdate
		after += r.times.configUpdate
	}
	return seconds(last) + " and " + seconds(last+after)
}
