package nodes

import (
	"context"
	"errors"
	"fmt"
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
	Batch int
	// Surge is how many nodes the group grows by. With none, a node's replacement is launched once it is terminated.
	Surge int
	// These are the scenario's durations.
	Boot, DrainTimeout, TerminationDelay, ScaleDownStep time.Duration
	// Force terminates a node whose pods could not be evicted in time.
	Force bool
}

// EvictionError reports a node that could not be drained in time.
type EvictionError struct {
	Node string
}

func (e *EvictionError) Error() string { return "cannot evict the pods from " + e.Node }

// targetDelay is the least that a roll waits for a drained node that is still a load balancer target. It stands in for
// EKS's minute when the scenario has no termination delay.
const targetDelay = 5 * time.Second

// Roll replaces every node that does not match the template with one in the same zone. It scales up, cordons the old
// nodes and excludes them from load balancers, drains and terminates them in batches, and scales down. After a failure
// the group returns to its former size, the remaining old nodes return to service, and finished replacements stay.
func (g Group) Roll(ctx context.Context, options RollOptions) error {
	members, err := g.listNodes(ctx)
	if err != nil {
		return err
	}
	r := &roll{Group: g, RollOptions: options, abandoned: make(chan struct{})}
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
	if len(r.outdated) == 0 {
		return nil
	}
	interleaveZones(r.outdated)
	g.Instances.Grow(r.Surge)
	if err := r.run(ctx, schedulable, included); err != nil {
		g.Instances.Grow(-r.Surge)
		return errors.Join(err, g.cordon(ctx, schedulable, false), g.setExcluded(ctx, included, false),
			g.Terminate(ctx, r.abandonSurge()))
	}
	// EKS launches its surge on top of the replacements, and removes it one node at a time. Only the time is simulated.
	for range r.Surge {
		sleep(ctx, r.ScaleDownStep)
		g.Instances.Grow(-1)
	}
	return nil
}

type roll struct {
	Group
	RollOptions
	outdated []corev1.Node
	// replacements are those that have been launched, in the order of outdated.
	replacements []*replacement
	// terminated is how many of outdated are gone.
	terminated int
	// abandoned is closed when the roll has failed, so that no more nodes join.
	abandoned chan struct{}
}

// replacement is a new node. Its names and err are set once done is closed.
type replacement struct {
	done  chan struct{}
	names []string
	err   error
}

func (r *roll) run(ctx context.Context, schedulable, included []string) error {
	r.launchMissing(ctx)
	if err := r.waitForReplacements(r.Surge); err != nil {
		return err
	}
	// Cordon all old nodes at once, so that no pod has to move twice.
	if err := errors.Join(r.cordon(ctx, schedulable, true), r.setExcluded(ctx, included, true)); err != nil {
		return err
	}
	for batch := range slices.Chunk(r.outdated, r.Batch) {
		// With a surge, a batch waits for its own replacements. Without one, it waits for the last batch's.
		if err := r.waitForReplacements(r.terminated + min(r.Surge, len(batch))); err != nil {
			return err
		}
		if err := r.remove(ctx, batch); err != nil {
			return err
		}
		r.launchMissing(ctx)
	}
	return r.waitForReplacements(len(r.outdated))
}

// launchMissing launches replacements until the group has its surge again. They boot in the background.
func (r *roll) launchMissing(ctx context.Context) {
	for _, old := range r.outdated[len(r.replacements):min(r.terminated+r.Surge, len(r.outdated))] {
		next := &replacement{done: make(chan struct{})}
		r.replacements = append(r.replacements, next)
		go func() {
			defer close(next.done)
			select {
			case <-r.abandoned:
			case <-ctx.Done():
				next.err = ctx.Err()
			case <-time.After(r.Boot):
				next.names, next.err = r.launchIn(ctx, []string{zoneOf(&old)})
			}
		}()
	}
}

// waitForReplacements waits until the first count replacements have joined, or all if there are fewer.
func (r *roll) waitForReplacements(count int) error {
	for _, each := range r.replacements[:min(count, len(r.replacements))] {
		if <-each.done; each.err != nil {
			return each.err
		}
	}
	return nil
}

// abandonSurge stops the replacements that still boot, and returns those that joined but replaced no node.
func (r *roll) abandonSurge() (names []string) {
	close(r.abandoned)
	for i, each := range r.replacements {
		if <-each.done; i >= r.terminated {
			names = append(names, each.names...)
		}
	}
	return names
}

// remove drains and terminates a batch of old nodes.
func (r *roll) remove(ctx context.Context, batch []corev1.Node) error {
	var names []string
	for _, node := range batch {
		names = append(names, node.Name)
	}
	if err := r.drain(ctx, names, r.RollOptions); err != nil {
		return err
	}
	// EKS terminates after its wait, whether or not the targets have drained.
	sleep(ctx, r.TerminationDelay)
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, targetDelay-r.TerminationDelay, true,
		func(context.Context) (bool, error) {
			return !slices.ContainsFunc(names, r.Instances.IsServing), nil
		})
	r.terminated += len(batch)
	return r.Terminate(ctx, names)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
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
	return ForEach(names, func(name string) error {
		_, err := g.Client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		return ignoreStale(err)
	})
}
