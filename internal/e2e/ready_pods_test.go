package e2e_test

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// readyPods tracks which pods of each app are Ready.
type readyPods struct {
	ready map[string][]string
	// minReady is updated whenever an app loses a pod.
	minReady map[string]int
}

func (r *readyPods) update(pod *corev1.Pod, gone bool) {
	app := pod.Labels["app"]
	was := slices.Contains(r.ready[app], pod.Name)
	is := !gone && pod.DeletionTimestamp == nil &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	switch {
	case is && !was:
		r.ready[app] = append(r.ready[app], pod.Name)
	case was && !is:
		r.ready[app] = slices.DeleteFunc(r.ready[app], func(name string) bool { return name == pod.Name })
		if least, seen := r.minReady[app]; !seen || len(r.ready[app]) < least {
			r.minReady[app] = len(r.ready[app])
		}
	}
}

// watchMinReady watches the pods that match a selector. The function that it returns stops the watch, and returns the
// lowest number of Ready pods of each app. It reconnects at once after an API server restart, which an informer would
// not.
func (h *harness) watchMinReady(selector string) func() map[string]int {
	ctx, stop := context.WithCancel(h.ctx)
	pods := h.adminClient().CoreV1().Pods("")
	r := &readyPods{minReady: map[string]int{}}
	finished := make(chan struct{})
	follow := func() {
		list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return
		}
		r.ready = map[string][]string{}
		for i := range list.Items {
			r.update(&list.Items[i], false)
		}
		changes, err := pods.Watch(ctx, metav1.ListOptions{
			LabelSelector: selector, ResourceVersion: list.ResourceVersion,
		})
		if err != nil {
			return
		}
		defer changes.Stop()
		for event := range changes.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				r.update(pod, event.Type == watch.Deleted)
			}
		}
	}
	go func() {
		defer close(finished)
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			follow()
		}
	}()
	h.t.Cleanup(stop)
	return func() map[string]int {
		stop()
		<-finished
		return r.minReady
	}
}
