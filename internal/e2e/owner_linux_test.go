package e2e_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

// listeningPorts are the TCP ports that a process group has open in this test's network, as the kernel lists them.
func listeningPorts(t *testing.T, group int) (ports []int) {
	sockets := map[string]bool{}
	processes, err := os.ReadDir("/proc")
	require.NoError(t, err)
	for _, entry := range processes {
		pid, _ := strconv.Atoi(entry.Name())
		if its, err := syscall.Getpgid(pid); pid == 0 || err != nil || its != group {
			continue
		}
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, file := range files {
			target, _ := os.Readlink(file) // It may have been closed.
			sockets[target] = true
		}
	}
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		data, _ := os.ReadFile(table) // A kernel may lack IPv6.
		for line := range strings.Lines(string(data)) {
			const listening = "0A"
			if fields := strings.Fields(line); fields[3] == listening && sockets["socket:["+fields[9]+"]"] {
				port, err := strconv.ParseInt(fields[1][strings.Index(fields[1], ":")+1:], 16, 32)
				require.NoError(t, err)
				ports = append(ports, int(port))
			}
		}
	}
	return ports
}

// requireReadOnlyUI uses the Web UI's API as its pages do, on a run that waits for approval.
func requireReadOnlyUI(ui served, namespace, workflowID string) {
	t := ui.t
	run := "/api/v1/namespaces/" + namespace + "/workflows/" + url.PathEscape(workflowID)
	ui.awaitStatus(run, http.StatusOK)
	page, _ := ui.request(http.MethodGet, "/", "", "")
	require.Equal(t, http.StatusOK, page.StatusCode)
	post := func(path, body string) int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, ui.url+path, strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Content-Type", "application/json")
		for _, cookie := range page.Cookies() {
			request.AddCookie(cookie)
			request.Header.Set("X-CSRF-Token", cookie.Value)
		}
		reply, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, reply.Body.Close())
		return reply.StatusCode
	}
	require.Equal(t, http.StatusOK,
		post(run+"/query/__temporal_workflow_metadata", `{"query":{"queryType":"__temporal_workflow_metadata"}}`))
	for _, button := range []string{"-again", "/signal/approve", "/update/approve", "/cancel", "/terminate", "/reset"} {
		require.Equal(t, http.StatusForbidden, post(run+button, "{}"), button)
	}
}

func TestOnlyTheOwnerReachesTheLocalServer(t *testing.T) {
	l := newLaptop(t)
	l.install("temporal")
	l.install("eksflow-worker")
	apply := l.run("apply", "-f", l.spec(creatable), "--local", "-o", "json").exits(4)
	id := apply.report().WorkflowID
	link := regexp.MustCompile(`Web UI: (http://127.0.0.1:([0-9]+))`).FindStringSubmatch(apply.output())

	var open []int
	for _, pid := range l.pids() {
		open = append(open, listeningPorts(t, pid)...)
	}
	require.Equal(t, "["+link[2]+"]", fmt.Sprint(open), "the Web UI's is the only port")
	requireReadOnlyUI(served{t, link[1]}, "eksflow", id)
	require.Equal(t, api.AwaitingApproval, l.run("status", l.name, "--local", "-o", "json").exits(0).report().Phase)

	// The way in is a socket, in a folder that only the owner can enter.
	settings := filepath.Join(filepath.Dir(l.pidFile("server")), "temporal.toml")
	socket := regexp.MustCompile(`"unix://(.+)"`).FindStringSubmatch(l.contentOf(settings))[1]
	require.Equal(t, os.ModeDir|0o700, must(os.Stat(filepath.Dir(socket)))(l.world).Mode())
	l.with(map[string]string{"TEMPORAL_ADDRESS": ""}).
		start("temporal", "--config-file", settings, "workflow", "cancel", "--workflow-id", id).exits(0)
	l.run("watch", l.name, "--local").exits(1).says("Cancelled")
}

func TestLocalAsksForConsentWhereItCannotKeepOthersOut(t *testing.T) {
	l := newLaptop(t)
	l.install("temporal")
	// A user namespace with no users stands for a system that allows no network namespace.
	list := func(w *world) *process {
		command := exec.Command(filepath.Join(l.dir, "eksflow"), "list", "--local")
		command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER}
		return w.adopt(command)
	}
	list(l.with(map[string]string{soleUser: ""})).exits(3).says("every user of the machine", soleUser+"=1")
	require.Zero(t, l.pid("server"))
	list(l.with(map[string]string{soleUser: "1"})).exits(0).says("No runs")
}

func TestProxyLetsOnlyTheKeyThroughToTemporal(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.start("eksflow-worker", "proxy").exits(2).says("TEMPORAL_API_KEY needs", "openssl rand")
	ui := unusedPort(t)
	address := "127.0.0.1:" + unusedPort(t)
	uiAddress := "127.0.0.1:" + unusedPort(t)
	w.ownTemporal("--headless=false", "--ui-port", ui)()
	owner := w.with(map[string]string{
		"TEMPORAL_ADDRESS": address, "TEMPORAL_API_KEY": strings.Repeat("a", 32), "TEMPORAL_TLS": "false",
	})
	owner.start("eksflow-worker", "proxy", "--temporal", w.env["TEMPORAL_ADDRESS"], "--ui", "127.0.0.1:"+ui,
		"--listen", address, "--ui-listen", uiAddress).says(address, uiAddress)
	owner.startWorker()
	apply := []string{"apply", "-f", w.spec(creatable), "-o", "json"}
	id := owner.eksflow(apply...).exits(4).report().WorkflowID
	owner.eksflow("status", "--workflow-id", "absent").exits(2).says("there is no run")

	for _, key := range []string{"", strings.Repeat("b", 32)} {
		other := owner.with(map[string]string{"TEMPORAL_API_KEY": key})
		for _, command := range []*process{
			other.eksflow(apply...), other.eksflow("approve", w.name), other.start("eksflow-worker"),
		} {
			command.exits(1).says("refused the login", "TEMPORAL_API_KEY")
		}
	}
	requireReadOnlyUI(served{t, "http://" + uiAddress}, "default", id)
	owner.start("temporal", "workflow", "cancel", "--workflow-id", id).exits(0)
	owner.eksflow("watch", w.name).exits(1).says("Cancelled")
	require.Empty(t, w.writes())
}
