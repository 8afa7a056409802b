package preflight

import (
	"context"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// The kubelet refuses gitRepo volumes by default from one minor, and whatever its feature gates say from another.
const (
	gitRepoOffByDefault api.Version = 33
	gitRepoDisabled     api.Version = 36
)

var gitRepoVolumeCheck = check{
	name: "git-repo-volume",
	applies: func(scope plan.PreflightScope) bool {
		return crosses(scope, gitRepoOffByDefault) || mayStartKubelets(scope, gitRepoDisabled)
	},
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		findings, err := findGitRepoVolumes(ctx, s)
		return notCheckedIfDenied(findings, err, "whether other workloads have a gitRepo volume")
	},
}

func findGitRepoVolumes(ctx context.Context, s *clusterState) ([]api.Finding, error) {
	if s.Scope.From >= gitRepoDisabled {
		nodes, err := s.nodes()
		lagging := nodesWhere(nodes, func(n *node) bool { return n.replaced && n.Kubelet < gitRepoDisabled })
		if err != nil || len(lagging) == 0 {
			return nil, err
		}
	}
	workloads, err := s.listOutdatedWorkloads(ctx)
	var findings []api.Finding
	for _, w := range workloads {
		if w.gitRepoVolume != "" {
			findings = append(findings, gitRepoFinding(w, s.Scope.To))
		}
	}
	return findings, err
}

func gitRepoFinding(w outdatedWorkload, to api.Version) api.Finding {
	const fix = "clone the repository into an emptyDir, with an init container or git-sync"
	if to < gitRepoDisabled {
		return newFinding(api.SeverityWarning, w.String(), fix,
			"volume %s is a gitRepo, which a kubelet refuses from %s unless it has the feature gate "+
				"GitRepoVolumeDriver, and always from %s", w.gitRepoVolume, gitRepoOffByDefault, gitRepoDisabled)
	}
	return newFinding(w.severity(), w.String(), fix,
		"volume %s is a gitRepo, so its pods cannot start on a kubelet from %s", w.gitRepoVolume, gitRepoDisabled)
}
