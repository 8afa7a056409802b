package preflight

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/workflows/api"
)

var coreAddons = []struct {
	name     string
	workload workload
}{
	{"vpc-cni", workload{"DaemonSet", metav1.NamespaceSystem, "aws-node"}},
	{"kube-proxy", workload{"DaemonSet", metav1.NamespaceSystem, "kube-proxy"}},
	{"coredns", workload{"Deployment", metav1.NamespaceSystem, "coredns"}},
}

var selfManagedAddonCheck = check{
	name: "self-managed-addon", applies: movesControlPlane,
	permissions: "to get daemonsets and deployments in kube-system",
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		client, err := s.kube()
		if err != nil {
			return nil, err
		}
		var findings []api.Finding
		for _, addon := range coreAddons {
			if slices.Contains(s.Scope.Addons, addon.name) {
				continue
			}
			if w := addon.workload; w.kind == "DaemonSet" {
				_, err = client.Typed().AppsV1().DaemonSets(w.namespace).Get(ctx, w.name, metav1.GetOptions{})
			} else {
				_, err = client.Typed().AppsV1().Deployments(w.namespace).Get(ctx, w.name, metav1.GetOptions{})
			}
			if kube.IgnoreNotFound(err) != nil {
				return findings, err
			}
			if err == nil {
				findings = append(findings, newFinding(api.SeverityWarning, addon.workload.String(),
					fmt.Sprintf("keep it on a version that suits %s, or adopt it as the managed add-on %s",
						s.Scope.To, addon.name),
					"it is not a managed add-on, so eksflow will not update it"))
			}
		}
		return findings, nil
	},
}
