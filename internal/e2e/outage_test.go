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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

var (
	outageCount = flag.Uint64("outages", 2, "random upgrades to run")
	outageFirst = flag.Uint64("outages-first", 184,
		"the first random upgrade's seed; the default two have a delayed crash with a cancel, "+
			"and scaling with no fault")
)

const (
	// A run that should be blocked waits for these timeouts, so they are short until the injected fault is fixed.
	shortHealthTimeout, shortStallTimeout = 12 * time.Second, 25 * time.Second
	// runTimeout allows for an overloaded machine.
	runTimeout = 10 * time.Minute

	finishedUpgrades = "Upgrades that exited 0"
)

func TestRandomUpgradesNeverCallAnOutageASuccess(t *testing.T) {
	if *chaosDir == "" {
		runEarly(t, testRandomUpgrades)
		return
	}
	t.Parallel()
	testRandomUpgrades(t)
}

func testRandomUpgrades(t *testing.T) {
	folder := t.TempDir()
	if *outageCount > 1 {
		folder = resultsDir(t) // One seed is a replay, whatever became of it before.
	}
	results := openOutageResults(t, filepath.Join(folder, "outages.jsonl"))
	t.Cleanup(func() {
		table, coverage := results.summary(*outageFirst, *outageCount)
		t.Logf("the random upgrades covered:\n%s", table)
		if coverage["Cases"] >= 20 && !t.Failed() {
			assert.Positive(t, coverage["Cases with nothing planted"])
			assert.Positive(t, coverage["Runs stopped by a planted fault"])
			assert.Positive(t, coverage["Runs cancelled midway"])
		}
	})
	for _, cluster := range outageClusters(*outageFirst, *outageCount) {
		t.Run(fmt.Sprint("from-seed-", cluster.cases[0].seed), func(t *testing.T) {
			if *outageCount > uint64(len(cluster.cases)) {
				t.Parallel()
			}
			cluster.run(t, results)
		})
	}
}

// run runs the cluster's cases. It starts a new cluster after a case that failed or had run before.
func (cluster outageCluster) run(t *testing.T, results *outageResults) {
	var h *harness
	for _, c := range cluster.cases {
		if before, ran := results.get(c.seed); ran {
			assert.Empty(t, before.failures(), "seed %d, in an earlier invocation", c.seed)
			h = nil
			continue
		}
		if h == nil {
			h = newHarness(t)
			h.addCluster(cluster.scenario(h.name, c.from))
			h.startWorker()
		}
		passed := t.Run(fmt.Sprint("seed-", c.seed), func(t *testing.T) {
			r := &outageRun{
				harness: h.forSubtest(t), outageCase: c,
				result: outageResult{Seed: c.seed, Coverage: map[string]int{"Cases": 1}},
			}
			defer r.record(results)
			r.logf("%s has %v nodes, and goes from 1.%d to 1.%d", h.name, cluster.nodeKinds, c.from, c.to)
			r.run()
		})
		if !passed {
			h = nil
		}
	}
}

// outageRun runs one case.
type outageRun struct {
	*harness
	outageCase
	watcher  *outageWatcher
	operator *appOperator
	baseline map[string]readyRatio
	// fixed is set once no workload has a fault.
	fixed bool
	// shortTimeouts is set if the open run has the short timeouts.
	shortTimeouts bool
	result        outageResult
	// log is printed if the case fails.
	log []string
}

func (r *outageRun) logf(format string, args ...any) {
	r.log = append(r.log, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (r *outageRun) record(results *outageResults) {
	if r.t.Failed() {
		r.result.Others = append(r.result.Others, "the case could not run to its end")
	}
	for _, failure := range r.result.failures() {
		r.t.Error(failure)
	}
	if r.t.Failed() {
		r.t.Logf("%s\nto replay: make outages FIRST=%d OUTAGES=1", strings.Join(r.log, "\n"), r.seed)
	}
	require.NoError(r.t, results.add(r.result))
}

func (r *outageRun) run() {
	var tasks sync.WaitGroup
	ctx, stop := context.WithCancel(r.ctx)
	defer tasks.Wait()
	defer stop()
	r.createWorkloads(ctx, &tasks)
	r.countCoverage()

	settings := r.groupSettings()
	r.fixed = !r.hasFault()
	r.operator.setChurning(true)
	r.upgradeUntilDone()
	require.NoError(r.t, r.watcher.missed)
	stop()
	tasks.Wait()
	r.result.Coverage["Scalings and deploys during upgrades"] = r.operator.churned
	if len(r.result.failures()) > 0 || r.result.Coverage[finishedUpgrades] == 0 {
		return
	}
	r.requireVersion(fmt.Sprint("1.", r.to))
	r.requireGroupSettings(settings)
	if r.to < lastOutageMinor {
		r.deleteWorkloads()
	}
}

func (r *outageRun) countCoverage() {
	for _, a := range r.apps {
		r.logf("%s", a)
		for _, trait := range a.traits() {
			r.result.Coverage["Workloads "+trait]++
		}
	}
	if r.hasFault() {
		r.result.Coverage["Planted faults on "+string(r.apps[0].nodeKind)+" nodes"]++
	} else {
		r.result.Coverage["Cases with nothing planted"]++
	}
	if r.wave > 1 {
		r.result.Coverage["Cases with a --max-surge"]++
	}
	if r.to > r.from+1 {
		r.result.Coverage["Cases of two hops"]++
	}
}

func (r *outageRun) createWorkloads(ctx context.Context, tasks *sync.WaitGroup) {
	client := r.adminClient()
	config := r.adminConfig()
	r.watcher = must(watchForOutages(ctx, tasks, client))(r.harness)
	r.operator = &appOperator{
		client: client, dynamic: dynamic.NewForConfigOrDie(config), watcher: r.watcher,
		rng:    rng{rand.New(rand.NewPCG(r.seed, 3))},
		period: busyChurn,
	}
	if r.hasFault() {
		r.operator.period = calmChurn
	}
	short := map[string]bool{}
	for _, a := range r.apps {
		if a.budget {
			must(client.PolicyV1().PodDisruptionBudgets(a.namespace()).
				Create(ctx, a.disruptionBudget(), metav1.CreateOptions{}))(r.harness)
		}
		if a.zonal {
			r.createVolumes(client, a)
		}
		// A deploy can get stuck only once the workload runs.
		short[a.name], a.stuckRollout = a.stuckRollout, false
		r.operator.apps = append(r.operator.apps,
			&operatedApp{randomApp: a, minReplicas: a.replicas, replicaSets: map[string]int{}})
	}
	tasks.Go(func() { r.operator.run(ctx) })
	r.waitForSettled()
	r.operator.change(func(a *randomApp) { a.stuckRollout = short[a.name] })
	r.waitForSettled()

	r.baseline = map[string]readyRatio{}
	for _, a := range r.apps {
		r.baseline[a.name] = readyRatioOf(a, r.watcher.podsOf(a.name))
	}
}

// createVolumes spreads a workload's volumes over the two zones, in both of which each group has a node.
func (r *outageRun) createVolumes(client kubernetes.Interface, a randomApp) {
	volumes := client.CoreV1().PersistentVolumes()
	for ordinal := range a.replicas {
		volume, claim := a.zonalVolume(ordinal, region+string("ab"[ordinal%2]))
		must(volumes.Create(r.ctx, volume, metav1.CreateOptions{}))(r.harness)
		// A claim that the binder sees before its volume waits 15 s.
		eventually(r.t, "a volume to be available", func() bool {
			stored := must(volumes.Get(r.ctx, volume.Name, metav1.GetOptions{}))(r.harness)
			return stored.Status.Phase == corev1.VolumeAvailable
		})
		must(client.CoreV1().PersistentVolumeClaims(a.namespace()).
			Create(r.ctx, claim, metav1.CreateOptions{}))(r.harness)
	}
}

func (r *outageRun) waitForSettled() {
	for _, a := range r.operator.current() {
		if !waitUntil(func() bool { return a.isSettled(r.watcher.podsOf(a.name)) }) {
			r.operator.change(func(*randomApp) { r.logf("the operator's last error: %v", r.operator.lastError) })
			r.t.Fatalf("%s did not settle: %+v", a, r.watcher.podsOf(a.name))
		}
	}
}

// upgradeUntilDone acts as the user until a run exits 0 or the oracle finds a failure.
func (r *outageRun) upgradeUntilDone() {
	for run := r.startUpgrade(!r.fixed); ; {
		code, cancelled := r.waitForExit(run)
		r.checkLosses()
		stopped := code == 3 || code == 4
		switch {
		case code == 0:
			r.result.Coverage[finishedUpgrades]++
			r.checkSuccess()
			return
		case len(r.result.failures()) > 0:
			return
		case cancelled:
			run = r.startUpgrade(!r.fixed)
		case stopped && r.isFaultVisible():
			r.result.Coverage["Runs stopped by a planted fault"]++
			if run = r.respond(code == 4); run == nil {
				return
			}
		case code == 4 && r.shortTimeouts:
			// A busy machine can exceed a short timeout, so repeat the run with long ones.
			r.result.Coverage["Runs blocked by a short timeout alone, and repeated"]++
			r.t.Logf("blocked by a short timeout alone:\n%s", outputTail(run))
			r.cancel()
			run = r.startUpgrade(false)
		case stopped || code == 6:
			r.result.FalseAlarms = append(r.result.FalseAlarms,
				fmt.Sprintf("false alarm: exit %d with nothing broken", code))
			return
		default:
			r.result.Others = append(r.result.Others, fmt.Sprint("the run ended with exit ", code))
			return
		}
	}
}

func (r *outageRun) startUpgrade(shortTimeouts bool) *process {
	health, stall := 100*time.Second, 100*time.Second
	if r.shortTimeouts = shortTimeouts; shortTimeouts {
		health, stall = shortHealthTimeout, shortStallTimeout
	}
	require.NoError(r.t, sandbox.control.SetBehavior(r.ctx, r.name, scenario.Behavior{DrainTimeout: duration(stall)}))
	args := append([]string{
		"--yes", "--roll-self-managed", "--replace-al2", "--steady", r.steady.String(), "--timeout",
		"connect=" + waitTimeout.String(),
		"--timeout", "health=" + health.String(), "--timeout", "stall=" + stall.String(),
	}, r.flags...)
	r.logf("upgrade %s", strings.Join(args, " "))
	return r.upgrade(fmt.Sprint("1.", r.to), args...)
}

// waitForExit returns the command's exit code, and whether the run was cancelled on the way.
func (r *outageRun) waitForExit(run *process) (code int, cancelled bool) {
	before := r.watcher.changeCount()
	for deadline := time.Now().Add(runTimeout); !run.hasExited(); time.Sleep(50 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "the run hangs:\n%s", run.output())
		if len(r.cancels) > 0 && !cancelled && r.watcher.changeCount()-before >= r.cancels[0] {
			r.cancels, cancelled = r.cancels[1:], true
			r.cancel()
		}
	}
	code = run.cmd.ProcessState.ExitCode()
	r.logf("exit %d:\n%s", code, outputTail(run))
	if cancelled && code == 1 {
		require.Contains(r.t, strings.ToLower(run.output()), "cancelled")
		r.result.Coverage["Runs cancelled midway"]++
	}
	// A run may end or block just before its cancel.
	return code, cancelled && (code == 1 || code == 4)
}

// planText runs from a plan's heading to the next line of progress.
var planText = regexp.MustCompile(`(?s)\nPlan [0-9a-f]+ for .*?\n(\d\d:\d\d:\d\d )`)

func outputTail(r *process) string {
	progress := planText.ReplaceAllString(r.stderr.String(), "$1")
	return progress[max(len(progress)-3000, 0):] + r.stdout.String()
}

// cancel returns when the run has closed. It may have done so by itself.
func (r *outageRun) cancel() {
	r.logf("cancel")
	command := r.eksflow("cancel", r.name)
	require.True(r.t, waitUntil(command.hasExited), "the cancel hangs:\n%s", command.output())
}

// respond takes the user's next step after a run has stopped for good reason. It returns nil if there is none.
func (r *outageRun) respond(open bool) *process {
	if len(r.responses) == 0 {
		r.cancel()
		return nil
	}
	response := r.responses[0]
	r.responses = r.responses[1:]
	r.logf("%s", response)
	r.result.Coverage["Answers: "+string(response)]++
	if response == fixAndResume || response == fixAndRepeat {
		r.fix()
	}
	if open && (response == resumeUnfixed || response == fixAndResume) {
		return r.eksflow("resume", r.name)
	}
	if open {
		r.cancel()
	}
	return r.startUpgrade(!r.fixed)
}

// fix deploys a revision of the faulty workload that runs on any node of its kind.
func (r *outageRun) fix() {
	r.fixed = true
	r.operator.setChurning(false)
	r.operator.change(func(a *randomApp) {
		if a.hasFault() {
			a.breaksOn, a.crashAfter = 0, 0
			a.crashLoops = false
			a.selectsOldName = false
			a.stuckRollout = false
			a.revision++
		}
	})
	r.waitForSettled()
	r.operator.setChurning(true)
}

// isFaultVisible reports whether eksflow can detect the injected fault: a pod has run where it crashes, or has no node
// to go to.
func (r *outageRun) isFaultVisible() bool {
	return !r.fixed && slices.ContainsFunc(r.apps, func(a randomApp) bool {
		return a.selectsOldName || r.watcher.historyOf(a.name).reachedBadKubelet(a.breaksOn)
	})
}

// checkLosses requires that a workload that breaks loses at most one wave's pods to eksflow's own drains, and never
// its last.
func (r *outageRun) checkLosses() {
	a := r.apps[0]
	if r.fixed || len(r.result.MissedOutages) > 0 {
		return
	}
	history := r.watcher.historyOf(a.name)
	lost := history.nodesLost(r.baseline[a.name].ready, a.breaksOn)
	switch {
	case len(lost) > r.wave:
		r.missedOutage(a, fmt.Sprintf("%s broke, and lost its pods on %v", a.name, lost))
	case a.hasFault() && !a.scales && history.lostLastPod(a.breaksOn):
		r.missedOutage(a, a.name+" lost its last Ready pod")
	case len(lost) == 1:
		r.result.Coverage["Broken workloads that lost one node's pods to eksflow"] = 1
	case len(lost) > 1:
		r.result.Coverage["Broken workloads that lost pods on several nodes of one wave"] = 1
	}
}

func (r *outageRun) missedOutage(a randomApp, what string) {
	r.result.MissedOutages = append(r.result.MissedOutages, "missed outage: "+what)
	r.logf("the pods of %s:\n%s", a.name, r.watcher.historyOf(a.name))
}

// checkSuccess requires that no workload has a lower share of Ready pods than at the start. One that is being scaled
// or deployed may first finish that. A pod that is Ready only until its next crash does not count.
func (r *outageRun) checkSuccess() {
	r.checkHolds()
	var atExit []podState
	list := must(r.operator.client.CoreV1().Pods("").
		List(r.ctx, metav1.ListOptions{LabelSelector: randomAppLabel}))(r.harness)
	for i := range list.Items {
		atExit = append(atExit, podStateOf(&list.Items[i], false))
	}
	r.operator.setChurning(false)
	for _, a := range r.operator.current() {
		pods := slices.Clone(atExit)
		if (a.scales || a.deploys) && !a.hasFault() {
			waitUntil(func() bool { return a.isSettled(r.watcher.podsOf(a.name)) })
			pods = r.watcher.podsOf(a.name)
		}
		history := r.watcher.historyOf(a.name)
		ended := readyRatioOf(a, slices.DeleteFunc(pods, func(s podState) bool {
			return history.isOnBadKubelet(s, a.breaksOn)
		}))
		if began := r.baseline[a.name]; ended.worseThan(began) {
			r.missedOutage(a, fmt.Sprintf("exit 0, and %s went from %s to %s", a.name, began, ended))
		}
	}
}

// checkHolds requires that no NodePool keeps a hold, whatever was cancelled or blocked on the way.
func (r *outageRun) checkHolds() {
	resource := schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodepools"}
	pools, err := r.operator.dynamic.Resource(resource).List(r.ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return
	}
	require.NoError(r.t, err)
	for _, pool := range pools.Items {
		if left := fmt.Sprint(pool.Object); strings.Contains(left, "Drifted") || strings.Contains(left, "drift-hold") {
			r.result.Others = append(r.result.Others, "exit 0, and NodePool "+pool.GetName()+" is still held")
		}
	}
}

// deleteWorkloads clears the cluster for the next case. The garbage collector would be slow to learn the custom kinds.
func (r *outageRun) deleteWorkloads() {
	ours := metav1.ListOptions{LabelSelector: randomAppLabel}
	remove := func(resource schema.GroupVersionResource, namespace string) {
		require.NoError(r.t,
			r.operator.dynamic.Resource(resource).Namespace(namespace).
				DeleteCollection(r.ctx, metav1.DeleteOptions{}, ours))
	}
	for _, a := range r.apps {
		resource, _ := a.owner()
		remove(resource, a.namespace())
	}
	for _, namespace := range []string{metav1.NamespaceDefault, fargateNamespace} {
		remove(policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), namespace)
		remove(appsv1.SchemeGroupVersion.WithResource("replicasets"), namespace)
		remove(corev1.SchemeGroupVersion.WithResource("pods"), namespace)
	}
	eventually(r.t, "the workloads' pods to go", func() bool {
		return len(must(r.operator.client.CoreV1().Pods("").List(r.ctx, ours))(r.harness).Items) == 0
	})
}
