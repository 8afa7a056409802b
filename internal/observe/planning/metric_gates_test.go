package planning

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// gatesNamed returns gates that are quiet, firing, invalid or silent, as their names say.
func gatesNamed(t *testing.T, names ...string) (strategy api.UpgradeStrategy) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{
			"quiet":   `{"status":"success","data":{"resultType":"vector","result":[]}}`,
			"firing":  `{"status":"success","data":{"resultType":"vector","result":[{"metric":{},"value":[1,"1"]}]}}`,
			"invalid": `{"status":"error","errorType":"bad_data","error":"parse error"}`,
		}[r.FormValue("query")])
	}))
	t.Cleanup(server.Close)
	for _, name := range names {
		strategy.HealthChecks = append(strategy.HealthChecks,
			api.HealthCheck{Name: name, Prometheus: &api.PrometheusQuery{URL: server.URL, Query: name}})
	}
	return strategy
}

func gateFindings(findings []api.Finding) []string {
	return slices.DeleteFunc(plantest.Checks(findings), func(f string) bool {
		return !strings.Contains(f, " metric-gate:")
	})
}

func TestPlanReportsGatesThatDoNotPass(t *testing.T) {
	c := newClusterWithGroup(t, `"version":"1.33"`)
	request := upgrade.Request{Version: 34}
	request.UpgradeStrategy = gatesNamed(t, "quiet", "firing", "silent", "invalid")
	request.Waive = []string{"metric-gate:invalid"}
	p, err := Upgrade(t.Context(), c.Attempt(), request)
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"blocker metric-gate:firing", "couldNotCheck metric-gate:silent"},
		gateFindings(p.Blockers()))
	require.Contains(t, plan.NotCheckedLines(&p.Plan), "metric-gate: invalid: the run goes without this gate")
}

func TestInvalidGateIsBadInputOnlyBeforeTheLock(t *testing.T) {
	c := newClusterWithGroup(t, `"version":"1.33"`)
	request := upgrade.Request{Version: 34}
	request.UpgradeStrategy = gatesNamed(t, "invalid", "firing")
	_, err := Upgrade(t.Context(), c.Attempt(), request)
	var mistake *problem.Error
	require.ErrorAs(t, err, &mistake)
	require.Equal(t, problem.BadInput, mistake.Kind)
	require.Contains(t, mistake.Message, "health check invalid: the server refuses the query: parse error")

	locked := c.Attempt()
	locked.Locked = true
	p, err := Upgrade(t.Context(), locked, request)
	require.NoError(t, err)
	require.Empty(t, gateFindings(p.Findings))
}

func TestFiringGateBlocksOnlyAPlanThatItGuards(t *testing.T) {
	c := newClusterWithGroup(t, `"version":"1.33","labels":{"tier":"web"}`)
	strategy := gatesNamed(t, "firing")
	request := upgrade.Request{Version: 33, UpgradeOptions: api.UpgradeOptions{UpgradeStrategy: strategy}}
	p, err := Upgrade(t.Context(), c.Attempt(), request)
	require.NoError(t, err)
	require.Contains(t, plantest.Checks(p.Findings), "warning metric-gate:firing")

	file, _, err := ClusterFile(t.Context(), c.Attempt())
	require.NoError(t, err)
	file.NodeGroups[0].Labels["team"] = "shop"
	p, err = Apply(t.Context(), c.Attempt(), apply.Request{Spec: file, UpgradeStrategy: strategy}, false)
	require.NoError(t, err)
	require.Empty(t, gateFindings(p.Findings))

	file.Version = 34
	p, err = Apply(t.Context(), c.Attempt(), apply.Request{Spec: file, UpgradeStrategy: strategy}, false)
	require.NoError(t, err)
	require.Contains(t, gateFindings(p.Blockers()), "blocker metric-gate:firing")
}

func TestFiringGateDoesNotBlockTheRestOfARollback(t *testing.T) {
	c := newClusterWithGroup(t, `"version":"1.33"`)
	state := plantest.State(33)
	state.NodeGroups = append(state.NodeGroups, plantest.NodeGroup("web", 34, "AL2023_x86_64_STANDARD"))
	p, err := upgrade.PlanRollback(upgrade.Request{}, state, upgrade.UpdateHistory{RolledBack: true})
	require.NoError(t, err)
	require.True(t, p.HasChanges())
	require.NoError(t, checkMetricGates(t.Context(), c.Attempt(), p, gatesNamed(t, "firing").HealthChecks, nil))
	require.Contains(t, plantest.Checks(p.Findings), "warning metric-gate:firing")
}
