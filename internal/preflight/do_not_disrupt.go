package preflight

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

const doNotDisruptKey = "karpenter.sh/do-not-disrupt"

var doNotDisruptCheck = check{
	name: "do-not-disrupt", permissions: "to list nodes, pods and nodepools",
	applies: func(r plan.PreflightScope) bool { return slices.ContainsFunc(r.NodeKinds, isReplacedByDrift) },
	run: func(_ context.Context, s *clusterState) ([]api.Finding, error) {
		nodes, err := s.nodes()
		if err != nil {
			return nil, err
		}
		pods, err := s.pods()
		if err != nil {
			return nil, err
		}
		grace, err := s.readGracePeriods()
		return checkDoNotDisrupt(nodes, pods, grace), err
	},
}

func checkDoNotDisrupt(nodes map[string]*node, pods []pod, grace gracePeriods) []api.Finding {
	const remove = "remove the annotation until the nodes have been replaced; a waiver only skips this check, " +
		"and the node is still not replaced"
	var findings []api.Finding
	for _, n := range nodes {
		if n.doNotDisrupt && n.drained && isReplacedByDrift(n.Kind) {
			findings = append(findings,
				newFinding(api.SeverityBlocker, "Node "+n.Name, remove,
					"it is annotated %s, so %s will not replace it", doNotDisruptKey, n.Kind))
		}
	}
	type blocker struct {
		workload
		temporary bool
		// grace describes the period after which the pod is deleted despite its annotation.
		grace string
	}
	blocked := map[blocker][]string{}
	for _, p := range pods {
		// Newer releases of Karpenter also take a duration, after which the protection ends.
		_, err := time.ParseDuration(p.doNotDisrupt)
		if timed := err == nil; (timed || p.doNotDisrupt == "true") && p.running && !p.terminating &&
			p.node.drained && isReplacedByDrift(p.node.Kind) {
			h := blocker{
				cmp.Or(p.owner, workload{"Pod", p.namespace, p.name}), timed || p.isJob(), grace.describe(p.node),
			}
			if !slices.Contains(blocked[h], p.node.Name) {
				blocked[h] = append(blocked[h], p.node.Name)
			}
		}
	}
	for h, names := range blocked {
		nodes := listNames("node", names)
		switch {
		case h.temporary && h.grace != "":
			findings = append(findings,
				newFinding(api.SeverityWarning, h.String(),
					"allow time for that, and make sure that its work finishes within that period",
					"its annotation %s delays the replacement of %s temporarily, but its pod is deleted when %s ends",
					doNotDisruptKey, nodes, h.grace))
		case h.temporary:
			findings = append(findings,
				newFinding(api.SeverityWarning, h.String(), "allow time for that, or remove the annotation",
					"its annotation %s delays the replacement of %s temporarily", doNotDisruptKey, nodes))
		case h.grace != "":
			findings = append(findings, newFinding(api.SeverityBlocker, h.String(),
				"remove the annotation so that it is evicted, or waive this and set timeouts.stall longer than "+
					"that period",
				"its annotation %s only delays the replacement of %s: its pod is deleted when %s ends", doNotDisruptKey,
				nodes, h.grace))
		default:
			findings = append(findings,
				newFinding(api.SeverityBlocker, h.String(), remove,
					"its annotation %s prevents the replacement of %s", doNotDisruptKey, nodes))
		}
	}
	return findings
}
