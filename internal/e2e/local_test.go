package e2e_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

// localInstall is a harness with eksflow installed outside the checkout, and only temporal on its PATH.
type localInstall struct{ *harness }

const soleUserVariable = "EKSFLOW_LOCAL_SOLE_USER"

var localProcesses = []string{"supervisor", "server", "worker-" + account}

func newLocalInstall(t *testing.T) localInstall {
	t.Parallel()
	l := localInstall{newHarness(t)}
	l.env["PATH"] = filepath.Join(l.dir, "path")
	l.env[soleUserVariable] = "1" // It matters only on a system with no network namespaces.
	require.NoError(t, os.Mkdir(l.env["PATH"], 0o700))
	l.install("eksflow")
	t.Cleanup(func() {
		l.kill(localProcesses...)
		// A killed server leaves the folder that it made for a socket whose path was too long.
		settings, _ := os.ReadFile(filepath.Join(filepath.Dir(l.pidFile("server")), "temporal.toml"))
		require.NoError(t, os.RemoveAll(regexp.MustCompile(`/tmp/eksflow-socket-[0-9]+`).FindString(string(settings))))
	})
	return l
}

// install puts a program in place. It copies in a child process, since a file that this process has open for writing
// cannot be run.
func (l localInstall) install(name string) {
	l.t.Helper()
	if name == "temporal" {
		require.NoError(l.t, os.Symlink(programPath(name), filepath.Join(l.env["PATH"], name)))
		return
	}
	out, err := exec.Command("cp", programPath(name), l.dir).CombinedOutput()
	require.NoError(l.t, err, string(out))
}

// run starts the installed eksflow. TEMPORAL_ADDRESS names the sandbox's server, which --local must ignore.
func (l localInstall) run(args ...string) *process {
	l.t.Helper()
	shellArgs := append([]string{"-c", `cd && exec ./eksflow "$@"`, "sh"}, args...)
	return l.startCommand(exec.Command("/bin/sh", shellArgs...))
}

func (l localInstall) pidFile(name string) string {
	return filepath.Join(l.dir, ".local/state/eksflow/local", name+".pid")
}

// pid returns a background process's ID, or zero if it is not running. Its lock is free even if it is a zombie.
func (l localInstall) pid(name string) int {
	file, err := os.Open(l.pidFile(name))
	if err != nil {
		return 0
	}
	defer file.Close()
	if syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		require.NoError(l.t, syscall.Flock(int(file.Fd()), syscall.LOCK_UN))
		return 0
	}
	data, _ := os.ReadFile(file.Name())
	pid, _ := strconv.Atoi(strings.TrimSpace(string(data)))
	return pid
}

func (l localInstall) pids() (pids []int) {
	for _, name := range localProcesses {
		if pid := l.pid(name); pid != 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (l localInstall) kill(names ...string) {
	for _, name := range names {
		if pid := l.pid(name); pid != 0 {
			require.NoError(l.t, syscall.Kill(pid, syscall.SIGKILL))
			eventually(l.t, name+" to die", func() bool { return l.pid(name) != pid })
		}
	}
}

func TestLocalRunSurvivesCtrlCAndKillsAndThenLeavesNothingRunning(t *testing.T) {
	l := newLocalInstall(t)
	l.addCluster(withoutTokenReplay(clusterWithOldGroups("a", "b")))
	upgrade := []string{"upgrade", l.name, "--to", "1.34", "--yes", "--steady", "0s", "--local", "-o", "json"}
	l.run(upgrade...).wantExit(1).wantOutput("the temporal CLI is not on PATH")
	require.Empty(t, l.pids())
	l.install("temporal")
	l.run(upgrade...).wantExit(1).wantOutput("eksflow-worker is neither next to")
	l.install("eksflow-worker")

	// Two terminals at once get one server, one worker and one run.
	hold := l.holdOperation("UpdateNodegroupVersion")
	terminals := []*process{l.run(upgrade...), l.run(upgrade...)}
	hold.waitForHits(1)
	pids := l.pids()
	require.Len(t, pids, 3)
	for _, terminal := range terminals {
		terminal.wantOutput("not other machines", "Web UI: http://127.0.0.1:").signal(syscall.SIGINT)
		require.Regexp(t, `eksflow watch --workflow-id \S+ --local`, terminal.wantExit(130).output())
	}
	require.Equal(t, 1, strings.Count(terminals[0].output()+terminals[1].output(), "started run"))
	for _, pid := range pids {
		group, err := syscall.Getpgid(pid)
		require.NoError(t, err)
		require.Equal(t, pid, group, "a terminal sends Ctrl-C to a whole process group")
	}

	time.Sleep(8 * time.Second) // Longer than idle processes linger.
	l.waitForPolls(1)
	first := l.run("status", l.name, "--local", "-o", "json").wantExit(0).decodeRun()
	require.Equal(t, api.PhaseRunning, first.Phase)
	stranger := localInstall{
		l.withEnv(map[string]string{
			"AWS_ACCESS_KEY_ID":     sandbox.env["AWS_ACCESS_KEY_ID"],
			"AWS_SECRET_ACCESS_KEY": sandbox.env["AWS_SECRET_ACCESS_KEY"],
		}),
	}
	stranger.run(upgrade...).wantExit(3).wantOutput("a run is open in account " + account + " as " + l.user.ARN)
	require.Equal(t, pids, l.pids())

	// New keys for the same user reach the worker.
	renewed, err := sandbox.control.AddUser(l.ctx, l.name)
	require.NoError(t, err)
	l.env["AWS_ACCESS_KEY_ID"] = renewed.AccessKeyID
	l.env["AWS_SECRET_ACCESS_KEY"] = renewed.SecretAccessKey
	l.run("status", l.name, "--local").wantExit(0).
		wantOutput("Restarting the local worker with this terminal's credentials")

	// A command that is following a run restarts any process that dies.
	watch := l.run("watch", l.name, "--local").wantOutput("Roll node group a")
	l.kill("server", "worker-"+account)
	watch.wantOutput("The local Temporal server has stopped", "The local worker has stopped")
	eventually(t, "a new worker", func() bool { return len(l.pids()) == 3 })

	// With everything dead, as after a power cut, the same command resumes.
	watch.stop(syscall.SIGKILL)
	l.kill(localProcesses...)
	hold.remove()
	last := l.run(upgrade...).wantExit(0).wantOutput("attached to run").decodeRun()
	require.Equal(t, first.RunID, last.RunID)
	require.Equal(t, []string{"UpdateNodegroupVersion a", "UpdateNodegroupVersion b"}, l.awsWrites())
	l.requireVersion("1.34")

	eventually(t, "the background processes to exit", func() bool { return len(l.pids()) == 0 })
	l.run("status", l.name, "--local").wantExit(0).wantOutput("is finished: done")
	require.Zero(t, l.pid("worker-"+account), "a closed run needs no worker")
}

func TestLocalIsSuggestedAndConflictsWithServerFlags(t *testing.T) {
	l := newLocalInstall(t)
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, closed.Close())

	l.run("list", "--temporal-address", closed.Addr().String()).wantExit(1).
		wantOutput("Set TEMPORAL_ADDRESS", "Or add --local")
	l.run("list", "--local", "--temporal-address", closed.Addr().String()).wantExit(2).
		wantOutput("cannot be used with --local")
	localInstall{
		l.withEnv(map[string]string{"EKSFLOW_LOCAL": "1"}),
	}.run("list", "--task-queue", "other").wantExit(2).wantOutput("cannot be used with --local")
	localInstall{
		l.withEnv(map[string]string{"EKSFLOW_LOCAL": "maybe"}),
	}.run("list").wantExit(2).wantOutput("give 1 or 0")
	fleet := l.writeFile("fleet.yaml", `{apiVersion: eksflow/v1, kind: Fleet, name: all, version: "1.34",
  stages: [{name: `+
		`prod, clusters: [{name: shop, region: us-west-2, taskQueue: vpc}]}]}`)
	l.run("fleet", "upgrade", "-f", fleet, "--local").wantExit(2).wantOutput(`no worker on task queue "vpc"`)
	require.Empty(t, l.pids())
}
