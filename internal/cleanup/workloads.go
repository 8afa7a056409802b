package cleanup

import (
	"context"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

// runsProject reports whether a workload runs one of some projects, going by its usual labels, its name or its image.
func runsProject(workload metav1.Object, template corev1.PodTemplateSpec, projects ...string) bool {
	labels := template.Labels
	names := []string{workload.GetName(), labels["app.kubernetes.io/name"], labels["app"], labels["k8s-app"]}
	for _, container := range template.Spec.Containers {
		image, _, _ := strings.Cut(path.Base(container.Image), ":")
		names = append(names, strings.TrimSuffix(image, "@sha256"))
	}
	return slices.ContainsFunc(projects, func(project string) bool { return slices.Contains(names, project) })
}

func (c *Cleaner) listDeployments(ctx context.Context) (all []appsv1.Deployment, err error) {
	err = kube.Each(ctx, c.kube.Typed().AppsV1().Deployments("").List, metav1.ListOptions{},
		func(d *appsv1.Deployment) {
			// These are large, and are not needed.
			d.ManagedFields = nil
			d.Annotations = nil
			all = append(all, *d)
		})
	return all, err
}

// observeWorkloads finds the workloads that nodes and pods depend on, and those that keep data in host paths. A
// DaemonSet's or a Job's host paths are not meant to outlive the node.
func (c *Cleaner) observeWorkloads(
	ctx context.Context, deployments []appsv1.Deployment, state *teardown.KubeState,
) error {
	add := func(group, kind string, workload metav1.Object, template corev1.PodTemplateSpec) {
		ref := api.ResourceRef{Group: group, Kind: kind, Namespace: workload.GetNamespace(), Name: workload.GetName()}
		if runsProject(workload, template, teardown.EssentialWorkloads...) {
			state.Essential = append(state.Essential, ref)
		} else if dirs := writtenHostPaths(template.Spec); len(dirs) > 0 && kind != "DaemonSet" {
			why := "it writes to hostPath " + strings.Join(dirs, ", ")
			state.HostPaths = append(state.HostPaths, api.Deletion{ResourceRef: ref, Data: why})
		}
	}
	for _, d := range deployments {
		add(appsv1.GroupName, "Deployment", &d, d.Spec.Template)
	}
	apps := c.kube.Typed().AppsV1()
	everything := metav1.ListOptions{}
	err := kube.Each(ctx, apps.DaemonSets("").List, everything, func(d *appsv1.DaemonSet) {
		add(appsv1.GroupName, "DaemonSet", d, d.Spec.Template)
	})
	if err != nil {
		return err
	}
	err = kube.Each(ctx, apps.StatefulSets("").List, everything, func(s *appsv1.StatefulSet) {
		add(appsv1.GroupName, "StatefulSet", s, s.Spec.Template)
	})
	if err != nil {
		return err
	}
	return kube.Each(ctx, c.kube.Typed().CoreV1().Pods("").List, everything, func(pod *corev1.Pod) {
		if len(pod.OwnerReferences) == 0 && pod.Status.Phase != corev1.PodSucceeded &&
			pod.Status.Phase != corev1.PodFailed {
			add("", "Pod", pod, corev1.PodTemplateSpec{Spec: pod.Spec})
		}
	})
}
