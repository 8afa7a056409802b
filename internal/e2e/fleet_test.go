package e2e_test

import (
	"flag"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows"
	"github.com/eksflow/eksflow/workflows/api"
)

// addSiblingCluster adds another cluster of the same user and task queue, and returns its harness.
func (h *harness) addSiblingCluster(cluster scenario.Cluster) *harness {
	other := newHarness(h.t)
	other.user, other.env = h.user, h.env
	other.addCluster(cluster)
	return other
}

func (h *harness) fleetMember() string { return fmt.Sprintf("name: %s, region: %s", h.name, region) }

func (h *harness) fleet(stages string, args ...string) *process {
	h.t.Helper()
	file := h.writeFile("fleet.yaml",
		fmt.Sprintf("apiVersion: eksflow/v1\nkind: Fleet\nname: %s-fleet\nversion: 1.34\nupgrade: {steady: 0s}\n"+
			"stages:\n%s", h.name, stages))
	return h.eksflow(append([]string{"fleet", "upgrade", "-f", file}, args...)...)
}

func clusterStates(r runJSON) (states []api.ClusterState) {
	for _, stage := range r.Stages {
		for _, row := range stage.Clusters {
			states = append(states, row.State)
		}
	}
	return states
}

func TestFailingCanaryLeavesTheRestUntouchedUntilARerun(t *testing.T) {
	cluster := clusterWithOldGroups("web")
	cluster.Manifests = deploymentCrashingOn("fragile", "1.34")
	canary := setupCluster(t, cluster)
	canary.waitForAvailable("fragile", 2)
	// The other cluster has a user, a task queue and a worker of its own.
	prod := newHarness(t)
	prod.addCluster(clusterWithOldGroups("web"))
	prod.startWorker()
	stages := fmt.Sprintf("- {name: canary, soak: 2s, clusters: [{%s}]}\n- {name: prod, approval: true, clusters: "+
		"[{%s, taskQueue: %s}]}\n", canary.fleetMember(), prod.fleetMember(), prod.name)
	name := canary.name + "-fleet"
	impatient := []string{"--yes", "--timeout", "health=5s", "-o", "json"}

	canary.eksflow("validate", "-f", filepath.Join(sandbox.root, "examples/fleet.yaml")).wantExit(0).
		wantOutput("3 clusters in 2 stages")
	var hash string
	canary.requireNoWrites(func() {
		canary.fleet(stages+"- {name: typo, clusters: [{name: shpo, region: us-west-2}]}\n", "--yes").wantExit(3).
			wantOutput("shpo", "there is no EKS cluster", "Nothing was changed")
		hash = canary.fleet(stages, "--dry-run", "-o", "json").wantExit(0).decodeRun().PlanHash
	})
	failed := canary.fleet(stages, append(impatient, "--plan-hash", hash)...).wantExit(1).
		wantOutput("stage canary failed", "default/fragile").decodeRun()
	require.Equal(t, []api.ClusterState{"failed", "planned"}, clusterStates(failed))
	canary.requireVersion("1.34")

	// The canary is on the version now, but it is still broken.
	require.Equal(t, clusterStates(failed),
		clusterStates(canary.fleet(stages, impatient...).wantExit(1).
			wantOutput("soak for 2s", "default/fragile").decodeRun()))
	require.Empty(t, prod.awsWrites())
	require.Empty(t, prod.kubeWrites())

	canary.kubectl("patch", "deployment/fragile", "--type=json", "-p",
		`[{"op":"remove","path":"/spec/template/metadata/annotations"}]`)
	canary.fleet(stages, "--yes").wantExit(4).wantOutput("soak for 2s", "Stage prod: get approval")
	require.Regexp(t, `canary +`+canary.name+` .* healthy`, canary.eksflow("status", name).wantExit(0).output())
	require.Empty(t, prod.awsWrites())
	canary.eksflow("fleet", "approve", name).wantExit(0).wantOutput("Fleet " + name + " is on 1.34")
	prod.requireVersion("1.34")
	require.Equal(t, []string{"web 1.34", "web 1.34"}, append(canary.startedUpdates(), prod.startedUpdates()...))

	canary.requireNoWrites(func() {
		require.NotContains(t,
			canary.fleet(stages).wantExit(0).wantOutput("Nothing to do", "check health").output(), "soak for")
	})
}

// privateTemporal points the harness at a Temporal server of its own. It returns a function that starts the server,
// always on the same database, so a test can kill and restart it.
func (h *harness) privateTemporal(flags ...string) (start func() *process) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(h.t, err)
	h.env["TEMPORAL_ADDRESS"] = listener.Addr().String()
	require.NoError(h.t, listener.Close())
	return func() *process {
		return h.start("temporal", append([]string{
			"server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port",
			fmt.Sprint(listener.Addr().(*net.TCPAddr).Port),
			"--db-filename", filepath.Join(h.dir, "temporal.db"), "--sqlite-pragma", "journal_mode=WAL",
			"--sqlite-pragma", "synchronous=OFF",
		}, flags...)...).wantOutput("Metrics:")
	}
}

func TestFleetSurvivesWorkerAndTemporalRestarts(t *testing.T) {
	t.Parallel()
	a := newHarness(t)
	startTemporal := a.privateTemporal()
	server := startTemporal()
	a.addCluster(withoutTokenReplay(clusterWithOldGroups("one", "two")))
	b := a.addSiblingCluster(withoutTokenReplay(clusterWithOldGroups("one", "two")))
	killed := a.startWorker()
	silence := a.addFault(scenario.Fault{Kind: scenario.HangReply, Operation: "UpdateNodegroupVersion", Times: 1})
	run := a.fleet(fmt.Sprintf("- {name: first, clusters: [{%s}]}\n- {name: second, clusters: [{%s}]}\n",
		a.fleetMember(),
		b.fleetMember()), "--yes")

	// The second worker joins only now, so that the one with the unanswered write is known.
	silence.waitForHits(1)
	a.startWorker()
	hold := b.holdOperation("UpdateNodegroupVersion")
	killed.stop(syscall.SIGKILL)
	silence.remove()
	b.waitForEvent("UpdateNodegroupVersion", journal.Started)
	server.stop(syscall.SIGKILL)
	hold.remove()
	b.waitForEvent("UpdateNodegroupVersion", journal.Successful)
	startTemporal()

	run.wantExit(0).wantOutput("is on 1.34")
	for _, h := range []*harness{a, b} {
		require.Equal(t, []string{"one 1.34", "two 1.34"}, h.startedUpdates())
		h.requireVersion("1.34")
	}
	require.Len(t, a.awsWrites(), 4)
}

var fleetSize = flag.Int("fleet-size", 40, "clusters in the test of a fleet's history; a multiple of 4")

// The children are stubs, since this tests the fleet's own history on a real server. The server's continue-as-new
// threshold is scaled with the fleet, and is the default at 1,024 clusters.
func TestHistoryOfALargeFleetStaysBounded(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	advice, wave := 4**fleetSize, *fleetSize/4
	h.privateTemporal("--dynamic-config-value", fmt.Sprint("limit.historyCount.suggestContinueAsNew=", advice))()
	temporal, err := client.Dial(client.Options{
		HostPort: h.env["TEMPORAL_ADDRESS"], Logger: discardLogger,
	})
	require.NoError(t, err)
	defer temporal.Close()
	standIn := worker.New(temporal, h.name, worker.Options{DeadlockDetectionTimeout: time.Minute})
	standIn.RegisterWorkflow(workflows.UpgradeFleet)
	standIn.RegisterWorkflowWithOptions(func(_ workflow.Context, in api.UpgradeInput) (api.Result, error) {
		result := api.Result{
			Outcome: api.OutcomeDone, Plan: &api.Plan{Hash: "0123456789abcdef", Upgrade: &api.UpgradePlan{From: 33}},
		}
		if result.Plan.Actions = []api.Action{
			{Change: api.Change{Title: strings.Repeat("a plan of a usual size ", 400)}},
		}; in.DryRun {
			result.Outcome = api.OutcomePlanned
		}
		return result, nil
	}, workflow.RegisterOptions{Name: api.UpgradeClusterType})
	standIn.RegisterWorkflowWithOptions(func(workflow.Context) (api.Result, error) {
		return api.Result{Outcome: api.OutcomeDone}, nil
	}, workflow.RegisterOptions{Name: api.CheckClusterType})
	require.NoError(t, standIn.Start())
	defer standIn.Stop()

	var stages strings.Builder
	for i := range *fleetSize {
		if i%wave == 0 {
			fmt.Fprintf(&stages, "- name: wave-%d\n  maxParallel: %d\n  clusters:\n", i/wave, max(wave/5, 1))
		}
		fmt.Fprintf(&stages, "  - {name: shop-%d, region: us-west-2}\n", i)
	}
	run := h.fleet(stages.String(), "--yes", "-o", "json")
	<-run.done
	result := run.wantExit(0).
		wantOutput("shop-0 (us-west-2) is", fmt.Sprintf("shop-%d (us-west-2) is healthy", wave)).decodeRun()

	for _, stage := range result.Stages {
		require.Equal(t, fmt.Sprint(wave, " healthy"), stage.Summary())
	}
	listed, err := temporal.ListWorkflow(h.ctx,
		&workflowservice.ListWorkflowExecutionsRequest{Query: "WorkflowType = 'UpgradeFleet'"})
	require.NoError(t, err)
	require.Greater(t, len(listed.Executions), 2)
	for _, run := range listed.Executions {
		if run.GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
			t.Log(run.GetHistoryLength(), "events in", run.GetHistorySizeBytes(), "bytes")
			require.Less(t, run.GetHistoryLength(), int64(advice+500))
			require.Less(t, run.GetHistorySizeBytes(), int64(10<<20))
		}
	}
}
