package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// watchSeconds asks the API server to keep a watch open for a day, since each new one costs a list.
const watchSeconds = 24 * 60 * 60

// Watchable is a typed client of one resource.
type Watchable[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// ListAndWatch visits a resource's objects, a page at a time, and returns a function that watches for their changes.
// That function returns as soon as the watch breaks. An informer would reconnect silently and serve stale state
// meanwhile.
func ListAndWatch[List, Item runtime.Object](
	ctx context.Context, resource Watchable[List], options metav1.ListOptions, visit func(item Item, gone bool),
) (changes func() error, err error) {
	var version string
	list := func(ctx context.Context, options metav1.ListOptions) (List, error) {
		page, err := resource.List(ctx, options)
		if err == nil {
			version, err = meta.NewAccessor().ResourceVersion(page)
		}
		return page, err
	}
	if err := Each(ctx, list, options, func(item Item) { visit(item, false) }); err != nil {
		return nil, err
	}
	return func() error {
		options.ResourceVersion = version
		options.TimeoutSeconds = new(int64(watchSeconds))
		options.Limit = 0
		events, err := resource.Watch(ctx, options)
		if err != nil {
			return err
		}
		defer events.Stop()
		for event := range events.ResultChan() {
			item, ok := event.Object.(Item)
			if !ok {
				return apierrors.FromObject(event.Object)
			}
			visit(item, event.Type == watch.Deleted)
		}
		return errors.New("the Kubernetes API closed a watch")
	}, nil
}
