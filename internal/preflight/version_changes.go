package preflight

import (
	"context"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// versionChangesCheck lists the breaking changes that the cluster's API does not reveal. EKS's notes put the change to
// SELinux labels in 1.36, and Kubernetes's in 1.37.
var versionChangesCheck = check{
	name:    "version-changes",
	applies: func(scope plan.PreflightScope) bool { return crosses(scope, 36) || crosses(scope, 37) },
	run: func(_ context.Context, s *clusterState) ([]api.Finding, error) {
		findings := []api.Finding{notChecked(wholeCluster,
			"whether pods with different SELinux labels share a volume, which can keep one from starting")}
		if crosses(s.Scope, 37) {
			findings = append(findings, notChecked(wholeCluster, "whether a static pod refers to a Secret or a "+
				"ConfigMap, or a kubelet is given a flag or feature gate that 1.37 removes"))
		}
		return findings, nil
	},
}
