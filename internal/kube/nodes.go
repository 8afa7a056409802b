package kube

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/version"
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
	options := metav1.ListOptions{LabelSelector: selector.String(), Limit: pageSize}
	for {
		page, err := c.typed.CoreV1().Nodes().List(ctx, options)
		if err != nil {
			return err
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return nil
		}
	}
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
