package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	promapi "github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

// startPrometheus starts a Prometheus on loopback, and waits until it has loaded its configuration and rules.
func (h *harness) startPrometheus(config string) (url string, client promv1.API) {
	address := "127.0.0.1:" + unusedPort(h.t)
	h.start("prometheus", "--config.file", h.writeFile("prometheus.yaml", config), "--web.listen-address", address,
		"--storage.tsdb.path", filepath.Join(h.dir, "tsdb")).wantOutput("Server is ready")
	url = "http://" + address
	return url, promv1.NewAPI(must(promapi.NewClient(promapi.Config{Address: url}))(h))
}

// alertingConfig returns a configuration that scrapes the gauge shop_errors, and alerts while it is above zero.
func (h *harness) alertingConfig(gauge *atomic.Int32) string {
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, "shop_errors{cluster=%q} %d\nshop_errors{cluster=\"other\"} 1\n", h.name, gauge.Load())
	}))
	h.t.Cleanup(exporter.Close)
	h.writeFile("rules.yaml", `groups: [{name: shop, rules: [{alert: ShopErrors, expr: shop_errors > 0, for: 1s}]}]`)
	return fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [rules.yaml]
scrape_configs: [{job_name: shop, static_configs: [{targets: [%q]}]}]
`, exporter.Listener.Addr())
}

func isSoak(s *api.Step) bool { return strings.HasPrefix(s.Title, "Soak on") }

func TestRuleThatFiresInMidSoakBlocksTheRun(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("web"))
	var gauge atomic.Int32
	url, prometheus := h.startPrometheus(h.alertingConfig(&gauge))
	const token = "s3cr3t-of-the-gate"
	h.aws("ssm", "put-parameter", "--name", "/"+h.name+"/token", "--type", "SecureString", "--value", token)
	start := func(id, query string) {
		h.temporal("start", api.UpgradeClusterType, id, fmt.Sprintf(
			`{%s,"version":"1.34","autoApprove":true,"steady":"1s","soak":"1h","healthChecks":[{"name":"alerts",`+
				`"prometheus":{"url":%q,"query":%q,"token":"${ssm:/${cluster}/token}"}}]}`,
			h.clusterJSON(), url, query)).wantExit(0)
	}
	watch := func(id string) *process { return h.eksflow("watch", "--workflow-id", id, "-o", "json") }
	h.requireNoWrites(func() {
		start(h.name+"-typo", `ALERTS{`)
		watch(h.name+"-typo").wantExit(2).wantOutput("health check alerts", "parse error")
	})

	// The other cluster's alert fires all along.
	const firing = `ALERTS{alertstate="firing",cluster="${cluster}"}`
	start(h.name, firing)
	h.waitForStep(h.name, isSoak)
	gauge.Store(1)
	var firedAt time.Time
	eventually(t, "the rule to fire", func() bool {
		query := "timestamp(" + strings.ReplaceAll(firing, "${cluster}", h.name) + ")"
		value, _, err := prometheus.Query(h.ctx, query, time.Time{})
		require.NoError(t, err)
		for _, sample := range value.(model.Vector) {
			firedAt = time.UnixMilli(int64(sample.Value * 1000))
		}
		return !firedAt.IsZero()
	})
	run := watch(h.name).wantExit(4).decodeRun()
	require.Contains(t, run.Blocked.Cause, "metric gate alerts is firing: the query returns 1 series: "+
		"ALERTS{alertname=ShopErrors, alertstate=firing, cluster="+h.name)
	for _, step := range run.Steps {
		if isSoak(step) {
			require.Equal(t, api.StepFailed, step.State)
			t.Logf("the soak stopped %s after the rule fired", step.EndedAt.Sub(firedAt))
		}
	}
	require.False(t, containsSecret(h.history(run), token))
	h.eksflow("cancel", h.name).wantExit(0)
}

func TestAlarmGatesAnUpgradeButNotItsRollback(t *testing.T) {
	h := setupCluster(t, smallCluster("1.33"))
	alarm := h.name + "-errors"
	h.aws("cloudwatch", "put-metric-alarm", "--alarm-name", alarm, "--namespace", "shop", "--metric-name", "errors",
		"--statistic", "Sum", "--period", "60", "--evaluation-periods", "1", "--threshold", "1",
		"--comparison-operator", "GreaterThanThreshold")
	setState := func(state string) {
		h.aws("cloudwatch", "set-alarm-state", "--alarm-name", alarm, "--state-value", state, "--state-reason", "test")
	}
	const byName = "--check-alarm=${cluster}-errors"
	h.requireNoWrites(func() {
		h.upgrade("1.34", "--yes", "--check-alarm=typo").wantExit(2).wantOutput(`no metric or composite alarm "typo"`)
		denied := h.addFault(scenario.Fault{Kind: scenario.Error, Operation: "DescribeAlarms", Status: 403})
		plan := h.upgrade("1.34", "--dry-run", byName, "-o", "json").wantExit(3).decodeRun().Plan
		require.Contains(t, h.finding(plan.Findings, "metric-gate", "alarm-1").Message, "DescribeAlarms was denied")
		denied.remove()
	})

	id := h.upgrade("1.34", "--yes", "--soak", "1h", byName, "--detach", "-o", "json").wantExit(0).
		decodeRun().WorkflowID
	h.waitForStep(id, isSoak)
	setState("ALARM")
	require.Contains(t, h.eksflow("watch", h.name, "-o", "json").blockedCause(),
		"metric gate alarm-1 is firing: alarm "+alarm+" is in ALARM: test")
	h.eksflow("cancel", h.name).wantExit(0)

	byARN := fmt.Sprintf("--check-alarm=arn:aws:cloudwatch:%s:%s:alarm:%s", region, account, alarm)
	id = h.rollback("--yes", byARN, "--detach", "-o", "json").wantExit(0).decodeRun().WorkflowID
	h.waitForStep(id, func(s *api.Step) bool { return strings.Contains(s.WaitingFor, "is in ALARM") })
	h.requireVersion("1.33")
	setState("OK")
	h.eksflow("watch", "--workflow-id", id).wantExit(0)
}

// conda-forge has no promtool. Prometheus checks rule files as "promtool check rules" does, and exits on a bad one.
func TestPrometheusAcceptsTheManualsRulesAndQueries(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	yamlBlocks := func(page, containing string) (blocks []string) {
		for _, block := range fencedBlock.FindAllStringSubmatch(repositoryFile(t, page), -1) {
			if block[1] == "yaml" && strings.Contains(block[2], containing) {
				blocks = append(blocks, block[2])
			}
		}
		require.NotEmpty(t, blocks, page)
		return blocks
	}
	files := yamlBlocks("docs/operations.md", "alert:")
	chart := h.start("helm", "template", workerChart(), "--show-only=templates/metrics.yaml",
		"--set=image=eksflow:1,temporal.address=temporal:7233,metrics.prometheusRule=true").wantExit(0).stdout.String()
	var object struct{ Spec json.RawMessage }
	require.NoError(t, yaml.Unmarshal([]byte(chart[strings.LastIndex(chart, "\n---\n")+1:]), &object))
	require.Contains(t, string(object.Spec), "EksflowRunBlocked")
	files = append(files, string(object.Spec))
	for i, rules := range files {
		h.writeFile(fmt.Sprintf("rules-%d.yaml", i), rules)
	}
	_, prometheus := h.startPrometheus(`rule_files: ["rules-*.yaml"]`)
	require.Len(t, must(prometheus.Rules(h.ctx, nil))(h).Groups, len(files))

	for _, block := range yamlBlocks("docs/health.md", "prometheus:") {
		var options api.UpgradeStrategy
		require.NoError(t, yaml.UnmarshalStrict([]byte(block), &options))
		for _, gate := range options.HealthChecks {
			if q := gate.ForCluster("shop").Prometheus; q != nil {
				value, _, err := prometheus.Query(h.ctx, q.Query, time.Time{})
				require.NoError(t, err, gate.Name)
				require.Equal(t, model.ValVector, value.Type())
			}
		}
	}
}
