package nodes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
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

// Roll replaces every node that does not match the template: it launches,
// cordons, drains and terminates. After a failure the group has its former
// size again, nothing is cordoned, and the nodes already replaced stay.
func (g Group) Roll(ctx context.Context, options RollOptions) error {
	members, err := g.members(ctx)
	if err != nil {
		return err
	}
	var outdated, schedulable []string
	for _, node := range members {
		if node.Annotations[revisionAnnotation] != g.Template.Revision {
			outdated = append(outdated, node.Name)
			if !node.Spec.Unschedulable {
				schedulable = append(schedulable, node.Name)
			}
		}
	}
	toCordon := schedulable
	for batch := range slices.Chunk(outdated, options.Batch) {
		surge, err := g.Launch(ctx, len(batch))
		if err == nil {
			// All at once, so that no pod has to move twice.
			err = g.cordon(ctx, toCordon, true)
			toCordon = nil
		}
		if err == nil {
			err = g.drain(ctx, batch, options)
		}
		if err != nil {
			return errors.Join(err, g.cordon(ctx, schedulable, false), g.Terminate(ctx, surge))
		}
		if err := g.Terminate(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (g Group) cordon(ctx context.Context, names []string, on bool) error {
	patch := fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, on)
	for _, name := range names {
		_, err := g.Client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		if ignoreOutdated(err) != nil {
			return err
		}
	}
	return nil
}

func (g Group) drain(ctx context.Context, names []string, options RollOptions) error {
	for _, name := range names {
		err := g.drainNode(ctx, name, options.DrainTimeout)
		if _, stuck := errors.AsType[*EvictionError](err); err != nil && (!stuck || !options.Force) {
			return err
		}
	}
	return nil
}

func (g Group) drainNode(ctx context.Context, name string, timeout time.Duration) error {
	deadline := time.Now().Add(timeout)
	for pause := 25 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		pods, err := g.podsOn(ctx, name)
		if err != nil {
			return err
		}
		pods = slices.DeleteFunc(pods, staysOnNode)
		if len(pods) == 0 {
			return nil
		}
		progress := false
		for i := range pods {
			// Whatever the refusal, EKS tries again until its time is up.
			if pods[i].DeletionTimestamp == nil && g.evict(ctx, &pods[i]) == nil {
				progress = true
			}
		}
		if progress {
			// Only resistance counts, or a slow machine would fail a healthy drain.
			deadline = time.Now().Add(timeout)
		} else if time.Now().After(deadline) {
			return &EvictionError{Node: name}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// DrainOnce cordons a node, tries once to evict each pod that is not protected, and says whether none was left.
func (g Group) DrainOnce(ctx context.Context, name string, protected func(*corev1.Pod) bool) (empty bool, err error) {
	if err := g.cordon(ctx, []string{name}, true); err != nil {
		return false, err
	}
	pods, err := g.podsOn(ctx, name)
	if err != nil {
		return false, err
	}
	pods = slices.DeleteFunc(pods, staysOnNode)
	for i := range pods {
		if pods[i].DeletionTimestamp == nil && !protected(&pods[i]) {
			_ = g.evict(ctx, &pods[i]) // a pod that is refused is still there next time
		}
	}
	return len(pods) == 0, nil
}

func staysOnNode(pod corev1.Pod) bool {
	owner := metav1.GetControllerOf(&pod)
	return finished(&pod) || owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
}

func (g Group) evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	// The typed client would obey Retry-After, and sleep for ten seconds.
	return g.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").Body(eviction).MaxRetries(0).Do(ctx).Error()
}
