package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"
)

// EachMetadata visits a resource's objects in every namespace, without fetching their bodies.
func (c *Client) EachMetadata(
	ctx context.Context, resource schema.GroupVersionResource, labelSelector string,
	visit func(*metav1.PartialObjectMetadata),
) error {
	client, err := metadata.NewForConfig(c.config)
	if err != nil {
		return err
	}
	return Each(ctx, client.Resource(resource).List, metav1.ListOptions{LabelSelector: labelSelector}, visit)
}

// EachOfResource visits a resource's objects without using discovery, which is slow while an APIService is down.
func (c *Client) EachOfResource(ctx context.Context, resource schema.GroupVersionResource, visit func(*Object)) error {
	return Each(ctx, c.dynamic.Resource(resource).List, metav1.ListOptions{}, visit)
}

const pageSize = 250

// Each visits every item of a list, keeping one page in memory at a time.
func Each[List, Item runtime.Object](
	ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions,
	visit func(Item),
) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageSize, pages.PageBufferSize = pageSize, 0
	return pages.EachListItemWithAlloc(ctx, options, func(item runtime.Object) error {
		visit(item.(Item))
		return nil
	})
}

// EachOfKind visits every object of a kind, and none if the cluster has no such kind.
func (c *Client) EachOfKind(ctx context.Context, kind schema.GroupKind, visit func(*Object)) error {
	mapping, err := c.mapper.RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		if served, err := c.rediscoverKind(ctx, kind); !served {
			return err
		}
		mapping, err = c.mapper.RESTMapping(kind)
	}
	if err != nil {
		return err
	}
	return Each(ctx, c.dynamic.Resource(mapping.Resource).List, metav1.ListOptions{}, visit)
}
