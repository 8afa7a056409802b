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
	// Force ends a node whose pods could not be evicted in time.
	Force bool
}

// EvictionError is a node that could not be drained in time.
type EvictionError struct {
	Node string
}

func (e *EvictionError) Error() string { return "cannot evict the pods from " + e.Node }

// lingering stands in for the minute that EKS waits before it terminates a drained node. Only a target waits it out.
const lingering = 5 * time.Second

// Roll replaces every node that does not match the template, each with one in its zone. It launches a node in every
// zone, cordons the old ones and takes them out of load balancers, and then drains and terminates batch by batch.
// After a failure the group has its former size again, the old nodes serve, and those already replaced stay.
func (g Group) Roll(ctx context.Context, options RollOptions) error {
	members, err := g.members(ctx)
	if err != nil {
		return err
	}
	r := roll{Group: g, RollOptions: options, spare: map[string][]string{}}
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
		spare := slices.Concat(slices.Collect(maps.Values(r.spare))...)
		return errors.Join(err, g.cordon(ctx, schedulable, false), g.exclude(ctx, included, false), g.Terminate(ctx, spare))
	}
	return nil
}

type roll struct {
	Group
	RollOptions
	outdated []corev1.Node
	// spare has each zone's new nodes that have not yet taken the place of an old one.
	spare map[string][]string
}

func (r roll) run(ctx context.Context, schedulable, included []string) error {
	for _, zone := range slices.Sorted(maps.Keys(perZone(r.outdated))) {
		if err := r.provide(ctx, zone, 1); err != nil {
			return err
		}
	}
	// All at once, so that no pod has to move twice.
	if err := errors.Join(r.cordon(ctx, schedulable, true), r.exclude(ctx, included, true)); err != nil {
		return err
	}
	for batch := range slices.Chunk(r.outdated, r.Batch) {
		if err := r.replace(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// provide launches nodes until a zone has that many to spare.
func (r roll) provide(ctx context.Context, zone string, count int) error {
	names, err := r.launchIn(ctx, slices.Repeat([]string{zone}, max(0, count-len(r.spare[zone]))))
	r.spare[zone] = append(r.spare[zone], names...)
	return err
}

func (r roll) replace(ctx context.Context, batch []corev1.Node) error {
	needed := perZone(batch)
	for zone, count := range needed {
		if err := r.provide(ctx, zone, count); err != nil {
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
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, lingering, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(names, r.Instances.Serving), nil
	})
	for zone, count := range needed {
		r.spare[zone] = r.spare[zone][count:]
	}
	return r.Terminate(ctx, names)
}

func (g Group) cordon(ctx context.Context, names []string, on bool) error {
	return g.patch(ctx, names, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on))
}

// exclude puts the label that takes a node out of load balancers on the nodes, or takes it off.
func (g Group) exclude(ctx context.Context, names []string, on bool) error {
	value := "null"
	if on {
		value = `"true"`
	}
	return g.patch(ctx, names, fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, corev1.LabelNodeExcludeBalancers, value))
}

func (g Group) patch(ctx context.Context, names []string, patch []byte) error {
	for _, name := range names {
		_, err := g.Client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		if ignoreOutdated(err) != nil {
			return err
		}
	}
	return nil
}
