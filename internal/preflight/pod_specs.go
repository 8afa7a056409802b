package preflight

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/workflows/api"
)

// outdatedSpec is what a newer Kubernetes refuses in a pod's spec.
type outdatedSpec struct {
	gitRepoVolume string
	// sloppyAddress is an IP address in hostAliases or dnsConfig that strict validation rejects.
	sloppyAddress string
}

func outdatedIn(spec *corev1.PodSpec) (found outdatedSpec) {
	if i := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.GitRepo != nil }); i >= 0 {
		found.gitRepoVolume = spec.Volumes[i].Name
	}
	var addresses []string
	for _, alias := range spec.HostAliases {
		addresses = append(addresses, alias.IP)
	}
	if spec.DNSConfig != nil {
		addresses = append(addresses, spec.DNSConfig.Nameservers...)
	}
	if i := slices.IndexFunc(addresses, isSloppyIP); i >= 0 {
		found.sloppyAddress = addresses[i]
	}
	return found
}

// outdatedWorkload is a workload, or a pod that has none, with an outdated spec.
type outdatedWorkload struct {
	workload
	outdatedSpec
	// idle is set if nothing will start a pod of it for now: it is suspended, has no replicas, or is a bare pod.
	idle bool
}

// severity is that of a finding whose pods will fail: it stops the run unless the workload is idle.
func (w outdatedWorkload) severity() api.Severity {
	if w.idle {
		return api.SeverityWarning
	}
	return api.SeverityBlocker
}

// listOutdatedWorkloads reads the pod templates of the built-in workloads, and the pods of any other owner. If the
// CronJobs cannot be listed, it returns the rest along with the error.
func (s *clusterState) listOutdatedWorkloads(ctx context.Context) ([]outdatedWorkload, error) {
	pods, err := s.pods()
	if err != nil {
		return nil, err
	}
	client, err := s.kube()
	if err != nil {
		return nil, err
	}
	var found []outdatedWorkload
	seen := map[workload]bool{}
	add := func(id workload, outdated outdatedSpec, idle bool) {
		if !seen[id] && outdated != (outdatedSpec{}) {
			found = append(found, outdatedWorkload{id, outdated, idle})
		}
		seen[id] = true
	}
	err = eachPodTemplate(ctx, client, func(id workload, spec *corev1.PodSpec, idle bool) {
		add(id, outdatedIn(spec), idle)
	})
	for _, p := range pods {
		switch {
		case p.terminating || p.outdated == (outdatedSpec{}):
		case p.owner == (workload{}):
			add(workload{"Pod", p.namespace, p.name}, p.outdated, true)
		default:
			add(p.owner, p.outdated, false)
		}
	}
	return found, err
}

func eachPodTemplate(
	ctx context.Context, client *kube.Client, visit func(id workload, spec *corev1.PodSpec, idle bool),
) error {
	apps, all := client.Typed().AppsV1(), metav1.ListOptions{}
	err := kube.Each(ctx, apps.Deployments("").List, all, func(d *appsv1.Deployment) {
		visit(workload{"Deployment", d.Namespace, d.Name}, &d.Spec.Template.Spec, ptr.Deref(d.Spec.Replicas, 1) == 0)
	})
	if err != nil {
		return err
	}
	err = kube.Each(ctx, apps.StatefulSets("").List, all, func(s *appsv1.StatefulSet) {
		visit(workload{"StatefulSet", s.Namespace, s.Name}, &s.Spec.Template.Spec, ptr.Deref(s.Spec.Replicas, 1) == 0)
	})
	if err != nil {
		return err
	}
	err = kube.Each(ctx, apps.DaemonSets("").List, all, func(d *appsv1.DaemonSet) {
		visit(workload{"DaemonSet", d.Namespace, d.Name}, &d.Spec.Template.Spec, false)
	})
	if err != nil {
		return err
	}
	return kube.Each(ctx, client.Typed().BatchV1().CronJobs("").List, all, func(j *batchv1.CronJob) {
		visit(workload{"CronJob", j.Namespace, j.Name}, &j.Spec.JobTemplate.Spec.Template.Spec,
			ptr.Deref(j.Spec.Suspend, false))
	})
}
