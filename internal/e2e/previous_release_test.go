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

// previousRelease is the commit whose runs and state this build must handle.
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

// startPrevious runs a program of the previous release.
func (h *harness) startPrevious(name string, args ...string) *process {
	h.t.Helper()
	return h.startCommand(exec.Command(filepath.Join(must(previousPrograms())(h), name), args...))
}

func (h *harness) startPreviousWorker() *process {
	h.t.Helper()
	return h.startPrevious("eksflow-worker", "--aws-rate", "100").wantOutput(`"Ready"`)
}

func TestPreviousReleasesBlockedUpgradeIsFinishedOnOwnServer(t *testing.T) {
	t.Parallel()
	h := newHarness(t).withEnv(testKeys())
	own := h.name + "-own"
	h.addCluster(scenario.Cluster{
		Version: "1.33", AutoScalingGroups: []scenario.AutoScalingGroup{{Name: own, Size: 2}},
		Manifests: deployment("app", "app", 4),
	})
	h.waitForAvailable("app", 4)
	cordoned := func() int {
		return len(slices.DeleteFunc(h.nodes(nil), func(n corev1.Node) bool { return !n.Spec.Unschedulable }))
	}
	worker := h.startPreviousWorker()
	closed := h.startPrevious("eksflow", "apply", "-f",
		h.writeClusterFile("manifests: [{name: base, objects: ["+configMap("kept", "1")+"]}]"), "--yes", "-o",
		"json").wantExit(0)
	closedID := closed.decodeRun().WorkflowID
	saved := filepath.Join(h.dir, "saved.json")
	h.startPrevious("eksflow", "report", "--workflow-id", closedID, "--file", saved).wantExit(0)

	// The control plane moves. Then a budget holds the first drain, although somebody has waived its finding.
	upgrade := []string{"upgrade", h.name, "--to", "1.34", "--yes", "--roll-self-managed", "--timeout", "stall=8s"}
	absent := h.holdOperation("JoinNode")
	h.startPrevious("eksflow", upgrade...).wantExit(4)
	h.kubectlApply(pdb("app", 4))
	absent.remove()
	waiver :=
		h.startPrevious("eksflow", "resume", h.name, "-o", "json").wantExit(4).decodeRun().Blocked.Findings[0].Waiver
	h.startPrevious("eksflow", "resume", h.name, "--waive", waiver).wantExit(4).wantOutput("disruption budget app")
	require.Equal(t, 1, cordoned())
	worker.stop(syscall.SIGTERM)
	h.startWorker()

	require.JSONEq(t, closed.stdout.String(),
		h.eksflow("status", "--workflow-id", closedID, "-o", "json").wantExit(0).stdout.String())
	require.JSONEq(t, h.readFile(saved), h.eksflow("report", "--from", saved, "-o", "json").wantExit(0).stdout.String())
	h.eksflow("report", "--workflow-id", closedID, "-o", "json").wantExit(0).wantOutput(`"apply": {`)
	h.requireNoWrites(func() {
		requireNeedsRestart(t, h.eksflow, h.name)
		h.eksflow(append(upgrade, "--steady", "30s")...).wantExit(4).wantOutput("attached to run", "eksflow restart")
		h.upgrade("1.34", "--yes").wantExit(5).wantOutput("eksflow restart")
		h.eksflow("restart", h.name).wantExit(3).
			wantOutput("Not carried over: --waive", "eksflow.io/cordoned", waiver, "The request is kept")
	})
	h.kubectl("delete", "pdb", "app")
	h.requireNoWrites(func() { h.eksflow("restart", h.name).wantExit(4).wantOutput("waiting for approval") })
	h.eksflow("approve", h.name).wantExitWithin(defaultSteadyTimeout, 0)

	h.requireVersion("1.34")
	require.Zero(t, cordoned())
	require.Len(t, h.awsCalls("UpdateClusterVersion"), 1)
	require.Len(t, h.awsCalls("TerminateInstanceInAutoScalingGroup"), 2)
	h.requireOriginalSize(own, 2)
}

func TestPreviousReleasesBlockedUpgradeIsFinishedInLocalMode(t *testing.T) {
	l := newLocalInstall(t)
	l.install("temporal")
	l.install("eksflow-worker")
	l.addCluster(smallCluster("1.33"))
	l.env["EKSFLOW_LOCAL"] = "1"
	l.addFault(scenario.Fault{
		Kind: scenario.FailOperation, Cluster: l.name, Operation: "UpdateNodegroupVersion",
		Code: "NodeCreationFailure", Times: 1,
	})
	l.startPrevious("eksflow", "upgrade", l.name, "--to", "1.34", "--yes").wantExit(4).wantOutput("The run is blocked")
	earlier := l.pids()
	require.Len(t, earlier, 3)

	requireNeedsRestart(t, l.run, l.name)
	require.Equal(t, earlier, l.pids(), "reading stops nothing")
	l.run("restart", l.name).wantExit(4).wantOutput("Replacing the server", "waiting for approval")
	for _, pid := range l.pids() {
		require.NotContains(t, earlier, pid)
	}
	l.startPrevious("eksflow", "status", l.name).wantExit(1).wantOutput("use the newer eksflow")
	l.run("approve", l.name).wantExitWithin(defaultSteadyTimeout, 0)

	l.requireVersion("1.34")
	require.Len(t, l.awsCalls("UpdateClusterVersion"), 1)
	eventually(t, "the background processes to exit", func() bool { return len(l.pids()) == 0 })
}

func TestPreviousReleasesFleetIsFinished(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.privateTemporal("--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=20")()
	h.addCluster(withoutTokenReplay(smallCluster("1.33")))
	prod := h.addSiblingCluster(clusterWithOldGroups("web"))
	spared := h.addSiblingCluster(scenario.Cluster{Version: "1.33"})
	name := h.name + "-fleet"
	file := h.writeFile("fleet.yaml", fmt.Sprintf(`{apiVersion: eksflow/v1, kind: Fleet, name: %s, version: "1.34",
  stages: [
  {name: canary, clusters: [{%s}]}, {name: prod, clusters: [{%s}, {%s}]}]}`, name, h.fleetMember(), prod.fleetMember(),
		spared.fleetMember()))
	worker := h.startPreviousWorker()
	planned := h.startPrevious("eksflow", "fleet", "upgrade", "-f", file, "-o", "json").wantExit(4).decodeRun()
	h.startPrevious("eksflow", "fleet", "skip", name, "--cluster", spared.name).wantExit(0)

	// The worker dies while the canary's add-on update is being refused, so that write is still to be made.
	busy := h.addFault(scenario.Fault{Kind: scenario.Throttle, Operation: "UpdateAddon"})
	h.startPrevious("eksflow", "approve", name, "--detach").wantExit(0)
	busy.waitForHits(1)
	require.NotEqual(t, planned.RunID,
		h.startPrevious("eksflow", "status", name, "-o", "json").wantExit(0).decodeRun().RunID,
		"it must have continued as new")
	worker.stop(syscall.SIGKILL)
	busy.remove()
	sent := h.awsWrites()
	h.startWorker().wantOutput("another release of eksflow started this run")

	requireNeedsRestart(t, h.eksflow, name)
	h.eksflow("status", h.name).wantExit(0).wantOutput("eksflow restart --workflow-id " + planned.WorkflowID + "\n")
	waiting := h.eksflow("restart", name, "-o", "json").wantExit(4).decodeRun()
	require.Equal(t, []api.ClusterState{"planned", "planned", "skipped"}, clusterStates(waiting))
	require.Equal(t, sent, h.awsWrites())

	done := h.eksflow("approve", name, "-o", "json").wantExitWithin(2*defaultSteadyTimeout, 6).decodeRun()
	require.Equal(t, []api.ClusterState{"healthy", "healthy", "skipped"}, clusterStates(done))
	require.Equal(t, []string{"control plane 1.34", "kube-proxy", "web 1.34"}, h.startedUpdates())
	h.requireVersion("1.34")
	prod.requireVersion("1.34")
	require.Empty(t, spared.startedUpdates())
	eventually(t, "no run to be left open", func() bool {
		return h.eksflow("list", "--open", "-o", "json").wantExit(0).stdout.String() == "[]\n"
	})
}
