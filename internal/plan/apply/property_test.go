package apply_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/seeded"
	"github.com/eksflow/eksflow/workflows/api"
)

func drawGroups(t *rapid.T) (groups []api.NodeGroup) {
	for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"a", "b", "c"}), 0, 3, rapid.ID).
		Draw(t, "names") {
		group := api.NodeGroup{Name: name}
		group.NodeRole = "arn:aws:iam::123456789012:role/node"
		group.InstanceTypes = rapid.SampledFrom([][]string{nil, {"m5"}, {"m5", "m6"}, {"m6", "m5"}}).Draw(t, "types")
		group.Labels = rapid.SampledFrom([]map[string]string{
			nil, {}, {"a": "1"}, {"a": "2", "b": "1"},
		}).Draw(t, "labels")
		group.Taints = rapid.SampledFrom([][]api.Taint{nil, {}, {{Key: "k", Effect: "NO_SCHEDULE"}}}).Draw(t, "taints")
		group.ScalingConfig.MaxSize = rapid.SampledFrom([]*int32{nil, new(int32(1)), new(int32(5))}).Draw(t, "max")
		groups = append(groups, group)
	}
	return groups
}

// applyGroupActions simulates a plan's node group actions. No group may be deleted before its replacement exists.
func applyGroupActions(t *rapid.T, live *plan.Live, p *plan.Plan) {
	at := func(id string) int {
		return slices.IndexFunc(live.NodeGroups, func(g plan.Observed[api.NodeGroup]) bool { return g.ID == id })
	}
	for _, want := range plantest.Intents(t, p, plan.CreateNodeGroup) {
		group := want.NodeGroup
		require.Negative(t, at(group.Name), "a new group's name is free")
		observed := plan.Observed[api.NodeGroup]{ID: group.Name, Status: "ACTIVE", Tags: group.Tags, Spec: group}
		observed.Spec.Name = group.Tags[plan.NameTag]
		observed.Spec.ScalingConfig = plan.ScalingWithDefaults(group.ScalingConfig)
		live.NodeGroups = append(live.NodeGroups, observed)
	}
	for _, want := range plantest.Intents(t, p, plan.ConfigureNodeGroup) {
		group := &live.NodeGroups[at(want.Name)].Spec
		group.NodeConfig = plan.ConfigAfter(group.NodeConfig, want.NodeConfig)
	}
	for _, want := range plantest.Intents(t, p, plan.RetireNodeGroup) {
		require.True(t, want.Successor == "" || at(want.Successor) >= 0)
		live.NodeGroups = slices.Delete(live.NodeGroups, at(want.Name), at(want.Name)+1)
	}
}

func TestAnySeriesOfFilesConverges(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		live := liveWith(34, plantest.NodeGroup("theirs", 34, ""))
		for range 3 {
			request := apply.Request{Spec: api.Cluster{NodeGroups: drawGroups(t)}, Prune: rapid.Bool().Draw(t, "prune")}
			p, err := apply.Plan(request, live)
			require.NoError(t, err)
			before := len(live.NodeGroups)
			applyGroupActions(t, &live, p)
			require.True(t, request.Prune || len(live.NodeGroups) >= before, "only a prune takes a group away")
			require.Equal(t, "theirs", live.NodeGroups[0].ID)

			again, err := apply.Plan(request, live)
			require.NoError(t, err)
			require.Empty(t, again.Actions)
		}
	})
}
