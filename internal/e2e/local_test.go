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

// laptop has eksflow installed away from the checkout, and only temporal on its PATH.
type laptop struct{ *world }

const soleUser = "EKSFLOW_LOCAL_SOLE_USER"

var localProcesses = []string{"supervisor", "server", "worker-" + account}

func newLaptop(t *testing.T) laptop {
	t.Parallel()
	l := laptop{newWorld(t)}
	l.env["PATH"] = filepath.Join(l.dir, "path")
	l.env[soleUser] = "1" // It matters only on a system with no network namespaces.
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

// install copies in another process, since a file that this one is writing could not be run.
func (l laptop) install(name string) {
	l.t.Helper()
	if name == "temporal" {
		require.NoError(l.t, os.Symlink(program(name), filepath.Join(l.env["PATH"], name)))
		return
	}
	out, err := exec.Command("cp", program(name), l.dir).CombinedOutput()
	require.NoError(l.t, err, string(out))
}

// run is a command in a terminal of its own. TEMPORAL_ADDRESS names the sandbox's server, which --local must pass over.
func (l laptop) run(args ...string) *process {
	l.t.Helper()
	var env []string
	for key, value := range l.env {
		env = append(env, key+"="+value)
	}
	p, err := launch(env, "/bin/sh", append([]string{"-c", `cd && exec ./eksflow "$@"`, "sh"}, args...)...)
	require.NoError(l.t, err)
	p.t = l.t
	l.t.Cleanup(func() { p.stop(syscall.SIGKILL) })
	return p
}

func (l laptop) pidFile(name string) string {
	return filepath.Join(l.dir, ".local/state/eksflow/local", name+".pid")
}

// pid is zero unless the process lives, which its lock tells even of a zombie.
func (l laptop) pid(name string) int {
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

func (l laptop) pids() (pids []int) {
	for _, name := range localProcesses {
		if pid := l.pid(name); pid != 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (l laptop) kill(names ...string) {
	for _, name := range names {
		if pid := l.pid(name); pid != 0 {
			require.NoError(l.t, syscall.Kill(pid, syscall.SIGKILL))
			eventually(l.t, name+" to die", func() bool { return l.pid(name) != pid })
		}
	}
}

func TestLocalRunSurvivesCtrlCAndKillsAndThenLeavesNothingRunning(t *testing.T) {
	l := newLaptop(t)
	l.addCluster(forgetful(behind("a", "b")))
	upgrade := []string{"upgrade", l.name, "--to", "1.34", "--yes", "--steady", "0s", "--local", "-o", "json"}
	l.run(upgrade...).exits(1).says("the temporal CLI is not on PATH")
	require.Empty(t, l.pids())
	l.install("temporal")
	l.run(upgrade...).exits(1).says("eksflow-worker is neither beside")
	l.install("eksflow-worker")

	// Two terminals at once get one server, one worker and one run.
	hold := l.hold("UpdateNodegroupVersion")
	terminals := []*process{l.run(upgrade...), l.run(upgrade...)}
	hold.awaitHits(1)
	pids := l.pids()
	require.Len(t, pids, 3)
	for _, terminal := range terminals {
		terminal.says("not other machines", "Web UI: http://127.0.0.1:").signal(syscall.SIGINT)
		require.Regexp(t, `eksflow watch --workflow-id \S+ --local`, terminal.exits(130).output())
	}
	require.Equal(t, 1, strings.Count(terminals[0].output()+terminals[1].output(), "started run"))
	for _, pid := range pids {
		group, err := syscall.Getpgid(pid)
		require.NoError(t, err)
		require.Equal(t, pid, group, "a terminal sends Ctrl-C to a whole process group")
	}

	time.Sleep(8 * time.Second) // Longer than idle processes linger.
	l.awaitPolls(1)
	first := l.run("status", l.name, "--local", "-o", "json").exits(0).report()
	require.Equal(t, api.Running, first.Phase)
	stranger := laptop{
		l.with(map[string]string{
			"AWS_ACCESS_KEY_ID":     sandbox.env["AWS_ACCESS_KEY_ID"],
			"AWS_SECRET_ACCESS_KEY": sandbox.env["AWS_SECRET_ACCESS_KEY"],
		}),
	}
	stranger.run(upgrade...).exits(3).says("a run is open in account " + account + " as " + l.user.ARN)
	require.Equal(t, pids, l.pids())

	// New keys for the same user reach the worker.
	renewed, err := sandbox.control.AddUser(l.ctx, l.name)
	require.NoError(t, err)
	l.env["AWS_ACCESS_KEY_ID"] = renewed.AccessKeyID
	l.env["AWS_SECRET_ACCESS_KEY"] = renewed.SecretAccessKey
	l.run("status", l.name, "--local").exits(0).says("Restarting the local worker with this terminal's credentials")

	// A command that is following brings back what dies.
	watch := l.run("watch", l.name, "--local").says("Roll node group a")
	l.kill("server", "worker-"+account)
	watch.says("The local Temporal server has stopped", "The local worker has stopped")
	eventually(t, "a new worker", func() bool { return len(l.pids()) == 3 })

	// With everything dead, as after a power cut, the same command resumes.
	watch.stop(syscall.SIGKILL)
	l.kill(localProcesses...)
	hold.remove()
	last := l.run(upgrade...).exits(0).says("attached to run").report()
	require.Equal(t, first.RunID, last.RunID)
	require.Equal(t, []string{"UpdateNodegroupVersion a", "UpdateNodegroupVersion b"}, l.writes())
	l.requireOn("1.34")

	eventually(t, "the background processes to exit", func() bool { return len(l.pids()) == 0 })
	l.run("status", l.name, "--local").exits(0).says("is finished: done")
	require.Zero(t, l.pid("worker-"+account), "a closed run needs no worker")
}

func TestLocalIsOfferedAndDoesNotMixWithAnotherServer(t *testing.T) {
	l := newLaptop(t)
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, closed.Close())

	l.run("list", "--temporal-address", closed.Addr().String()).exits(1).says("Set TEMPORAL_ADDRESS", "Or add --local")
	l.run("list", "--local", "--temporal-address", closed.Addr().String()).exits(2).says("does not go with --local")
	laptop{
		l.with(map[string]string{"EKSFLOW_LOCAL": "1"}),
	}.run("list", "--task-queue", "other").exits(2).says("does not go with --local")
	laptop{l.with(map[string]string{"EKSFLOW_LOCAL": "maybe"})}.run("list").exits(2).says("give 1 or 0")
	fleet := l.file("fleet.yaml", `{apiVersion: eksflow/v1, kind: Fleet, name: all, version: "1.34", stages: [{name: `+
		`prod, clusters: [{name: shop, region: us-west-2, taskQueue: vpc}]}]}`)
	l.run("fleet", "upgrade", "-f", fleet, "--local").exits(2).says(`no worker on task queue "vpc"`)
	require.Empty(t, l.pids())
}
