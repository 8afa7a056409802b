package workflows

import (
	"slices"
	"strings"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/ttl"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// continuesCreate matches the actions that an unfinished create can still need, once its cluster exists.
var continuesCreate = []func(api.Action) bool{
	plan.PutAccessEntry.Is, plan.DeleteFailed.Is, plan.InstallNetworkAddon.Is, plan.CreateNodeGroup.Is,
	plan.InstallAddon.Is, plan.DeleteDuplicates.Is, ttl.Start.Is,
}

// acceptCluster refuses a cluster that the run must not change.
func (a *applyRun) acceptCluster(found activities.ClusterInfo) error {
	if a.in.CreateOnly && found.Identity.ARN != "" && !found.FromCreate {
		return a.nameTakenError()
	}
	return a.CheckChangeable(found)
}

func (a *applyRun) nameTakenError() error {
	return problem.New(problem.Refused, "there is already a cluster %s in %s, which this command did not create. "+
		"Give another name; to change that cluster, use eksflow import and eksflow apply",
		a.in.Spec.Name, a.in.Spec.Region)
}

// limitToCreating blocks the plan of a create that would do more than finish what an earlier attempt began.
func (a *applyRun) limitToCreating(p *plan.Plan) error {
	switch {
	case !a.in.CreateOnly:
		return nil
	case !p.Cluster.CreatedAt.IsZero() && a.Identity.ARN == "":
		return a.nameTakenError() // It has appeared since the run began.
	}
	blockChanges(p, a.in.Spec.Name)
	return nil
}

func blockChanges(p *plan.Plan, name string) {
	const check, fix = "create-only", "repeat the first command's flags; "
	dropped := func(kinds ...string) int {
		return slices.IndexFunc(p.Dropped, func(what string) bool {
			return slices.ContainsFunc(kinds, func(kind string) bool { return strings.HasPrefix(what, kind+" ") })
		})
	}
	// A cluster with a node group of another name has moved on to a file, and is not missing the first one.
	movedOn := dropped(string(api.ResourceNodeGroup)) >= 0
	change := slices.IndexFunc(p.Actions, func(action api.Action) bool {
		continues := slices.ContainsFunc(continuesCreate, func(is func(api.Action) bool) bool { return is(action) })
		return !continues || movedOn && plan.CreateNodeGroup.Is(action)
	})
	switch unused := dropped(string(api.AWSNATGateway), string(api.AWSAddress)); {
	case change >= 0 && !p.Cluster.CreatedAt.IsZero():
		p.Findingf(api.SeverityBlocker, check, "cluster "+name,
			fix+"to change the cluster, add --print, and apply that file",
			"it exists, and eksflow create changes no cluster, as this step would: %s", p.Actions[change].Title)
	case unused >= 0:
		p.Findingf(api.SeverityBlocker, check, "cluster "+name,
			fix+"for fewer gateways, add --print, and apply that file with --prune",
			"it has %s, which this --nat does not need, and AWS would go on billing for", p.Dropped[unused])
	}
}
