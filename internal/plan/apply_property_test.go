package plan_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/seeded"
	"github.com/eksflow/eksflow/internal/spec"
)

func anyGroups(t *rapid.T) (groups []spec.NodeGroup) {
	for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"a", "b", "c"}), 0, 3, rapid.ID).Draw(t, "names") {
		group := spec.NodeGroup{Name: name}
		group.NodeRole = "arn:aws:iam::123456789012:role/node"
		group.InstanceTypes = rapid.SampledFrom([][]string{nil, {"m5"}, {"m5", "m6"}, {"m6", "m5"}}).Draw(t, "types")
		group.Labels = rapid.SampledFrom([]map[string]string{nil, {}, {"a": "1"}, {"a": "2", "b": "1"}}).Draw(t, "labels")
		group.Taints = rapid.SampledFrom([][]spec.Taint{nil, {}, {{Key: "k", Effect: "NO_SCHEDULE"}}}).Draw(t, "taints")
		group.ScalingConfig.MaxSize = rapid.SampledFrom([]*int32{nil, new(int32(1)), new(int32(5))}).Draw(t, "max")
		groups = append(groups, group)
	}
	return groups
}

// converge plays a plan's node group steps, and requires that nothing goes before its successor is there.
func converge(t *rapid.T, live *plan.Live, p *plan.Plan) {
	at := func(id string) int {
		return slices.IndexFunc(live.Groups, func(g plan.Held[spec.NodeGroup]) bool { return g.ID == id })
	}
	for _, want := range intents(t, p, plan.CreateNodeGroup) {
		group := want.NodeGroup
		require.Negative(t, at(group.Name), "a new group's name is free")
		held := plan.Held[spec.NodeGroup]{ID: group.Name, Status: "ACTIVE", Tags: group.Tags, Spec: group}
		held.Spec.Name = group.Tags[plan.NameTag]
		held.Spec.ScalingConfig = plan.WholeScaling(group.ScalingConfig)
		live.Groups = append(live.Groups, held)
	}
	for _, want := range intents(t, p, plan.ConfigureNodeGroup) {
		group := &live.Groups[at(want.Name)].Spec
		group.NodeConfig = plan.ConfigAfter(group.NodeConfig, want.NodeConfig)
	}
	for _, want := range intents(t, p, plan.RetireNodeGroup) {
		require.True(t, want.Successor == "" || at(want.Successor) >= 0)
		live.Groups = slices.Delete(live.Groups, at(want.Name), at(want.Name)+1)
	}
	live.NodeGroups = nil
	for _, group := range live.Groups {
		live.NodeGroups = append(live.NodeGroups, plan.NodeGroup{Name: group.ID, Version: live.Version})
	}
}

func TestAnySeriesOfFilesConverges(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		live := plan.Live{State: cluster(34), Exists: true, Groups: []plan.Held[spec.NodeGroup]{{ID: "theirs", Status: "ACTIVE"}}}
		for range 3 {
			request := plan.ApplyRequest{Spec: spec.Cluster{NodeGroups: anyGroups(t)}, Prune: rapid.Bool().Draw(t, "prune")}
			p, err := plan.ForApply(request, live)
			require.NoError(t, err)
			before := len(live.Groups)
			converge(t, &live, p)
			require.True(t, request.Prune || len(live.Groups) >= before, "only a prune takes a group away")
			require.Equal(t, "theirs", live.Groups[0].ID)

			again, err := plan.ForApply(request, live)
			require.NoError(t, err)
			require.Empty(t, again.Actions)
		}
	})
}

func TestItemsAreRemovedBeforeWhatTheyDependOn(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		var records []plan.Recorded
		for i := range rapid.IntRange(1, 8).Draw(t, "items") {
			record := plan.Recorded{Name: fmt.Sprint(i)}
			for _, needed := range rapid.SliceOfN(rapid.IntRange(-1, i-1), 0, 3).Draw(t, "needs") {
				record.DependsOn = append(record.DependsOn, fmt.Sprint(needed))
			}
			records = append(records, record)
		}
		ordered := plan.InRemovalOrder(rapid.Permutation(records).Draw(t, "order"))
		require.ElementsMatch(t, records, ordered)
		for i, record := range ordered {
			for _, gone := range ordered[:i] {
				require.NotContains(t, record.DependsOn, gone.Name)
			}
		}
	})
}
