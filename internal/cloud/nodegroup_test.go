package cloud

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

func TestDesiredSizeIsSentOnlyIfItMustChange(t *testing.T) {
	size := func(n int32) *int32 { return &n }
	have := spec.NodeConfig{ScalingConfig: spec.Scaling{MinSize: size(1), MaxSize: size(10), DesiredSize: size(5)}}
	for name, test := range map[string]struct {
		want spec.Scaling
		sent *types.NodegroupScalingConfig
	}{
		"a higher limit":          {spec.Scaling{MinSize: size(1), MaxSize: size(20)}, &types.NodegroupScalingConfig{MaxSize: size(20)}},
		"a limit below the size":  {spec.Scaling{MaxSize: size(3)}, &types.NodegroupScalingConfig{MaxSize: size(3), DesiredSize: size(3)}},
		"a minimum above it":      {spec.Scaling{MinSize: size(7)}, &types.NodegroupScalingConfig{MinSize: size(7), DesiredSize: size(7)}},
		"a size from the file":    {spec.Scaling{DesiredSize: size(0), MinSize: size(0)}, &types.NodegroupScalingConfig{MinSize: size(0), DesiredSize: size(0)}},
		"the limits as they were": {spec.Scaling{MinSize: size(1), MaxSize: size(10)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, test.sent, scalingUpdate(have.ScalingConfig, plan.ConfigAfter(have, spec.NodeConfig{ScalingConfig: test.want}).ScalingConfig))
		})
	}
}

func TestLabelsAndTaintsThatAreNoLongerWantedAreRemoved(t *testing.T) {
	require.Equal(t, &types.UpdateLabelsPayload{RemoveLabels: []string{"a"}}, labelsUpdate(map[string]string{"a": "1"}, map[string]string{}))
	require.Nil(t, labelsUpdate(map[string]string{"a": "1"}, map[string]string{"a": "1"}))

	gpu := spec.Taint{Key: "gpu", Value: "1", Effect: types.TaintEffectNoSchedule}
	changed := spec.Taint{Key: "gpu", Value: "2", Effect: types.TaintEffectNoSchedule}
	spot := spec.Taint{Key: "spot", Effect: types.TaintEffectNoExecute}
	require.Nil(t, taintsUpdate([]spec.Taint{gpu, spot}, []spec.Taint{spot, gpu}))
	want := &types.UpdateTaintsPayload{AddOrUpdateTaints: []types.Taint{eksTaint(changed)}, RemoveTaints: []types.Taint{eksTaint(spot)}}
	require.Equal(t, want, taintsUpdate([]spec.Taint{gpu, spot}, []spec.Taint{changed}))
}
