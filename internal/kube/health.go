package kube

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Workload is a Deployment, StatefulSet or DaemonSet.
type Workload struct {
	// Name has its kind and namespace too.
	Name              string
	CreatedAt         time.Time
	Wanted, Available int32
}

// Healthy is true if it has all the pods that it wants.
func (w Workload) Healthy() bool { return w.Available >= w.Wanted }

func (w Workload) String() string {
	return fmt.Sprintf("%s (%d of %d pods available)", w.Name, w.Available, w.Wanted)
}

// EachWorkload visits every workload that is not being deleted.
func (c *Client) EachWorkload(ctx context.Context, visit func(Workload)) error {
	see := func(kind string, meta metav1.ObjectMeta, wanted, available int32) {
		if meta.DeletionTimestamp == nil {
			visit(Workload{Name: kind + " " + meta.Namespace + "/" + meta.Name, CreatedAt: meta.CreationTimestamp.Time, Wanted: wanted, Available: available})
		}
	}
	apps, everything := c.typed.AppsV1(), metav1.ListOptions{}
	err := Each(ctx, apps.Deployments("").List, everything, func(d *appsv1.Deployment) {
		see("Deployment", d.ObjectMeta, ptr.Deref(d.Spec.Replicas, 1), d.Status.AvailableReplicas)
	})
	if err != nil {
		return err
	}
	err = Each(ctx, apps.StatefulSets("").List, everything, func(s *appsv1.StatefulSet) {
		see("StatefulSet", s.ObjectMeta, ptr.Deref(s.Spec.Replicas, 1), s.Status.AvailableReplicas)
	})
	if err != nil {
		return err
	}
	return Each(ctx, apps.DaemonSets("").List, everything, func(d *appsv1.DaemonSet) {
		see("DaemonSet", d.ObjectMeta, d.Status.DesiredNumberScheduled, d.Status.NumberAvailable)
	})
}
