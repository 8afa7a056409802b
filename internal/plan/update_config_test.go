package plan_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestSurgeLeavesHalfOfAGroupThatTerminatesFirst(t *testing.T) {
	var group plan.Observed[api.NodeGroup]
	group.Spec.ScalingConfig.DesiredSize = new(int32(9))
	for strategy, want := range map[types.NodegroupUpdateStrategies]api.Surge{"DEFAULT": 9, "MINIMAL": 4} {
		group.Spec.UpdateConfig.UpdateStrategy = strategy
		override, needed := plan.OverrideFor(group, api.SurgePercent(100))
		require.True(t, needed)
		require.Equal(t, plan.Override{Own: 1, Temporary: want}, override)
	}
}
