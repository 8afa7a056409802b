package main

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// eksTimes are the durations on EKS.
var eksTimes = (&bench{settings: settings{scale: 1}}).nodeTimesAt(1)

func inRounds(sizes []int, rounds int) (batches []batch) {
	for _, size := range sizes {
		batches = append(batches, batch{size, rounds})
	}
	return batches
}

func TestWavesBeginWithACanary(t *testing.T) {
	require.Equal(t, []int{1, 32, 32, 31}, waveSizes(96, surge.Of(96)))
	require.Equal(t, []int{1, 4, 4, 3}, waveSizes(12, surge.Of(12)))
	require.Equal(t, []int{1}, waveSizes(1, 1))
}

func TestWaveFloor(t *testing.T) {
	waves := inRounds(waveSizes(96, 32), 1)
	require.Equal(t, (30+4*120+20+30)*time.Second, eksTimes.waveFloor(waves), "only the last drain is not hidden")

	waves[1].rounds = 2
	require.Equal(t, (30+4*120+20+30)*time.Second, eksTimes.waveFloor(waves), "a boot hides a second round too")
	waves[3].rounds = 3
	require.Equal(t, (30+4*120+3*20+30)*time.Second, eksTimes.waveFloor(waves))

	tight := inRounds(waveSizes(96, 32), 10)
	require.Equal(t, (30+120+4*(10*20+30))*time.Second, eksTimes.waveFloor(tight), "drains hide the boots")
	require.Equal(t, (30+120+30)*time.Second, eksTimes.waveFloor([]batch{{nodes: 1}}), "an empty node has no drain")
}

func TestRefreshFloor(t *testing.T) {
	require.Equal(t, (2*300+120)*time.Second, eksTimes.refreshFloor(96, 66))
	require.Equal(t, (300+120)*time.Second, eksTimes.refreshFloor(2, 66), "it replaces at least one at a time")
}

func TestManagedFloor(t *testing.T) {
	require.Equal(t, 3*(120+20+60)*time.Second, eksTimes.managedFloor(inRounds(batchSizes(96, 32), 1), 32))

	serial := inRounds(slices.Repeat([]int{1}, 96), 1)
	require.Equal(t, (120+96*(20+60))*time.Second, eksTimes.managedFloor(serial, 6), "the surge hides later boots")
	require.Equal(t, 96*(120+20+60)*time.Second, eksTimes.managedFloor(serial, 1))
}
