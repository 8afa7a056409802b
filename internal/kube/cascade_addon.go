package kube

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/workflows/api"
)

// addonGroups maps an add-on to its API groups, for add-ons whose CRDs may have no label that names them.
var addonGroups = map[string][]string{
	"snapshot-controller":             {snapshotGroup, groupSnapshotGroup},
	"cert-manager":                    {"cert-manager.io", "acme.cert-manager.io"},
	"external-dns":                    {"externaldns.k8s.io"},
	"adot":                            {"opentelemetry.io"},
	"amazon-cloudwatch-observability": {"cloudwatch.aws.amazon.com"},
	"vpc-cni":                         {"crd.k8s.amazonaws.com"},
}

// AddonDeletions lists the CRDs that EKS deletes with an add-on, and everything that is deleted with them. EKS does
// not list an add-on's CRDs, so they are recognised by EKS's field manager and by their group or labels.
func (c *Client) AddonDeletions(ctx context.Context, addon string) ([]api.Deletion, error) {
	var crds []*Object
	err := c.EachOfKind(ctx, crdKind, func(crd *Object) {
		labels := crd.GetLabels()
		byEKS := slices.ContainsFunc(crd.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == "eks"
		})
		if byEKS && (slices.Contains(addonGroups[addon], stringAt(crd, "spec", "group")) ||
			labels["app.kubernetes.io/name"] == addon || labels["app.kubernetes.io/instance"] == addon) {
			crds = append(crds, crd)
		}
	})
	if err != nil {
		return nil, err
	}
	return c.DeletionsOfAll(ctx, crds)
}
