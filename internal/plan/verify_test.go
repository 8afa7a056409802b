package plan_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
)

func TestVerificationTellsAPassingNodeFromAStuckOne(t *testing.T) {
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
		verdict := plan.Expectation{Version: 34}.Judge(34, plan.State{Nodes: []plan.Node{test.node}})
		require.Equal(t, test.awaited, verdict.Settling != "", name)
		require.Equal(t, test.named, len(verdict.Attention) == 1, name)
		require.Empty(t, verdict.Unmet, name)
	}
}

func TestVerificationEndsWhileAnAutoscalerKeepsAddingNodes(t *testing.T) {
	for _, group := range []string{"web", ""} {
		verification := plan.Verification{Expect: plan.Expectation{Version: 34, NodeGroups: []string{"web"}}}
		// The newest node is always starting, and the group always wants one more.
		look := func(nodes int) plan.Verdict {
			var state plan.State
			for i := 1; i <= nodes; i++ {
				state.Nodes = append(state.Nodes, plan.Node{Name: fmt.Sprint(i), Group: group, Kubelet: 34, Ready: i < nodes, Settling: i == nodes})
			}
			if group != "" {
				state.NodeGroups = []plan.NodeGroup{{Name: group, DesiredSize: nodes + 1}}
			}
			return verification.Look(34, state)
		}
		require.NotZero(t, look(2))
		require.Zero(t, look(4))
	}
}
