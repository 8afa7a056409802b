package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// drainWave drains a wave's nodes, and waits until their pods are Ready elsewhere. A workload that has all its Ready
// pods on them moves its last one only after that. It returns the nodes with a pod that moves only at their end.
func drainWave(ctx workflow.Context, s run.Step, wave nodes.Wave) (podsLeftOn []string, err error) {
	if len(wave.Names()) == 0 {
		return nil, nil
	}
	var drained nodes.Drained
	drain := func(keepLast bool) error {
		drained = nodes.Drained{}
		err := s.Write(ctx, run.DrainWrite, s.Timeouts.NodeGroup, acts.DrainNodes, &drained, wave, keepLast)
		if err != nil {
			return err
		}
		return s.Gate.CheckNode(ctx, s, "draining "+wave.String())
	}
	if err = drain(true); err == nil && drained.KeptPods {
		// Parallel groups may each have kept a pod of the same workload.
		err = s.InTurn(ctx, func() error { return drain(false) })
	}
	return drained.PodsLeftOn, err
}

// groupDrain is how far the drain of a managed group has come.
type groupDrain struct {
	Old plan.Retirement `json:"old"`
	// Waves are those that are left of the last listing.
	Waves []nodes.Wave `json:"waves,omitempty"`
	// Drained has each drained node, and whether pods were left on it to end with the node.
	Drained map[string]bool `json:"drained"`
	// Occupied counts those that had pods.
	Occupied int32 `json:"occupied,omitempty"`
}

// drainNodeGroup drains a managed group in waves, until no node is left to drain.
func drainNodeGroup(ctx workflow.Context, s run.Step, old plan.Retirement) error {
	return run.Repeat(ctx, s, &groupDrain{Old: old, Drained: map[string]bool{}}, DrainWaves)
}

// DrainWaves is the child workflow in which a long run drains a managed group.
func DrainWaves(ctx workflow.Context, in run.ChildInput[*groupDrain]) (run.ChildResult[*groupDrain], error) {
	return run.ExecuteChild(ctx, in)
}

// Next drains one wave, and ends with a safe point. After the last it lists the nodes again, since an autoscaler may
// add one or somebody may uncordon one.
func (g *groupDrain) Next(ctx workflow.Context, s run.Step) (done bool, err error) {
	if len(g.Waves) == 0 {
		if err := g.listWaves(ctx, s); err != nil || len(g.Waves) == 0 {
			return err == nil, err
		}
	}
	wave := g.Waves[0]
	occupied := g.Occupied
	for _, node := range wave.Nodes {
		if _, again := g.Drained[node.Name]; node.HasPods && !again {
			occupied++
		}
	}
	if g.Old.Successor != "" && wave.Nodes[0].HasPods {
		request := nodes.SuccessorRequest{Successor: g.Old.Successor, Wave: wave, Size: occupied}
		if err := growSuccessor(ctx, s, request); err != nil {
			return false, err
		}
	}
	podsLeftOn, err := drainWave(ctx, s, wave)
	if err != nil {
		return false, err
	}
	for _, node := range wave.Nodes {
		g.Drained[node.Name] = slices.Contains(podsLeftOn, node.Name)
	}
	g.Waves, g.Occupied = g.Waves[1:], occupied
	if s.IsStopping() {
		// A pause may last for days, so pods can use the old nodes meanwhile. The drain then starts over.
		if err := s.Write(ctx, run.KubernetesWrite, s.Timeouts.Busy, acts.RestoreNodes, nil, g.Old.Name); err != nil {
			return false, err
		}
		*g = groupDrain{Old: g.Old, Drained: map[string]bool{}}
	}
	return false, s.SafePoint(ctx)
}

func (g *groupDrain) listWaves(ctx workflow.Context, s run.Step) error {
	var waves []nodes.Wave
	if err := s.Write(ctx, run.KubernetesWrite, s.Timeouts.NodeGroup, acts.CordonNodeGroup, &waves, g.Old); err != nil {
		return err
	}
	for _, wave := range waves {
		wave.Nodes = slices.DeleteFunc(wave.Nodes, func(node nodes.OldNode) bool {
			podsLeft, done := g.Drained[node.Name]
			return done && (podsLeft || !node.HasPodsThatRespectCordon)
		})
		if len(wave.Nodes) > 0 {
			g.Waves = append(g.Waves, wave)
		}
	}
	return nil
}

// growSuccessor scales the new group to one node for each old node that had pods, with one in each of the wave's zones
// if a pod needs that.
func growSuccessor(ctx workflow.Context, s run.Step, request nodes.SuccessorRequest) error {
	for ; ; request.Added++ {
		var size int32
		err := s.Write(ctx, run.KubernetesWrite, s.Timeouts.NodeGroup, acts.SizeSuccessor, &size, request)
		if err != nil || size == 0 {
			return err
		}
		want := api.NodeGroup{Name: request.Successor}
		want.ScalingConfig.DesiredSize = &size
		if err := s.UpdateEKS(ctx, s.Timeouts.NodeGroup, acts.StartNodeGroupUpdate, want); err != nil {
			return err
		}
	}
}
