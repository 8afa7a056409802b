package preflight

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

const oldFlow, newFlow = "flowcontrol.apiserver.k8s.io/v1beta3", "flowcontrol.apiserver.k8s.io/v1"

// This also fails when a newer client-go drops a kind, which then belongs in droppedAPIs.
func TestReleaseWithRemovedAPIBlocks(t *testing.T) {
	for _, test := range []struct {
		from, to         api.Version
		apiVersion, kind string
		want             expected
	}{
		{
			31, 34, oldFlow, "FlowSchema",
			blocks("FlowSchema x in " + oldFlow +
				", which 1.32 removes. Fix: first move the release to a chart that uses " + newFlow),
		},
		{31, 34, newFlow, "FlowSchema", passes},
		{30, 31, oldFlow, "FlowSchema", passes},
		{32, 33, oldFlow, "FlowSchema", warns("which 1.32 removed, and that breaks helm upgrade")},
		{28, 29, "flowcontrol.apiserver.k8s.io/v1beta2", "PriorityLevelConfiguration", blocks("which 1.29 removes")},
		{31, 34, "admissionregistration.k8s.io/v1beta1", "ValidatingAdmissionPolicy", blocks("which 1.34 removes")},
		{33, 34, "admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicy", passes},
		{36, 37, "storage.k8s.io/v1beta1", "VolumeAttributesClass", blocks("which 1.37 removes")},
		{21, 22, "extensions/v1beta1", "Ingress", blocks("uses networking.k8s.io/v1")},
		{24, 25, "policy/v1beta1", "PodSecurityPolicy", blocks("uses no PodSecurityPolicy")},
		{31, 32, "policy/v1beta1", "PodDisruptionBudget", warns("which 1.25 removed")},
		{31, 32, "batch/v1beta1", "CronJob", warns("which 1.25 removed")},
		{31, 32, "autoscaling/v2beta2", "HorizontalPodAutoscaler", warns("which 1.26 removed")},
		{31, 32, "example.com/v1beta3", "FlowSchema", passes},
		{34, 33, "storage.k8s.io/v1", "VolumeAttributesClass", blocks("which 1.33 does not serve")},
		{34, 33, "storage.k8s.io/v1", "StorageClass", passes},
		{34, 33, oldFlow, "FlowSchema", passes},
	} {
		t.Run(test.kind+" to "+test.to.String(), func(t *testing.T) {
			objects := []api.ObjectRef{{APIVersion: test.apiVersion, Kind: test.kind, Name: "x"}}
			requireFindings(t,
				checkRelease("release shop/web", objects, plan.PreflightScope{From: test.from, To: test.to}), test.want)
		})
	}
}

func TestObjectWrittenThroughRemovedAPIBlocks(t *testing.T) {
	type entries = []metav1.ManagedFieldsEntry
	wrote := func(manager, apiVersion string, at int64) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{
			Manager: manager, APIVersion: apiVersion, Time: &metav1.Time{Time: time.Unix(at, 0)},
		}
	}
	old := entries{wrote("argocd", oldFlow, 2)}
	for name, test := range map[string]struct {
		object metav1.ObjectMeta
		want   expected
	}{
		"a client writes the old version": {
			metav1.ObjectMeta{Name: "x", ManagedFields: old},
			blocks("FlowSchema x: it was written by argocd through " + oldFlow),
		},
		"it has moved on": {
			metav1.ObjectMeta{ManagedFields: entries{old[0], wrote("argocd", newFlow, 3)}}, passes,
		},
		"it has moved back": {
			metav1.ObjectMeta{ManagedFields: entries{old[0], wrote("argocd", newFlow, 1)}}, blocks("argocd"),
		},
		"only another has moved on": {
			metav1.ObjectMeta{ManagedFields: entries{old[0], wrote("flux", newFlow, 3)}}, blocks("by argocd through"),
		},
		"the API server's own": {
			metav1.ObjectMeta{
				ManagedFields: entries{wrote("api-priority-and-fairness-config-producer-v1", oldFlow, 1)},
			}, passes,
		},
		"its default ServiceCIDR's": {
			metav1.ObjectMeta{ManagedFields: entries{wrote("kubernetes-service-cidr-controller", oldFlow, 1)}}, passes,
		},
		"EKS's own": {metav1.ObjectMeta{Name: "eks-exempt", ManagedFields: old}, passes},
		"a release's": {
			metav1.ObjectMeta{Annotations: map[string]string{"meta.helm.sh/release-name": "web"}, ManagedFields: old},
			passes,
		},
		"last applied": {
			metav1.ObjectMeta{
				Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: `{"apiVersion":"` + oldFlow + `"}`},
			}, blocks("kubectl apply"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			flows := knownAPIs()[schema.FromAPIVersionAndKind(oldFlow, "FlowSchema")]
			requireFindings(t, checkLiveObject(flows, &test.object, plan.PreflightScope{From: 31, To: 32}), test.want)
		})
	}
}
