package preflight

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// releaseID identifies a Helm release.
type releaseID struct{ namespace, name string }

func (r releaseID) String() string { return "release " + r.namespace + "/" + r.name }

// origin is what installed a workload.
type origin struct {
	// release is zero unless Helm stores a release for it.
	release releaseID
	// instance is its app.kubernetes.io/instance label, which a rendered chart has too.
	instance string
	// gitOps is set if Argo CD or Flux applies it.
	gitOps bool
	// owned is set if another object owns it, as an operator's custom resource does.
	owned bool
	byEKS bool
}

const instanceLabel = "app.kubernetes.io/instance"

var (
	gitOpsMarks = []string{
		"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance",
		"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name",
	}
	gitOpsManagers = []string{
		"argocd-controller", "argocd-application-controller", "kustomize-controller", "helm-controller",
	}
)

func originOf(object metav1.Object) origin {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	writtenBy := func(managers ...string) bool {
		return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return slices.Contains(managers, entry.Manager)
		})
	}
	marked := slices.ContainsFunc(gitOpsMarks, func(key string) bool { return labels[key]+annotations[key] != "" })
	return origin{
		release:  releaseID{annotations["meta.helm.sh/release-namespace"], annotations["meta.helm.sh/release-name"]},
		instance: labels[instanceLabel],
		gitOps:   marked || writtenBy(gitOpsManagers...),
		owned:    len(object.GetOwnerReferences()) > 0,
		byEKS:    writtenBy("eks") || strings.EqualFold(labels["app.kubernetes.io/managed-by"], "eks"),
	}
}
