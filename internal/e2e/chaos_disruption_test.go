package e2e_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// disruption is a fault, with an optional action for when it first hits.
type disruption struct {
	kind  string
	fault scenario.Fault
	// onHit reports whether it had its intended effect.
	onHit func(*chaosHarness, injectedFault) bool
	// required fails the test if the fault never hits.
	required bool
}

// The kinds of disruption, in the order of the campaign's table.
const (
	killBefore       = "Kills before a write"
	killAfter        = "Kills after a write"
	killInWave       = "Kills with several nodes in a wave"
	lostReply        = "Lost replies"
	throttled        = "Throttled calls"
	serverError      = "5xx answers"
	brokenConnection = "Broken connections"
	apiOutage        = "API server outages"
	frozenWorker     = "Frozen workers"
	temporalRestart  = "Temporal restarts"
)

var disruptionKinds = []string{
	killBefore, killAfter, killInWave, lostReply, throttled, serverError, brokenConnection, apiOutage, frozenWorker,
	temporalRestart,
}

// chaosHarness is a harness with its own workers and Temporal server.
type chaosHarness struct {
	*harness
	run, server   *process
	workers       []*process
	startTemporal func() *process
	phase         lifecyclePhase
	// counts has the disruptions that have occurred in this phase, by kind.
	counts map[string]int
}

func (r *chaosHarness) addWorker() *process {
	r.workers = append(r.workers, r.startWorker())
	return r.worker
}

func (r *chaosHarness) signalWorkers(signal syscall.Signal) {
	for _, worker := range r.workers {
		worker.signal(signal)
	}
}

func (r *chaosHarness) killWorkers(injectedFault) bool {
	for _, worker := range r.workers {
		worker.stop(syscall.SIGKILL)
	}
	if r.phase.rollsInWaves && r.nodesInWave() > 1 {
		r.counts[killInWave]++
	}
	r.workers = nil
	r.addWorker()
	return true
}

// nodesInWave counts the nodes that are being removed. It is zero while the API server is away.
func (r *chaosHarness) nodesInWave() int {
	excluded := metav1.ListOptions{LabelSelector: corev1.LabelNodeExcludeBalancers}
	nodes, err := r.adminClient().CoreV1().Nodes().List(r.ctx, excluded)
	if err != nil {
		return 0
	}
	return len(nodes.Items)
}

// freezeWorkers stops the workers with a reply waiting, and continues them once a new worker has retried their step.
// That is slow, since each poll that they left open swallows one retry.
func (r *chaosHarness) freezeWorkers(holding injectedFault) bool {
	r.signalWorkers(syscall.SIGSTOP)
	defer r.signalWorkers(syscall.SIGCONT)
	holding.remove()
	successor := r.addWorker()
	for deadline := time.Now().Add(waitTimeout); time.Now().Before(deadline) &&
		!r.run.hasExited(); time.Sleep(20 * time.Millisecond) {
		if strings.Contains(successor.output(), "Retrying a step") {
			return true
		}
	}
	return false
}

func (r *chaosHarness) restartTemporal(holding injectedFault) bool {
	r.server.stop(syscall.SIGKILL)
	holding.remove()
	time.Sleep(2 * time.Second) // Past the fence's window.
	r.server = r.startTemporal()
	return true
}

// faultAt returns a fault for the point's write, of the AWS or the Kubernetes kind.
func (p writePoint) faultAt(aws, kube scenario.FaultKind) scenario.Fault {
	f := scenario.Fault{Kind: aws, UserAgent: "(step: " + p.Step + ")", Operation: p.Verb, Skip: p.Skip, Times: 1}
	f.UserAgent = strings.TrimSuffix(f.UserAgent, anyEnding+")")
	if p.Kube {
		f.Kind, f.WritesTo = kube, p.Kind
	}
	return f
}

func (p writePoint) holdBefore() scenario.Fault { return p.faultAt(scenario.Hold, scenario.KubeHold) }
func (p writePoint) holdAfter() scenario.Fault {
	return p.faultAt(scenario.HangReply, scenario.KubeHangReply)
}

// distributeKills spreads a phase's kills over several lifecycles. None has two in one step, where the first could
// change the writes that lead to the second.
func distributeKills(points []writePoint, lifecycles int) [][]disruption {
	dealt, next := make([][]disruption, lifecycles), 0
	for _, p := range points {
		for _, kill := range []disruption{
			{kind: killBefore, fault: p.holdBefore()}, {kind: killAfter, fault: p.holdAfter()},
		} {
			kill.onHit, kill.required = (*chaosHarness).killWorkers, true
			dealt[next], next = append(dealt[next], kill), (next+1)%lifecycles
		}
	}
	return dealt
}

// lifecyclesForKills returns how many lifecycles distributeKills needs, given points that are sorted by step.
func lifecyclesForKills(points []writePoint) (lifecycles int) {
	perStep := map[string]int{}
	for _, p := range points {
		perStep[p.Step] += 2
		lifecycles = max(lifecycles, perStep[p.Step])
	}
	return lifecycles
}

// randomDisruptions returns a phase's disruptions for a seed: several of the four quick kinds, and one or two slow
// ones.
func randomDisruptions(random *rand.Rand, points []writePoint) (mix []disruption) {
	somewhere := func() writePoint { return points[random.IntN(len(points))] }
	beforeOrAfter := func(p writePoint) scenario.Fault {
		return []scenario.Fault{p.holdBefore(), p.holdAfter()}[random.IntN(2)]
	}
	for range 6 + random.IntN(7) {
		quick := []struct {
			kind      string
			aws, kube scenario.FaultKind
			status    int
		}{
			{lostReply, scenario.LoseReply, scenario.KubeLoseReply, 0},
			{throttled, scenario.Throttle, scenario.KubeError, 429},
			{serverError, scenario.Error, scenario.KubeError, 500 + 3*random.IntN(2)},
			{brokenConnection, scenario.Reset, scenario.KubeReset, 0},
		}[random.IntN(4)]
		f := somewhere().faultAt(quick.aws, quick.kube)
		// Half hit whatever calls come at some moment, reads included.
		if f.Times, f.Status = 1+random.IntN(2), quick.status; random.IntN(2) == 0 {
			f = scenario.Fault{Kind: f.Kind, Status: f.Status, Skip: random.IntN(150), Times: 1 + random.IntN(5)}
		}
		mix = append(mix, disruption{kind: quick.kind, fault: f})
	}
	slow := []disruption{
		{kind: apiOutage, fault: beforeOrAfter(somewhere())},
		{kind: temporalRestart, fault: beforeOrAfter(somewhere()), onHit: (*chaosHarness).restartTemporal},
		{kind: killAfter, fault: somewhere().holdAfter(), onHit: (*chaosHarness).killWorkers},
		{kind: frozenWorker, onHit: (*chaosHarness).freezeWorkers},
	}
	lasts := time.Duration(2+random.IntN(6)) * time.Second
	slow[0].onHit = func(r *chaosHarness, holding injectedFault) bool {
		r.addFault(scenario.Fault{Kind: scenario.KubeHangDial, Cluster: r.name, For: *duration(lasts)})
		holding.remove()
		return true
	}
	// A worker is frozen either with a write's answer on its way, or with that of the read that clears one.
	p := somewhere()
	if slow[3].fault = p.holdAfter(); p.Read != "" && random.IntN(3) > 0 {
		slow[3].fault.Operation, slow[3].fault.Skip = p.Read, p.Reads
	}
	random.Shuffle(len(slow), func(i, j int) { slow[i], slow[j] = slow[j], slow[i] })
	return slices.Concat(slow[:1+random.IntN(2)], mix)
}
