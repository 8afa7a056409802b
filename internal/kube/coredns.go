package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/workflows/api"
)

const (
	computeTypeAnnotation = "eks.amazonaws.com/compute-type"
	restartedAtAnnotation = "kubectl.kubernetes.io/restartedAt"
)

// CoreDNS is the cluster's DNS Deployment.
var CoreDNS = api.ObjectRef{
	APIVersion: "apps/v1", Kind: "Deployment", Namespace: metav1.NamespaceSystem, Name: "coredns",
}

// CoreDNSNeedsEC2 reports whether CoreDNS is waiting for an EC2 node, either because of the annotation that older
// clusters have, or because its pods were created before any Fargate profile.
func (c *Client) CoreDNSNeedsEC2(ctx context.Context) (bool, error) {
	deployment, err := c.typed.AppsV1().Deployments(CoreDNS.Namespace).Get(ctx, CoreDNS.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	needsEC2 := deployment.Spec.Template.Annotations[computeTypeAnnotation] == "ec2"
	err = Each(ctx, c.typed.CoreV1().Pods(CoreDNS.Namespace).List,
		metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(deployment.Spec.Selector)},
		func(pod *corev1.Pod) {
			needsEC2 = needsEC2 || pod.Spec.NodeName == "" && pod.Spec.SchedulerName != "fargate-scheduler"
		})
	return needsEC2, err
}

// RestartCoreDNS removes the compute-type annotation and restarts the pods. A repeat with the same stamp does nothing.
func (c *Client) RestartCoreDNS(ctx context.Context, stamp string) error {
	patch := fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{%q:null,%q:%q}}}}}`, computeTypeAnnotation,
		restartedAtAnnotation, stamp)
	_, err := c.Patch(ctx, CoreDNS, types.MergePatchType, []byte(patch), WriteOptions{})
	return err
}
