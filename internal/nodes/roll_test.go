package nodes_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

func updateTo(version string, surge api.Surge) plan.VersionUpdate {
	return plan.VersionUpdate{
		Resource: api.Resource{Kind: api.ResourceScalingGroup, Name: "own"}, To: version, TemplateVersion: version,
		MaxSurge: surge,
	}
}

var toNewVersion = updateTo("1.34", 0)

func rollContext(t testing.TB) context.Context {
	return awstest.WriteContext(t, guard.Approval{Rules: []api.DeleteRule{guard.ReplacedNodes}})
}

// namesInZones returns nodes for zones such as "aab".
func namesInZones(zones string) (names []string) {
	for i, zone := range zones {
		names = append(names, fmt.Sprintf("%c%d", zone, i+1))
	}
	return names
}

// roller drives a roll as the workflow does. Each activity gets a new attempt, so the roll can continue only from what
// it has saved on the group.
type roller struct {
	*fakeGroup
	update       plan.VersionUpdate
	canaryPassed bool
	// killed says whether the worker dies before the next poll.
	killed func() bool
	// waves has the zones of each wave's nodes, in brackets if it was surplus.
	waves []string
}

func (g *fakeGroup) roller(update plan.VersionUpdate) *roller {
	g.locked(func() { g.version = update.To })
	return &roller{fakeGroup: g, update: update, killed: func() bool { return false }}
}

// until polls, and returns the last error if there is no end to the wait.
func (r *roller) until(poll func() error) (err error) {
	for range 100 {
		err = poll()
		if _, waiting := errors.AsType[*problem.NotYet](err); !waiting {
			break
		}
		r.tick()
	}
	return err
}

func (r *roller) nextWave() (wave *nodes.Wave, err error) {
	start := func() func(context.Context) (*nodes.Wave, error) {
		attempt := r.Attempt()
		if r.quota > 0 {
			attempt.StallTimeout.Limit = 1 // It then waits no time for capacity that stays unfilled.
		}
		return nodes.PollSurge(attempt, r.update, !r.canaryPassed)
	}
	poll := start()
	err = r.until(func() (err error) {
		if r.killed() {
			poll = start()
		}
		wave, err = poll(rollContext(r.t))
		return err
	})
	return wave, err
}

func (r *roller) remove(wave nodes.Wave) {
	ctx := rollContext(r.t)
	_, err := nodes.Drain(ctx, r.Attempt(), wave, false)
	require.NoError(r.t, err)
	r.tick()
	require.NoError(r.t, r.until(func() error { return nodes.Terminate(ctx, r.Attempt(), r.update, wave) }))
	var zones []string
	for _, node := range wave.Nodes {
		zones = append(zones, strings.TrimPrefix(node.Instance, "i-")[:1])
	}
	slices.Sort(zones)
	if wave.Surplus {
		zones = slices.Concat([]string{"["}, zones, []string{"]"})
	}
	r.waves = append(r.waves, strings.Join(zones, ""))
	r.canaryPassed = r.canaryPassed || !wave.Surplus
}

// step replaces one wave, and reports whether there was one.
func (r *roller) step() bool {
	wave, err := r.nextWave()
	require.NoError(r.t, err, "after %v, with %s", r.waves, r.summary())
	if wave != nil {
		r.remove(*wave)
	}
	return wave != nil
}

func (r *roller) finish() string {
	for r.step() {
		require.Less(r.t, len(r.waves), 100)
	}
	return strings.Join(r.waves, " ")
}

func allOn(zones, version string) string {
	sorted := strings.Split(zones, "")
	slices.Sort(sorted)
	return strings.Join(sorted, version+" ") + version
}

func TestWaves(t *testing.T) {
	const twelve = "abcabcabcabc"
	for name, test := range map[string]struct {
		zones   string
		surge   api.Surge
		prepare func(*fakeGroup)
		waves   string
		most    int
	}{
		"a small group goes node by node": {zones: "ab", waves: "a b", most: 4},
		"a canary, then a tenth":          {zones: twelve, waves: "a bc ab ac bc ab c", most: 16},
		"a third at once, over the zones": {
			zones: twelve, surge: api.SurgePercent(33), waves: "a abbc abcc abc", most: 20,
		},
		"all at once still has its canary": {zones: "abc", surge: api.SurgePercent(100), waves: "a bc", most: 6},
		"a quota makes waves smaller": {
			zones: "abcabc", surge: 5, prepare: func(g *fakeGroup) { g.quota = 8 }, waves: "a ab bc c", most: 8,
		},
		"Auto Scaling chooses the zones": {
			zones: "abcabc", surge: 3, prepare: func(g *fakeGroup) { g.choosesZones = true }, waves: "a aabc ab abc",
			most: 11,
		},
		"and its nodes in the wrong zones go too": {
			zones: "c", prepare: func(g *fakeGroup) { g.choosesZones = true }, waves: "aabbc", most: 6,
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newFakeGroup(t, namesInZones(test.zones)...)
			if test.prepare != nil {
				g.locked(func() { test.prepare(g) })
			}
			assert.Equal(t, test.waves, g.roller(updateTo("1.34", test.surge)).finish())
			assert.Equal(t, test.most, g.most)
			g.requireState(groupSettings{maxSize: fmt.Sprint(len(test.zones))}, 0, allOn(test.zones, "1.34"))
		})
	}
}

func TestZoneWithoutCapacityDelaysOnlyItsOwnNodes(t *testing.T) {
	g := newFakeGroup(t, namesInZones("abcabc")...)
	g.locked(func() { g.fullZone = "a" })
	r := g.roller(updateTo("1.34", 3))
	r.step()
	r.step()
	_, err := r.nextWave()
	steptest.RequireWaiting(t, err,
		"capacity for a new node of Auto Scaling group own in a (InsufficientInstanceCapacity)")
	require.Equal(t, "a1.33 a1.33 b1.34 b1.34 c1.34 c1.34", g.summary())

	g.locked(func() { g.fullZone = "" })
	require.Equal(t, "b bcc aa", r.finish())
	g.requireState(groupSettings{maxSize: "6"}, 0, allOn("abcabc", "1.34"))
}

func TestWeightedGroupEndsWithItsOwnCapacity(t *testing.T) {
	g := newFakeGroup(t, namesInZones("aaaabbbb")...)
	g.locked(func() {
		g.weight = 2
		g.instances[0].weight, g.instances[1].weight = 2, 2
		g.desired, g.state.maxSize = 10, "10"
	})
	g.roller(updateTo("1.34", 2)).finish()
	g.requireState(groupSettings{maxSize: "10"}, 0, allOn("aaabb", "1.34"))
}

func TestWhatAnAutoscalerDoesMeanwhileStays(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*fakeGroup)
		want   int
	}{
		"it adds nodes":      {func(g *fakeGroup) { g.desired += 2 }, 8},
		"it removes a spare": {func(g *fakeGroup) { g.remove(len(g.instances) - 1); g.desired-- }, 6},
		"spot takes a node":  {func(g *fakeGroup) { g.remove(1) }, 6},
	} {
		t.Run(name, func(t *testing.T) {
			g := newFakeGroup(t, namesInZones("abcabc")...)
			g.locked(func() { g.state.maxSize = "20" })
			r := g.roller(updateTo("1.34", 2))
			r.step()
			g.locked(func() { test.change(g) })
			r.finish()
			require.Equal(t, test.want, g.desired)
			require.Len(t, g.instances, test.want)
			require.NotContains(t, g.summary(), "1.33")
			require.Empty(t, g.tags)
		})
	}
}

func TestUnusedNodesAreGivenBack(t *testing.T) {
	g := newFakeGroup(t, namesInZones("abcabc")...)
	r := g.roller(updateTo("1.34", 3))
	r.step()
	unused, err := nodes.UnusedNodes(rollContext(t), g.Attempt(), r.update)
	require.NoError(t, err)
	r.remove(*unused)
	g.requireState(groupSettings{maxSize: "6"}, 0, "a1.33 a1.34 b1.33 b1.33 c1.33 c1.33")
}

var rolls = flag.Int("rolls", 30, "random rolls to play")

// TestRandomRollsKeepEveryZoneAtItsSize rolls random groups through kills, and rolls some of them back midway.
func TestRandomRollsKeepEveryZoneAtItsSize(t *testing.T) {
	for seed := range uint64(*rolls) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			zones := strings.Repeat("abc", 4)[:1+random.IntN(12)]
			surge := api.Surge(1 + random.IntN(5))
			g := newFakeGroup(t, namesInZones(zones)...)
			g.locked(func() {
				boots := rand.New(rand.NewPCG(seed, 2))
				g.bootTicks = func() int { return boots.IntN(4) }
				g.choosesZones = random.IntN(3) == 0
				if random.IntN(2) == 0 {
					g.quota = len(zones) + 3 + random.IntN(2)
				}
				g.onTerminate = func(ending *fakeInstance) {
					left := g.capacity(func(i *fakeInstance) bool {
						return i != ending && i.zone() == ending.zone() && i.booting <= 0
					})
					assert.GreaterOrEqual(t, left, strings.Count(zones, ending.zone()), "without %s", ending.name)
				}
			})
			killed := func() bool { return random.IntN(6) == 0 }
			version := "1.34"
			if random.IntN(3) == 0 {
				r := g.roller(updateTo(version, surge))
				r.killed = killed
				for range random.IntN(3) {
					r.step()
				}
				_, err := r.nextWave()
				require.NoError(t, err)
				version = "1.33"
			}
			r := g.roller(updateTo(version, surge))
			r.killed = killed
			r.finish()
			g.requireState(groupSettings{maxSize: fmt.Sprint(len(zones))}, 0, allOn(zones, version))
			require.Equal(t, len(zones), g.desired)
			if g.choosesZones {
				return // Its waves also have the nodes that came in the wrong zones.
			}
			limit := 1
			for _, wave := range slices.DeleteFunc(r.waves, func(wave string) bool { return wave[0] == '[' }) {
				require.LessOrEqual(t, len(wave), limit)
				limit = int(surge)
			}
		})
	}
}

func TestUncordonedNodeStopsItsWholeWave(t *testing.T) {
	g := newFakeGroup(t, "a1", "b2")
	wave := nodes.Wave{Group: "own", Nodes: []nodes.OldNode{{Name: "a1", Instance: "i-a1"}}}
	_, err := nodes.Drain(rollContext(t), g.Attempt(), wave, true)
	require.NoError(t, err)
	wave.Nodes = append(wave.Nodes, nodes.OldNode{Name: "b2", Instance: "i-b2"})
	require.ErrorContains(t, nodes.Terminate(rollContext(t), g.Attempt(), toNewVersion, wave), "b2 was uncordoned")
	g.requireState(groupSettings{maxSize: "2"}, 0, "a1.33 b1.33")
}

func TestInstanceThatHasJoinedSinceItWasChosenIsNotTerminatedUndrained(t *testing.T) {
	g := newFakeGroup(t, "a1")
	wave := nodes.Wave{Group: "own", Nodes: []nodes.OldNode{{Instance: "i-a1"}}}
	require.NoError(t, nodes.Terminate(rollContext(t), g.Attempt(), toNewVersion, wave))
	require.Equal(t, "a1.33", g.summary())
}

func TestSurgeDoesNotStartOutsideTheWindow(t *testing.T) {
	g := newFakeGroup(t, "a1", "b1")
	attempt := g.Attempt()
	attempt.WindowCloses = time.Now()
	_, err := nodes.Surge(rollContext(t), attempt, toNewVersion, true)
	require.ErrorContains(t, err, "maintenance window closed")
	g.requireState(groupSettings{maxSize: "2"}, 0, "a1.33 b1.33")
}

func TestEditedSurgeTagStopsTheRoll(t *testing.T) {
	g := newFakeGroup(t, "a1", "b1")
	g.locked(func() { g.tags[observe.SurgeTag] = "size=0" })
	_, err := nodes.Surge(rollContext(t), g.Attempt(), toNewVersion, true)
	require.ErrorContains(t, err, "has been edited")
	g.requireState(groupSettings{maxSize: "2"}, 1, "a1.33 b1.33")
}

func TestFirstReleasesSurgeIsFinished(t *testing.T) {
	g := newFakeGroup(t, "a1", "b2")
	g.locked(func() {
		g.launch("a")
		g.desired, g.state.maxSize = 3, "3"
		g.tags[observe.SurgeTag] = "instance=i-a1 size=2 max=2 ready=1"
	})
	require.Equal(t, "a b", g.roller(toNewVersion).finish())
	g.requireState(groupSettings{maxSize: "2"}, 0, "a1.34 b1.34")
}

func TestRestoreUndoesOnlyWhatTheRollSuspended(t *testing.T) {
	for name, before := range map[string]groupSettings{
		"rebalancing and a warm pool":              {maxSize: "2", warmPoolMin: "3"},
		"rebalancing that the owner had suspended": {maxSize: "2", warmPoolMin: "3", rebalanceSuspended: true},
	} {
		t.Run(name, func(t *testing.T) {
			g := newFakeGroup(t, "a1", "b1")
			g.locked(func() { g.state = before })
			for range 2 {
				require.NoError(t, nodes.SuspendGroup(rollContext(t), g.Attempt(), "own"))
			}
			g.requireState(groupSettings{maxSize: "2", warmPoolMin: "0", rebalanceSuspended: true}, 1, "a1.33 b1.33")
			left, err := nodes.RestoreGroup(rollContext(t), g.Attempt(), "own")
			require.NoError(t, err)
			require.Empty(t, left)
			g.requireState(before, 0, "a1.33 b1.33")
		})
	}
}

func TestRestoreKeepsAndReportsAnUnfinishedSurge(t *testing.T) {
	g := newFakeGroup(t, "a1", "a2")
	ctx := rollContext(t)
	require.NoError(t, nodes.SuspendGroup(ctx, g.Attempt(), "own"))
	_, err := g.roller(toNewVersion).nextWave()
	require.NoError(t, err)
	left, err := nodes.RestoreGroup(ctx, g.Attempt(), "own")
	require.NoError(t, err)
	require.Len(t, left, 2)
	require.Contains(t, left[0], "has 2 nodes more than its size")
	g.requireState(groupSettings{maxSize: "4", rebalanceSuspended: true}, 2, "a1.33 a1.33 a1.34 a1.34")
}
