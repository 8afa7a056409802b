package plan_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestVerificationTellsAStartingNodeFromAStuckOne(t *testing.T) {
	for name, test := range map[string]struct {
		node           plan.Node
		awaited, named bool
	}{
		"starting":                  {plan.Node{Kubelet: 34, Settling: true}, true, true},
		"with no version yet":       {plan.Node{Settling: true}, true, true},
		"long unready":              {plan.Node{Kubelet: 34}, false, true},
		"leaving":                   {plan.Node{Kubelet: 34, Leaving: true, Settling: true}, false, false},
		"leaving on an old version": {plan.Node{Kubelet: 33, Leaving: true, Ready: true}, true, true},
		"left behind":               {plan.Node{Kubelet: 33, Ready: true}, false, true},
	} {
		verdict := plan.Expectation{Version: 34}.Check(34, plan.State{Nodes: []plan.Node{test.node}})
		require.Equal(t, test.awaited, verdict.Settling != "", name)
		require.Equal(t, test.named, len(verdict.Attention) == 1, name)
		require.Empty(t, verdict.Unmet, name)
	}
}

func TestVerificationEndsWhileAnAutoscalerKeepsAddingNodes(t *testing.T) {
	for _, group := range []string{"web", ""} {
		verification := plan.Verifier{Expect: plan.Expectation{Version: 34, NodeGroups: []string{"web"}}}
		// The newest node is always starting, and the group always wants one more.
		observe := func(nodes int) plan.VerifyResult {
			var state plan.State
			for i := 1; i <= nodes; i++ {
				state.Nodes = append(state.Nodes, plan.Node{
					Name: fmt.Sprint(i), Group: group, Kubelet: 34, Ready: i < nodes, Settling: i == nodes,
				})
			}
			if group != "" {
				state.NodeGroups = []plan.Observed[api.NodeGroup]{
					plantest.WithSize(plantest.NodeGroup(group, 34, ""), int32(nodes+1)),
				}
			}
			return verification.Observe(34, state)
		}
		require.NotZero(t, observe(2))
		require.Zero(t, observe(4))
	}
}

func TestExpectationNamesEachUnmetCondition(t *testing.T) {
	expect := plan.Expectation{
		Version: 34, NodeGroups: []string{"web"}, Addons: []plan.ExpectedAddon{{Name: "coredns", Version: "v2"}},
	}
	healthy := plan.State{
		Version:    34,
		NodeGroups: []plan.Observed[api.NodeGroup]{plantest.WithSize(plantest.NodeGroup("web", 34, ""), 1)},
		Nodes:      []plan.Node{{Name: "a", Group: "web", Kubelet: 34, Ready: true}},
		Addons:     []plan.Observed[api.Addon]{plantest.Addon("coredns", "v2")},
	}
	require.Zero(t, expect.Check(34, healthy))
	for want, breakOne := range map[string]func(*plan.State){
		"API server to report 1.34":  func(s *plan.State) { s.Version = 33 },
		"kubelets are not on 1.34":   func(s *plan.State) { s.Nodes[0].Kubelet = 33 },
		"nodes are not Ready":        func(s *plan.State) { s.Nodes[0].Ready = false },
		"0 of 1 nodes have joined":   func(s *plan.State) { s.Nodes = nil },
		"to be on v2":                func(s *plan.State) { s.Addons[0].Spec.Version = "v1" },
		"to be ACTIVE, not DEGRADED": func(s *plan.State) { s.Addons[0].Status = "DEGRADED" },
	} {
		state := healthy
		state.Nodes = slices.Clone(healthy.Nodes)
		state.Addons = slices.Clone(healthy.Addons)
		breakOne(&state)
		unmet := expect.Check(state.Version, state).Unmet
		require.Len(t, unmet, 1, want)
		require.Contains(t, unmet[0], want)
	}
}
