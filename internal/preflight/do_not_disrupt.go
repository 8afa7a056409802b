package preflight

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/plan"
)

const doNotDisruptKey = "karpenter.sh/do-not-disrupt"

func replacesItself(kind plan.NodeKind) bool {
	return kind == plan.KarpenterNode || kind == plan.AutoModeNode
}

var doNotDisrupt = check{
	name: "do-not-disrupt", needs: "to list nodes and pods",
	applies: func(r plan.Reach) bool { return slices.ContainsFunc(r.Kinds, replacesItself) },
	look: func(_ context.Context, s *survey) ([]plan.Finding, error) {
		nodes, err := s.nodes()
		if err != nil {
			return nil, err
		}
		pods, err := s.pods()
		return judgeDoNotDisrupt(nodes, pods), err
	},
}

func judgeDoNotDisrupt(nodes map[string]*node, pods []pod) []plan.Finding {
	const remove = "remove the annotation until the nodes have been replaced"
	var findings []plan.Finding
	for _, n := range nodes {
		if n.doNotDisrupt && n.drained && replacesItself(n.Kind) {
			findings = append(findings, find(plan.Blocker, "Node "+n.Name, remove, "it is annotated %s, so %s will not replace it", doNotDisruptKey, n.Kind))
		}
	}
	type holder struct {
		workload
		ends bool
	}
	held := map[holder][]string{}
	for _, p := range pods {
		// Newer releases of Karpenter also take a duration, after which the protection ends.
		_, err := time.ParseDuration(p.doNotDisrupt)
		if timed := err == nil; (timed || p.doNotDisrupt == "true") && p.running && !p.terminating && p.node.drained && replacesItself(p.node.Kind) {
			h := holder{cmp.Or(p.owner, workload{"Pod", p.namespace, p.name}), timed || p.owner.kind == "Job" || p.owner.kind == "CronJob"}
			if !slices.Contains(held[h], p.node.Name) {
				held[h] = append(held[h], p.node.Name)
			}
		}
	}
	for h, names := range held {
		if h.ends {
			findings = append(findings, find(plan.Warning, h.String(), "allow time for that, or remove the annotation",
				"its annotation %s holds up the replacement of %s for a time", doNotDisruptKey, named("node", names)))
		} else {
			findings = append(findings, find(plan.Blocker, h.String(), remove,
				"its annotation %s prevents the replacement of %s", doNotDisruptKey, named("node", names)))
		}
	}
	return findings
}
