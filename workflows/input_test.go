package workflows_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestBadInputNamesItsFieldBeforeAnyActivity(t *testing.T) {
	const cluster = `"cluster": {"name": "shop", "region": "us-west-2"}`
	for _, test := range []struct{ workflowType, input, want string }{
		{api.UpgradeClusterType, `{` + cluster + `, "version": "1.34", "dryrun": true}`, `did you mean "dryRun"?`},
		{api.UpgradeClusterType, `{` + cluster + `, "version": 1.3}`, "put it in quotes"},
		{api.UpgradeClusterType, `"shop"`, "must be an object"},
		{api.UpgradeClusterType, `null`, "cluster.name: is missing"},
		{api.RollbackClusterType, `{` + cluster + `, "soak": "1h"}`, "mean nothing to a rollback"},
		{api.ApplyClusterType, `{"spec": {"name": "shop"}}`, "spec.region: is missing"},
		{api.TeardownClusterType, `{` + cluster + `, "autoApprove": true}`, "confirm: is missing"},
		{api.ImportClusterType, `{"cluster": "shop"}`, "cluster: must be an object"},
		{api.CheckClusterType, `{` + cluster + `, "version": "1.34", "watch": 60}`, "watch: "},
		{api.UpgradeFleetType, `{"fleet": {"name": "all", "version": "1.34"}}`, "fleet.stages: is missing"},
	} {
		t.Run(test.workflowType+" "+test.want, func(t *testing.T) {
			c := newClusters()
			env := c.newEnv(t, monday)
			result := execute(t, env, test.workflowType, json.RawMessage(test.input), api.OutcomeBadInput)
			require.Contains(t, result.Message, test.want)
			require.Empty(t, c.calls)
			var failure *temporal.ApplicationError
			require.ErrorAs(t, env.GetWorkflowError(), &failure)
			require.Equal(t, string(problem.BadInput), failure.Type())
		})
	}
}
