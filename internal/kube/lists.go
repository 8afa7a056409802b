package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
)

// EachMetadata visits a resource's objects in every namespace, without fetching their bodies.
func (c *Client) EachMetadata(ctx context.Context, resource schema.GroupVersionResource, labelSelector string, visit func(*metav1.PartialObjectMetadata)) error {
	client, err := metadata.NewForConfig(c.config)
	if err != nil {
		return err
	}
	return Each(ctx, client.Resource(resource).List, metav1.ListOptions{LabelSelector: labelSelector}, visit)
}

// EachOfResource visits a resource's objects without discovery, which a dead APIService slows down.
func (c *Client) EachOfResource(ctx context.Context, resource schema.GroupVersionResource, visit func(*Object)) error {
	return Each(ctx, c.dynamic.Resource(resource).List, metav1.ListOptions{}, visit)
}

// PluralOf returns the name of a kind's resource. It is empty if the cluster has no such kind.
func (c *Client) PluralOf(kind schema.GroupKind) (string, error) {
	mapping, err := c.mapper.RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return mapping.Resource.Resource, nil
}
