package preflight

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/kube"
)

// workload identifies what creates pods. Its name is stable, unlike theirs.
type workload struct{ kind, namespace, name string }

func (w workload) String() string { return w.kind + " " + w.namespace + "/" + w.name }

// controllerSummary is a summary of a Deployment, StatefulSet or DaemonSet.
type controllerSummary struct {
	origin
	// replicas is 1 for a DaemonSet.
	replicas          int
	labels, podLabels labels.Set
	// controller is its own controller, such as an operator's custom resource, or nil.
	controller *metav1.OwnerReference
	// nodeName is the pod template's. Every running pod has one, so only the template shows that it is pinned.
	nodeName string
	// containers have only their names and images.
	containers []corev1.Container
	// autoscaler is set if it is a Cluster Autoscaler with a Ready replica.
	autoscaler bool
	// electsLeader is set if a container has a flag that turns leader election on.
	electsLeader bool
}

func summarizeController(
	object metav1.Object, template corev1.PodTemplateSpec, replicas *int32, readyReplicas int32,
) controllerSummary {
	summary := controllerSummary{
		replicas: int(ptr.Deref(replicas, 1)), labels: object.GetLabels(),
		controller: metav1.GetControllerOf(object), nodeName: template.Spec.NodeName,
		origin: originOf(object), podLabels: template.Labels,
	}
	for _, c := range template.Spec.Containers {
		summary.electsLeader = summary.electsLeader || electsLeader(c)
		summary.containers = append(summary.containers, corev1.Container{Name: c.Name, Image: c.Image})
		if readyReplicas > 0 && strings.Contains(c.Image+" "+c.Name, "cluster-autoscaler") {
			summary.autoscaler = true
		}
	}
	return summary
}

// imageTag returns the image tag of the named container, or else of the first one.
func imageTag(containers []corev1.Container, name string) string {
	if len(containers) == 0 {
		return ""
	}
	i := max(slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }), 0)
	image, _, _ := strings.Cut(containers[i].Image, "@")
	_, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	return tag
}

// cronJobName matches how a CronJob names its Jobs: with the minutes since 1970. A date such as 20261225 is too small
// to match.
var cronJobName = regexp.MustCompile(`^(.+)-(29|3[0-9])[0-9]{6}$`)

// ownerOf infers a pod's workload from the names that controllers generate, which needs no further reads.
func ownerOf(p *corev1.Pod) workload {
	if metav1.GetControllerOfNoCopy(p) == nil {
		return workload{}
	}
	kind, name := kube.WorkloadOf(p)
	if kind == "Job" {
		if match := cronJobName.FindStringSubmatch(name); match != nil {
			return workload{"CronJob", p.Namespace, match[1]}
		}
	}
	return workload{kind, p.Namespace, name}
}
