package workflows_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestRollThatIsRefusedAtAnyStrideReportsTheFirstRefusal(t *testing.T) {
	c := newClusters()
	c.states["shop"] = &plan.State{
		Identity: api.ClusterIdentity{ARN: "shop"}, Version: 34,
		NodeGroups: []plan.NodeGroup{{Name: "web", Version: 32}},
	}
	env := c.at(t, "2027-01-04 09:00")
	env.OnActivity("StartNodeGroupRoll", mock.Anything, mock.Anything, mock.Anything).
		Return(func(_ context.Context, _ call, move plan.VersionUpdate) (*api.Operation, error) {
			return nil, temporal.NewNonRetryableApplicationError("refused "+move.To, string(problem.Rejected), nil)
		})
	env.ExecuteWorkflow(workflows.UpgradeCluster, api.UpgradeInput{
		Cluster: api.ClusterRef{Name: "shop", Region: "us-west-2"}, Version: 34,
		RunOptions: api.RunOptions{AutoApprove: true},
	})
	require.ErrorContains(t, env.GetWorkflowError(), "refused 1.34")
	env.AssertActivityNumberOfCalls(t, "StartNodeGroupRoll", 2)
}
