package kube

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/tools/pager"
)

// NodeGroupLabel is on every node of a managed node group.
const NodeGroupLabel = "eks.amazonaws.com/nodegroup"

const pageSize = 250

// ServerVersion is what the API server itself reports.
func (c *Client) ServerVersion(ctx context.Context) (string, error) {
	result := c.typed.Discovery().RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx)
	if err := result.Error(); err != nil {
		return "", err
	}
	body, _ := result.Raw() // Its error is the one above.
	var info version.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return "", fmt.Errorf("read the API server's version: %w", err)
	}
	return info.GitVersion, nil
}

// CheckAccess proves that the login works and may list nodes.
func (c *Client) CheckAccess(ctx context.Context) error {
	// client-go would otherwise repeat a broken connection for ten seconds, unseen.
	return c.typed.CoreV1().RESTClient().Get().Resource("nodes").Param("limit", "1").MaxRetries(0).Do(ctx).Error()
}

// EachNode visits the nodes that have the given labels, a page at a time.
func (c *Client) EachNode(ctx context.Context, match labels.Set, visit func(*corev1.Node)) error {
	selector, err := match.AsValidatedSelector()
	if err != nil {
		return err
	}
	return Each(ctx, c.typed.CoreV1().Nodes().List, metav1.ListOptions{LabelSelector: selector.String()}, visit)
}

// Each visits everything in a list, holding one page at a time.
func Each[List, Item runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions, visit func(Item)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageSize, pages.PageBufferSize = pageSize, 0
	return pages.EachListItemWithAlloc(ctx, options, func(item runtime.Object) error {
		visit(item.(Item))
		return nil
	})
}

// IsReady reads a node's Ready condition.
func IsReady(node *corev1.Node) bool {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}
