//go:build ondemand

package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

// previousRelease is the commit whose state this one must take up.
const previousRelease = "c498a1c"

// previousPrograms returns the folder with that release's programs, which it builds unless it is told of one.
var previousPrograms = sync.OnceValues(func() (string, error) {
	if built := os.Getenv("EKSFLOW_PREVIOUS_BIN"); built != "" {
		return filepath.Abs(built)
	}
	source := filepath.Join(sandbox.dir, "previous")
	const script = `mkdir "$1" && git archive "$2" | tar -xC "$1" && make -C "$1" build VERSION="$2"`
	build := exec.Command("/bin/sh", "-c", script, "sh", source, previousRelease)
	build.Dir = sandbox.root
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s, which a shallow clone lacks: %w\n%s", previousRelease, err, out)
	}
	return filepath.Join(source, "bin"), nil
})

// previous runs a program of the previous release.
func (w *world) previous(name string, args ...string) *process {
	w.t.Helper()
	return w.adopt(exec.Command(filepath.Join(must(previousPrograms())(w), name), args...))
}

func (w *world) previousWorker() *process {
	w.t.Helper()
	return w.previous("eksflow-worker", "--aws-rate", "100").says(`"Ready"`)
}

func TestPreviousReleasesBlockedUpgradeIsFinishedOnOwnServer(t *testing.T) {
	t.Parallel()
	w := newWorld(t).with(testKeys())
	own := w.name + "-own"
	w.addCluster(scenario.Cluster{
		Version: "1.33", AutoScalingGroups: []scenario.AutoScalingGroup{{Name: own, Size: 2}},
		Manifests: deployment("app", "app", 4),
	})
	w.awaitAvailable("app", 4)
	cordoned := func() int {
		return len(slices.DeleteFunc(w.nodes(nil), func(n corev1.Node) bool { return !n.Spec.Unschedulable }))
	}
	worker := w.previousWorker()
	closed := w.previous("eksflow", "apply", "-f",
		w.spec("manifests: [{name: base, objects: ["+configMap("kept", "1")+"]}]"), "--yes", "-o", "json").exits(0)
	closedID := closed.report().WorkflowID
	saved := filepath.Join(w.dir, "saved.json")
	w.previous("eksflow", "report", "--workflow-id", closedID, "--file", saved).exits(0)

	// The control plane moves. Then a budget holds the first drain, although somebody has waived its finding.
	upgrade := []string{"upgrade", w.name, "--to", "1.34", "--yes", "--roll-self-managed", "--timeout", "stall=8s"}
	absent := w.hold("JoinNode")
	w.previous("eksflow", upgrade...).exits(4)
	w.create(budget("app", 4))
	absent.remove()
	waiver := w.previous("eksflow", "resume", w.name, "-o", "json").exits(4).report().Blocked.Findings[0].Waiver
	w.previous("eksflow", "resume", w.name, "--waive", waiver).exits(4).says("disruption budget app")
	require.Equal(t, 1, cordoned())
	worker.stop(syscall.SIGTERM)
	w.startWorker()

	require.JSONEq(t, closed.stdout.String(),
		w.eksflow("status", "--workflow-id", closedID, "-o", "json").exits(0).stdout.String())
	require.JSONEq(t, w.contentOf(saved), w.eksflow("report", "--from", saved, "-o", "json").exits(0).stdout.String())
	w.eksflow("report", "--workflow-id", closedID, "-o", "json").exits(0).says(`"apply": {`)
	w.writesNothing(func() {
		requireNeedsRestart(t, w.eksflow, w.name)
		w.eksflow(append(upgrade, "--steady", "30s")...).exits(4).says("attached to run", "eksflow restart")
		w.upgrade("1.34", "--yes").exits(5).says("eksflow restart")
		w.eksflow("restart", w.name).exits(3).
			says("Not carried over: --waive", "eksflow.io/cordoned", waiver, "The request is kept")
	})
	w.kubectl("delete", "pdb", "app")
	w.writesNothing(func() { w.eksflow("restart", w.name).exits(4).says("waiting for approval") })
	w.eksflow("approve", w.name).exitsWithin(patienceAtDefaults, 0)

	w.requireOn("1.34")
	require.Zero(t, cordoned())
	require.Len(t, w.calls("UpdateClusterVersion"), 1)
	require.Len(t, w.calls("TerminateInstanceInAutoScalingGroup"), 2)
	w.requireItsOwnSize(own, 2)
}

func TestPreviousReleasesBlockedUpgradeIsFinishedInLocalMode(t *testing.T) {
	l := newLaptop(t)
	l.install("temporal")
	l.install("eksflow-worker")
	l.addCluster(small("1.33"))
	l.env["EKSFLOW_LOCAL"] = "1"
	l.fault(scenario.Fault{
		Kind: scenario.FailOperation, Cluster: l.name, Operation: "UpdateNodegroupVersion",
		Code: "NodeCreationFailure", Times: 1,
	})
	l.previous("eksflow", "upgrade", l.name, "--to", "1.34", "--yes").exits(4).says("The run is blocked")
	earlier := l.pids()
	require.Len(t, earlier, 3)

	requireNeedsRestart(t, l.run, l.name)
	require.Equal(t, earlier, l.pids(), "reading stops nothing")
	l.run("restart", l.name).exits(4).says("Replacing the server", "waiting for approval")
	for _, pid := range l.pids() {
		require.NotContains(t, earlier, pid)
	}
	l.previous("eksflow", "status", l.name).exits(1).says("use the newer eksflow")
	l.run("approve", l.name).exitsWithin(patienceAtDefaults, 0)

	l.requireOn("1.34")
	require.Len(t, l.calls("UpdateClusterVersion"), 1)
	eventually(t, "the background processes to exit", func() bool { return len(l.pids()) == 0 })
}

func TestPreviousReleasesFleetIsFinished(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ownTemporal("--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=20")()
	w.addCluster(forgetful(small("1.33")))
	prod := w.sibling(behind("web"))
	spared := w.sibling(scenario.Cluster{Version: "1.33"})
	name := w.name + "-fleet"
	file := w.file("fleet.yaml", fmt.Sprintf(`{apiVersion: eksflow/v1, kind: Fleet, name: %s, version: "1.34", stages: [
  {name: canary, clusters: [{%s}]}, {name: prod, clusters: [{%s}, {%s}]}]}`, name, w.member(), prod.member(),
		spared.member()))
	worker := w.previousWorker()
	planned := w.previous("eksflow", "fleet", "upgrade", "-f", file, "-o", "json").exits(4).report()
	w.previous("eksflow", "fleet", "skip", name, "--cluster", spared.name).exits(0)

	// The worker dies while the canary's add-on update is being refused, so that write is still to be made.
	busy := w.fault(scenario.Fault{Kind: scenario.Throttle, Operation: "UpdateAddon"})
	w.previous("eksflow", "approve", name, "--detach").exits(0)
	busy.awaitHits(1)
	require.NotEqual(t, planned.RunID, w.previous("eksflow", "status", name, "-o", "json").exits(0).report().RunID,
		"it must have continued as new")
	worker.stop(syscall.SIGKILL)
	busy.remove()
	sent := w.writes()
	w.startWorker().says("another release of eksflow began this run")

	requireNeedsRestart(t, w.eksflow, name)
	w.eksflow("status", w.name).exits(0).says("eksflow restart --workflow-id " + planned.WorkflowID + "\n")
	waiting := w.eksflow("restart", name, "-o", "json").exits(4).report()
	require.Equal(t, []api.ClusterState{"planned", "planned", "skipped"}, clusterStates(waiting))
	require.Equal(t, sent, w.writes())

	done := w.eksflow("approve", name, "-o", "json").exitsWithin(2*patienceAtDefaults, 6).report()
	require.Equal(t, []api.ClusterState{"healthy", "healthy", "skipped"}, clusterStates(done))
	require.Equal(t, []string{"control plane 1.34", "kube-proxy", "web 1.34"}, w.updates())
	w.requireOn("1.34")
	prod.requireOn("1.34")
	require.Empty(t, spared.updates())
	eventually(t, "no run to be left open", func() bool {
		return w.eksflow("list", "--open", "-o", "json").exits(0).stdout.String() == "[]\n"
	})
}
