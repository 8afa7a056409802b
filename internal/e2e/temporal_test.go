package e2e_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

// httpEndpoint is the URL of a process that was given port 0.
type httpEndpoint struct {
	t   *testing.T
	url string
}

func (p *process) httpEndpoint() httpEndpoint {
	p.t.Helper()
	return httpEndpoint{
		p.t, "http://" +
			regexp.MustCompile(`"Listening","Address":"([^"]+)"`).
				FindStringSubmatch(p.wantOutput(`"Listening"`).output())[1],
	}
}

func (s httpEndpoint) request(method, path, origin, body string) (*http.Response, string) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	require.NoError(s.t, err)
	if origin != "" {
		request.Header.Set("Origin", origin)
	}
	reply, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(s.t, err)
	return reply, string(text)
}

func (s httpEndpoint) waitForStatus(path string, status int) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint(path, " to answer ", status), func() bool {
		reply, _ := s.request(http.MethodGet, path, "", "")
		return reply.StatusCode == status
	})
}

func (s httpEndpoint) waitForMetrics(starts ...string) {
	s.t.Helper()
	for _, start := range starts {
		eventually(s.t, start, func() bool {
			_, text := s.request(http.MethodGet, "/metrics", "", "")
			return strings.Contains(text, "\n"+start)
		})
	}
}

var metricsFlags = []string{"--listen", "127.0.0.1:0", "--refresh-interval", "1s"}

func testKeys() map[string]string {
	return map[string]string{
		"EKSFLOW_ENCRYPTION_KEYS": "k1:" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 32))),
	}
}

func TestRunOverMutualTLSShowsInTheMetrics(t *testing.T) {
	t.Parallel()
	h := newHarness(t).withEnv(testKeys())
	front := h.useTLSProxy("")
	h = h.withEnv(h.newCertificate("client", "client", front.authority).env())
	h.addCluster(clusterWithOldGroups("web"))
	const blocked = `eksflow_runs{phase="blocked",workflow_type="UpgradeCluster"} `
	first := h.startWorker(metricsFlags...).httpEndpoint()
	first.waitForMetrics(blocked + "0")

	h.addFault(scenario.Fault{Kind: scenario.Throttle, Operation: "DescribeCluster", Times: 1})
	h.addFault(scenario.Fault{
		Kind: scenario.FailOperation, Cluster: h.name, Operation: "UpdateNodegroupVersion",
		Code: "NodeCreationFailure", Times: 1,
	})
	h.upgrade("1.34", "--yes").wantExit(4)
	h.upgrade("1.34", "--dry-run", "--account", otherAccount).wantExit(3)
	h.upgrade("1.34", "--yes", "--account", otherAccount).wantExit(3)
	const failed = `eksflow_runs_recently_failed{outcome="refused",workflow_type="UpgradeCluster"} 1`
	first.waitForMetrics(blocked+"1", failed,
		`eksflow_aws_calls_total{operation="UpdateNodegroupVersion",result="ok",service="EKS"} 1`,
		`eksflow_aws_calls_total{operation="DescribeCluster",result="throttled",service="EKS"} 1`,
		"eksflow_aws_rate_wait_seconds_sum", "temporal_request_total{",
		"temporal_activity_execution_latency_seconds_count{", "temporal_worker_task_slots_used{")

	h.worker.stop(syscall.SIGTERM)
	h.worker.wantExit(0)
	second := h.startWorker(metricsFlags...).httpEndpoint()
	second.waitForMetrics(blocked+"1", failed)
	h.eksflow("resume", h.name).wantExit(0)
	second.waitForMetrics(blocked + "0")
	h.requireVersion("1.34")
}

func TestWorkerReconnectsToTemporalAndReloadsItsCertificate(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	front := h.useTLSProxy("")
	front.setDown(true)
	worker := h.withEnv(h.newCertificate("client", "old", front.authority).env()).
		start("eksflow-worker", metricsFlags...).
		wantOutput("Waiting for Temporal")
	probes := worker.httpEndpoint()
	probes.waitForStatus("/healthz", http.StatusOK)
	probes.waitForStatus("/readyz", http.StatusServiceUnavailable)
	front.setDown(false)
	probes.waitForStatus("/readyz", http.StatusOK)

	h.newCertificate("client", "new", front.authority)
	front.setDown(true)
	probes.waitForStatus("/readyz", http.StatusServiceUnavailable)
	probes.waitForStatus("/healthz", http.StatusOK)
	front.setDown(false)
	probes.waitForStatus("/readyz", http.StatusOK)
	_, rotated := front.callers.Load("new")
	require.True(t, rotated)
}

func TestWrongTemporalLoginsAreNamed(t *testing.T) {
	t.Parallel()
	mutual, keyed := newHarness(t), newHarness(t)
	good := mutual.newCertificate("client", "client", mutual.useTLSProxy("").authority)
	stranger := mutual.newCertificate("stranger", "stranger", nil)
	keyed.useTLSProxy("open-sesame")
	keyed.withEnv(map[string]string{"TEMPORAL_API_KEY": "open-sesame"}).eksflow("list").wantExit(0)

	trusted := mutual.withEnv(good.env())
	for want, h := range map[string]*harness{
		"refused a connection with no client certificate": mutual,
		"refused the client certificate":                  mutual.withEnv(stranger.env()),
		"must name a PEM certificate and its key": trusted.withEnv(map[string]string{
			"TEMPORAL_TLS_CLIENT_KEY_PATH": stranger.keyPath,
		}),
		"is not trusted": trusted.withEnv(map[string]string{
			"TEMPORAL_TLS_SERVER_CA_CERT_PATH": stranger.certPath,
		}),
		"wants TLS": mutual.withEnv(map[string]string{"TEMPORAL_TLS_SERVER_CA_CERT_PATH": ""}),
		"does not speak TLS": mutual.withEnv(map[string]string{
			"TEMPORAL_ADDRESS": sandbox.env["TEMPORAL_ADDRESS"],
		}),
		"Check TEMPORAL_API_KEY": keyed.withEnv(map[string]string{"TEMPORAL_API_KEY": "open-barley"}),
	} {
		for _, p := range []*process{h.eksflow("list"), h.start("eksflow-worker")} {
			require.NotContains(t, p.wantExit(1).wantOutput(want).output(), "open-barley")
		}
	}
}

func TestSearchAttributesAreUsedOnceTheNamespaceHasThem(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.env["TEMPORAL_NAMESPACE"] = h.name
	worker := h.start("eksflow-worker", "--refresh-interval", "1s").wantOutput("Waiting for Temporal")
	h.start("temporal", "operator", "namespace", "create", "--namespace", h.name).wantExit(0)
	worker.wantOutput(`"Ready"`)
	eventually(t, "every part of Temporal to know the namespace", func() bool {
		run := h.upgrade("1.34", "--dry-run")
		<-run.done
		return strings.Contains(run.output(), "there is no EKS cluster")
	})

	h.start("temporal", "operator", "search-attribute", "create", "--namespace", h.name,
		"--name", api.ClusterAttribute, "--type", "Keyword", "--name", api.StageAttribute, "--type",
		"Keyword").wantExit(0)
	worker.wantOutput(`"Names":["EksflowCluster","EksflowStage"]`)
	h.fleet("- {name: canary, clusters: [{"+h.fleetMember()+"}]}\n", "--dry-run").wantExit(3).
		wantOutput("there is no EKS cluster")
	eventually(t, "the fleet's child to be found by its cluster and stage", func() bool {
		list := h.start("temporal", "workflow", "list", "--namespace", h.name, "--query",
			"EksflowCluster = '"+h.name+"' AND EksflowStage = 'canary'").wantExit(0)
		return strings.Contains(list.output(), api.UpgradeClusterType)
	})
}

func TestCodecServerDecodesEncryptedHistories(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.start("eksflow-worker", "codec-server", "--listen", ":0", "--ui-origin", "*").
		wantExit(2).wantOutput("EKSFLOW_ENCRYPTION_KEYS is not set", "--behind-proxy", `--ui-origin is "*"`)

	h = h.withEnv(testKeys())
	h.startWorker()
	run := h.upgrade("1.34", "--yes", "-o", "json").wantExit(2).decodeRun()
	const ui, message = "https://temporal.example.com", "there is no EKS cluster"
	codec := h.start("eksflow-worker", "codec-server", "--listen", "127.0.0.1:0", "--ui-origin", ui+":443/namespaces").
		httpEndpoint()
	show := []string{"workflow", "show", "--workflow-id", run.WorkflowID, "--detailed"}
	require.NotContains(t, h.start("temporal", show...).wantExit(0).output(), message)
	h.start("temporal", append(show, "--codec-endpoint", codec.url)...).wantExit(0).wantOutput(message, region)

	for _, method := range []string{http.MethodOptions, http.MethodPost} {
		reply, _ := codec.request(method, "/decode", ui, "{}")
		require.Equal(t, http.StatusOK, reply.StatusCode)
		require.Equal(t, ui, reply.Header.Get("Access-Control-Allow-Origin"))
		reply, _ = codec.request(method, "/decode", "https://other.example.com", "{}")
		require.Equal(t, http.StatusForbidden, reply.StatusCode)
	}
}
