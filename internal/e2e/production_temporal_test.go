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

// served is the URL of a process that was given port 0.
type served struct {
	t   *testing.T
	url string
}

func (p *process) served() served {
	p.t.Helper()
	return served{
		p.t, "http://" +
			regexp.MustCompile(`"Listening","Address":"([^"]+)"`).FindStringSubmatch(p.says(`"Listening"`).output())[1],
	}
}

func (s served) request(method, path, origin, body string) (*http.Response, string) {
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

func (s served) awaitStatus(path string, status int) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint(path, " to answer ", status), func() bool {
		reply, _ := s.request(http.MethodGet, path, "", "")
		return reply.StatusCode == status
	})
}

func (s served) awaitMetrics(starts ...string) {
	s.t.Helper()
	for _, start := range starts {
		eventually(s.t, start, func() bool {
			_, text := s.request(http.MethodGet, "/metrics", "", "")
			return strings.Contains(text, "\n"+start)
		})
	}
}

var observed = []string{"--listen", "127.0.0.1:0", "--refresh-interval", "1s"}

func testKeys() map[string]string {
	return map[string]string{
		"EKSFLOW_ENCRYPTION_KEYS": "k1:" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 32))),
	}
}

func TestRunOverMutualTLSShowsInTheMetrics(t *testing.T) {
	t.Parallel()
	w := newWorld(t).with(testKeys())
	front := w.behindFront("")
	w = w.with(w.certify("client", "client", front.authority).env())
	w.addCluster(behind("web"))
	const blocked = `eksflow_runs{phase="blocked",workflow_type="UpgradeCluster"} `
	first := w.startWorker(observed...).served()
	first.awaitMetrics(blocked + "0")

	w.fault(scenario.Fault{Kind: scenario.Throttle, Operation: "DescribeCluster", Times: 1})
	w.fault(scenario.Fault{
		Kind: scenario.FailOperation, Cluster: w.name, Operation: "UpdateNodegroupVersion",
		Code: "NodeCreationFailure", Times: 1,
	})
	w.upgrade("1.34", "--yes").exits(4)
	w.upgrade("1.34", "--dry-run", "--account", farAccount).exits(3)
	w.upgrade("1.34", "--yes", "--account", farAccount).exits(3)
	const failed = `eksflow_runs_recently_failed{outcome="refused",workflow_type="UpgradeCluster"} 1`
	first.awaitMetrics(blocked+"1", failed,
		`eksflow_aws_calls_total{operation="UpdateNodegroupVersion",result="ok",service="EKS"} 1`,
		`eksflow_aws_calls_total{operation="DescribeCluster",result="throttled",service="EKS"} 1`,
		"eksflow_aws_rate_wait_seconds_sum", "temporal_request_total{",
		"temporal_activity_execution_latency_seconds_count{", "temporal_worker_task_slots_used{")

	w.worker.stop(syscall.SIGTERM)
	w.worker.exits(0)
	second := w.startWorker(observed...).served()
	second.awaitMetrics(blocked+"1", failed)
	w.eksflow("resume", w.name).exits(0)
	second.awaitMetrics(blocked + "0")
	w.requireOn("1.34")
}

func TestWorkerOutlastsTemporalAndFollowsItsCertificate(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	front := w.behindFront("")
	front.setDown(true)
	worker := w.with(w.certify("client", "old", front.authority).env()).start("eksflow-worker", observed...).
		says("Waiting for Temporal")
	probes := worker.served()
	probes.awaitStatus("/healthz", http.StatusOK)
	probes.awaitStatus("/readyz", http.StatusServiceUnavailable)
	front.setDown(false)
	probes.awaitStatus("/readyz", http.StatusOK)

	w.certify("client", "new", front.authority)
	front.setDown(true)
	probes.awaitStatus("/readyz", http.StatusServiceUnavailable)
	probes.awaitStatus("/healthz", http.StatusOK)
	front.setDown(false)
	probes.awaitStatus("/readyz", http.StatusOK)
	_, rotated := front.callers.Load("new")
	require.True(t, rotated)
}

func TestWrongTemporalLoginsAreNamed(t *testing.T) {
	t.Parallel()
	mutual, keyed := newWorld(t), newWorld(t)
	good := mutual.certify("client", "client", mutual.behindFront("").authority)
	stranger := mutual.certify("stranger", "stranger", nil)
	keyed.behindFront("open-sesame")
	keyed.with(map[string]string{"TEMPORAL_API_KEY": "open-sesame"}).eksflow("list").exits(0)

	trusted := mutual.with(good.env())
	for want, w := range map[string]*world{
		"refused a connection with no client certificate": mutual,
		"refused the client certificate":                  mutual.with(stranger.env()),
		"must name a PEM certificate and its key": trusted.with(map[string]string{
			"TEMPORAL_TLS_CLIENT_KEY_PATH": stranger.keyPath,
		}),
		"is not trusted": trusted.with(map[string]string{
			"TEMPORAL_TLS_SERVER_CA_CERT_PATH": stranger.certPath,
		}),
		"wants TLS":              mutual.with(map[string]string{"TEMPORAL_TLS_SERVER_CA_CERT_PATH": ""}),
		"does not speak TLS":     mutual.with(map[string]string{"TEMPORAL_ADDRESS": sandbox.env["TEMPORAL_ADDRESS"]}),
		"Check TEMPORAL_API_KEY": keyed.with(map[string]string{"TEMPORAL_API_KEY": "open-barley"}),
	} {
		for _, p := range []*process{w.eksflow("list"), w.start("eksflow-worker")} {
			require.NotContains(t, p.exits(1).says(want).output(), "open-barley")
		}
	}
}

func TestSearchAttributesAreUsedOnceTheNamespaceHasThem(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.env["TEMPORAL_NAMESPACE"] = w.name
	worker := w.start("eksflow-worker", "--refresh-interval", "1s").says("Waiting for Temporal")
	w.start("temporal", "operator", "namespace", "create", "--namespace", w.name).exits(0)
	worker.says(`"Ready"`)
	eventually(t, "every part of Temporal to know the namespace", func() bool {
		run := w.upgrade("1.34", "--dry-run")
		<-run.done
		return strings.Contains(run.output(), "there is no EKS cluster")
	})

	w.start("temporal", "operator", "search-attribute", "create", "--namespace", w.name,
		"--name", api.ClusterAttribute, "--type", "Keyword", "--name", api.StageAttribute, "--type", "Keyword").exits(0)
	worker.says(`"Names":["EksflowCluster","EksflowStage"]`)
	w.fleet("- {name: canary, clusters: [{"+w.member()+"}]}\n", "--dry-run").exits(3).says("there is no EKS cluster")
	eventually(t, "the fleet's child to be found by its cluster and stage", func() bool {
		list := w.start("temporal", "workflow", "list", "--namespace", w.name, "--query",
			"EksflowCluster = '"+w.name+"' AND EksflowStage = 'canary'").exits(0)
		return strings.Contains(list.output(), api.UpgradeClusterType)
	})
}

func TestCodecServerOpensEncryptedHistories(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.start("eksflow-worker", "codec-server", "--listen", ":0", "--ui-origin", "*").
		exits(2).says("EKSFLOW_ENCRYPTION_KEYS is not set", "--behind-proxy", `--ui-origin is "*"`)

	w = w.with(testKeys())
	w.startWorker()
	run := w.upgrade("1.34", "--yes", "-o", "json").exits(2).report()
	const ui, message = "https://temporal.example.com", "there is no EKS cluster"
	codec := w.start("eksflow-worker", "codec-server", "--listen", "127.0.0.1:0", "--ui-origin", ui+":443/namespaces").
		served()
	show := []string{"workflow", "show", "--workflow-id", run.WorkflowID, "--detailed"}
	require.NotContains(t, w.start("temporal", show...).exits(0).output(), message)
	w.start("temporal", append(show, "--codec-endpoint", codec.url)...).exits(0).says(message, region)

	for _, method := range []string{http.MethodOptions, http.MethodPost} {
		reply, _ := codec.request(method, "/decode", ui, "{}")
		require.Equal(t, http.StatusOK, reply.StatusCode)
		require.Equal(t, ui, reply.Header.Get("Access-Control-Allow-Origin"))
		reply, _ = codec.request(method, "/decode", "https://other.example.com", "{}")
		require.Equal(t, http.StatusForbidden, reply.StatusCode)
	}
}
