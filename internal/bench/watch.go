package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// observation is what a watch on the API server has seen of a group's replacement.
type observation struct {
	workloads, replicas int

	mu sync.Mutex
	// readyPods has the workload of each pod that is Ready and not being deleted, and ready counts them by workload.
	readyPods map[types.UID]string
	ready     map[string]int
	// leastReady and leastOfOne are the fewest ready pods that there were, in all and of any one workload.
	leastReady, leastOfOne int
	// oldNodes counts the pods that each began with, by workload. removed has those that are gone, in that order.
	oldNodes map[string]map[string]int
	removed  []string
	joined   int
	// replaced is closed at lastNode, when all new nodes have joined and all old ones are gone.
	replaced chan struct{}
	lastNode time.Time
	// err is why the watch ended early.
	err error
}

func newObservation(workloads, replicas int, nodes []corev1.Node, pods []corev1.Pod) *observation {
	o := &observation{
		workloads: workloads, replicas: replicas, readyPods: map[types.UID]string{}, ready: map[string]int{},
		oldNodes: map[string]map[string]int{}, replaced: make(chan struct{}),
	}
	for _, node := range nodes {
		o.oldNodes[node.Name] = map[string]int{}
	}
	for i := range pods {
		o.notePod(&pods[i], false)
		if counts := o.oldNodes[pods[i].Spec.NodeName]; counts != nil {
			counts[pods[i].Labels[nameLabel]]++
		}
	}
	o.leastReady, o.leastOfOne = len(o.readyPods), replicas
	return o
}

// observe watches the nodes and the workloads' pods until ctx ends. The API server must not restart meanwhile.
func (c *loadedCluster) observe(ctx context.Context) (*observation, error) {
	core := c.client.CoreV1()
	nodes, nodesErr := core.Nodes().List(ctx, metav1.ListOptions{})
	pods, podsErr := core.Pods("").List(ctx, metav1.ListOptions{LabelSelector: nameLabel})
	if err := errors.Join(nodesErr, podsErr); err != nil {
		return nil, err
	}
	timeout := new(int64(partTimeout.Seconds()))
	nodeChanges, nodesErr := core.Nodes().Watch(ctx, metav1.ListOptions{
		ResourceVersion: nodes.ResourceVersion, TimeoutSeconds: timeout,
	})
	podChanges, podsErr := core.Pods("").Watch(ctx, metav1.ListOptions{
		ResourceVersion: pods.ResourceVersion, TimeoutSeconds: timeout, LabelSelector: nameLabel,
	})
	if err := errors.Join(nodesErr, podsErr); err != nil {
		return nil, err
	}
	o := newObservation(c.workloads, c.replicas, nodes.Items, pods.Items)
	go o.follow(nodeChanges)
	go o.follow(podChanges)
	return o, nil
}

func (o *observation) follow(changes watch.Interface) {
	for event := range changes.ResultChan() {
		o.note(event, time.Now())
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.err = errors.New("a watch on the API server ended, so the lowest availability is not known")
}

func (o *observation) note(event watch.Event, now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch object := event.Object.(type) {
	case *corev1.Pod:
		o.notePod(object, event.Type == watch.Deleted)
		o.leastReady = min(o.leastReady, len(o.readyPods))
		o.leastOfOne = min(o.leastOfOne, o.ready[object.Labels[nameLabel]])
	case *corev1.Node:
		// The sandbox's nodes are Ready when they join.
		if event.Type == watch.Added {
			o.joined++
		} else if event.Type == watch.Deleted && o.oldNodes[object.Name] != nil {
			o.removed = append(o.removed, object.Name)
		}
		if o.lastNode.IsZero() && min(o.joined, len(o.removed)) == len(o.oldNodes) {
			o.lastNode = now
			close(o.replaced)
		}
	}
}

func (o *observation) notePod(pod *corev1.Pod, deleted bool) {
	workload, was := o.readyPods[pod.UID]
	is := !deleted && pod.DeletionTimestamp == nil &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	switch {
	case is && !was:
		o.readyPods[pod.UID] = pod.Labels[nameLabel]
		o.ready[pod.Labels[nameLabel]]++
	case was && !is:
		delete(o.readyPods, pod.UID)
		o.ready[workload]--
	}
}

// waitForLastNode returns when the last node was replaced. It fails if any other node came.
func (o *observation) waitForLastNode(ctx context.Context, timeout time.Duration) (time.Time, error) {
	select {
	case <-o.replaced:
	case <-time.After(timeout):
	case <-ctx.Done():
		return time.Time{}, ctx.Err()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil && (o.lastNode.IsZero() || o.joined != len(o.oldNodes)) {
		return time.Time{}, fmt.Errorf("of %d nodes, %d were removed and %d joined", len(o.oldNodes), len(o.removed),
			o.joined)
	}
	return o.lastNode, o.err
}

// batches splits the old nodes, in the order of their removal. A budget lets allowed pods of a workload go at once.
func (o *observation) batches(sizes []int, allowed int) (batches []batch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	rest := o.removed
	for _, size := range sizes {
		pods, most := map[string]int{}, 0
		for _, node := range rest[:size] {
			for workload, count := range o.oldNodes[node] {
				pods[workload] += count
				most = max(most, pods[workload])
			}
		}
		batches, rest = append(batches, batch{size, (most + allowed - 1) / allowed}), rest[size:]
	}
	return batches
}

// availability describes the least share of pods that was ready.
func (o *observation) availability() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return fmt.Sprintf("%d%% of all pods, %d%% of one workload", 100*o.leastReady/(o.workloads*o.replicas),
		100*o.leastOfOne/o.replicas)
}
