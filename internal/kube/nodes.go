package kube

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/util/retry"
)

// NodeGroupLabel is on every node of a managed node group.
const NodeGroupLabel = "eks.amazonaws.com/nodegroup"

// EachNode visits the nodes that have the given labels, a page at a time.
func (c *Client) EachNode(ctx context.Context, match labels.Set, visit func(*corev1.Node)) error {
	selector, err := match.AsValidatedSelector()
	if err != nil {
		return err
	}
	return Each(ctx, c.typed.CoreV1().Nodes().List, metav1.ListOptions{LabelSelector: selector.String()}, visit)
}

// IsNodeReady reports whether a node is Ready.
func IsNodeReady(node *corev1.Node) bool {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

// GetNode reads a node. It returns nil if there is no such node.
func (c *Client) GetNode(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := c.typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, IgnoreNotFound(err)
	}
	return node, nil
}

// EditNodes calls edit on every node, and writes those that it changes.
func (c *Client) EditNodes(ctx context.Context, edit func(*corev1.Node)) error {
	var changed []string
	err := c.EachNode(ctx, nil, func(node *corev1.Node) {
		edited := node.DeepCopy()
		edit(edited)
		if !equality.Semantic.DeepEqual(node, edited) {
			changed = append(changed, node.Name)
		}
	})
	if err != nil {
		return err
	}
	return c.EditNamedNodes(ctx, changed, edit)
}

// EditNamedNodes is EditNode for several nodes at once. The calls of edit do not overlap.
func (c *Client) EditNamedNodes(ctx context.Context, names []string, edit func(*corev1.Node)) error {
	var writes errgroup.Group
	writes.SetLimit(maxParallelDrains)
	var editing sync.Mutex
	for _, name := range names {
		writes.Go(func() error {
			return c.EditNode(ctx, name, func(node *corev1.Node) {
				editing.Lock()
				defer editing.Unlock()
				edit(node)
			})
		})
	}
	return writes.Wait()
}

// EditNode writes what edit changes in one patch, and retries if the node has changed since it was read.
func (c *Client) EditNode(ctx context.Context, name string, edit func(*corev1.Node)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := c.GetNode(ctx, name)
		if node == nil {
			return err
		}
		edited := node.DeepCopy()
		edit(edited)
		if equality.Semantic.DeepEqual(node, edited) {
			return nil
		}
		node.ResourceVersion = "" // This puts the resourceVersion into the patch, as its precondition.
		before, beforeErr := json.Marshal(node)
		after, afterErr := json.Marshal(edited)
		patch, err := strategicpatch.CreateTwoWayMergePatch(before, after, node)
		if err := errors.Join(beforeErr, afterErr, err); err != nil {
			return err
		}
		options := metav1.PatchOptions{FieldManager: FieldManager}
		_, err = c.typed.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, options)
		return IgnoreNotFound(err)
	})
}
