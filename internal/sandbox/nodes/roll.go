package nodes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

// RollOptions says how to replace nodes.
type RollOptions struct {
	// Batch is how many nodes are replaced at once.
	Batch        int
	DrainTimeout time.Duration
	// Force terminates a node whose pods could not be evicted in time.
	Force bool
}

// EvictionError reports a node that could not be drained in time.
type EvictionError struct {
	Node string
}

func (e *EvictionError) Error() string { return "cannot evict the pods from " + e.Node }

// terminationDelay simulates the minute that EKS waits before it terminates a drained node. It applies only while the
// node is a load balancer target.
const terminationDelay = 5 * time.Second

// Roll replaces every node that does not match the template with one in the same zone. It launches a node in every
// zone, cordons the old nodes and excludes them from load balancers, then drains and terminates them in batches. After
// a failure the group returns to its former size, the remaining old nodes return to service, and finished replacements
// stay.
func (g Group) Roll(ctx context.Context, options RollOptions) error {
	members, err := g.listNodes(ctx)
	if err != nil {
		return err
	}
	r := roll{Group: g, RollOptions: options, surge: map[string][]string{}}
	var schedulable, included []string
	for _, node := range members {
		if node.Annotations[revisionAnnotation] == g.Template.Revision {
			continue
		}
		r.outdated = append(r.outdated, node)
		if !node.Spec.Unschedulable {
			schedulable = append(schedulable, node.Name)
		}
		if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; !excluded {
			included = append(included, node.Name)
		}
	}
	if err := r.run(ctx, schedulable, included); err != nil {
		surge := slices.Concat(slices.Collect(maps.Values(r.surge))...)
		return errors.Join(err, g.cordon(ctx, schedulable, false), g.setExcluded(ctx, included, false),
			g.Terminate(ctx, surge))
	}
	return nil
}

type roll struct {
	Group
	RollOptions
	outdated []corev1.Node
	// surge holds each zone's new nodes that have not yet replaced an old one.
	surge map[string][]string
}

func (r roll) run(ctx context.Context, schedulable, included []string) error {
	for _, zone := range slices.Sorted(maps.Keys(countByZone(r.outdated))) {
		if err := r.ensureSurge(ctx, zone, 1); err != nil {
			return err
		}
	}
	// Cordon all old nodes at once, so that no pod has to move twice.
	if err := errors.Join(r.cordon(ctx, schedulable, true), r.setExcluded(ctx, included, true)); err != nil {
		return err
	}
	for batch := range slices.Chunk(r.outdated, r.Batch) {
		if err := r.replace(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// ensureSurge launches nodes until a zone has that many surge nodes.
func (r roll) ensureSurge(ctx context.Context, zone string, count int) error {
	names, err := r.launchIn(ctx, slices.Repeat([]string{zone}, max(0, count-len(r.surge[zone]))))
	r.surge[zone] = append(r.surge[zone], names...)
	return err
}

func (r roll) replace(ctx context.Context, batch []corev1.Node) error {
	needed := countByZone(batch)
	for zone, count := range needed {
		if err := r.ensureSurge(ctx, zone, count); err != nil {
			return err
		}
	}
	var names []string
	for _, node := range batch {
		names = append(names, node.Name)
	}
	if err := r.drain(ctx, names, r.RollOptions); err != nil {
		return err
	}
	// EKS terminates after its wait, whether or not the targets have drained.
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, terminationDelay, true,
		func(context.Context) (bool, error) {
			return !slices.ContainsFunc(names, r.Instances.IsServing), nil
		})
	for zone, count := range needed {
		r.surge[zone] = r.surge[zone][count:]
	}
	return r.Terminate(ctx, names)
}

func (g Group) cordon(ctx context.Context, names []string, on bool) error {
	return g.patch(ctx, names, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on))
}

// setExcluded adds or removes the label that excludes nodes from load balancers.
func (g Group) setExcluded(ctx context.Context, names []string, on bool) error {
	value := "null"
	if on {
		value = `"true"`
	}
	return g.patch(ctx, names,
		fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, corev1.LabelNodeExcludeBalancers, value))
}

func (g Group) patch(ctx context.Context, names []string, patch []byte) error {
	for _, name := range names {
		_, err := g.Client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		if ignoreStale(err) != nil {
			return err
		}
	}
	return nil
}
