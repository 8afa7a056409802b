package nodes

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/health"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// CordonGroup cordons all of a managed node group's nodes, so that no pod moves twice. It returns the waves in which to
// drain them: the empty ones, a canary, and the rest.
func CordonGroup(ctx context.Context, attempt *step.Attempt, old plan.Retirement) ([]Wave, error) {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return nil, err
	}
	var nodes []*corev1.Node
	err = client.EachNode(ctx, labels.Set{kube.NodeGroupLabel: old.Name}, func(node *corev1.Node) {
		nodes = append(nodes, node)
	})
	if err != nil {
		return nil, err
	}
	schedulable := func(node *corev1.Node) bool { return !node.Spec.Unschedulable }
	if err := attempt.CheckWindow(); err != nil && slices.ContainsFunc(nodes, schedulable) {
		return nil, err
	}
	if err := cordonGroup(ctx, client, old.Name); err != nil {
		return nil, err
	}
	var empty, occupied []OldNode
	for _, node := range nodes {
		cordoned := OldNode{
			Name: node.Name, Instance: observe.NodeOf(node).Instance, Zone: node.Labels[corev1.LabelTopologyZone],
		}
		cordoned.HasPods, cordoned.HasPodsThatRespectCordon, err = client.NodeOccupancy(ctx, node)
		if err != nil {
			return nil, err
		}
		if cordoned.HasPods {
			occupied = append(occupied, cordoned)
		} else {
			empty = append(empty, cordoned)
		}
	}
	batches := slices.Collect(slices.Chunk(empty, api.MaxSurgeNodes))
	if len(occupied) > 0 {
		placement, err := health.ReadPlacement(ctx, client)
		if err != nil {
			return nil, err
		}
		batches = append(batches, splitIntoWaves(occupied, old.MaxSurge.Of(len(nodes)), placement)...)
	}
	var waves []Wave
	for _, batch := range batches {
		waves = append(waves, Wave{Group: old.Name, Nodes: batch, Managed: true, Force: old.Force})
	}
	return waves, nil
}

// splitIntoWaves returns a canary, and then waves of up to limit nodes.
func splitIntoWaves(nodes []OldNode, limit int, placement *health.Placement) (waves [][]OldNode) {
	for size := 1; len(nodes) > 0; size = limit {
		disruption := placement.NewDisruption()
		wave := pickAcrossZones(nodes, size, func(n OldNode) string { return n.Zone }, func(n OldNode) bool {
			return disruption.Admit(n.Name, func() bool { return true })
		})
		waves = append(waves, wave)
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(n OldNode) bool { return slices.Contains(wave, n) })
	}
	return waves
}

func cordonGroup(ctx context.Context, client *kube.Client, group string) error {
	return client.EditNodes(ctx, func(node *corev1.Node) {
		if node.Labels[kube.NodeGroupLabel] == group {
			kube.Cordon(node, group)
		}
	})
}

// FinishDrain lets Cluster Autoscaler remove the successor's nodes again, and waits for a group's drained nodes to
// leave their load balancers.
func FinishDrain(ctx context.Context, attempt *step.Attempt, group string) error {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return err
	}
	var instances []string
	err = client.EditNodes(ctx, func(node *corev1.Node) {
		if observed := observe.NodeOf(node); observed.Group == group {
			instances = append(instances, observed.Instance)
		} else {
			kube.RestoreNode(node, group)
		}
	})
	if err != nil || len(instances) == 0 {
		return err
	}
	scalingGroup, err := attempt.AWS.NodeGroupScalingGroup(ctx, attempt.Name, group)
	if err != nil && !aws.IsDenied(err) {
		return err
	}
	var attached []string
	if scalingGroup != nil {
		attached = scalingGroup.LoadBalancerIDs()
	}
	return waitForDeregistration(ctx, attempt, instances, attached)
}
