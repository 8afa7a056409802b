package cleanup

import (
	"context"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
)

// runs is true of a workload of one of some projects, by its usual labels, its name or its image.
func runs(workload metav1.Object, template corev1.PodTemplateSpec, projects ...string) bool {
	labels := template.Labels
	names := []string{workload.GetName(), labels["app.kubernetes.io/name"], labels["app"], labels["k8s-app"]}
	for _, container := range template.Spec.Containers {
		image, _, _ := strings.Cut(path.Base(container.Image), ":")
		names = append(names, strings.TrimSuffix(image, "@sha256"))
	}
	return slices.ContainsFunc(projects, func(project string) bool { return slices.Contains(names, project) })
}

func (c *Cleaner) deployments(ctx context.Context) (all []appsv1.Deployment, err error) {
	err = kube.Each(ctx, c.kube.Typed().AppsV1().Deployments("").List, metav1.ListOptions{}, func(d *appsv1.Deployment) {
		// These are large, and are not needed.
		d.ManagedFields = nil
		d.Annotations = nil
		all = append(all, *d)
	})
	return all, err
}

// surveyWorkloads finds what nodes and pods cannot do without, and what keeps data in a node's folders.
// A DaemonSet's or a Job's folders are the node's own business.
func (c *Cleaner) surveyWorkloads(ctx context.Context, deployments []appsv1.Deployment, inside *plan.Inside) error {
	note := func(group, kind string, workload metav1.Object, template corev1.PodTemplateSpec) {
		ref := guard.Ref{Group: group, Kind: kind, Namespace: workload.GetNamespace(), Name: workload.GetName()}
		if runs(workload, template, plan.ComputeProjects...) {
			inside.Essential = append(inside.Essential, ref)
		} else if folders := writtenHostPaths(template.Spec); len(folders) > 0 && kind != "DaemonSet" {
			why := "it writes to hostPath " + strings.Join(folders, ", ")
			inside.HostPaths = append(inside.HostPaths, guard.Deletion{Ref: ref, Data: why})
		}
	}
	for _, d := range deployments {
		note(appsv1.GroupName, "Deployment", &d, d.Spec.Template)
	}
	apps := c.kube.Typed().AppsV1()
	everything := metav1.ListOptions{}
	err := kube.Each(ctx, apps.DaemonSets("").List, everything, func(d *appsv1.DaemonSet) {
		note(appsv1.GroupName, "DaemonSet", d, d.Spec.Template)
	})
	if err != nil {
		return err
	}
	err = kube.Each(ctx, apps.StatefulSets("").List, everything, func(s *appsv1.StatefulSet) {
		note(appsv1.GroupName, "StatefulSet", s, s.Spec.Template)
	})
	if err != nil {
		return err
	}
	return kube.Each(ctx, c.kube.Typed().CoreV1().Pods("").List, everything, func(pod *corev1.Pod) {
		if len(pod.OwnerReferences) == 0 && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			note("", "Pod", pod, corev1.PodTemplateSpec{Spec: pod.Spec})
		}
	})
}
