package preflight

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
)

var singleReplica = check{
	name: "single-replica", applies: replacesNodes, needs: "to list nodes, pods, deployments and statefulsets",
	look: func(ctx context.Context, s *survey) ([]plan.Finding, error) {
		client, err := s.kube()
		if err != nil {
			return nil, err
		}
		pods, err := s.pods()
		if err != nil {
			return nil, err
		}
		single := map[workload]bool{}
		note := func(w workload, replicas *int32) { single[w] = replicas == nil || *replicas == 1 }
		apps := client.Typed().AppsV1()
		err = kube.Each(ctx, apps.Deployments("").List, metav1.ListOptions{}, func(d *appsv1.Deployment) {
			note(workload{"Deployment", d.Namespace, d.Name}, d.Spec.Replicas)
		})
		if err == nil {
			err = kube.Each(ctx, apps.StatefulSets("").List, metav1.ListOptions{}, func(set *appsv1.StatefulSet) {
				note(workload{"StatefulSet", set.Namespace, set.Name}, set.Spec.Replicas)
			})
		}
		return judgeSingleReplicas(single, pods), err
	},
}

func judgeSingleReplicas(single map[workload]bool, pods []pod) []plan.Finding {
	var findings []plan.Finding
	for _, p := range pods {
		if p.moves() && single[p.owner] {
			findings = append(findings, find(plan.Warning, p.owner.String(), "run a second replica, or accept the outage",
				"it has one replica, which is down while its pod moves to a new node"))
		}
	}
	return findings
}
