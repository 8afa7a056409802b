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

// limitToCreating blocks the plan of a create that would do more to an existing cluster than finish it.
func (a *applyRun) limitToCreating(p *plan.Plan) error {
	switch {
	case !a.in.CreateOnly || p.Cluster.CreatedAt.IsZero():
		return nil
	case a.Identity.ARN == "":
		return a.nameTakenError() // It has appeared since the run began.
	}
	if change := changeToExisting(p); change != "" {
		p.Findingf(api.SeverityBlocker, "create-only", "cluster "+a.in.Spec.Name,
			"repeat the first command's flags; to change the cluster, add --print, and apply that file",
			"it exists, and eksflow create changes no cluster, as this step would: %s", change)
	}
	return nil
}

// changeToExisting returns the first change that the request needs beyond finishing a create, if there is one.
func changeToExisting(p *plan.Plan) string {
	dropped := func(kind string) int {
		return slices.IndexFunc(p.Dropped, func(what string) bool { return strings.HasPrefix(what, kind+" ") })
	}
	// A cluster with a node group of another name has moved on to a file, and is not missing the first one.
	movedOn := dropped(string(api.ResourceNodeGroup)) >= 0
	for _, action := range p.Actions {
		continues := slices.ContainsFunc(continuesCreate, func(is func(api.Action) bool) bool { return is(action) })
		if !continues || movedOn && plan.CreateNodeGroup.Is(action) {
			return action.Title
		}
	}
	if i := dropped(string(api.AWSNATGateway)); i >= 0 {
		return "Delete " + p.Dropped[i]
	}
	return ""
}
