package deploy

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// validateReplacement returns an error if the desired object could not be created once the live one is deleted. It
// ignores conflicts with the ports and the quota that the live object uses until then.
func (m *manifestItem) validateReplacement(ctx context.Context, result dryRunResult) error {
	dryRunErr := m.Kube.DryRunCreate(ctx, result.ref, withoutAddressesOf(result.live, result.toApply))
	if kube.IsQuotaExceeded(dryRunErr) {
		// If a copy of the live object gets the same error, the new one needs no more quota than it frees.
		again := m.Kube.DryRunCreate(ctx, result.ref,
			withoutAddressesOf(result.live, m.prepareForApply(result.ref, result.live, true)))
		if again != nil && again.Error() == dryRunErr.Error() {
			return nil
		}
	}
	return dryRunErr
}

// withoutAddressesOf returns a copy of a Service without the node ports and cluster IP that live uses. It returns
// other objects unchanged.
func withoutAddressesOf(live, object *kube.Object) *kube.Object {
	if object.GetAPIVersion() != "v1" || object.GetKind() != "Service" {
		return object
	}
	object = object.DeepCopy()
	liveSpec, _ := live.Object["spec"].(map[string]any)
	desiredSpec, _ := object.Object["spec"].(map[string]any)
	if desiredSpec["clusterIP"] == liveSpec["clusterIP"] && liveSpec["clusterIP"] != corev1.ClusterIPNone {
		delete(desiredSpec, "clusterIP")
		delete(desiredSpec, "clusterIPs")
	}
	if desiredSpec["healthCheckNodePort"] == liveSpec["healthCheckNodePort"] {
		delete(desiredSpec, "healthCheckNodePort")
	}
	livePorts, _, _ := unstructured.NestedSlice(liveSpec, "ports")
	ports, _ := desiredSpec["ports"].([]any)
	for _, member := range ports {
		port, _ := member.(map[string]any)
		if slices.ContainsFunc(livePorts, func(other any) bool {
			return other.(map[string]any)["nodePort"] == port["nodePort"]
		}) {
			delete(port, "nodePort")
		}
	}
	return object
}

const unmountFix = "stop those pods first, or give the new claim another name"

// describeClaimUsers returns a message that names the pods mounting a claim, or "" if there are none. A deleted claim
// stays until those pods end, and their data is lost then.
func (m *manifestItem) describeClaimUsers(ctx context.Context, live *kube.Object) (string, error) {
	if live.GetAPIVersion() != "v1" || live.GetKind() != "PersistentVolumeClaim" || live.GetDeletionTimestamp() != nil {
		return "", nil
	}
	var pods []string
	err := kube.Each(ctx, m.Kube.Typed().CoreV1().Pods(live.GetNamespace()).List, metav1.ListOptions{},
		func(pod *corev1.Pod) {
			if pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
				return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == live.GetName()
			}) {
				pods = append(pods, pod.Name)
			}
		})
	if len(pods) == 0 {
		return "", err
	}
	return fmt.Sprintf("it cannot be deleted and created again while pod %s mounts it", text.JoinFirst(pods, 3)), err
}

// deleteForReplacement deletes the live object if its replacement is valid, and returns a problem.NotYet until it is
// gone.
func (m *manifestItem) deleteForReplacement(ctx context.Context, result dryRunResult) error {
	if result.dryRunErr != nil {
		return result.dryRunErr
	}
	mounted, err := m.describeClaimUsers(ctx, result.live)
	if err != nil {
		return err
	}
	if mounted != "" {
		return problem.New(problem.Refused, "%s; %s", mounted, unmountFix)
	}
	if err := m.Kube.Delete(ctx, result.ref, result.live); err != nil {
		return err
	}
	return problem.Await("%s to be gone, so that it can be created again",
		kube.DescribeTerminating(result.ref, result.live))
}
