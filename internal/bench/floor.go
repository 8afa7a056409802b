package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// nodeTimes are the durations of replacing nodes.
type nodeTimes struct {
	// boot runs from a launch to a Ready node, and podStart from a pod's scheduling until it is Ready.
	boot, podStart, podShutdown time.Duration
	steady                      time.Duration
	// terminationDelay and configUpdate are a managed group's, and warmup is an instance refresh's.
	terminationDelay, configUpdate, warmup time.Duration
}

// nodeTimesAt returns a fraction of the durations on EKS. The termination delay is from EKS's guide, and the steady
// time and the warm-up are the tools' defaults. The others are assumed.
func (b *bench) nodeTimesAt(divisor time.Duration) nodeTimes {
	part := func(d time.Duration) time.Duration { return b.scaled(d / divisor) }
	return nodeTimes{
		boot: part(2 * time.Minute), podStart: part(20 * time.Second), podShutdown: part(20 * time.Second),
		steady:           part(time.Duration(spec.DefaultSteady)),
		terminationDelay: part(time.Minute), configUpdate: part(30 * time.Second),
		warmup: part(5 * time.Minute).Round(time.Second),
	}
}

// scaleDownStep returns how long EKS takes to remove one surge node. That is not documented, so it is taken to be a
// drain and the wait after it.
func (t nodeTimes) scaleDownStep() time.Duration { return t.podShutdown + t.terminationDelay }

func (t nodeTimes) behavior() scenario.Behavior {
	lasting := func(d time.Duration) *scenario.Duration { return &scenario.Duration{Duration: d} }
	return scenario.Behavior{
		NodeBoot: lasting(t.boot), PodShutdown: lasting(t.podShutdown), NodeGroup: lasting(t.configUpdate),
		TerminationDelay: lasting(t.terminationDelay), ScaleDownStep: lasting(t.scaleDownStep()),
		// A busy machine must not pass for a disruption budget.
		DrainTimeout: lasting(2 * time.Minute),
		// A /20, since the default's 250 addresses would not hold these clusters.
		FreeAddresses: new(4000),
	}
}

func (t nodeTimes) String() string {
	return fmt.Sprintf("a boot of %s, and pods that start in %s and stop in %s", t.boot, t.podStart, t.podShutdown)
}

// batch is old nodes that are drained together.
type batch struct {
	nodes int
	// rounds is how many times the tightest budget must be used up to move their pods. It is 0 if they have none.
	rounds int
}

// batchSizes splits nodes into batches of one size, and a smaller last one.
func batchSizes(nodes, size int) (sizes []int) {
	for ; nodes > 0; nodes -= size {
		sizes = append(sizes, min(size, nodes))
	}
	return sizes
}

// waveSizes returns the sizes of eksflow's waves, of which the first is the canary.
func waveSizes(nodes, surge int) []int { return slices.Concat([]int{1}, batchSizes(nodes-1, surge)) }

// drainTime returns how long a batch takes if its last evictions are followed by a wait. Each earlier round waits for
// its pods' replacements.
func (t nodeTimes) drainTime(b batch, last time.Duration) time.Duration {
	if b.rounds == 0 {
		return 0
	}
	return time.Duration(b.rounds-1)*t.podStart + last
}

// waveFloor returns the least time in which eksflow's waves can replace a group. The health baseline takes one steady
// time. Then each wave boots once the one before it has, and drains once that one is gone.
func (t nodeTimes) waveFloor(waves []batch) time.Duration {
	var ready, end time.Duration
	for _, wave := range waves {
		ready += t.boot
		end = max(ready, end) + t.drainTime(wave, max(t.podStart, t.podShutdown)) + t.steady
	}
	return t.steady + end
}

// refreshFloor returns the least time from an instance refresh's start until its last node is Ready. Each batch but
// the last must warm up.
func (t nodeTimes) refreshFloor(nodes, minHealthyPercent int) time.Duration {
	size := max(1, nodes-(nodes*minHealthyPercent+99)/100)
	return time.Duration(len(batchSizes(nodes, size))-1)*t.warmup + t.boot
}

// managedFloor returns the least time from a managed roll's start until its last old node is gone. The surge boots
// first, and each further node when an old one is terminated. A batch waits for its own replacements.
func (t nodeTimes) managedFloor(batches []batch, surge int) (end time.Duration) {
	ready, replaced := slices.Repeat([]time.Duration{t.boot}, surge), 0
	for _, b := range batches {
		replaced += b.nodes
		end = max(end, ready[replaced-1]) + t.drainTime(b, t.podShutdown) + t.terminationDelay
		ready = append(ready, slices.Repeat([]time.Duration{end + t.boot}, b.nodes)...)
	}
	return end
}
