package preflight

import (
	"cmp"
	"context"
	"fmt"
	"regexp"

	"github.com/Masterminds/semver/v3"

	"github.com/eksflow/eksflow/workflows/api"
)

// minKarpenterVersion is Karpenter's compatibility matrix: the oldest release that supports each minor.
var minKarpenterVersion = map[api.Version]string{
	29: "0.34", 30: "0.37", 31: "1.0.5", 32: "1.2", 33: "1.5", 34: "1.6", 35: "1.9", 36: "1.13", 37: "1.15",
}

var controllerCheck = check{
	name: "karpenter-version", applies: isUpgrade, permissions: "to list deployments",
	run: func(_ context.Context, s *clusterState) ([]api.Finding, error) {
		deployments, err := s.deployments()
		var findings []api.Finding
		for id, d := range deployments {
			if d.labels["app.kubernetes.io/name"] == "karpenter" {
				tag := imageTag(d.containers, "controller")
				findings = append(findings,
					checkKarpenterVersion(id, d.labels["app.kubernetes.io/version"], tag, s.Scope.To)...)
			}
		}
		return findings, err
	},
}

// releaseNumber requires a dot, so that a date or a commit hash is not mistaken for a version.
var releaseNumber = regexp.MustCompile(`^v?[0-9]+\.[0-9]+(\.[0-9]+)?`)

func checkKarpenterVersion(controller workload, label, tag string, to api.Version) []api.Finding {
	byHand := fmt.Sprintf("check it against Karpenter's compatibility matrix for %s, and waive this", to)
	running, err := semver.NewVersion(cmp.Or(releaseNumber.FindString(label), releaseNumber.FindString(tag)))
	switch oldest, known := minKarpenterVersion[to]; {
	case err != nil:
		return []api.Finding{
			newFinding(api.SeverityCouldNotCheck, controller.String(), byHand,
				"neither its version label nor its image's tag names a Karpenter version"),
		}
	case !known:
		return []api.Finding{
			newFinding(api.SeverityCouldNotCheck, controller.String(), byHand,
				"it runs Karpenter %s, and eksflow does not know which version %s needs", running, to),
		}
	case running.LessThan(semver.MustParse(oldest)):
		return []api.Finding{newFinding(api.SeverityBlocker, controller.String(),
			fmt.Sprintf("upgrade Karpenter to %s or later first", oldest),
			"it runs Karpenter %s, and %s needs %s", running, to, oldest)}
	}
	return nil
}
