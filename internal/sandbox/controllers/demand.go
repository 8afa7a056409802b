package controllers

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
)

// Besides these, each controller's pod is a demand, under its name.
const (
	classicDemand = "classic service"
	storageDemand = "storage"
)

// demand knows, from watches, which controllers might have work. The others make no request.
type demand struct {
	mu sync.Mutex
	// sources has, for each watch, what each of its objects calls for.
	sources [4]map[types.NamespacedName]string
}

type watchFunc func(context.Context, metav1.ListOptions) (watch.Interface, error)

func watchDemand(ctx context.Context, tasks *sync.WaitGroup, client kubernetes.Interface) *demand {
	d, core := &demand{}, client.CoreV1()
	watches := []watchFunc{
		core.Pods("").Watch, core.Services("").Watch, core.PersistentVolumeClaims("").Watch, core.PersistentVolumes().Watch,
	}
	for i, open := range watches {
		tasks.Go(func() {
			wait.UntilWithContext(ctx, func(ctx context.Context) { d.follow(ctx, i, open) }, 200*time.Millisecond)
		})
	}
	return d
}

func (d *demand) follow(ctx context.Context, source int, open watchFunc) {
	changes, err := open(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	defer changes.Stop()
	d.mu.Lock()
	d.sources[source] = map[types.NamespacedName]string{} // the watch begins with all that exists
	d.mu.Unlock()
	for event := range changes.ResultChan() {
		object, ok := event.Object.(metav1.Object)
		if !ok {
			return
		}
		name := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
		d.mu.Lock()
		if event.Type == watch.Deleted {
			delete(d.sources[source], name)
		} else {
			d.sources[source][name] = callsFor(object)
		}
		d.mu.Unlock()
	}
}

func callsFor(object metav1.Object) string {
	switch object := object.(type) {
	case *corev1.Pod:
		return controllerIn(object)
	case *corev1.Service:
		if isClassic(object) || slices.Contains(object.GetFinalizers(), classicFinalizer) {
			return classicDemand
		}
		return ""
	}
	return storageDemand
}

func (d *demand) has(name string) bool { return len(d.from(name)) > 0 }

// from returns the objects that call for a controller.
func (d *demand) from(name string) (objects []types.NamespacedName) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, source := range d.sources {
		for object, wanted := range source {
			if wanted == name {
				objects = append(objects, object)
			}
		}
	}
	return objects
}
