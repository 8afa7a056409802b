package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// placementCheck finds the pods that must leave their nodes, and fit none of the nodes that will exist afterwards.
var placementCheck = check{
	name: plan.CheckPlacement, applies: func(r plan.PreflightScope) bool {
		return replacesNodes(r) || len(r.Reduced) > 0
	},
	permissions: "to list nodes, pods, persistentvolumes, deployments, statefulsets, nodepools and ec2nodeclasses, " +
		"and to describe node groups, Fargate profiles and subnets",
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		pods, err := s.pods()
		pods = podsToSchedule(pods)
		if err != nil || len(pods) == 0 {
			return nil, err
		}
		p, err := s.newScheduler(ctx, pods)
		if err != nil {
			return nil, err
		}
		return p.check()
	},
}

// scheduler simulates where each of some pods could be scheduled after the plan.
type scheduler struct {
	compute
	pods        []pod
	controllers map[workload]controllerSummary
	// profiles is called only for a pod that fits no other node.
	profiles func() ([]api.FargateProfile, error)
	// readOwner is called only for a workload that gets a finding.
	readOwner func(api.ObjectRef) (kube.PodOwner, error)
}

// podFits is a pod and how well it fits the closest destinations, best first.
type podFits struct {
	pod
	fits []fit
}

func (p *scheduler) check() ([]api.Finding, error) {
	destinations := p.destinations()
	known := map[string][]fit{}
	var results []podFits
	var readErr error
	for _, pod := range p.pods {
		from := p.sourceOf(pod.node)
		key := from + pod.constraints.key()
		if _, cached := known[key]; !cached {
			known[key] = bestFits(destinations, pod.constraints, from)
		}
		found := known[key]
		if p.controllers[pod.owner].autoscaler {
			// Cluster Autoscaler cannot scale a group up for its own pod.
			unscaled := p.compute
			unscaled.autoscaled = false
			found = bestFits(unscaled.destinations(), pod.constraints, from)
		}
		if len(found) == 0 || found[0].progress < fits {
			profiles, err := p.profiles()
			readErr = cmp.Or(readErr, err)
			if d := fargateDestination(profiles, pod); d != nil {
				found = bestFirst(append([]fit{d.fit(pod.constraints, from)}, found...))
			}
		}
		results = append(results, podFits{pod, found})
	}
	findings, err := p.findings(results)
	return findings, cmp.Or(readErr, err)
}

// bestFits returns how well a pod fits each destination, best first. It stops at one that is certain to fit.
func bestFits(destinations []*destination, n *constraints, from string) (all []fit) {
	for _, d := range destinations {
		f := d.fit(n, from)
		if f.progress == fits && !f.undecided && len(assumedLabels(f, n)) == 0 {
			return []fit{f}
		}
		if !slices.ContainsFunc(all, func(other fit) bool {
			return other.destination.name == d.name && other.progress >= f.progress
		}) {
			all = append(all, f)
		}
	}
	return bestFirst(all)
}

func bestFirst(all []fit) []fit {
	slices.SortStableFunc(all, func(a, b fit) int { return cmp.Compare(b.progress, a.progress) })
	return all
}

// assumedLabels returns the labels that a pod needs, and that new nodes are only assumed to get because existing nodes
// have them.
func assumedLabels(f fit, n *constraints) (keys []string) {
	for _, r := range n.requirements() {
		if r.Operator != corev1.NodeSelectorOpNotIn && r.Operator != corev1.NodeSelectorOpDoesNotExist &&
			slices.Contains(f.destination.assumedLabels, r.Key) && !isInstanceLabel(r.Key) {
			keys = append(keys, r.Key)
		}
	}
	return keys
}

// findings returns at most one finding of each severity for a workload, about the first pod that has it.
func (p *scheduler) findings(results []podFits) (findings []api.Finding, err error) {
	type groupKey struct {
		workload
		api.Severity
	}
	zones := zonesNeeded(results)
	counts := map[groupKey]int{}
	first := map[groupKey]int{}
	for _, r := range results {
		f, found := p.findingOf(r, zones)
		if !found {
			continue
		}
		v := groupKey{r.owner, f.Severity}
		counts[v]++
		if counts[v] > 1 {
			continue
		}
		top, readErr := p.topOwner(r.pod)
		err = cmp.Or(err, readErr)
		if !isDeletedEarlier(top, p.scope.EarlierSteps) {
			f.Object = top.String()
			first[v] = len(findings)
			findings = append(findings, f)
		}
	}
	for v, i := range first {
		if more := counts[v] - 1; more > 0 && v.Severity != api.SeverityOutOfScope {
			findings[i].Message += "; the same applies to " + text.Count(more, "more pod")
		}
	}
	return findings, err
}

// isDeletedEarlier reports whether an earlier step of the same apply deletes the workload.
func isDeletedEarlier(w workload, earlier []plan.EarlierStep) bool {
	return slices.ContainsFunc(earlier, func(step plan.EarlierStep) bool {
		return slices.Contains(step.Deletes, w.String())
	})
}

// zonesNeeded returns, for each group with fewer nodes than zones, the zones needed by pods that fit nowhere else.
func zonesNeeded(results []podFits) map[*destination]map[string]bool {
	zones := map[*destination]map[string]bool{}
	for _, r := range results {
		if len(r.fits) == 0 || r.fits[0].progress != fitsSomeZones || !r.mustMove() ||
			len(r.constraints.volumes) == 0 ||
			len(r.fits) > 1 && r.fits[1].progress == fitsSomeZones {
			continue
		}
		best := r.fits[0]
		if zones[best.destination] == nil {
			zones[best.destination] = map[string]bool{}
		}
		zones[best.destination][best.zone] = true
	}
	return zones
}

func (p *scheduler) findingOf(r podFits, zones map[*destination]map[string]bool) (finding api.Finding, found bool) {
	object := r.owner.String()
	if len(r.fits) == 0 || r.fits[0].progress < fitsSomeZones {
		if !r.mustMove() {
			return newFinding(api.SeverityWarning, object, p.fixFor(r),
				"pod %s keeps running, but could not be scheduled again: %s", r.name, p.reasons(r)), true
		}
		return newFinding(api.SeverityBlocker, object, p.fixFor(r),
			"pod %s must leave node %s, and has nowhere to go: %s", r.name, r.node.Name, p.reasons(r)), true
	}
	const cover = "give the group a node for each of its zones, or use a group for each zone"
	best := r.fits[0]
	d := best.destination
	assumed := assumedLabels(best, r.constraints)
	switch {
	case !r.mustMove():
	case best.progress == fitsSomeZones && len(zones[d]) > d.maxZones:
		return newFinding(api.SeverityBlocker, object, cover,
			"pod %s needs a node in %s, and %s will have %s for pods that need %s",
			r.name, best.zone, d.name, text.Count(d.maxZones, "node"),
			listNames("zone", slices.Collect(maps.Keys(zones[d])))), true
	case best.progress == fitsSomeZones:
		return newFinding(api.SeverityWarning, object, cover,
			"pod %s needs a node in %s, and %s, with %s, may have none there",
			r.name, best.zone, d.name, text.Count(d.maxZones, "node")), true
	case best.undecided:
		return notChecked(object, "its node affinity has too many combinations of labels to try"), true
	case len(assumed) > 0:
		return notChecked(object,
			"it needs the node %s, which new nodes of %s are assumed to get, since all the current ones have it",
			listNames("label", slices.Compact(assumed)), d.name), true
	}
	return finding, false
}

// reasons explains why the closest destinations do not fit.
func (p *scheduler) reasons(r podFits) string {
	var reasons, seen []string
	for _, f := range r.fits {
		if name := f.destination.name; !slices.Contains(seen, name) {
			seen = append(seen, name)
			reasons = append(reasons, name+" "+text.Truncate(f.why, maxQuote))
		}
	}
	switch {
	case len(reasons) == 0:
		return "no other node will be left, and no NodePool or Fargate profile can run it"
	case len(reasons) > maxNames:
		reasons = append(reasons[:maxNames],
			fmt.Sprintf("%d more groups or pools do not fit either", len(reasons)-maxNames))
	}
	return strings.Join(reasons, "; ")
}

func (p *scheduler) fixFor(r podFits) string {
	if len(r.fits) == 0 {
		return "keep its group or profile, or add one for it"
	}
	switch best := r.fits[0]; {
	case best.progress == lacksNodes:
		return "give " + best.destination.name + " a node that can run it"
	case best.progress == failsTaint:
		return "have the workload tolerate the taint first, or give it a group without one"
	case best.progress == failsVolume && strings.Contains(best.why, "/zone"):
		return "give a group a subnet in the volume's zone"
	case best.progress == failsVolume:
		return "move its data to a volume that a new node can attach; " +
			"or waive this, and delete its claim and its pod once the node is cordoned"
	case strings.Contains(best.why, corev1.LabelHostname) || r.constraints.nodeName != "":
		return "select nodes by a label of their group, since new nodes have new names"
	case strings.Contains(best.why, kube.NodeGroupLabel) && slices.Contains(p.scope.After.Leaving, r.node.Group):
		return "select nodes by a label of your own, and put it in the group's labels, " +
			"since a replacement has a new name"
	}
	return "put the label in the group's or NodePool's configuration, since new nodes lack what was set by hand; " +
		"or change what the workload selects"
}
