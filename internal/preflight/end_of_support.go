package preflight

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/workflows/api"
)

const supportWarningPeriod = 90 * 24 * time.Hour

var endOfSupportCheck = check{
	name: "end-of-support", applies: movesControlPlane, awsOnly: true, permissions: "eks:DescribeClusterVersions",
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		calendar, err := s.Cluster.AWS.ClusterVersions(ctx)
		for _, row := range calendar {
			if api.MinorOf(aws.ToString(row.ClusterVersion)) == s.Scope.To {
				return checkSupport(row, time.Now()), nil
			}
		}
		return nil, err // The planner refuses a version that EKS does not list.
	},
}

func checkSupport(row types.ClusterVersionInformation, now time.Time) []api.Finding {
	const object, fix = "control plane", "plan the upgrade to a later version"
	soon := func(date *time.Time) bool { return date != nil && date.Sub(now) < supportWarningPeriod }
	version := aws.ToString(row.ClusterVersion)
	standard := formatDate(row.EndOfStandardSupportDate)
	extended := formatDate(row.EndOfExtendedSupportDate)
	switch {
	case soon(row.EndOfExtendedSupportDate):
		return []api.Finding{newFinding(api.SeverityWarning, object, fix,
			"extended support for %s, which costs more, ends on %s, "+
				"and EKS then upgrades the control plane by itself", version, extended)}
	case row.VersionStatus == types.VersionStatusExtendedSupport:
		return []api.Finding{newFinding(api.SeverityWarning, object, fix,
			"%s left standard support on %s and is in extended support, which costs more, until %s", version,
			standard, extended)}
	case soon(row.EndOfStandardSupportDate):
		return []api.Finding{newFinding(api.SeverityWarning, object, fix,
			"standard support for %s ends on %s, and extended support, which costs more, on %s", version,
			standard, extended)}
	}
	return nil
}

func formatDate(date *time.Time) string {
	if date == nil {
		return "a date that EKS does not give"
	}
	return date.UTC().Format(time.DateOnly)
}
