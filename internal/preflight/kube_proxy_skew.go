package preflight

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// maxProxySkew is how many minors Kubernetes lets kube-proxy lag the API server.
const maxProxySkew = 3

var kubeProxySkewCheck = check{
	name: "kube-proxy-skew", permissions: "to get daemonsets in kube-system",
	applies: func(r plan.PreflightScope) bool {
		return movesControlPlane(r) && !slices.Contains(r.Addons, "kube-proxy")
	},
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		client, err := s.kube()
		if err != nil {
			return nil, err
		}
		proxy, err := client.Typed().AppsV1().DaemonSets(metav1.NamespaceSystem).
			Get(ctx, "kube-proxy", metav1.GetOptions{})
		if err != nil {
			return nil, kube.IgnoreNotFound(err)
		}
		return checkKubeProxy(imageTag(proxy.Spec.Template.Spec.Containers, "kube-proxy"), s.Scope.To), nil
	},
}

func checkKubeProxy(tag string, to api.Version) []api.Finding {
	const object = "DaemonSet kube-system/kube-proxy"
	switch at := api.MinorOf(tag); {
	case at == 0:
		return []api.Finding{newFinding(api.SeverityCouldNotCheck, object,
			fmt.Sprintf("check that it runs %s to %s, and waive this", to-maxProxySkew, to),
			"its image's tag names no Kubernetes version")}
	case at > to:
		return []api.Finding{newFinding(api.SeverityBlocker, object, fmt.Sprintf("lower its image to %s first", to),
			"it runs %s, and may not be newer than a control plane on %s", at, to)}
	case to-at > maxProxySkew:
		return []api.Finding{newFinding(api.SeverityBlocker, object,
			fmt.Sprintf("update it, make it a managed add-on, or go no further than %s", at+maxProxySkew),
			"it runs %s, and may not be more than %d minors behind %s", at, maxProxySkew, to)}
	}
	return nil
}
