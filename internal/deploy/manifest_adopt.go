package deploy

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/kube"
)

// installerManagers are the field managers of commands that write a whole object from a file. Fields from a manual
// edit (kubectl-edit, kubectl-patch) or from a controller are not taken over, and remain conflicts.
var installerManagers = []string{
	"kubectl", "kubectl-client-side-apply", "kubectl-last-applied", "kubectl-create", "kubectl-replace", "flux",
}

// planAdoption returns the fields that the manifest takes over from earlier clients, and whether eksflow created the
// object.
func (m *manifestItem) planAdoption(
	ctx context.Context, live *kube.Object,
) (takeover *kube.Takeover, created bool, err error) {
	annotations := live.GetAnnotations()
	created = annotations[createdAnnotation] != ""
	withHelm := append(slices.Clone(installerManagers), helm.FieldManager)
	if annotations[manifestAnnotation] != "" {
		// The object is already adopted, so a field that only another client owns was set later, and stays theirs.
		return kube.NewSharedTakeover(live, withHelm), created, nil
	}
	owner := helm.OwnerOf(live)
	if owner.Name == "" {
		return kube.NewTakeover(live, withHelm), created, nil
	}
	record, err := inventory.NewStore(m.Kube).Get(ctx, inventory.ReleaseID(owner.Namespace, owner.Name))
	if err != nil {
		return nil, false, err
	}
	if record.Release != nil {
		return kube.NewTakeover(live, withHelm), created || !record.Release.Adopted, nil
	}
	// A release that eksflow does not manage keeps its fields for as long as it is installed.
	managers := withHelm
	revisions := labels.Set{"owner": "helm", "name": owner.Name}.String() + ",status notin (uninstalled,superseded)"
	err = m.Kube.EachMetadata(ctx, corev1.SchemeGroupVersion.WithResource("secrets"), revisions,
		func(revision *metav1.PartialObjectMetadata) {
			if revision.Namespace == owner.Namespace {
				managers = installerManagers
			}
		})
	return kube.NewTakeover(live, managers), created, err
}
