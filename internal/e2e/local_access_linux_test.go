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

// listeningPorts returns the TCP ports on which a process group listens in this test's network namespace.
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
func requireReadOnlyUI(ui httpEndpoint, namespace, workflowID string) {
	t := ui.t
	run := "/api/v1/namespaces/" + namespace + "/workflows/" + url.PathEscape(workflowID)
	ui.waitForStatus(run, http.StatusOK)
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
	l := newLocalInstall(t)
	l.install("temporal")
	l.install("eksflow-worker")
	apply := l.run("apply", "-f", l.writeClusterFile(newClusterFields), "--local", "-o", "json").wantExit(4)
	id := apply.decodeRun().WorkflowID
	link := regexp.MustCompile(`Web UI: (http://127.0.0.1:([0-9]+))`).FindStringSubmatch(apply.output())

	var open []int
	for _, pid := range l.pids() {
		open = append(open, listeningPorts(t, pid)...)
	}
	require.Equal(t, "["+link[2]+"]", fmt.Sprint(open), "the Web UI's is the only port")
	requireReadOnlyUI(httpEndpoint{t, link[1]}, "eksflow", id)
	require.Equal(t, api.PhaseAwaitingApproval,
		l.run("status", l.name, "--local", "-o", "json").wantExit(0).decodeRun().Phase)

	// The server listens on a socket, in a folder that only the owner can enter.
	settings := filepath.Join(filepath.Dir(l.pidFile("server")), "temporal.toml")
	socket := regexp.MustCompile(`"unix://(.+)"`).FindStringSubmatch(l.readFile(settings))[1]
	require.Equal(t, os.ModeDir|0o700, must(os.Stat(filepath.Dir(socket)))(l.harness).Mode())
	l.withEnv(map[string]string{"TEMPORAL_ADDRESS": ""}).
		start("temporal", "--config-file", settings, "workflow", "cancel", "--workflow-id", id).wantExit(0)
	l.run("watch", l.name, "--local").wantExit(1).wantOutput("Cancelled")
}

func TestLocalNeedsConsentWithoutNetworkNamespaces(t *testing.T) {
	l := newLocalInstall(t)
	l.install("temporal")
	// A user namespace with no users simulates a system that allows no network namespace.
	list := func(h *harness) *process {
		command := exec.Command(filepath.Join(l.dir, "eksflow"), "list", "--local")
		command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER}
		return h.startCommand(command)
	}
	list(l.withEnv(map[string]string{soleUserVariable: ""})).wantExit(3).
		wantOutput("every user of the machine", soleUserVariable+"=1")
	require.Zero(t, l.pid("server"))
	list(l.withEnv(map[string]string{soleUserVariable: "1"})).wantExit(0).wantOutput("No runs")
}

func TestProxyLetsOnlyTheKeyThroughToTemporal(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.start("eksflow-worker", "proxy").wantExit(2).wantOutput("TEMPORAL_API_KEY needs", "openssl rand")
	ui := unusedPort(t)
	address := "127.0.0.1:" + unusedPort(t)
	uiAddress := "127.0.0.1:" + unusedPort(t)
	h.privateTemporal("--headless=false", "--ui-port", ui)()
	owner := h.withEnv(map[string]string{
		"TEMPORAL_ADDRESS": address, "TEMPORAL_API_KEY": strings.Repeat("a", 32), "TEMPORAL_TLS": "false",
	})
	owner.start("eksflow-worker", "proxy", "--temporal", h.env["TEMPORAL_ADDRESS"], "--ui", "127.0.0.1:"+ui,
		"--listen", address, "--ui-listen", uiAddress).wantOutput(address, uiAddress)
	owner.startWorker()
	apply := []string{"apply", "-f", h.writeClusterFile(newClusterFields), "-o", "json"}
	id := owner.eksflow(apply...).wantExit(4).decodeRun().WorkflowID
	owner.eksflow("status", "--workflow-id", "absent").wantExit(2).wantOutput("there is no run")

	for _, key := range []string{"", strings.Repeat("b", 32)} {
		other := owner.withEnv(map[string]string{"TEMPORAL_API_KEY": key})
		for _, command := range []*process{
			other.eksflow(apply...), other.eksflow("approve", h.name), other.start("eksflow-worker"),
		} {
			command.wantExit(1).wantOutput("refused the login", "TEMPORAL_API_KEY")
		}
	}
	requireReadOnlyUI(httpEndpoint{t, "http://" + uiAddress}, "default", id)
	owner.start("temporal", "workflow", "cancel", "--workflow-id", id).wantExit(0)
	owner.eksflow("watch", h.name).wantExit(1).wantOutput("Cancelled")
	require.Empty(t, h.awsWrites())
}
