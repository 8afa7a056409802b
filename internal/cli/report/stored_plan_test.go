package report

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestClosedRunsOfAnEarlierReleaseKeepTheirWholePlan(t *testing.T) {
	for name, part := range map[string]string{
		"ApplyCluster-done": `"apply": {`, "UpgradeCluster-failed": `"controlPlane": {`,
		"TeardownCluster-cancelled": `"teardown": {`,
	} {
		events := loadHistory(t, "v0.1.0", name)
		run := Run{storedPlan: StoredPlan(converter.GetDefaultDataConverter(), events[len(events)-1])}
		require.NoError(t, json.Unmarshal(run.storedPlan, &run.Plan), name)
		record := &Record{Run: run}
		record.Clusters = []Run{run}
		data, err := JSON(record)
		require.NoError(t, err)
		var got struct {
			Plan     json.RawMessage
			Clusters []struct{ Plan json.RawMessage }
		}
		require.NoError(t, json.Unmarshal(data, &got))
		require.Contains(t, string(got.Plan), part, name)
		require.JSONEq(t, string(run.storedPlan), string(got.Plan), name)
		require.JSONEq(t, string(run.storedPlan), string(got.Clusters[0].Plan), name)
	}
}

func TestTruncatedSummaryKeepsDataDeletions(t *testing.T) {
	record := &Record{}
	record.Plan = &api.Plan{}
	for range 500 {
		record.Plan.Actions = append(record.Plan.Actions, api.Action{Change: api.Change{Title: "Apply manifest other"}})
	}
	record.Plan.Actions = append(record.Plan.Actions, api.Action{
		Change: api.Change{Title: "Remove manifest shop"},
		Deletes: plan.NewDeletes([]api.Deletion{
			{ResourceRef: api.ResourceRef{Kind: "ConfigMap", Namespace: "shop", Name: "settings"}},
			{
				ResourceRef: api.ResourceRef{Kind: "PersistentVolumeClaim", Namespace: "shop", Name: "orders"},
				Via:         "Namespace shop", Data: "it is a claim",
			},
		}),
	})
	for _, render := range []func(*Record) ([]byte, error){renderLikeGitHub, HTML} {
		page, err := render(record)
		require.NoError(t, err)
		_, text := parseHTML(t, page)
		require.Contains(t, text, "delete ConfigMap shop/settings")
		require.Equal(t, 2, strings.Count(text, "PersistentVolumeClaim shop/orders"))
	}
	short := Summary(record, 2000)
	require.NotContains(t, short, "settings")
	require.Contains(t, short, "orders")
}
