package e2e_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// trouble is a fault, and what else happens when it first hits.
type trouble struct {
	kind  string
	fault scenario.Fault
	// then says whether it did what it is meant to.
	then func(*rig, fault) bool
	// required trouble fails the run if the run never meets it.
	required bool
}

// The kinds of trouble, in the order of the campaign's table.
const (
	killBefore = "Kills before a write"
	killAfter  = "Kills after a write"
	lostReply  = "Lost replies"
	throttled  = "Throttled calls"
	serverErr  = "5xx answers"
	broken     = "Broken connections"
	outage     = "API server outages"
	frozen     = "Frozen workers"
	restart    = "Temporal restarts"
)

var troubleKinds = []string{killBefore, killAfter, lostReply, throttled, serverErr, broken, outage, frozen, restart}

// rig is one life's own workers and Temporal server.
type rig struct {
	*world
	run, server   *process
	workers       []*process
	startTemporal func() *process
}

func (r *rig) addWorker() *process {
	r.workers = append(r.workers, r.startWorker())
	return r.worker
}

func (r *rig) signalWorkers(signal syscall.Signal) {
	for _, worker := range r.workers {
		worker.signal(signal)
	}
}

func (r *rig) kill(fault) bool {
	for _, worker := range r.workers {
		worker.stop(syscall.SIGKILL)
	}
	r.workers = nil
	r.addWorker()
	return true
}

// freeze wakes the workers, with an answer waiting, once another has begun their step again.
// That takes a while: each poll that they left open swallows one retry.
func (r *rig) freeze(holding fault) bool {
	r.signalWorkers(syscall.SIGSTOP)
	defer r.signalWorkers(syscall.SIGCONT)
	holding.remove()
	successor := r.addWorker()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline) &&
		!r.run.exited(); time.Sleep(20 * time.Millisecond) {
		if strings.Contains(successor.output(), "Taking up a step again") {
			return true
		}
	}
	return false
}

func (r *rig) restartTemporal(holding fault) bool {
	r.server.stop(syscall.SIGKILL)
	holding.remove()
	time.Sleep(2 * time.Second) // Past the fence's window.
	r.server = r.startTemporal()
	return true
}

// at hits a point's first write, with the one of two kinds that suits it.
func (p point) at(aws, kube scenario.FaultKind) scenario.Fault {
	f := scenario.Fault{Kind: aws, UserAgent: "(step: " + p.Step + ")", Operation: p.Verb, Times: 1}
	if p.Kube {
		f.Kind, f.WritesTo = kube, p.Kind
	}
	return f
}

func (p point) before() scenario.Fault { return p.at(scenario.Hold, scenario.KubeHold) }
func (p point) after() scenario.Fault  { return p.at(scenario.HangReply, scenario.KubeHangReply) }

// killsOf deals a run's kills out to some lives. No life has two in one step,
// where the first could change the writes that lead to the second.
func killsOf(points []point, lives int) [][]trouble {
	dealt, next := make([][]trouble, lives), 0
	for _, p := range points {
		for _, kill := range []trouble{{kind: killBefore, fault: p.before()}, {kind: killAfter, fault: p.after()}} {
			kill.then, kill.required = (*rig).kill, true
			dealt[next], next = append(dealt[next], kill), (next+1)%lives
		}
	}
	return dealt
}

// livesToKill is how many lives killsOf needs, given points that are sorted by step.
func livesToKill(points []point) (lives int) {
	perStep := map[string]int{}
	for _, p := range points {
		perStep[p.Step] += 2
		lives = max(lives, perStep[p.Step])
	}
	return lives
}

// mixOf is a run's trouble under a seed: some of the four quick kinds, and one or two of the slow ones.
func mixOf(random *rand.Rand, points []point) (mix []trouble) {
	somewhere := func() point { return points[random.IntN(len(points))] }
	beforeOrAfter := func(p point) scenario.Fault { return []scenario.Fault{p.before(), p.after()}[random.IntN(2)] }
	for range 6 + random.IntN(7) {
		quick := []struct {
			kind      string
			aws, kube scenario.FaultKind
			status    int
		}{
			{lostReply, scenario.LoseReply, scenario.KubeLoseReply, 0},
			{throttled, scenario.Throttle, scenario.KubeError, 429},
			{serverErr, scenario.Error, scenario.KubeError, 500 + 3*random.IntN(2)},
			{broken, scenario.Reset, scenario.KubeReset, 0},
		}[random.IntN(4)]
		f := somewhere().at(quick.aws, quick.kube)
		// Half hit whatever calls come at some moment, reads included.
		if f.Times, f.Status = 1+random.IntN(2), quick.status; random.IntN(2) == 0 {
			f = scenario.Fault{Kind: f.Kind, Status: f.Status, Skip: random.IntN(150), Times: 1 + random.IntN(5)}
		}
		mix = append(mix, trouble{kind: quick.kind, fault: f})
	}
	slow := []trouble{
		{kind: outage, fault: beforeOrAfter(somewhere())},
		{kind: restart, fault: beforeOrAfter(somewhere()), then: (*rig).restartTemporal},
		{kind: killAfter, fault: somewhere().after(), then: (*rig).kill},
		{kind: frozen, then: (*rig).freeze},
	}
	lasts := time.Duration(2+random.IntN(6)) * time.Second
	slow[0].then = func(r *rig, holding fault) bool {
		r.fault(scenario.Fault{Kind: scenario.KubeHangDial, Cluster: r.name, For: *lasting(lasts)})
		holding.remove()
		return true
	}
	// A worker is frozen either with a write's answer on its way, or with that of the read that clears one.
	p := somewhere()
	if slow[3].fault = p.after(); p.Read != "" && random.IntN(3) > 0 {
		slow[3].fault.Operation, slow[3].fault.Skip = p.Read, p.Reads
	}
	random.Shuffle(len(slow), func(i, j int) { slow[i], slow[j] = slow[j], slow[i] })
	return slices.Concat(slow[:1+random.IntN(2)], mix)
}
