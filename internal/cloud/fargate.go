package cloud

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks"
)

// ProfileNames lists a cluster's Fargate profiles. There are none where EKS has no Fargate.
func (s *Session) ProfileNames(ctx context.Context, cluster string) ([]string, error) {
	found, err := names(ctx, eks.NewListFargateProfilesPaginator(s.EKS, &eks.ListFargateProfilesInput{ClusterName: &cluster}),
		func(page *eks.ListFargateProfilesOutput) []string { return page.FargateProfileNames })
	if lacksFargate(s.config.Region, err) {
		return nil, nil
	}
	return found, err
}

// lacksFargate tells the denial by which EKS says so, as in GovCloud, from that of a policy.
func lacksFargate(region string, err error) bool {
	message, denied := refusal(err, "AccessDenied")
	return denied && (strings.HasPrefix(region, "us-gov-") || strings.Contains(message, "not authorized to use this service"))
}
