package karpenter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
)

const (
	fluxKustomize = "kustomize.toolkit.fluxcd.io/"
	fluxHelm      = "helm.toolkit.fluxcd.io/"
)

// IsBuiltIn reports whether a NodePool is one of those that EKS creates for Auto Mode.
func IsBuiltIn(pool metav1.Object) bool {
	return pool.GetLabels()["app.kubernetes.io/managed-by"] == "eks"
}

// BudgetsReconciler returns what may put a pool's budgets back, or the zero value.
func BudgetsReconciler(pool *kube.Object) plan.Reconciler {
	if IsBuiltIn(pool) {
		return plan.Reconciler{Name: "EKS", Fix: "run the workloads that need the gates on a NodePool of your own"}
	}
	return reconcilerOf(pool, budgetsPath)
}

// reconcilerOf returns the GitOps controller that may put a field back, or the zero value.
func reconcilerOf(object *kube.Object, path []string) plan.Reconciler {
	owners := kube.OwnersOf(object, path)
	if len(owners) == 0 && len(object.GetManagedFields()) > 0 {
		return plan.Reconciler{} // No manifest has the field.
	}
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	mark := func(key string) string { return strings.ToLower(cmp.Or(annotations[key], labels[key])) }
	fluxObject := func(prefix string) string { return labels[prefix+"namespace"] + "/" + labels[prefix+"name"] }
	application, _, _ := strings.Cut(annotations["argocd.argoproj.io/tracking-id"], ":")
	application = cmp.Or(application, labels["argocd.argoproj.io/instance"])
	// Before 3.0, Argo CD tracks objects by a label that charts set too.
	if slices.ContainsFunc(owners, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == "argocd-controller" }) {
		application = cmp.Or(application, labels["app.kubernetes.io/instance"], "of unknown name")
	}
	switch {
	case application != "":
		return plan.Reconciler{
			Name: "Argo CD's application " + application,
			Fix: fmt.Sprintf("if it syncs automatically, add /%s of kind %s to its ignoreDifferences, "+
				"with the sync option RespectIgnoreDifferences=true", strings.Join(path, "/"), object.GetKind()),
		}
	case labels[fluxKustomize+"name"] != "" && mark(fluxKustomize+"reconcile") != "disabled" &&
		!slices.Contains([]string{"ignore", "ifnotpresent"}, mark(fluxKustomize+"ssa")):
		return plan.Reconciler{
			Name: "Flux's Kustomization " + fluxObject(fluxKustomize),
			Fix:  "annotate it with " + fluxKustomize + "reconcile=disabled until the upgrade is done",
		}
	case labels[fluxHelm+"name"] != "" && mark(fluxHelm+"driftDetection") != "disabled":
		return plan.Reconciler{
			Name: "Flux's HelmRelease " + fluxObject(fluxHelm),
			Fix:  "if that corrects drift, add the annotation " + fluxHelm + "driftDetection=disabled in the chart",
		}
	}
	return plan.Reconciler{}
}
