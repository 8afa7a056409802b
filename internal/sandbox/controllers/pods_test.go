package controllers

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestControllersAreKnownByTheirLabelsOrImages(t *testing.T) {
	const name = "app.kubernetes.io/name"
	for _, test := range []struct{ about, label, value, image, owner, want string }{
		{"Flux's manifest", "app", "kustomize-controller", "mirror/a:1", "ReplicaSet", fluxPod},
		{
			"a renamed chart", name, "lbc",
			"mirror:5000/eks/aws-load-balancer-controller:v3.5.0", "ReplicaSet", balancerPod,
		},
		{
			"a digest", name, "scaler",
			"public.ecr.aws/karpenter/controller:1.14.1@sha256:ab", "ReplicaSet", karpenterPod,
		},
		{
			"ACK's chart", name, "s3-chart",
			"public.ecr.aws/aws-controllers-k8s/s3-controller:1.10.0", "ReplicaSet", s3Pod,
		},
		{
			"Argo CD's controller", name, "argocd-application-controller",
			"quay.io/argoproj/argocd:v3", "StatefulSet", argoPod,
		},
		{"Argo CD's server", name, "argocd-server", "quay.io/argoproj/argocd:v3", "ReplicaSet", ""},
		{"the EBS node plugin", name, "aws-ebs-csi-driver", "ebs-csi-driver/aws-ebs-csi-driver:v1", "DaemonSet", ""},
		{"another controller", name, "ingress-nginx", "registry.k8s.io/ingress-nginx/controller:v1", "ReplicaSet", ""},
	} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Labels:          map[string]string{test.label: test.value},
				OwnerReferences: []metav1.OwnerReference{{Kind: test.owner, Controller: new(true)}},
			},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: test.image}}},
		}
		require.Equal(t, test.want, controllerName(pod), test.about)
	}
}
