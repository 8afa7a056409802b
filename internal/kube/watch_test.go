package kube

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// watchedPods has pod a, and a watch that sees it deleted and then closes.
type watchedPods struct{ watchedFrom string }

func (*watchedPods) List(context.Context, metav1.ListOptions) (*corev1.PodList, error) {
	return &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}, Items: []corev1.Pod{*readyPod("a")}}, nil
}

func (w *watchedPods) Watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	w.watchedFrom = options.ResourceVersion
	events := watch.NewRaceFreeFake()
	events.Delete(readyPod("a"))
	events.Stop()
	return events, nil
}

func TestWatchContinuesFromTheListAndReportsThatItBroke(t *testing.T) {
	t.Parallel()
	pods := &watchedPods{}
	var seen []string
	changes, err := ListAndWatch(t.Context(), pods, metav1.ListOptions{}, func(pod *corev1.Pod, gone bool) {
		seen = append(seen, fmt.Sprintf("%s gone=%t", pod.Name, gone))
	})
	require.NoError(t, err)
	require.ErrorContains(t, changes(), "closed a watch")
	require.Equal(t, "7", pods.watchedFrom)
	require.Equal(t, []string{"a gone=false", "a gone=true"}, seen)
}
