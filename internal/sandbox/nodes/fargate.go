package nodes

import (
	"context"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	fargateScheduler = "fargate-scheduler"
	profileLabel     = "eks.amazonaws.com/fargate-profile"
)

// Fargate gives each pod that a profile selects a node of its own.
type Fargate struct {
	Client kubernetes.Interface
	// Template returns the template for a node launched now.
	Template func() Template
	// Profile returns the name of the ACTIVE profile that selects a pod, or "".
	Profile func(namespace string, labels map[string]string) string
	// URL and CA are where the API server finds ServeHTTP.
	URL string
	CA  []byte

	// webhookCalled is set once the API server has called the webhook.
	webhookCalled atomic.Bool
}

// fargateNodeName returns the name of a pod's node. It derives from the pod's UID, so scheduling is idempotent.
func fargateNodeName(pod *corev1.Pod) string { return "fargate-" + string(pod.UID) }

func (f *Fargate) schedule(ctx context.Context, pod *corev1.Pod) error {
	if pod.Spec.SchedulerName != fargateScheduler || pod.DeletionTimestamp != nil || len(pod.Spec.SchedulingGates) > 0 {
		return nil
	}
	t := f.Template()
	t.Labels = map[string]string{ComputeType: "fargate", corev1.LabelHostname: fargateNodeName(pod)}
	t.Taints = []corev1.Taint{{Key: ComputeType, Value: "fargate", Effect: corev1.TaintEffectNoSchedule}}
	node := Group{Template: t}.newNode("")
	node.Name = fargateNodeName(pod)
	// Zero allocatable pods keeps the default scheduler away, even for a pod that tolerates everything.
	node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("0")
	_, err := f.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return ignoreStale(f.Client.CoreV1().Pods(pod.Namespace).Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node.Name},
	}, metav1.CreateOptions{}))
}

// deleteNode deletes the Fargate node of a deleted pod.
func (f *Fargate) deleteNode(ctx context.Context, pod *corev1.Pod) error {
	if pod.Spec.SchedulerName != fargateScheduler {
		return nil
	}
	return ignoreStale(f.Client.CoreV1().Nodes().Delete(ctx, fargateNodeName(pod), metav1.DeleteOptions{}))
}

// deleteUnusedNodes deletes the Fargate nodes of pods that were deleted while no watch was open.
func (f *Fargate) deleteUnusedNodes(ctx context.Context, pods []corev1.Pod) error {
	if !f.webhookCalled.Load() {
		return nil // any Fargate node was created by a test
	}
	all := Group{Client: f.Client, Template: Template{Labels: map[string]string{ComputeType: "fargate"}}}
	members, err := all.listNodes(ctx)
	if err != nil {
		return err
	}
	var unused []string
	for _, node := range members {
		if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return fargateNodeName(&pod) == node.Name }) {
			unused = append(unused, node.Name)
		}
	}
	return all.Terminate(ctx, unused)
}

// DeletePods deletes the pods of a profile, ignoring PodDisruptionBudgets.
func (f *Fargate) DeletePods(ctx context.Context, profile string) error {
	list, err := f.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range list.Items {
		if pod := &list.Items[i]; pod.Spec.SchedulerName == fargateScheduler && pod.Labels[profileLabel] == profile {
			if err := forceDeletePod(ctx, f.Client, pod); err != nil {
				return err
			}
			if err := f.deleteNode(ctx, pod); err != nil {
				return err
			}
		}
	}
	return nil
}
