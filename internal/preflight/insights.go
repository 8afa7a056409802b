package preflight

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

var freshInsights = check{
	name: plan.CheckInsights, applies: movesControlPlane, needs: "eks:StartInsightsRefresh and eks:DescribeInsightsRefresh",
	look: func(ctx context.Context, s *survey) ([]plan.Finding, error) {
		if err := s.refresh.await(ctx); err != nil || s.refresh.last.Status != types.InsightsRefreshStatusFailed {
			return nil, err
		}
		return []plan.Finding{find(plan.Unchecked, wholeCluster, "try again later",
			"EKS failed to refresh its insights: %s", cmp.Or(quoted(s.refresh.last.Message), "it gave no reason"))}, nil
	},
}

// insights reads them even if they could not be refreshed, so that waiving the refresh does not hide a known error.
var insights = check{
	name: plan.CheckInsights, applies: movesControlPlane, needs: "eks:ListInsights and eks:DescribeInsight",
	look: func(ctx context.Context, s *survey) ([]plan.Finding, error) {
		category := types.CategoryUpgradeReadiness
		if !upgrades(s.Reach) {
			category = types.CategoryRollbackReadiness
		}
		listed, err := s.Cluster.AWS.Insights(ctx, s.Cluster.Name, category)
		var findings []plan.Finding
		for _, insight := range listed {
			finding, found := judgeInsight(insight, s.Reach)
			if !found {
				continue
			}
			// The finding stands without EKS's advice.
			if detail, err := s.Cluster.AWS.Insight(ctx, s.Cluster.Name, aws.ToString(insight.Id)); err == nil && detail != nil {
				finding.Fix = cmp.Or(quoted(aws.ToString(detail.Recommendation)), finding.Fix)
			}
			findings = append(findings, finding)
		}
		return findings, err
	},
}

// aboutVersions matches the names of the insights whose subject the plan checks and mends.
var aboutVersions = regexp.MustCompile(`(?i)(kubelet|kube-proxy|add-?on).*(version|skew|compatib)`)

// aboutOneMinor matches the names of the insights about something that a minor takes away.
var aboutOneMinor = regexp.MustCompile(`(?i)deprecat|remov|Amazon Linux 2\b|compatib`)

// firstWithoutAL2 is the first minor with no Amazon Linux 2 images.
const firstWithoutAL2 spec.Version = 33

// laterError returns the later hop before which a WARNING will be an ERROR, or zero for one that stays a WARNING.
// EKS softens an insight about what a minor takes away until that minor is the next one.
func laterError(name string, version spec.Version, reach plan.Reach) spec.Version {
	if strings.Contains(name, "Amazon Linux 2") {
		version = max(version, firstWithoutAL2) // EKS may list it under the next minor, whichever that is.
	}
	if version > reach.From+1 && version <= reach.To && aboutOneMinor.MatchString(name) {
		return version
	}
	return 0
}

func judgeInsight(insight types.InsightSummary, reach plan.Reach) (finding plan.Finding, found bool) {
	name, version := text.Line(aws.ToString(insight.Name)), spec.MinorOf(aws.ToString(insight.KubernetesVersion))
	status := cmp.Or(insight.InsightStatus, &types.InsightStatus{Status: types.InsightStatusValueUnknown})
	planned := aboutVersions.MatchString(name) || reach.ReplacesAL2 && strings.Contains(name, "Amazon Linux 2")

	severity, hop := plan.Unchecked, laterError(name, version, reach)
	switch {
	case status.Status == types.InsightStatusValuePassing,
		upgrades(reach) && version != 0 && (version <= reach.From || version > reach.To),
		!upgrades(reach) && planned && reach.Mending:
		return finding, false
	case status.Status == types.InsightStatusValueWarning && !planned && hop != 0:
		return find(plan.Blocker, plan.InsightObject+name, "see the insight in the EKS console",
			"it is a WARNING now, and will be an ERROR on %s, before the hop to %s: %s",
			hop-1, hop, cmp.Or(quoted(aws.ToString(status.Reason)), "EKS gives no reason")), true
	case status.Status == types.InsightStatusValueWarning, upgrades(reach) && planned:
		severity = plan.Warning
	case status.Status == types.InsightStatusValueError:
		severity = plan.Blocker
	}
	finding = find(severity, plan.InsightObject+name, "see the insight in the EKS console", "its status is %s", status.Status)
	if reason := quoted(aws.ToString(status.Reason)); reason != "" {
		finding.Message += ": " + reason
	}
	return finding, true
}
