// Package preflight finds what would go wrong in an upgrade or a rollback. It
// only reads. Each check has a file, in which a pure function judges what was read.
package preflight

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/cleanup"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

// Request is one look at a cluster.
type Request struct {
	Cluster *observe.Cluster
	Reach   plan.Reach
	// Began is the same for every try. Insights that were refreshed since then are fresh.
	Began time.Time
	// LastTry turns what another try might mend into findings that could not be checked.
	LastTry bool
	// DryRun lets a check that needs Secrets wait for the real run, whose role may have more rights.
	DryRun bool
}

// check is a named check, or one part of it that may be refused while the rest is not.
type check struct {
	name    string
	applies func(plan.Reach) bool
	// needs completes "allow the worker ...".
	needs string
	// deferred, if set, is what a dry run says when it is denied the check.
	deferred string
	// look may return findings along with an error. It leaves their Check unset.
	look func(context.Context, *survey) ([]plan.Finding, error)
}

// checks ends with the insights, so that EKS refreshes them meanwhile.
var checks = []check{
	workloadHealth,
	releasesInSecrets, releasesInConfigMaps, liveObjects, kubeProxySkew, selfManagedAddon, disruptionBudget, squeezedBudgets,
	webhook, apiService, karpenterVersion, karpenterImage, doNotDisrupt,
	toleratesCordon, fargateProfile, subnetAddresses, singleReplica, barePod,
	placement, dataLoss, endOfSupport, freshInsights, insights,
}

func movesControlPlane(r plan.Reach) bool { return r.From != r.To }

func upgrades(r plan.Reach) bool { return r.From < r.To }

func drainsNodes(r plan.Reach) bool {
	return len(r.Groups)+len(r.Nodes)+len(r.Kinds)+len(r.Retired)+len(r.DeletedProfiles) > 0
}

func replacesNodes(r plan.Reach) bool {
	return drainsNodes(r) || len(r.Forced) > 0 || slices.ContainsFunc(r.Squeezed, plan.Squeeze.Displaces)
}

// survey holds what several checks share. Each is read at most once, and only if one asks.
type survey struct {
	Request
	kube    func() (*kube.Client, error)
	nodes   func() (map[string]*node, error)
	pods    func() ([]pod, error)
	volumes func() ([]*corev1.PersistentVolume, error)
	// loss is set once the pods have been read.
	loss    *cleanup.NodeLoss
	refresh *refresh
}

// Run makes the checks that the reach calls for, and returns their findings in
// the order to show them. After an error, a problem.NotYet included, call it again.
func Run(ctx context.Context, request Request) ([]plan.Finding, error) {
	s := &survey{Request: request, refresh: &refresh{eks: request.Cluster.AWS, cluster: request.Cluster.Name, since: request.Began}}
	s.kube = sync.OnceValues(func() (*kube.Client, error) {
		if s.Reach.NeedsLogin {
			return nil, errNeedsLogin
		}
		return s.Cluster.Kube(ctx)
	})
	s.nodes = sync.OnceValues(func() (map[string]*node, error) { return s.readNodes(ctx) })
	s.pods = sync.OnceValues(func() ([]pod, error) { return s.readPods(ctx) })
	s.volumes = sync.OnceValues(func() ([]*corev1.PersistentVolume, error) { return s.readVolumes(ctx) })

	if freshInsights.applies(s.Reach) {
		if err := s.refresh.begin(ctx); s.endsTry(ctx, err) {
			return nil, err
		}
	}
	return s.run(ctx, checks)
}

func (s *survey) run(ctx context.Context, checks []check) ([]plan.Finding, error) {
	var findings []plan.Finding
	for _, c := range checks {
		if !c.applies(s.Reach) {
			continue
		}
		found, err := c.look(ctx, s)
		if s.endsTry(ctx, err) {
			return nil, err
		}
		if errors.Is(err, errNeedsLogin) {
			found = append(found, afterLogin())
		} else if err != nil {
			failed := c.failed(err)
			if s.DryRun && c.deferred != "" && failureOf(err) == denied {
				failed.Message, failed.Fix, failed.Deferred = c.deferred, "for the real run, "+failed.Fix, true
			}
			found = append(found, failed)
		}
		for _, finding := range found {
			finding.Check = c.name
			findings = append(findings, finding)
		}
	}
	return report(findings, s.Reach.Waivers, s.Reach.Earlier...), nil
}

// endsTry is true of an error that is the caller's to handle, and no finding.
func (s *survey) endsTry(ctx context.Context, err error) bool {
	if err == nil || errors.Is(err, errNeedsLogin) {
		return false
	}
	_, final := errors.AsType[*problem.Error](err)
	return final || ctx.Err() != nil || !s.LastTry && failureOf(err) == transient
}
