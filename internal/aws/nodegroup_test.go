package aws

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestDesiredSizeIsSentOnlyIfItMustChange(t *testing.T) {
	size := func(n int32) *int32 { return &n }
	have := api.NodeConfig{ScalingConfig: api.Scaling{MinSize: size(1), MaxSize: size(10), DesiredSize: size(5)}}
	for name, test := range map[string]struct {
		want api.Scaling
		sent *types.NodegroupScalingConfig
	}{
		"a higher limit": {
			api.Scaling{MinSize: size(1), MaxSize: size(20)}, &types.NodegroupScalingConfig{MaxSize: size(20)},
		},
		"a limit below the size": {
			api.Scaling{MaxSize: size(3)}, &types.NodegroupScalingConfig{MaxSize: size(3), DesiredSize: size(3)},
		},
		"a minimum above it": {
			api.Scaling{MinSize: size(7)}, &types.NodegroupScalingConfig{MinSize: size(7), DesiredSize: size(7)},
		},
		"a size from the file": {
			api.Scaling{DesiredSize: size(0), MinSize: size(0)},
			&types.NodegroupScalingConfig{MinSize: size(0), DesiredSize: size(0)},
		},
		"the limits as they were": {api.Scaling{MinSize: size(1), MaxSize: size(10)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, test.sent,
				scalingUpdate(have.ScalingConfig,
					plan.ConfigAfter(have, api.NodeConfig{ScalingConfig: test.want}).ScalingConfig))
		})
	}
}

func TestLabelsAndTaintsThatAreNoLongerWantedAreRemoved(t *testing.T) {
	require.Equal(t, &types.UpdateLabelsPayload{RemoveLabels: []string{"a"}},
		labelsUpdate(map[string]string{"a": "1"}, map[string]string{}))
	require.Nil(t, labelsUpdate(map[string]string{"a": "1"}, map[string]string{"a": "1"}))

	gpu := api.Taint{Key: "gpu", Value: "1", Effect: types.TaintEffectNoSchedule}
	changed := api.Taint{Key: "gpu", Value: "2", Effect: types.TaintEffectNoSchedule}
	spot := api.Taint{Key: "spot", Effect: types.TaintEffectNoExecute}
	require.Nil(t, taintsUpdate([]api.Taint{gpu, spot}, []api.Taint{spot, gpu}))
	want := &types.UpdateTaintsPayload{
		AddOrUpdateTaints: []types.Taint{eksTaint(changed)}, RemoveTaints: []types.Taint{eksTaint(spot)},
	}
	require.Equal(t, want, taintsUpdate([]api.Taint{gpu, spot}, []api.Taint{changed}))
}
