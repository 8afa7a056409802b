package e2e_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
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
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/internal/temporal/codec"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// requireNeedsRestart tries every command that reads or steers a run of another release.
func requireNeedsRestart(t *testing.T, eksflow func(...string) *process, name string) {
	t.Helper()
	const advice = "eksflow restart --workflow-id"
	eksflow("status", name).exits(0).says("needs a restart", advice)
	status := decoded[struct {
		Phase        api.Phase
		NeedsRestart bool
	}](eksflow("status", name, "-o", "json").exits(0))
	require.True(t, status.NeedsRestart)
	require.Equal(t, api.Blocked, status.Phase)
	eksflow("watch", name).exits(4).says(advice)
	for _, verb := range []string{"approve", "resume", "pause"} {
		eksflow(verb, name).exits(3).says("did not "+verb, advice)
	}
	eksflow("list", name).exits(0).says("needs restart", "eksflow restart NAME")
	eksflow("report", name).exits(0).says("eksflow restart", "only what its history shows")
}

// adopt starts a command that needs settings of its own, in the world's environment.
func (w *world) adopt(command *exec.Cmd) *process {
	w.t.Helper()
	p := &process{t: w.t, cmd: command, done: make(chan struct{})}
	if command.Stdout == nil {
		command.Stdout, command.Stderr = &p.stdout, &p.stderr
	}
	for key, value := range w.env {
		command.Env = append(command.Env, key+"="+value)
	}
	require.NoError(w.t, command.Start())
	go func() {
		_ = command.Wait() // Tests read the exit code.
		close(p.done)
	}()
	w.t.Cleanup(func() { p.stop(syscall.SIGKILL) })
	return p
}

// dialTemporal encrypts with the world's keys, if it has any.
func (w *world) dialTemporal(namespace string) client.Client {
	w.t.Helper()
	options := client.Options{
		HostPort: w.env["TEMPORAL_ADDRESS"], Namespace: namespace,
		Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
	}
	options.DataConverter, options.FailureConverter = must(codec.New(w.env[codec.KeysVariable]))(w).Converters()
	server := must(client.Dial(options))(w)
	w.t.Cleanup(server.Close)
	return server
}

// leaveFormatOneRun leaves what a worker of history format 1 did when it was stopped: a memo with no
// format, the cluster's lock, and a write that has yet to be made. make test-previous uses the real one.
func (w *world) leaveFormatOneRun(server client.Client, taskQueue, id, request string) {
	w.t.Helper()
	earlier := worker.New(server, taskQueue, worker.Options{LocalActivityWorkerOnly: true})
	earlier.RegisterWorkflow(run.ClusterLock)
	earlier.RegisterWorkflowWithOptions(func(ctx workflow.Context, in api.UpgradeInput) error {
		memo := map[string]any{
			"name": in.Cluster.Name, "region": region, "account": account, "dryRun": false, "state": "running",
		}
		if err := workflow.UpsertMemo(ctx, memo); err != nil {
			return err
		}
		lock := workflow.WithWorkflowID(ctx, "eksflow/"+account+"/"+region+"/"+in.Cluster.Name)
		if err := workflow.ExecuteChildWorkflow(lock, run.ClusterLock).GetChildWorkflowExecution().
			Get(ctx, nil); err != nil {
			return err
		}
		call := json.RawMessage(`{` + w.clusterJSON() + `,"step":"Roll","bound":{"name":"busy","limit":"1h"}}`)
		move := json.RawMessage(`{"part":"node group","name":"web","from":"1.33","to":"1.34"}`)
		return workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Hour), "StartNodeGroupRoll", call,
			move).Get(ctx, nil)
	}, workflow.RegisterOptions{Name: api.UpgradeClusterType})
	require.NoError(w.t, earlier.Start())
	defer earlier.Stop()

	options := client.StartWorkflowOptions{ID: id, TaskQueue: taskQueue}
	must(server.ExecuteWorkflow(w.ctx, options, api.UpgradeClusterType, json.RawMessage(request)))(w)
	eventually(w.t, "the write to be scheduled", func() bool {
		return len(must(server.DescribeWorkflow(w.ctx, id, ""))(w).RawResponse.GetPendingActivities()) == 1
	})
}

func TestRunOfAnotherFormatWritesNothingUntilItIsRestartedAndApproved(t *testing.T) {
	t.Parallel()
	w := newWorld(t).with(testKeys())
	w.addCluster(behind("web"))
	server, id := w.dialTemporal("default"), w.name+"-earlier"
	request := `{` + w.clusterJSON() + `,"version":"1.34","autoApprove":true,"steady":"0s","maxParallelNodeGroups":7}`
	w.leaveFormatOneRun(server, w.name, id, request)
	require.NoError(t,
		server.SignalWorkflow(w.ctx, id, "", api.ResumeName, api.Resume{ForceNodeGroups: []string{"web"}}))
	w.startWorker()
	eventually(t, "the new worker to hand the write back", func() bool {
		pending := must(server.DescribeWorkflow(w.ctx, id, ""))(w).RawResponse.GetPendingActivities()
		return pending[0].GetLastFailure() != nil
	})
	requireNeedsRestart(t, w.eksflow, w.name)
	w.upgrade("1.34", "--yes").exits(5).says("eksflow restart --workflow-id " + id)

	// None of these ends the run.
	w.with(map[string]string{codec.KeysVariable: ""}).eksflow("restart", "--workflow-id", id).exits(1).
		says(codec.KeysVariable)
	w.eksflow("restart", w.name, "--plan-hash", "short").exits(2).says("--plan-hash")
	hash := w.eksflow("restart", w.name, "--dry-run", "-o", "json").exits(0).report().PlanHash
	w.eksflow("status", "--workflow-id", id).exits(0).says("needs a restart")

	// This is what a restart leaves if it is killed after its first step.
	require.NoError(t, server.TerminateWorkflow(w.ctx, id, "", "eksflow restart"))
	w.eksflow("status", "--workflow-id", id).exits(0).says("If there is none, repeat")
	w.eksflow("restart", w.name, "--plan-hash", "0123456789abcdef").exits(3).
		says("Not carried over: --force-node-group web", "The request is kept")
	waiting := w.eksflow("restart", w.name, "-o", "json").exits(4).report()
	require.Equal(t, []string{id, hash}, []string{waiting.WorkflowID, waiting.PlanHash})
	require.Equal(t, api.AwaitingApproval, waiting.Phase, "the request's own approval was for another plan")
	require.Empty(t, w.writes())

	first := must(server.GetWorkflowHistory(w.ctx, id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT).Next())(w)
	stored := first.GetWorkflowExecutionStartedEventAttributes().GetInput().GetPayloads()
	require.NotContains(t, string(stored[0].GetData()), w.name)
	want := fmt.Sprintf(
		`{"cluster":{"name":%q,"region":%q,"account":%q},"version":"1.34","steady":"0s","maxParallelNodeGroups":7}`,
		w.name, region, account)
	require.JSONEq(t, want, string(must(must(codec.New(w.env[codec.KeysVariable]))(w).Decode(stored))(w)[0].GetData()))

	w.eksflow("restart", w.name, "--plan-hash", hash).exits(0)
	require.Equal(t, []string{"UpdateNodegroupVersion web"}, w.writes())
	w.requireOn("1.34")
	w.eksflow("restart", w.name).exits(2).says("no open run")

	// Every other kind of request comes back whole too: a local file that has gone, and a secret that needs the key.
	local := w.file("secret.json", secret("hunter2"))
	for _, command := range [][]string{
		{"apply", "-f", w.spec("manifests: [{name: login, path: secret.json}]")},
		{"teardown", w.name, "--confirm", w.name, "--volumes", "delete"},
	} {
		before := w.eksflow(append(command, "-o", "json")...).exits(4).report()
		require.NoError(t, os.RemoveAll(local))
		after := w.eksflow("restart", w.name, "-o", "json").exits(4).report()
		require.NotEqual(t, before.RunID, after.RunID)
		require.Equal(t, before.PlanHash, after.PlanHash)
		require.Equal(t, after.RunID, w.eksflow("cancel", w.name, "-o", "json").exits(0).report().RunID)
	}
}

func TestRestartedFleetKeepsItsSkipsAndEndsItsClustersRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ownTemporal("--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=20")()
	w.addCluster(forgetful(behind("web")))
	spared := w.sibling(scenario.Cluster{Version: "1.33"})
	w.startWorker()
	name, server := w.name+"-fleet", w.dialTemporal("default")
	stages := fmt.Sprintf("- {name: first, clusters: [{%s}]}\n- {name: second, clusters: [{%s}]}\n", w.member(),
		spared.member())
	planned := w.fleet(stages, "-o", "json").exits(4).report()
	w.eksflow("fleet", "skip", name, "--cluster", spared.name).exits(0)
	hold := w.hold("UpdateNodegroupVersion")
	w.eksflow("approve", name, "--detach").exits(0)
	hold.awaitHits(1)
	running := w.eksflow("status", name, "-o", "json").exits(0).report()
	require.NotEqual(t, planned.RunID, running.RunID, "the fleet must have continued as new")

	w.eksflow("restart", w.name).exits(2).says("part of a fleet's", "eksflow restart --workflow-id "+planned.WorkflowID)
	w.eksflow("restart", name, "--skip-cluster", "absent").exits(2).says("--skip-cluster")
	w.eksflow("fleet", "restart", name, "--yes", "--detach").exits(0)
	child := running.Stages[0].Clusters[0]
	ended := must(server.DescribeWorkflow(w.ctx, child.WorkflowID, child.RunID))(w)
	require.Equal(t, enums.WORKFLOW_EXECUTION_STATUS_TERMINATED, ended.Status)
	hold.remove()

	done := w.eksflow("watch", name, "-o", "json").exits(6).report()
	require.Equal(t, []api.ClusterState{"healthy", "skipped"}, clusterStates(done))
	require.Equal(t, []string{"UpdateNodegroupVersion web"}, w.writes())
	w.requireOn("1.34")
}

// startFormatOneServer leaves the local folder as format 1 had it, with a server that runs on an open port.
func (l laptop) startFormatOneServer() (address string) {
	l.t.Helper()
	folder := filepath.Dir(l.pidFile("server"))
	port := unusedPort(l.t)
	uiPort := unusedPort(l.t)
	require.NoError(l.t, os.MkdirAll(folder, 0o700))
	state := fmt.Sprintf(`{"format":1,"port":%s,"uiPort":%s,"workers":{%q:{"principal":%q}}}`, port, uiPort,
		account, l.user.ARN)
	require.NoError(l.t, os.WriteFile(filepath.Join(folder, "state.json"), []byte(state), 0o600))
	lock := must(os.Create(l.pidFile("server")))(l.world)
	defer lock.Close()
	require.NoError(l.t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	server := exec.Command(program("temporal"), "server", "start-dev", "--ip=127.0.0.1", "--port="+port,
		"--ui-port="+uiPort,
		"--db-filename="+filepath.Join(folder, "temporal.db"), "--sqlite-pragma=journal_mode=WAL",
		"--dynamic-config-value=frontend.enableServerVersionCheck=false")
	server.ExtraFiles = []*os.File{lock}
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	l.adopt(server)
	must(lock.WriteString(strconv.Itoa(server.Process.Pid)))(l.world)
	return "127.0.0.1:" + port
}

func TestLocalStateOfAnEarlierFormatIsReadAndThenTakenOver(t *testing.T) {
	l := newLaptop(t)
	l.install("temporal")
	l.install("eksflow-worker")
	l.env["EKSFLOW_LOCAL"], l.env["TEMPORAL_ADDRESS"] = "1", l.startFormatOneServer()
	earlier := l.pid("server")
	l.run("list").exits(0)
	l.leaveFormatOneRun(l.dialTemporal("eksflow"), "eksflow-"+account, "earlier",
		`{`+l.clusterJSON()+`,"version":"1.34"}`)

	l.run("status", l.name).exits(0).says("eksflow restart --workflow-id earlier --local")
	require.Equal(t, earlier, l.pid("server"), "reading stops nothing")
	l.run("upgrade", l.name, "--to", "1.34", "--dry-run").exits(2).
		says("Replacing the server", "there is no EKS cluster")
	require.NotEqual(t, earlier, l.pid("server"))
	l.run("cancel", l.name).exits(0).says("Cancelled, with no worker", "eksflow.io/cordoned")
	eventually(t, "the run to be closed", func() bool {
		return l.run("list", "--open", "-o", "json").exits(0).stdout.String() == "[]\n"
	})
}
