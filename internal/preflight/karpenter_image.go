package preflight

import (
	"context"
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

var karpenterImageCheck = check{
	name:    "karpenter-image",
	applies: func(r plan.PreflightScope) bool { return movesControlPlane(r) || len(r.Images) > 0 },
	permissions: "ssm:GetParameter on the images' parameters, ec2:DescribeImages for those of nodePools, " +
		"and to list nodepools and ec2nodeclasses",
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		pools, err := s.nodePools()
		if err != nil {
			return nil, err
		}
		classes, err := s.nodeClasses()
		if err != nil {
			return nil, err
		}
		findings, err := s.checkPlannedImages(ctx)
		if err != nil || !movesControlPlane(s.Scope) {
			return findings, err
		}
		for _, class := range classes {
			var poolNames []string
			for _, pool := range pools {
				if pool.usesClass(class) {
					poolNames = append(poolNames, pool.Name)
				}
			}
			if class.alias() == "" || len(poolNames) == 0 {
				continue
			}
			missing, err := s.minorsWithoutImage(ctx, class.alias())
			if err != nil {
				return findings, err
			}
			for _, finding := range checkAlias(class.Name, class.alias(), poolNames, missing) {
				findings = append(findings, cureByImages(finding, class, s.Scope.Images))
			}
		}
		return findings, nil
	},
}

// cureByImages marks the finding of an alias as cured if the plan gives its class other images. AL2's is not, since
// Karpenter would launch no node from the control plane's move until the pool's turn.
func cureByImages(finding api.Finding, class nodeClass, images []plan.PlannedImages) api.Finding {
	i := slices.IndexFunc(images, func(p plan.PlannedImages) bool { return p.Class == class.Name })
	if i >= 0 && class.alias().Family() != "al2" {
		finding.Severity, finding.CuredBy = api.SeverityWarning, images[i].Title
	}
	return finding
}

// minorsReached returns each minor that the control plane moves to.
func minorsReached(scope plan.PreflightScope) (minors []api.Version) {
	for minor := min(scope.From+1, scope.To); minor <= scope.To; minor++ {
		minors = append(minors, minor)
	}
	return minors
}

func (s *clusterState) minorsWithoutImage(ctx context.Context, alias aws.AMIAlias) (missing []string, err error) {
	if !alias.IsKnown() {
		return nil, nil
	}
	for _, minor := range minorsReached(s.Scope) {
		found, err := s.Cluster.AWS.HasImage(ctx, alias, minor)
		if err != nil {
			return nil, err
		}
		if !found {
			missing = append(missing, minor.String())
		}
	}
	return missing, nil
}

func checkAlias(class string, alias aws.AMIAlias, pools, missing []string) []api.Finding {
	object := "EC2NodeClass " + class
	minors := text.JoinFirst(missing, 5)
	users := listNames("NodePool", pools)
	switch {
	case !alias.IsKnown():
		return []api.Finding{newFinding(api.SeverityCouldNotCheck, object,
			"check that it has an image for each Kubernetes version on the way, and waive this",
			"eksflow cannot look up the alias %s", text.OneLine(string(alias)))}
	case len(missing) == 0:
		return nil
	case alias.Family() == "al2":
		return []api.Finding{newFinding(api.SeverityBlocker, object, "move it to an al2023 or bottlerocket alias first",
			"its alias %s has no image for %s, and from 1.33 Karpenter refuses AL2 and launches no node for %s", alias,
			minors, users)}
	}
	return []api.Finding{newFinding(api.SeverityBlocker, object,
		fmt.Sprintf("pin the alias to a release that also has images for %s", minors),
		"its alias %s has no image for %s, so Karpenter would replace no node of %s, "+
			"and launch new ones on the last image that it found",
		alias, minors, users)}
}
