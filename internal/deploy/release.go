package deploy

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/deploy/source"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/variables"
	"github.com/eksflow/eksflow/workflows/api"
)

// release is a Helm release in the cluster. Helm's library renders it and stores its revisions. This package writes
// its objects and runs its hooks, because Helm cannot resume an operation, exclude an object from a delete, or report
// a failed delete.
type release struct {
	Deployer
	id      helm.ID
	history *helm.History
	// keep are objects that must not be deleted, and take are those that another release of the file gives up.
	keep, take []api.ResourceRef
	// definedKinds are defined by the release's own CRDs. changedKinds are those whose CRD the plan changes.
	definedKinds, changedKinds []kube.Definition
	// decoded has the objects of each revision that loadObjects has read.
	decoded map[*helm.Revision][]releaseObject
}

func (r *release) String() string { return r.id.String() }

// loadHistory reads the release's revisions. Without Kubernetes access the history is empty.
func (r *release) loadHistory() (err error) {
	r.decoded = map[*helm.Revision][]releaseObject{}
	if r.Kube == nil {
		r.history = &helm.History{}
		return nil
	}
	r.history, err = helm.ReadHistory(r.Kube, r.id.Namespace, r.id.Name)
	return err
}

// waitForOtherClients loads the history, and waits while another Helm client has an operation in progress. A pending
// revision of eksflow's is not waited for: this run holds the cluster's lock, so its writer is dead.
func (r *release) waitForOtherClients() error {
	return r.Poll(func() error {
		if err := r.loadHistory(); err != nil {
			return err
		}
		if last := r.history.Last(); last != nil && last.InProgress() && !last.WrittenByEksflow() {
			return problem.Await("another Helm client to finish with %s, whose revision %d is %s "+
				"(if that client has died, run helm rollback or helm uninstall)", r, last.Number(), last.Status())
		}
		return nil
	})
}

// releaseItem is a release in the cluster file, with its chart and resolved values.
type releaseItem struct {
	release
	api.Release
	kubeVersion api.Version
	chart       helm.Chart
	chartInfo   helm.ChartInfo
	values      helm.Values
	// expanded are the file's values with their variables expanded.
	expanded json.RawMessage
	// move is set if the release moves in a hop.
	move *plan.ReleaseMove
	// planned is the work that buildPlan found.
	planned revisionWork
}

func (d Deployer) loadRelease(ctx context.Context, request Request) (_ *releaseItem, err error) {
	id := helm.ID{Namespace: request.Release.Namespace, Name: request.Release.HelmName()}
	r := &releaseItem{
		release: release{Deployer: d, id: id, keep: request.Keep, take: request.Take},
		Release: *request.Release, kubeVersion: request.Version,
	}
	if len(r.Versions) > 0 {
		if r.Version = r.Versions[request.Version]; r.Version == "" {
			return nil, problem.New(problem.BadInput,
				"versions has no chart version for %s, which the cluster will be on; add one", request.Version)
		}
	}
	r.chart, err = r.downloadChart(ctx)
	if err != nil {
		return nil, err
	}
	if r.expanded, err = variables.Expand(r.Values, d.Variables); err != nil {
		return nil, err
	}
	r.values = r.unresolvedValues()
	d.Secrets.RememberIn(r.values)
	if _, err := d.Secrets.ResolveTree(ctx, r.values); err != nil {
		return nil, err
	}
	r.chartInfo, err = r.chart.Inspect(r.values)
	return r, err
}

// unresolvedValues returns the file's values with their secret references unresolved. Every number is a float64, as
// with helm -f.
func (r *releaseItem) unresolvedValues() helm.Values {
	values := helm.Values{}
	if spec.IsGiven(r.expanded) {
		_ = json.Unmarshal(r.expanded, &values) // Validation has checked that it is an object.
	}
	return values
}

func (r *releaseItem) contentDigest() string {
	return source.Digest(fmt.Appendf(nil, "%s %s %s %t %s", r.chart.Digest(), r.CRDs, r.StoredValues,
		shouldWait(r.Wait), r.Values))
}

func (r *releaseItem) buildRecord(old inventory.Record) inventory.Record {
	adopted := !r.history.InstalledByEksflow()
	if old.Release != nil {
		adopted = old.Release.Adopted
	}
	adopted = adopted && r.history.Last() != nil
	return inventory.Record{Release: &inventory.Release{Namespace: r.id.Namespace, Name: r.id.Name, Adopted: adopted}}
}
