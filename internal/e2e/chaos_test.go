package e2e_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

var (
	chaosDir   = flag.String("chaos", "", "run the whole chaos campaign, and keep its results in this folder")
	chaosSeeds = flag.Int("chaos-seeds", 20, "seeded lifecycles in the campaign")
	chaosOnly  = flag.String("chaos-only", "", "the one lifecycle to run, such as seed-7 or kills-3")
)

// phaseResult is the record of one phase that passed.
type phaseResult struct {
	Points         []writePoint
	Effects, State []string
	// FaultCounts counts the disruptions that occurred, by kind.
	FaultCounts map[string]int
}

// campaign stores the results of each lifecycle that has passed.
type campaign struct {
	dir     string
	mu      sync.Mutex
	results map[string][]phaseResult
}

// TestChaos runs a cluster's lifecycle with no faults, and then requires the same effects and state of disrupted ones.
func TestChaos(t *testing.T) {
	if *chaosDir != "" {
		openCampaign(t).run(t)
		return
	}
	runEarly(t, func(t *testing.T) {
		c := openCampaign(t)
		baseline := c.runBaseline(t)
		_, disruptions := planDisruptions(baseline)
		c.runLifecycle(t, defaultChaosSeed, baseline, disruptions[defaultChaosSeed])
	})
}

const defaultChaosSeed = "seed-20"

func (c *campaign) runBaseline(t *testing.T) []phaseResult {
	if !c.loadResult(t, "clean") {
		t.Run("clean", func(t *testing.T) { c.runLifecycle(t, "clean", nil, make([][]disruption, len(lifecycle))) })
	}
	require.NotNil(t, c.results["clean"])
	return c.results["clean"]
}

func (c *campaign) run(t *testing.T) {
	baseline := c.runBaseline(t)
	if *chaosOnly == "clean" {
		return
	}
	names, disruptions := planDisruptions(baseline)
	if *chaosOnly != "" {
		names = []string{*chaosOnly}
		require.Contains(t, disruptions, *chaosOnly, "there is no such lifecycle; give SEEDS if the seed is above 20")
	}
	t.Cleanup(func() {
		c.printTable(t, names)
		inWave := func(name string) bool {
			return slices.ContainsFunc(c.results[name], func(p phaseResult) bool {
				return p.FaultCounts[killInWave] > 0
			})
		}
		assert.True(t, *chaosOnly != "" || slices.ContainsFunc(names, inWave), "no kill came in the middle of a wave")
	})
	for _, name := range names {
		if *chaosOnly != "" || !c.loadResult(t, name) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				c.runLifecycle(t, name, baseline, disruptions[name])
			})
		}
	}
}

// planDisruptions returns the disruptions of each lifecycle, by phase.
func planDisruptions(baseline []phaseResult) (names []string, disruptions map[string][][]disruption) {
	disruptions = map[string][][]disruption{}
	add := func(name string, run []disruption) {
		if disruptions[name] == nil {
			names = append(names, name)
		}
		disruptions[name] = append(disruptions[name], run)
	}
	lifecycles := 0
	for _, run := range baseline {
		lifecycles = max(lifecycles, lifecyclesForKills(run.Points))
	}
	for i, run := range baseline {
		for n, kills := range distributeKills(run.Points, lifecycles) {
			add(fmt.Sprint("kills-", n+1), kills)
		}
		for seed := range uint64(*chaosSeeds) {
			add(fmt.Sprint("seed-", seed+1), randomDisruptions(rand.New(rand.NewPCG(seed+1, uint64(i))), run.Points))
		}
	}
	return names, disruptions
}

// openCampaign returns a campaign with a folder for this build, since a result does not carry over to another.
func openCampaign(t *testing.T) *campaign {
	c := &campaign{dir: t.TempDir(), results: map[string][]phaseResult{}}
	if *chaosDir != "" {
		hash := sha256.New()
		for _, path := range []string{programPath("eksflow-worker"), programPath("eksflow-sandbox"), os.Args[0]} {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			hash.Write(data)
		}
		c.dir = filepath.Join(*chaosDir, fmt.Sprintf("%.6x", hash.Sum(nil)))
		require.NoError(t, os.MkdirAll(c.dir, 0o700))
	}
	return c
}

// loadResult loads a lifecycle's result from an earlier invocation, and reports whether there was one.
func (c *campaign) loadResult(t *testing.T, name string) bool {
	data, err := os.ReadFile(filepath.Join(c.dir, name+".json"))
	var outcomes []phaseResult
	if errors.Is(err, fs.ErrNotExist) || json.Unmarshal(data, &outcomes) != nil {
		return false // It has not passed yet, or was stopped as it wrote.
	}
	t.Log(name, "has passed already")
	c.results[name] = outcomes
	return true
}

func (c *campaign) runLifecycle(t *testing.T, name string, baseline []phaseResult, disruptions [][]disruption) {
	r := &chaosHarness{harness: newHarness(t)}
	r.startTemporal = r.privateTemporal()
	r.server = r.startTemporal()
	require.NoError(t, sandbox.control.SetBehavior(r.ctx, r.name, withoutTokenReplay(scenario.Cluster{}).Behavior))
	r.addWorker()
	var outcomes []phaseResult
	for i, run := range lifecycle {
		t.Logf("%s: %s; to replay: make chaos ONLY=%s", r.name, run.name, name)
		if run.prepare != nil {
			run.prepare(r.harness)
		}
		var settings map[string]string
		if run.rollsInWaves {
			settings = r.groupSettings()
		}
		began := time.Now()
		got := phaseResult{FaultCounts: r.runDisrupted(run, disruptions[i])}
		seen := r.journalSince(began)
		for _, chain := range run.orders {
			seen.checkOrder(r.harness, chain)
		}
		if run.drainsNodes {
			seen.checkNodePatchPrecedesEvictions(t)
		}
		if run.rollsInWaves {
			seen.checkWaves(t)
			r.requireGroupSettings(settings)
		}
		got.Effects = seen.effects
		if baseline == nil {
			got.Points = slices.SortedFunc(slices.Values(withLaterWrites(seen.points)), func(a, b writePoint) int {
				return strings.Compare(a.String(), b.String())
			})
			got.State = r.stableSnapshot(nil)
		} else {
			assert.Equal(t, baseline[i].Effects, got.Effects)
			assert.Equal(t, baseline[i].State, r.stableSnapshot(baseline[i].State))
		}
		outcomes = append(outcomes, got)
	}
	if t.Failed() {
		return
	}
	require.NoError(t,
		os.WriteFile(filepath.Join(c.dir, name+".json"), must(json.MarshalIndent(outcomes, "", " "))(r.harness), 0o600))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.results[name] = outcomes
}

// stableSnapshot waits until the snapshot equals want, so that evicted pods can start again. If want is nil, it waits
// until the snapshot stops changing.
func (h *harness) stableSnapshot(want []string) []string {
	state := h.snapshot()
	for last, deadline := want,
		time.Now().Add(30*time.Second); !slices.Equal(state, last) &&
		time.Now().Before(deadline); state = h.snapshot() {
		if want == nil {
			last = state
		}
		time.Sleep(2 * time.Second)
	}
	return state
}

// runDisrupted runs one phase to success under the disruptions, and counts those that occurred.
func (r *chaosHarness) runDisrupted(phase lifecyclePhase, disruptions []disruption) (counts map[string]int) {
	ctx, cancel := context.WithTimeout(r.ctx, 15*time.Minute)
	defer cancel()
	counts = map[string]int{}
	r.phase, r.counts = phase, counts
	faults := make([]injectedFault, len(disruptions))
	triggered := make(chan int, len(disruptions))
	happened := make([]bool, len(disruptions))
	for i, d := range disruptions {
		d.fault.UserAgent = strings.ReplaceAll(d.fault.UserAgent, anyCluster, r.name)
		if faults[i] = r.addFault(d.fault); d.onHit != nil {
			go func() {
				if sandbox.control.WaitForHold(ctx, faults[i].id) == nil {
					triggered <- i
				}
			}()
		}
	}
	// By default, a failure in a run's first 15 s counts as a mistake in the request.
	for r.run = phase.start(r.harness, "--timeout", "connect=5m"); !r.run.hasExited() && ctx.Err() == nil; {
		select {
		case i := <-triggered:
			r.t.Logf("%s %s: %+v", time.Now().Format(time.TimeOnly), disruptions[i].kind, disruptions[i].fault)
			if happened[i] = disruptions[i].onHit(r, faults[i]); happened[i] {
				counts[disruptions[i].kind]++
			}
		case <-r.run.done:
		case <-ctx.Done():
		}
	}
	r.run.wantExit(0)
	// A graceful stop waits for activities, so whatever a woken worker would send has been sent.
	for _, worker := range r.workers[:len(r.workers)-1] {
		worker.stop(syscall.SIGTERM)
	}
	r.workers = r.workers[len(r.workers)-1:]
	for i, d := range disruptions {
		faults[i].remove()
		require.True(r.t, !d.required || happened[i], "the run never came to %+v", d.fault)
		if d.onHit == nil {
			counts[d.kind] += faults[i].hits()
		}
	}
	return counts
}

func (c *campaign) printTable(t *testing.T, names []string) {
	var table strings.Builder
	row := func(title string, count func(run int) int) {
		total := 0
		fmt.Fprint(&table, "| ", title)
		for run := range lifecycle {
			total += count(run)
			fmt.Fprint(&table, " | ", count(run))
		}
		fmt.Fprintln(&table, " |", total, "|")
	}
	sum := func(prefix string, count func(name string, run int) int) func(int) int {
		return func(run int) (n int) {
			for _, name := range names {
				if strings.HasPrefix(name, prefix) && c.results[name] != nil {
					n += count(name, run)
				}
			}
			return n
		}
	}
	occurred := func(kind string) func(string, int) int {
		return func(name string, run int) int { return c.results[name][run].FaultCounts[kind] }
	}
	table.WriteString("|")
	for _, run := range lifecycle {
		table.WriteString(" | " + run.name)
	}
	table.WriteString(" | all |\n" + strings.Repeat("|---", len(lifecycle)+2) + "|\n")
	row("Points to kill at, from the clean run", func(run int) int { return len(c.results["clean"][run].Points) })
	row(killBefore, sum("kills-", occurred(killBefore)))
	row(killAfter, sum("kills-", occurred(killAfter)))
	row("&emsp;"+killInWave, sum("kills-", occurred(killInWave)))
	row("Runs with those kills that passed", sum("kills-", func(name string, run int) int {
		return min(len(c.results[name][run].FaultCounts), 1)
	}))
	row("Seeded runs that passed", sum("seed-", func(string, int) int { return 1 }))
	for _, kind := range disruptionKinds[1:] {
		row("&emsp;"+kind, sum("seed-", occurred(kind)))
	}
	fmt.Fprintf(&table, "\nLifecycles that did not pass: %v\n",
		slices.DeleteFunc(slices.Clone(names), func(name string) bool { return c.results[name] != nil }))
	fmt.Printf("\n%sEach lifecycle's record is in %s; clean.json lists the writes.\n", table.String(), c.dir)
	require.NoError(t, os.WriteFile(filepath.Join(c.dir, "table.md"), []byte(table.String()), 0o600))
}
