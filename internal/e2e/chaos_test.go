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
	chaosOnly  = flag.String("chaos-only", "",
		"the one lifecycle to run, such as seed-7, kills-3 or account-kills-2; or account, for all of that life")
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
	life
	dir     string
	mu      sync.Mutex
	results map[string][]phaseResult
}

// TestChaos runs a cluster's lifecycle with no faults, and then requires the same effects and state of disrupted ones.
func TestChaos(t *testing.T) {
	if *chaosDir != "" {
		only, ofAccount := strings.CutPrefix(*chaosOnly, accountLife.name)
		if !ofAccount {
			t.Run("cluster", func(t *testing.T) { openCampaign(t, clusterLife).run(t, only) })
		}
		if ofAccount || only == "" {
			t.Run("account", func(t *testing.T) { openCampaign(t, accountLife).run(t, strings.TrimPrefix(only, "-")) })
		}
		return
	}
	runEarly(t, func(t *testing.T) {
		c := openCampaign(t, clusterLife)
		baseline := c.runBaseline(t)
		_, disruptions := c.planDisruptions(baseline)
		c.runLifecycle(t, defaultChaosSeed, baseline, disruptions[defaultChaosSeed])
	})
}

const defaultChaosSeed = "seed-20"

func (c *campaign) runBaseline(t *testing.T) []phaseResult {
	if !c.loadResult(t, "clean") {
		t.Run("clean", func(t *testing.T) { c.runLifecycle(t, "clean", nil, make([][]disruption, len(c.phases))) })
	}
	require.NotNil(t, c.results["clean"])
	return c.results["clean"]
}

// run runs one lifecycle or, if only is empty, all that have not passed yet.
func (c *campaign) run(t *testing.T, only string) {
	baseline := c.runBaseline(t)
	if only == "clean" {
		return
	}
	names, disruptions := c.planDisruptions(baseline)
	if only != "" {
		names = []string{only}
		require.Contains(t, disruptions, only, "there is no such lifecycle; for a higher seed, raise SEEDS")
	}
	t.Cleanup(func() {
		c.printTable(t, names)
		inWave := func(name string) bool {
			return slices.ContainsFunc(c.results[name], func(p phaseResult) bool {
				return p.FaultCounts[killInWave] > 0
			})
		}
		hasWaves := slices.ContainsFunc(c.phases, func(p lifecyclePhase) bool { return p.rollsInWaves })
		assert.True(t, only != "" || !hasWaves || slices.ContainsFunc(names, inWave),
			"no kill came in the middle of a wave")
	})
	for _, name := range names {
		if only != "" || !c.loadResult(t, name) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				c.runLifecycle(t, name, baseline, disruptions[name])
			})
		}
	}
}

// planDisruptions returns the disruptions of each lifecycle, by phase.
func (c *campaign) planDisruptions(
	baseline []phaseResult,
) (names []string, disruptions map[string][][]disruption) {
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
		for seed := range uint64(*chaosSeeds / c.seedShare) {
			add(fmt.Sprint("seed-", seed+1), randomDisruptions(rand.New(rand.NewPCG(seed+1, uint64(i))), run.Points))
		}
	}
	return names, disruptions
}

func openCampaign(t *testing.T, l life) *campaign {
	c := &campaign{life: l, dir: filepath.Join(resultsDir(t), l.name), results: map[string][]phaseResult{}}
	require.NoError(t, os.MkdirAll(c.dir, 0o700))
	return c
}

// resultsDir returns a folder for this build, since a result does not carry over to another.
func resultsDir(t *testing.T) string {
	if *chaosDir == "" {
		return t.TempDir()
	}
	hash := sha256.New()
	for _, path := range []string{programPath("eksflow-worker"), programPath("eksflow-sandbox"), os.Args[0]} {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		hash.Write(data)
	}
	dir := filepath.Join(*chaosDir, fmt.Sprintf("%.6x", hash.Sum(nil)))
	require.NoError(t, os.MkdirAll(dir, 0o700))
	return dir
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
	r := &chaosHarness{harness: c.newHarness(t)}
	r.startTemporal = r.privateTemporal()
	r.server = r.startTemporal()
	require.NoError(t, sandbox.control.SetBehavior(r.ctx, r.name, withoutTokenReplay(scenario.Cluster{}).Behavior))
	r.addWorker()
	snapshot := func() []string { return c.snapshot(r.harness) }
	first := snapshot()
	var outcomes []phaseResult
	for i, run := range c.phases {
		t.Logf("%s: %s; to replay: make chaos ONLY=%s", r.name, run.name, c.nameOf(name))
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
			if c.skipsPoint != nil {
				got.Points = slices.DeleteFunc(got.Points, c.skipsPoint)
			}
			got.State = stableSnapshot(snapshot, nil)
			if run.check != nil {
				run.check(t, first, got.State)
			}
		} else {
			assert.Equal(t, baseline[i].Effects, got.Effects)
			assert.Equal(t, baseline[i].State, stableSnapshot(snapshot, baseline[i].State))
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
func stableSnapshot(snapshot func() []string, want []string) []string {
	state := snapshot()
	for last, deadline := want,
		time.Now().Add(30*time.Second); !slices.Equal(state, last) &&
		time.Now().Before(deadline); state = snapshot() {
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
		d.fault.UserAgent = strings.NewReplacer(anyCluster, r.name, anyAccount, r.account).Replace(d.fault.UserAgent)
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
		for run := range c.phases {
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
	for _, run := range c.phases {
		table.WriteString(" | " + run.name)
	}
	table.WriteString(" | all |\n" + strings.Repeat("|---", len(c.phases)+2) + "|\n")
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
