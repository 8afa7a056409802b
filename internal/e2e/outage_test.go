package e2e_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

var (
	outageCount = flag.Uint64("outages", 3, "random upgrades to play")
	outageFirst = flag.Uint64("outages-first", 184,
		"the first random upgrade's seed; the default three have a delayed crash and a cancel")
)

const (
	// A run that is to be blocked waits out these timeouts, so they are short until the planted fault is fixed.
	shortHealthTimeout, shortStallTimeout = 12 * time.Second, 25 * time.Second
	// longestRun is for a starved machine.
	longestRun = 10 * time.Minute

	finishedUpgrades = "Upgrades that exited 0"
)

func TestRandomUpgradesNeverCallAnOutageASuccess(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	if *outageCount > 1 {
		folder = openCampaign(t).dir // One seed is a replay, whatever became of it before.
	}
	results := openOutageResults(t, filepath.Join(folder, "outages.jsonl"))
	t.Cleanup(func() {
		table, met := results.summary(*outageFirst, *outageCount)
		t.Logf("the random upgrades met:\n%s", table)
		if met["Cases"] >= 20 && !t.Failed() {
			assert.Positive(t, met["Cases with nothing planted"])
			assert.Positive(t, met["Runs stopped by a planted fault"])
			assert.Positive(t, met["Runs cancelled midway"])
		}
	})
	for _, cluster := range outageClusters(*outageFirst, *outageCount) {
		t.Run(fmt.Sprint("from-seed-", cluster.cases[0].seed), func(t *testing.T) {
			if *outageCount > uint64(len(cluster.cases)) {
				t.Parallel()
			}
			cluster.play(t, results)
		})
	}
}

// play starts the cluster anew after a case that failed or was played before.
func (cluster outageCluster) play(t *testing.T, results *outageResults) {
	var w *world
	for _, c := range cluster.cases {
		if before, played := results.of(c.seed); played {
			assert.Empty(t, before.failures(), "seed %d, in an earlier go", c.seed)
			w = nil
			continue
		}
		if w == nil {
			w = newWorld(t)
			w.addCluster(cluster.scenario(w.name, c.from))
			w.startWorker()
		}
		passed := t.Run(fmt.Sprint("seed-", c.seed), func(t *testing.T) {
			p := &outagePlay{
				world: w.in(t), outageCase: c, verdict: outageVerdict{Seed: c.seed, Met: map[string]int{"Cases": 1}},
			}
			defer p.record(results)
			p.tell("%s has %v nodes, and goes from 1.%d to 1.%d", w.name, cluster.homes, c.from, c.to)
			p.play()
		})
		if !passed {
			w = nil
		}
	}
}

// outagePlay plays one case.
type outagePlay struct {
	*world
	outageCase
	watcher  *outageWatcher
	operator *appOperator
	began    map[string]readyShare
	// fixed is set once nothing is planted any more.
	fixed bool
	// hurried says whether the open run has the short timeouts.
	hurried bool
	verdict outageVerdict
	// story is printed if the case fails.
	story []string
}

func (p *outagePlay) tell(format string, args ...any) {
	p.story = append(p.story, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (p *outagePlay) record(results *outageResults) {
	if p.t.Failed() {
		p.verdict.Others = append(p.verdict.Others, "the case could not be played to its end")
	}
	for _, failure := range p.verdict.failures() {
		p.t.Error(failure)
	}
	if p.t.Failed() {
		p.t.Logf("%s\nto replay: make outages FIRST=%d OUTAGES=1", strings.Join(p.story, "\n"), p.seed)
	}
	require.NoError(p.t, results.add(p.verdict))
}

func (p *outagePlay) play() {
	var tasks sync.WaitGroup
	ctx, stop := context.WithCancel(p.ctx)
	defer tasks.Wait()
	defer stop()
	p.createWorkloads(ctx, &tasks)
	p.count()

	p.fixed = !p.planted()
	p.operator.setChurning(true)
	p.upgradeToTheEnd()
	require.NoError(p.t, p.watcher.missed)
	stop()
	tasks.Wait()
	p.verdict.Met["Scalings and deploys during upgrades"] = p.operator.churned
	if len(p.verdict.failures()) > 0 || p.verdict.Met[finishedUpgrades] == 0 {
		return
	}
	p.requireOn(fmt.Sprint("1.", p.to))
	if p.to < lastOutageMinor {
		p.deleteWorkloads()
	}
}

func (p *outagePlay) count() {
	for _, a := range p.apps {
		p.tell("%s", a)
		for _, trait := range a.traits() {
			p.verdict.Met["Workloads "+trait]++
		}
	}
	if p.planted() {
		p.verdict.Met["Planted faults on "+string(p.apps[0].home)+" nodes"]++
	} else {
		p.verdict.Met["Cases with nothing planted"]++
	}
	if p.to > p.from+1 {
		p.verdict.Met["Cases of two hops"]++
	}
}

func (p *outagePlay) createWorkloads(ctx context.Context, tasks *sync.WaitGroup) {
	client := p.kube()
	config := must(clientcmd.BuildConfigFromFlags("", p.backDoor()))(p.world)
	config.QPS = -1
	p.watcher = must(watchForOutages(ctx, tasks, client))(p.world)
	p.operator = &appOperator{
		client: client, dynamic: dynamic.NewForConfigOrDie(config), watcher: p.watcher,
		dice:   dice{rand.New(rand.NewPCG(p.seed, 3))},
		period: busyChurn,
	}
	if p.planted() {
		p.operator.period = calmChurn
	}
	short := map[string]bool{}
	for _, a := range p.apps {
		if a.budget {
			must(client.PolicyV1().PodDisruptionBudgets(a.namespace()).
				Create(ctx, a.disruptionBudget(), metav1.CreateOptions{}))(p.world)
		}
		if a.zonal {
			p.createVolumes(client, a)
		}
		// A deploy can get stuck only once the workload runs.
		short[a.name], a.short = a.short, false
		p.operator.apps = append(p.operator.apps,
			&operatedApp{randomApp: a, fewest: a.replicas, replicaSets: map[string]int{}})
	}
	tasks.Go(func() { p.operator.run(ctx) })
	p.awaitSettled()
	p.operator.change(func(a *randomApp) { a.short = short[a.name] })
	p.awaitSettled()

	p.began = map[string]readyShare{}
	for _, a := range p.apps {
		p.began[a.name] = shareOf(a, p.watcher.podsOf(a.name))
	}
}

// createVolumes spreads a workload's volumes over the two zones, in both of which each group has a node.
func (p *outagePlay) createVolumes(client kubernetes.Interface, a randomApp) {
	volumes := client.CoreV1().PersistentVolumes()
	for ordinal := range a.replicas {
		volume, claim := a.zonalVolume(ordinal, region+string("ab"[ordinal%2]))
		must(volumes.Create(p.ctx, volume, metav1.CreateOptions{}))(p.world)
		// A claim that the binder sees before its volume waits 15 s.
		eventually(p.t, "a volume to be available", func() bool {
			return must(volumes.Get(p.ctx, volume.Name, metav1.GetOptions{}))(
				p.world).Status.Phase == corev1.VolumeAvailable
		})
		must(client.CoreV1().PersistentVolumeClaims(a.namespace()).
			Create(p.ctx, claim, metav1.CreateOptions{}))(p.world)
	}
}

func (p *outagePlay) awaitSettled() {
	for _, a := range p.operator.current() {
		if !withinPatience(func() bool { return a.settled(p.watcher.podsOf(a.name)) }) {
			p.operator.change(func(*randomApp) { p.tell("the operator's last error: %v", p.operator.lastError) })
			p.t.Fatalf("%s did not settle: %+v", a, p.watcher.podsOf(a.name))
		}
	}
}

func withinPatience(met func() bool) bool {
	for deadline := time.Now().Add(patience); !met(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// upgradeToTheEnd plays the user, until a run exits 0 or the judge has found a failure.
func (p *outagePlay) upgradeToTheEnd() {
	for run := p.startUpgrade(!p.fixed); ; {
		code, cancelled := p.await(run)
		p.judgeLosses()
		stopped := code == 3 || code == 4
		switch {
		case code == 0:
			p.verdict.Met[finishedUpgrades]++
			p.judgeSuccess()
			return
		case len(p.verdict.failures()) > 0:
			return
		case cancelled:
			run = p.startUpgrade(!p.fixed)
		case stopped && p.faultShows():
			p.verdict.Met["Runs stopped by a planted fault"]++
			if run = p.respond(code == 4); run == nil {
				return
			}
		case code == 4 && p.hurried:
			// A busy machine can outlast a short timeout. The same run with generous ones has no such excuse.
			p.verdict.Met["Runs blocked by a short timeout alone, and repeated"]++
			p.t.Logf("blocked by a short timeout alone:\n%s", outputTail(run))
			p.cancel()
			run = p.startUpgrade(false)
		case stopped || code == 6:
			p.verdict.FalseAlarms = append(p.verdict.FalseAlarms,
				fmt.Sprintf("false alarm: exit %d with nothing broken", code))
			return
		default:
			p.verdict.Others = append(p.verdict.Others, fmt.Sprint("the run ended with exit ", code))
			return
		}
	}
}

func (p *outagePlay) startUpgrade(hurried bool) *process {
	health, stall := patience, patience
	if p.hurried = hurried; hurried {
		health, stall = shortHealthTimeout, shortStallTimeout
	}
	require.NoError(p.t, sandbox.control.SetBehavior(p.ctx, p.name, scenario.Behavior{DrainTimeout: lasting(stall)}))
	args := append([]string{
		"--yes", "--roll-self-managed", "--replace-al2", "--steady", p.steady.String(), "--timeout",
		"connect=" + patience.String(),
		"--timeout", "health=" + health.String(), "--timeout", "stall=" + stall.String(),
	}, p.flags...)
	p.tell("upgrade %s", strings.Join(args, " "))
	return p.upgrade(fmt.Sprint("1.", p.to), args...)
}

// await returns the command's exit code, and whether the run was cancelled on the way.
func (p *outagePlay) await(run *process) (code int, cancelled bool) {
	before := p.watcher.changeCount()
	for deadline := time.Now().Add(longestRun); !run.exited(); time.Sleep(50 * time.Millisecond) {
		require.True(p.t, time.Now().Before(deadline), "the run hangs:\n%s", run.output())
		if len(p.cancels) > 0 && !cancelled && p.watcher.changeCount()-before >= p.cancels[0] {
			p.cancels, cancelled = p.cancels[1:], true
			p.cancel()
		}
	}
	code = run.cmd.ProcessState.ExitCode()
	p.tell("exit %d:\n%s", code, outputTail(run))
	if cancelled && code == 1 {
		require.Contains(p.t, strings.ToLower(run.output()), "cancelled")
		p.verdict.Met["Runs cancelled midway"]++
	}
	// A run may end or block just before its cancel.
	return code, cancelled && (code == 1 || code == 4)
}

// planText runs from a plan's heading to the next line of progress.
var planText = regexp.MustCompile(`(?s)\nPlan [0-9a-f]+ for .*?\n(\d\d:\d\d:\d\d )`)

func outputTail(p *process) string {
	progress := planText.ReplaceAllString(p.stderr.String(), "$1")
	return progress[max(len(progress)-3000, 0):] + p.stdout.String()
}

// cancel returns when the run has closed. It may have done so by itself.
func (p *outagePlay) cancel() {
	p.tell("cancel")
	command := p.eksflow("cancel", p.name)
	require.True(p.t, withinPatience(command.exited), "the cancel hangs:\n%s", command.output())
}

// respond takes the user's next step after a run has stopped for good reason. It returns nil if there is none.
func (p *outagePlay) respond(open bool) *process {
	if len(p.responses) == 0 {
		p.cancel()
		return nil
	}
	response := p.responses[0]
	p.responses = p.responses[1:]
	p.tell("%s", response)
	p.verdict.Met["Answers: "+string(response)]++
	if response == fixAndResume || response == fixAndRepeat {
		p.fix()
	}
	if open && (response == resumeUnfixed || response == fixAndResume) {
		return p.eksflow("resume", p.name)
	}
	if open {
		p.cancel()
	}
	return p.startUpgrade(!p.fixed)
}

// fix deploys a revision of the planted workload that runs anywhere in its home.
func (p *outagePlay) fix() {
	p.fixed = true
	p.operator.setChurning(false)
	p.operator.change(func(a *randomApp) {
		if a.planted() {
			a.breaksOn, a.crashAfter = 0, 0
			a.loops = false
			a.selectsOldName = false
			a.short = false
			a.revision++
		}
	})
	p.awaitSettled()
	p.operator.setChurning(true)
}

// faultShows says whether eksflow can know of a planted fault: a pod has been where it breaks, or has nowhere to go.
func (p *outagePlay) faultShows() bool {
	return !p.fixed && slices.ContainsFunc(p.apps, func(a randomApp) bool {
		return a.selectsOldName || p.watcher.historyOf(a.name).broke(a.breaksOn)
	})
}

// judgeLosses requires that a workload that breaks loses at most one node's pods to eksflow's own drains.
func (p *outagePlay) judgeLosses() {
	a := p.apps[0]
	if p.fixed || len(p.verdict.MissedOutages) > 0 {
		return
	}
	history := p.watcher.historyOf(a.name)
	lost := history.nodesLost(p.began[a.name].ready, a.breaksOn)
	if len(lost) > 1 {
		p.missedOutage(a, fmt.Sprintf("%s broke, and lost its pods on %v", a.name, lost))
	} else if len(lost) == 1 {
		p.verdict.Met["Broken workloads that lost one node's pods to eksflow"] = 1
	}
}

func (p *outagePlay) missedOutage(a randomApp, what string) {
	p.verdict.MissedOutages = append(p.verdict.MissedOutages, "missed outage: "+what)
	p.tell("the pods of %s:\n%s", a.name, p.watcher.historyOf(a.name))
}

// judgeSuccess requires that no workload is worse off than it began. One that is being scaled or deployed may first
// finish that. A pod that is Ready only until its next crash does not count.
func (p *outagePlay) judgeSuccess() {
	var atExit []podSighting
	list := must(p.operator.client.CoreV1().Pods("").
		List(p.ctx, metav1.ListOptions{LabelSelector: randomAppLabel}))(p.world)
	for i := range list.Items {
		atExit = append(atExit, sightingOf(&list.Items[i], false))
	}
	p.operator.setChurning(false)
	for _, a := range p.operator.current() {
		pods := slices.Clone(atExit)
		if (a.scales || a.deploys) && !a.planted() {
			withinPatience(func() bool { return a.settled(p.watcher.podsOf(a.name)) })
			pods = p.watcher.podsOf(a.name)
		}
		history := p.watcher.historyOf(a.name)
		ended := shareOf(a, slices.DeleteFunc(pods, func(s podSighting) bool { return history.doomed(s, a.breaksOn) }))
		if began := p.began[a.name]; ended.worseThan(began) {
			p.missedOutage(a, fmt.Sprintf("exit 0, and %s went from %s to %s", a.name, began, ended))
		}
	}
}

// deleteWorkloads clears the cluster for the next case. The garbage collector would be slow to learn the custom kinds.
func (p *outagePlay) deleteWorkloads() {
	ours := metav1.ListOptions{LabelSelector: randomAppLabel}
	remove := func(resource schema.GroupVersionResource, namespace string) {
		require.NoError(p.t,
			p.operator.dynamic.Resource(resource).Namespace(namespace).
				DeleteCollection(p.ctx, metav1.DeleteOptions{}, ours))
	}
	for _, a := range p.apps {
		resource, _ := a.owner()
		remove(resource, a.namespace())
	}
	for _, namespace := range []string{metav1.NamespaceDefault, fargateNamespace} {
		remove(policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), namespace)
		remove(appsv1.SchemeGroupVersion.WithResource("replicasets"), namespace)
		remove(corev1.SchemeGroupVersion.WithResource("pods"), namespace)
	}
	eventually(p.t, "the workloads' pods to go", func() bool {
		return len(must(p.operator.client.CoreV1().Pods("").List(p.ctx, ours))(p.world).Items) == 0
	})
}
