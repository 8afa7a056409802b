package preflight

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

var insightsRefreshCheck = check{
	name: plan.CheckInsights, applies: movesControlPlane,
	permissions: "eks:StartInsightsRefresh and eks:DescribeInsightsRefresh",
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		if err := s.refresh.wait(ctx); err != nil || s.refresh.last.Status != types.InsightsRefreshStatusFailed {
			return nil, err
		}
		return []api.Finding{newFinding(api.SeverityCouldNotCheck, wholeCluster, "try again later",
			"EKS failed to refresh its insights: %s",
			cmp.Or(asClause(s.refresh.last.Message), "it gave no reason"))}, nil
	},
}

// insightsCheck reads the insights even if the refresh failed, so that waiving that failure does not hide a known
// error.
var insightsCheck = check{
	name: plan.CheckInsights, applies: movesControlPlane, permissions: "eks:ListInsights and eks:DescribeInsight",
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		category := types.CategoryUpgradeReadiness
		if !isUpgrade(s.Scope) {
			category = types.CategoryRollbackReadiness
		}
		listed, err := s.Cluster.AWS.Insights(ctx, s.Cluster.Name, category)
		var findings []api.Finding
		for _, insight := range listed {
			finding, found := checkInsight(insight, s.Scope)
			if !found {
				continue
			}
			// The recommendation is optional, so an error here is ignored.
			if detail, err := s.Cluster.AWS.Insight(ctx, s.Cluster.Name, aws.ToString(insight.Id)); err == nil &&
				detail != nil {
				finding.Fix = cmp.Or(asClause(aws.ToString(detail.Recommendation)), finding.Fix)
			}
			findings = append(findings, finding)
		}
		return findings, err
	},
}

// versionInsightName matches the insights about component versions, which the plan itself checks and fixes.
var versionInsightName = regexp.MustCompile(`(?i)(kubelet|kube-proxy|add-?on).*(version|skew|compatib)`)

// removalInsightName matches the insights about something that a minor version removes.
var removalInsightName = regexp.MustCompile(`(?i)deprecat|remov|Amazon Linux 2\b|compatib`)

// firstWithoutAL2 is the first minor with no Amazon Linux 2 images.
const firstWithoutAL2 api.Version = 33

// hopWhereWarningBlocks returns the later hop before which a WARNING becomes an ERROR, or zero if it stays a WARNING.
// EKS reports a removal as a WARNING until the minor that removes it is the next one.
func hopWhereWarningBlocks(name string, version api.Version, scope plan.PreflightScope) api.Version {
	if strings.Contains(name, "Amazon Linux 2") {
		version = max(version, firstWithoutAL2) // EKS may list it under the next minor, whichever that is.
	}
	if version > scope.From+1 && version <= scope.To && removalInsightName.MatchString(name) {
		return version
	}
	return 0
}

func checkInsight(insight types.InsightSummary, scope plan.PreflightScope) (finding api.Finding, found bool) {
	name := text.OneLine(aws.ToString(insight.Name))
	version := api.MinorOf(aws.ToString(insight.KubernetesVersion))
	status := cmp.Or(insight.InsightStatus, &types.InsightStatus{Status: types.InsightStatusValueUnknown})
	planned := versionInsightName.MatchString(name) || scope.ReplacesAL2 && strings.Contains(name, "Amazon Linux 2")

	severity := api.SeverityCouldNotCheck
	hop := hopWhereWarningBlocks(name, version, scope)
	switch {
	case status.Status == types.InsightStatusValuePassing,
		isUpgrade(scope) && version != 0 && (version <= scope.From || version > scope.To),
		!isUpgrade(scope) && planned && scope.ExpectsVersionSkew:
		return finding, false
	case status.Status == types.InsightStatusValueWarning && !planned && hop != 0:
		return newFinding(api.SeverityBlocker, plan.InsightObjectPrefix+name, "see the insight in the EKS console",
			"it is a WARNING now, and will be an ERROR on %s, before the hop to %s: %s",
			hop-1, hop, cmp.Or(asClause(aws.ToString(status.Reason)), "EKS gives no reason")), true
	case status.Status == types.InsightStatusValueWarning, isUpgrade(scope) && planned:
		severity = api.SeverityWarning
	case status.Status == types.InsightStatusValueError:
		severity = api.SeverityBlocker
	}
	finding = newFinding(severity, plan.InsightObjectPrefix+name,
		"see the insight in the EKS console", "its status is %s", status.Status)
	if reason := asClause(aws.ToString(status.Reason)); reason != "" {
		finding.Message += ": " + reason
	}
	return finding, true
}
