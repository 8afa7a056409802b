package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

func TestObservationOfAReplacement(t *testing.T) {
	node := func(name string) corev1.Node { return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}} }
	pod := func(uid types.UID, workload, node string) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{UID: uid, Labels: map[string]string{nameLabel: workload}},
			Spec:       corev1.PodSpec{NodeName: node},
			Status: corev1.PodStatus{
				Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			},
		}
	}
	pods := []corev1.Pod{pod("1", "web", "a"), pod("2", "web", "b"), pod("3", "api", "b"), pod("4", "api", "b")}
	o := newObservation(2, 2, []corev1.Node{node("a"), node("b")}, pods)
	require.Equal(t, "100% of all pods, 100% of one workload", o.availability())

	pods[0].DeletionTimestamp = new(metav1.Now())
	o.note(watch.Event{Type: watch.Modified, Object: &pods[0]}, time.Unix(1, 0))
	require.Equal(t, "75% of all pods, 50% of one workload", o.availability(), "a pod that is stopping is not ready")
	o.note(watch.Event{Type: watch.Deleted, Object: &pods[0]}, time.Unix(2, 0))
	o.note(watch.Event{Type: watch.Added, Object: new(pod("5", "web", "c"))}, time.Unix(3, 0))
	o.note(watch.Event{Type: watch.Deleted, Object: &pods[2]}, time.Unix(4, 0))
	o.note(watch.Event{Type: watch.Deleted, Object: &pods[3]}, time.Unix(4, 0))
	o.note(watch.Event{Type: watch.Added, Object: new(pod("6", "api", "c"))}, time.Unix(5, 0))
	require.Equal(t, "50% of all pods, 0% of one workload", o.availability())

	o.note(watch.Event{Type: watch.Added, Object: new(node("c"))}, time.Unix(6, 0))
	o.note(watch.Event{Type: watch.Deleted, Object: new(node("b"))}, time.Unix(7, 0))
	o.note(watch.Event{Type: watch.Deleted, Object: new(node("a"))}, time.Unix(8, 0))
	_, err := o.waitForLastNode(t.Context(), 0)
	require.ErrorContains(t, err, "of 2 nodes, 2 were removed and 1 joined")
	o.note(watch.Event{Type: watch.Added, Object: new(node("d"))}, time.Unix(9, 0))
	last, err := o.waitForLastNode(t.Context(), 0)
	require.NoError(t, err)
	require.Equal(t, time.Unix(9, 0), last)
	require.Equal(t, []batch{{nodes: 1, rounds: 2}, {nodes: 1, rounds: 1}}, o.batches([]int{1, 1}, 1))
}
