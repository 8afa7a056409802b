package controllers

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The controllers, by the name that their pods have as the label app.kubernetes.io/name or app.
const (
	balancerPod     = "aws-load-balancer-controller"
	volumePod       = "aws-ebs-csi-driver"
	karpenterPod    = "karpenter"
	argoPod         = "argocd-application-controller"
	argoSetPod      = "argocd-applicationset-controller"
	fluxPod         = "kustomize-controller"
	fluxOperatorPod = "flux-operator"
	dnsPod          = "external-dns"
	rdsPod          = "ack-rds-controller"
	s3Pod           = "ack-s3-controller"
)

// coreDNSPod is the label k8s-app of CoreDNS, which some controllers need.
const coreDNSPod = "kube-dns"

// repositories holds the suffix of each controller's image repository, which survives renaming or mirroring a chart.
// Argo CD's programs share one image, so only their labels tell them apart.
var repositories = map[string]string{
	balancerPod:     "aws-load-balancer-controller",
	volumePod:       "aws-ebs-csi-driver",
	karpenterPod:    "karpenter/controller",
	argoPod:         "",
	argoSetPod:      "",
	fluxPod:         "kustomize-controller",
	fluxOperatorPod: "flux-operator",
	dnsPod:          "external-dns",
	rdsPod:          "aws-controllers-k8s/rds-controller",
	s3Pod:           "aws-controllers-k8s/s3-controller",
}

// controllerName returns the name of the controller that a pod runs, if any.
func controllerName(pod *corev1.Pod) string {
	// The EBS driver's node plugin has the label and the image of its controller.
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" {
		return ""
	}
	if pod.Labels["k8s-app"] == coreDNSPod {
		return coreDNSPod
	}
	for _, name := range []string{pod.Labels["app.kubernetes.io/name"], pod.Labels["app"]} {
		if _, known := repositories[name]; known {
			return name
		}
	}
	for name, repository := range repositories {
		runsIt := func(c corev1.Container) bool { return strings.HasSuffix("/"+repositoryOf(c.Image), "/"+repository) }
		if repository != "" && slices.ContainsFunc(pod.Spec.Containers, runsIt) {
			return name
		}
	}
	return ""
}

// repositoryOf returns an image reference without its tag and digest.
func repositoryOf(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndexByte(image, ':'); colon > strings.LastIndexByte(image, '/') {
		return image[:colon]
	}
	return image
}

// getRunningPod returns a pod if it is Ready on a node that exists, and otherwise nil. It reads from the API server,
// so that no reconcile starts after the pod is gone.
func (c Cluster) getRunningPod(ctx context.Context, name types.NamespacedName) *corev1.Pod {
	pod, err := c.Client.CoreV1().Pods(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil || isDeleting(pod) {
		return nil
	}
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	if !ready {
		return nil
	}
	if _, err := c.Client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{}); err != nil {
		return nil
	}
	return pod
}

// flagValues returns each value that a pod gives to --NAME, as one argument with "=" or as two.
func flagValues(pod *corev1.Pod, name string) (values []string) {
	for _, container := range pod.Spec.Containers {
		args := slices.Concat(container.Command, container.Args)
		for i, arg := range args {
			if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
				values = append(values, value)
			} else if arg == "--"+name && i+1 < len(args) {
				values = append(values, args[i+1])
			}
		}
	}
	return values
}

// flagValue returns the last value that a pod gives to --NAME.
func flagValue(pod *corev1.Pod, name, fallback string) string {
	if values := flagValues(pod, name); len(values) > 0 {
		return values[len(values)-1]
	}
	return fallback
}
