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

// The names of the triggers that are not pods. A controller's pod is a trigger under the controller's name.
const (
	classicServiceTrigger = "classic service"
	storageTrigger        = "storage"
)

// triggerIndex tracks, through watches, the objects that may give a controller work. A controller with none makes no
// request.
type triggerIndex struct {
	mu sync.Mutex
	// sources maps each watch's objects to the name of their trigger.
	sources [4]map[types.NamespacedName]string
}

type watchFunc func(context.Context, metav1.ListOptions) (watch.Interface, error)

func watchTriggers(ctx context.Context, tasks *sync.WaitGroup, client kubernetes.Interface) *triggerIndex {
	d, core := &triggerIndex{}, client.CoreV1()
	watches := []watchFunc{
		core.Pods("").Watch, core.Services("").Watch, core.PersistentVolumeClaims("").Watch,
		core.PersistentVolumes().Watch,
	}
	for i, open := range watches {
		tasks.Go(func() {
			wait.UntilWithContext(ctx, func(ctx context.Context) { d.watchSource(ctx, i, open) }, 200*time.Millisecond)
		})
	}
	return d
}

func (d *triggerIndex) watchSource(ctx context.Context, source int, open watchFunc) {
	changes, err := open(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	defer changes.Stop()
	d.mu.Lock()
	d.sources[source] = map[types.NamespacedName]string{} // a new watch starts with every existing object
	d.mu.Unlock()
	for event := range changes.ResultChan() {
		object, ok := event.Object.(metav1.Object)
		if !ok {
			return
		}
		name := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
		d.mu.Lock()
		if trigger := triggerOf(object); event.Type == watch.Deleted || trigger == "" {
			delete(d.sources[source], name)
		} else {
			d.sources[source][name] = trigger
		}
		d.mu.Unlock()
	}
}

func triggerOf(object metav1.Object) string {
	switch object := object.(type) {
	case *corev1.Pod:
		return controllerName(object)
	case *corev1.Service:
		if isClassic(object) || slices.Contains(object.GetFinalizers(), classicFinalizer) {
			return classicServiceTrigger
		}
		return ""
	}
	return storageTrigger
}

func (d *triggerIndex) has(name string) bool { return len(d.objectsFor(name)) > 0 }

// objectsFor returns the objects that trigger a controller.
func (d *triggerIndex) objectsFor(name string) (objects []types.NamespacedName) {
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
