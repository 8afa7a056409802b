package validate

import (
	"slices"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

func checkTeardownInput(ps *strict.Problems, t api.TeardownInput) {
	checkClusterRef(ps, "cluster.", t.Cluster)
	if t.Confirm == "" && !t.DryRun {
		ps.Add("confirm", "is missing; give the cluster's name again, to show that you mean this one")
	}
	if t.Volumes != "" && !slices.Contains(t.Volumes.Values(), t.Volumes) {
		ps.Add("volumes", "is %.40q; give keep or delete", t.Volumes)
	}
	if policy := t.ExternalResources; policy != "" && !slices.Contains(policy.Values(), policy) {
		ps.Add("externalResources", "is %.40q; give keep or delete", policy)
	}
	checkWaivers(ps, t.Waive)
	checkRunOptions(ps, t.RunOptions)
}
