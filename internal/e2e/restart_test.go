package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/internal/temporal/codec"
	"github.com/eksflow/eksflow/workflows/api"
)

// requireNeedsRestart requires that every command that reads or controls a run of another release asks for a restart.
func requireNeedsRestart(t *testing.T, eksflow func(...string) *process, name string) {
	t.Helper()
	const advice = "eksflow restart --workflow-id"
	eksflow("status", name).wantExit(0).wantOutput("needs a restart", advice)
	status := decodeStdout[struct {
		Phase        api.Phase
		NeedsRestart bool
	}](eksflow("status", name, "-o", "json").wantExit(0))
	require.True(t, status.NeedsRestart)
	require.Equal(t, api.PhaseBlocked, status.Phase)
	eksflow("watch", name).wantExit(4).wantOutput(advice)
	for _, verb := range []string{"approve", "resume", "pause"} {
		eksflow(verb, name).wantExit(3).wantOutput("did not "+verb, advice)
	}
	eksflow("list", name).wantExit(0).wantOutput("needs restart", "eksflow restart NAME")
	eksflow("report", name).wantExit(0).wantOutput("eksflow restart", "only what its history shows")
}

// dialTemporal returns a client that encrypts with the harness's keys, if it has any.
func (h *harness) dialTemporal(namespace string) client.Client {
	h.t.Helper()
	options := client.Options{
		HostPort: h.env["TEMPORAL_ADDRESS"], Namespace: namespace,
		Logger: discardLogger,
	}
	options.DataConverter, options.FailureConverter = must(codec.New(h.env[codec.KeysVariable]))(h).Converters()
	server := must(client.Dial(options))(h)
	h.t.Cleanup(server.Close)
	return server
}

// startFormatOneRun creates the run that a stopped worker of history format 1 left: a memo with no format, the
// cluster's lock, and a pending write. make test-previous uses the real release.
func (h *harness) startFormatOneRun(server client.Client, taskQueue, id, request string) {
	h.t.Helper()
	earlier := worker.New(server, taskQueue, worker.Options{LocalActivityWorkerOnly: true})
	earlier.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		return workflow.Await(ctx, func() bool { return false })
	}, workflow.RegisterOptions{Name: clusterLockType})
	earlier.RegisterWorkflowWithOptions(func(ctx workflow.Context, in api.UpgradeInput) error {
		memo := map[string]any{
			"name": in.Cluster.Name, "region": region, "account": account, "dryRun": false, "state": "running",
		}
		if err := workflow.UpsertMemo(ctx, memo); err != nil {
			return err
		}
		lock := workflow.WithWorkflowID(ctx, "eksflow/"+account+"/"+region+"/"+in.Cluster.Name)
		if err := workflow.ExecuteChildWorkflow(lock, clusterLockType).GetChildWorkflowExecution().
			Get(ctx, nil); err != nil {
			return err
		}
		call := json.RawMessage(`{` + h.clusterJSON() + `,"step":"Roll","bound":{"name":"busy","limit":"1h"}}`)
		move := json.RawMessage(`{"part":"node group","name":"web","from":"1.33","to":"1.34"}`)
		return workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Hour), "StartNodeGroupRoll", call,
			move).Get(ctx, nil)
	}, workflow.RegisterOptions{Name: api.UpgradeClusterType})
	require.NoError(h.t, earlier.Start())
	defer earlier.Stop()

	options := client.StartWorkflowOptions{ID: id, TaskQueue: taskQueue}
	must(server.ExecuteWorkflow(h.ctx, options, api.UpgradeClusterType, json.RawMessage(request)))(h)
	eventually(h.t, "the write to be scheduled", func() bool {
		return len(must(server.DescribeWorkflow(h.ctx, id, ""))(h).RawResponse.GetPendingActivities()) == 1
	})
}

func TestRunOfAnotherFormatWritesNothingUntilItIsRestartedAndApproved(t *testing.T) {
	t.Parallel()
	h := newHarness(t).withEnv(testKeys())
	h.addCluster(clusterWithOldGroups("web"))
	server, id := h.dialTemporal("default"), h.name+"-earlier"
	request := `{` + h.clusterJSON() + `,"version":"1.34","autoApprove":true,"steady":"0s","maxParallelNodeGroups":7}`
	h.startFormatOneRun(server, h.name, id, request)
	require.NoError(t,
		server.SignalWorkflow(h.ctx, id, "", api.ResumeUpdate, api.Resume{ForceNodeGroups: []string{"web"}}))
	h.startWorker()
	eventually(t, "the new worker to hand the write back", func() bool {
		pending := must(server.DescribeWorkflow(h.ctx, id, ""))(h).RawResponse.GetPendingActivities()
		return pending[0].GetLastFailure() != nil
	})
	requireNeedsRestart(t, h.eksflow, h.name)
	h.upgrade("1.34", "--yes").wantExit(5).wantOutput("eksflow restart --workflow-id " + id)

	// None of these ends the run.
	h.withEnv(map[string]string{codec.KeysVariable: ""}).eksflow("restart", "--workflow-id", id).wantExit(1).
		wantOutput(codec.KeysVariable)
	h.eksflow("restart", h.name, "--plan-hash", "short").wantExit(2).wantOutput("--plan-hash")
	hash := h.eksflow("restart", h.name, "--dry-run", "-o", "json").wantExit(0).decodeRun().PlanHash
	h.eksflow("status", "--workflow-id", id).wantExit(0).wantOutput("needs a restart")

	// This is what a restart leaves if it is killed after its first step.
	require.NoError(t, server.TerminateWorkflow(h.ctx, id, "", "eksflow restart"))
	h.eksflow("status", "--workflow-id", id).wantExit(0).wantOutput("If there is none, repeat")
	h.eksflow("restart", h.name, "--plan-hash", "0123456789abcdef").wantExit(3).
		wantOutput("Not carried over: --force-node-group web", "The request is kept")
	waiting := h.eksflow("restart", h.name, "-o", "json").wantExit(4).decodeRun()
	require.Equal(t, []string{id, hash}, []string{waiting.WorkflowID, waiting.PlanHash})
	require.Equal(t, api.PhaseAwaitingApproval, waiting.Phase, "the request's own approval was for another plan")
	require.Empty(t, h.awsWrites())

	first := must(server.GetWorkflowHistory(h.ctx, id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT).Next())(h)
	stored := first.GetWorkflowExecutionStartedEventAttributes().GetInput().GetPayloads()
	require.NotContains(t, string(stored[0].GetData()), h.name)
	want := fmt.Sprintf(
		`{"cluster":{"name":%q,"region":%q,"account":%q},"version":"1.34","steady":"0s","maxParallelNodeGroups":7}`,
		h.name, region, account)
	require.JSONEq(t, want, string(must(must(codec.New(h.env[codec.KeysVariable]))(h).Decode(stored))(h)[0].GetData()))

	h.eksflow("restart", h.name, "--plan-hash", hash).wantExit(0)
	require.Equal(t, []string{"UpdateNodegroupVersion web"}, h.awsWrites())
	h.requireVersion("1.34")
	h.eksflow("restart", h.name).wantExit(2).wantOutput("no open run")

	// Every other kind of request comes back whole too: a local file that has gone, and a secret that needs the key.
	local := h.writeFile("secret.json", secret("hunter2"))
	for _, command := range [][]string{
		{"apply", "-f", h.writeClusterFile("manifests: [{name: login, path: secret.json}]")},
		{"teardown", h.name, "--confirm", h.name, "--volumes", "delete"},
	} {
		before := h.eksflow(append(command, "-o", "json")...).wantExit(4).decodeRun()
		require.NoError(t, os.RemoveAll(local))
		after := h.eksflow("restart", h.name, "-o", "json").wantExit(4).decodeRun()
		require.NotEqual(t, before.RunID, after.RunID)
		require.Equal(t, before.PlanHash, after.PlanHash)
		require.Equal(t, after.RunID, h.eksflow("cancel", h.name, "-o", "json").wantExit(0).decodeRun().RunID)
	}
}

func TestRestartedFleetKeepsItsSkipsAndEndsItsClustersRuns(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.privateTemporal("--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=20")()
	h.addCluster(withoutTokenReplay(clusterWithOldGroups("web")))
	spared := h.addSiblingCluster(scenario.Cluster{Version: "1.33"})
	h.startWorker()
	name, server := h.name+"-fleet", h.dialTemporal("default")
	stages := fmt.Sprintf("- {name: first, clusters: [{%s}]}\n- {name: second, clusters: [{%s}]}\n", h.fleetMember(),
		spared.fleetMember())
	planned := h.fleet(stages, "-o", "json").wantExit(4).decodeRun()
	h.eksflow("fleet", "skip", name, "--cluster", spared.name).wantExit(0)
	hold := h.holdOperation("UpdateNodegroupVersion")
	h.eksflow("approve", name, "--detach").wantExit(0)
	hold.waitForHits(1)
	running := h.eksflow("status", name, "-o", "json").wantExit(0).decodeRun()
	require.NotEqual(t, planned.RunID, running.RunID, "the fleet must have continued as new")

	h.eksflow("restart", h.name).wantExit(2).
		wantOutput("part of a fleet's", "eksflow restart --workflow-id "+planned.WorkflowID)
	h.eksflow("restart", name, "--skip-cluster", "absent").wantExit(2).wantOutput("--skip-cluster")
	h.eksflow("fleet", "restart", name, "--yes", "--detach").wantExit(0)
	child := running.Stages[0].Clusters[0]
	ended := must(server.DescribeWorkflow(h.ctx, child.WorkflowID, child.RunID))(h)
	// Temporal cancels a terminated fleet's runs, and that may finish before the command terminates them.
	require.Contains(t, []enums.WorkflowExecutionStatus{
		enums.WORKFLOW_EXECUTION_STATUS_TERMINATED, enums.WORKFLOW_EXECUTION_STATUS_CANCELED,
	}, ended.Status)
	hold.remove()

	done := h.eksflow("watch", name, "-o", "json").wantExit(6).decodeRun()
	require.Equal(t, []api.ClusterState{"healthy", "skipped"}, clusterStates(done))
	require.Equal(t, []string{"UpdateNodegroupVersion web"}, h.awsWrites())
	h.requireVersion("1.34")
}

// startFormatOneServer sets up the local folder as format 1 had it, with a server on an open port.
func (l localInstall) startFormatOneServer() (address string) {
	l.t.Helper()
	folder := filepath.Dir(l.pidFile("server"))
	port := unusedPort(l.t)
	uiPort := unusedPort(l.t)
	require.NoError(l.t, os.MkdirAll(folder, 0o700))
	state := fmt.Sprintf(`{"format":1,"port":%s,"uiPort":%s,"workers":{%q:{"principal":%q}}}`, port, uiPort,
		account, l.user.ARN)
	require.NoError(l.t, os.WriteFile(filepath.Join(folder, "state.json"), []byte(state), 0o600))
	lock := must(os.Create(l.pidFile("server")))(l.harness)
	defer lock.Close()
	require.NoError(l.t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	server := exec.Command(programPath("temporal"), "server", "start-dev", "--ip=127.0.0.1", "--port="+port,
		"--ui-port="+uiPort,
		"--db-filename="+filepath.Join(folder, "temporal.db"), "--sqlite-pragma=journal_mode=WAL",
		"--dynamic-config-value=frontend.enableServerVersionCheck=false")
	server.ExtraFiles = []*os.File{lock}
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	l.startCommand(server)
	must(lock.WriteString(strconv.Itoa(server.Process.Pid)))(l.harness)
	return "127.0.0.1:" + port
}

func TestLocalStateOfAnEarlierFormatIsReadAndThenTakenOver(t *testing.T) {
	l := newLocalInstall(t)
	l.install("temporal")
	l.install("eksflow-worker")
	l.env["EKSFLOW_LOCAL"], l.env["TEMPORAL_ADDRESS"] = "1", l.startFormatOneServer()
	earlier := l.pid("server")
	l.run("list").wantExit(0)
	l.startFormatOneRun(l.dialTemporal("eksflow"), "eksflow-"+account, "earlier",
		`{`+l.clusterJSON()+`,"version":"1.34"}`)

	l.run("status", l.name).wantExit(0).wantOutput("eksflow restart --workflow-id earlier --local")
	require.Equal(t, earlier, l.pid("server"), "reading stops nothing")
	l.run("upgrade", l.name, "--to", "1.34", "--dry-run").wantExit(2).
		wantOutput("Replacing the server", "there is no EKS cluster")
	require.NotEqual(t, earlier, l.pid("server"))
	l.run("cancel", l.name).wantExit(0).wantOutput("Cancelled, with no worker", "eksflow.io/cordoned")
	eventually(t, "the run to be closed", func() bool {
		return l.run("list", "--open", "-o", "json").wantExit(0).stdout.String() == "[]\n"
	})
}
