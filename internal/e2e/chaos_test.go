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
	chaosSeeds = flag.Int("chaos-seeds", 20, "seeded lives in the campaign")
	chaosOnly  = flag.String("chaos-only", "", "the one life to run, such as seed-7 or kills-3")
)

// outcome is the record of one run that passed.
type outcome struct {
	Points         []point
	Effects, State []string
	// Met counts the trouble that the run met, by kind.
	Met map[string]int
}

// campaign keeps the outcomes of each life that has passed.
type campaign struct {
	dir   string
	mu    sync.Mutex
	lives map[string][]outcome
}

// TestChaos takes a cluster through its life undisturbed, and then holds disturbed lives to that one.
func TestChaos(t *testing.T) {
	if *chaosDir != "" {
		openCampaign(t).run(t)
		return
	}
	// One seed is the suite's longest test, and mostly waits, so it starts ahead of the queue.
	done := make(chan struct{})
	go func() {
		defer close(done)
		t.Run("slice", func(t *testing.T) {
			c := openCampaign(t)
			clean := c.clean(t)
			_, troubles := disturbedLives(clean)
			c.live(t, sliceOfChaos, clean, troubles[sliceOfChaos])
		})
	}()
	t.Parallel()
	<-done
}

const sliceOfChaos = "seed-20"

func (c *campaign) clean(t *testing.T) []outcome {
	if !c.resumed(t, "clean") {
		t.Run("clean", func(t *testing.T) { c.live(t, "clean", nil, make([][]trouble, len(life))) })
	}
	require.NotNil(t, c.lives["clean"])
	return c.lives["clean"]
}

func (c *campaign) run(t *testing.T) {
	clean := c.clean(t)
	if *chaosOnly == "clean" {
		return
	}
	names, troubles := disturbedLives(clean)
	if *chaosOnly != "" {
		names = []string{*chaosOnly}
		require.Contains(t, troubles, *chaosOnly, "there is no such life; give SEEDS if the seed is above 20")
	}
	t.Cleanup(func() { c.report(t, names) })
	for _, name := range names {
		if *chaosOnly != "" || !c.resumed(t, name) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				c.live(t, name, clean, troubles[name])
			})
		}
	}
}

// disturbedLives gives each life's trouble, run by run.
func disturbedLives(clean []outcome) (names []string, troubles map[string][][]trouble) {
	troubles = map[string][][]trouble{}
	add := func(name string, run []trouble) {
		if troubles[name] == nil {
			names = append(names, name)
		}
		troubles[name] = append(troubles[name], run)
	}
	lives := 0
	for _, run := range clean {
		lives = max(lives, livesToKill(run.Points))
	}
	for i, run := range clean {
		for n, kills := range killsOf(run.Points, lives) {
			add(fmt.Sprint("kills-", n+1), kills)
		}
		for seed := range uint64(*chaosSeeds) {
			add(fmt.Sprint("seed-", seed+1), mixOf(rand.New(rand.NewPCG(seed+1, uint64(i))), run.Points))
		}
	}
	return names, troubles
}

// openCampaign has a folder for each build, since a result says nothing of another.
func openCampaign(t *testing.T) *campaign {
	c := &campaign{dir: t.TempDir(), lives: map[string][]outcome{}}
	if *chaosDir != "" {
		hash := sha256.New()
		for _, path := range []string{program("eksflow-worker"), program("eksflow-sandbox"), os.Args[0]} {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			hash.Write(data)
		}
		c.dir = filepath.Join(*chaosDir, fmt.Sprintf("%.6x", hash.Sum(nil)))
		require.NoError(t, os.MkdirAll(c.dir, 0o700))
	}
	return c
}

// resumed is true of a life that passed in an earlier go.
func (c *campaign) resumed(t *testing.T, name string) bool {
	data, err := os.ReadFile(filepath.Join(c.dir, name+".json"))
	var outcomes []outcome
	if errors.Is(err, fs.ErrNotExist) || json.Unmarshal(data, &outcomes) != nil {
		return false // It has not passed yet, or was stopped as it wrote.
	}
	t.Log(name, "has passed already")
	c.lives[name] = outcomes
	return true
}

func (c *campaign) live(t *testing.T, name string, clean []outcome, troubles [][]trouble) {
	r := &rig{world: newWorld(t)}
	r.startTemporal = r.ownTemporal()
	r.server = r.startTemporal()
	require.NoError(t, sandbox.control.SetBehavior(r.ctx, r.name, forgetful(scenario.Cluster{}).Behavior))
	r.addWorker()
	var outcomes []outcome
	for i, run := range life {
		t.Logf("%s: %s; to replay: make chaos ONLY=%s", r.name, run.name, name)
		if run.prepare != nil {
			run.prepare(r.world)
		}
		began := time.Now()
		got := outcome{Met: r.endure(run, troubles[i])}
		seen := r.evidenceSince(began)
		for _, chain := range run.orders {
			seen.checkOrder(r.world, chain)
		}
		got.Effects = seen.effects
		if clean == nil {
			got.Points = slices.SortedFunc(slices.Values(seen.points), func(a, b point) int {
				return strings.Compare(a.String(), b.String())
			})
			got.State = r.settledState(nil)
		} else {
			assert.Equal(t, clean[i].Effects, got.Effects)
			assert.Equal(t, clean[i].State, r.settledState(clean[i].State))
		}
		outcomes = append(outcomes, got)
	}
	if t.Failed() {
		return
	}
	require.NoError(t,
		os.WriteFile(filepath.Join(c.dir, name+".json"), must(json.MarshalIndent(outcomes, "", " "))(r.world), 0o600))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lives[name] = outcomes
}

// settledState gives evicted pods time to run again. With nothing to expect, it waits for a state that lasts.
func (w *world) settledState(want []string) []string {
	state := w.state()
	for last, deadline := want,
		time.Now().Add(30*time.Second); !slices.Equal(state, last) && time.Now().Before(deadline); state = w.state() {
		if want == nil {
			last = state
		}
		time.Sleep(2 * time.Second)
	}
	return state
}

// endure starts a run once, and returns when it has succeeded.
func (r *rig) endure(run lifeRun, troubles []trouble) (met map[string]int) {
	ctx, cancel := context.WithTimeout(r.ctx, 15*time.Minute)
	defer cancel()
	met = map[string]int{}
	faults := make([]fault, len(troubles))
	sprung := make(chan int, len(troubles))
	happened := make([]bool, len(troubles))
	for i, trouble := range troubles {
		trouble.fault.UserAgent = strings.ReplaceAll(trouble.fault.UserAgent, anyCluster, r.name)
		if faults[i] = r.fault(trouble.fault); trouble.then != nil {
			go func() {
				if sandbox.control.WaitForHold(ctx, faults[i].id) == nil {
					sprung <- i
				}
			}()
		}
	}
	// By default, trouble in a run's first 15 s is taken for a mistake in the request.
	for r.run = run.start(r.world, "--timeout", "connect=5m"); !r.run.exited() && ctx.Err() == nil; {
		select {
		case i := <-sprung:
			r.t.Logf("%s %s: %+v", time.Now().Format(time.TimeOnly), troubles[i].kind, troubles[i].fault)
			if happened[i] = troubles[i].then(r, faults[i]); happened[i] {
				met[troubles[i].kind]++
			}
		case <-r.run.done:
		case <-ctx.Done():
		}
	}
	r.run.exits(0)
	// A graceful stop waits for activities, so whatever a woken worker would send has been sent.
	for _, worker := range r.workers[:len(r.workers)-1] {
		worker.stop(syscall.SIGTERM)
	}
	r.workers = r.workers[len(r.workers)-1:]
	for i, trouble := range troubles {
		faults[i].remove()
		require.True(r.t, !trouble.required || happened[i], "the run never came to %+v", trouble.fault)
		if trouble.then == nil {
			met[trouble.kind] += faults[i].hits()
		}
	}
	return met
}

func (c *campaign) report(t *testing.T, names []string) {
	var table strings.Builder
	row := func(title string, count func(run int) int) {
		total := 0
		fmt.Fprint(&table, "| ", title)
		for run := range life {
			total += count(run)
			fmt.Fprint(&table, " | ", count(run))
		}
		fmt.Fprintln(&table, " |", total, "|")
	}
	sum := func(prefix string, count func(name string, run int) int) func(int) int {
		return func(run int) (n int) {
			for _, name := range names {
				if strings.HasPrefix(name, prefix) && c.lives[name] != nil {
					n += count(name, run)
				}
			}
			return n
		}
	}
	met := func(kind string) func(string, int) int {
		return func(name string, run int) int { return c.lives[name][run].Met[kind] }
	}
	table.WriteString("|")
	for _, run := range life {
		table.WriteString(" | " + run.name)
	}
	table.WriteString(" | all |\n" + strings.Repeat("|---", len(life)+2) + "|\n")
	row("Kinds of write in the clean run", func(run int) int { return len(c.lives["clean"][run].Points) })
	row(killBefore, sum("kills-", met(killBefore)))
	row(killAfter, sum("kills-", met(killAfter)))
	row("Runs with those kills that passed", sum("kills-", func(name string, run int) int {
		return min(len(c.lives[name][run].Met), 1)
	}))
	row("Seeded runs that passed", sum("seed-", func(string, int) int { return 1 }))
	for _, kind := range troubleKinds[1:] {
		row("&emsp;"+kind, sum("seed-", met(kind)))
	}
	fmt.Fprintf(&table, "\nLives that did not pass: %v\n",
		slices.DeleteFunc(slices.Clone(names), func(name string) bool { return c.lives[name] != nil }))
	fmt.Printf("\n%sEach life's record is in %s; clean.json lists the writes.\n", table.String(), c.dir)
	require.NoError(t, os.WriteFile(filepath.Join(c.dir, "table.md"), []byte(table.String()), 0o600))
}
