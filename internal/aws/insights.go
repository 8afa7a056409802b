package aws

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// InsightsRefresh is a cluster's last on-demand refresh. It is zero if there has been none.
type InsightsRefresh struct {
	Status    types.InsightsRefreshStatus
	StartedAt time.Time
	Message   string
}

// LastInsightsRefresh describes a cluster's last on-demand refresh of its insights.
func (s *Session) LastInsightsRefresh(ctx context.Context, cluster string) (InsightsRefresh, error) {
	out, err := s.EKS.DescribeInsightsRefresh(ctx, &eks.DescribeInsightsRefreshInput{ClusterName: &cluster})
	if isNoInsightsRefresh(err) {
		return InsightsRefresh{}, nil
	}
	if err != nil {
		return InsightsRefresh{}, err
	}
	return InsightsRefresh{
		Status: out.Status, StartedAt: aws.ToTime(out.StartedAt), Message: aws.ToString(out.Message),
	}, nil
}

// RefreshInsights starts a refresh, unless one is already running.
func (s *Session) RefreshInsights(ctx context.Context, cluster string) error {
	_, err := s.EKS.StartInsightsRefresh(ctx, &eks.StartInsightsRefreshInput{ClusterName: &cluster})
	if isInsightsRefreshRunning(err) {
		return nil
	}
	return err
}

// Insights lists a cluster's insights of one category.
func (s *Session) Insights(
	ctx context.Context, cluster string, category types.Category,
) ([]types.InsightSummary, error) {
	input := &eks.ListInsightsInput{
		ClusterName: &cluster, Filter: &types.InsightsFilter{Categories: []types.Category{category}},
	}
	return AllPages(ctx, eks.NewListInsightsPaginator(s.EKS, input),
		func(page *eks.ListInsightsOutput) []types.InsightSummary { return page.Insights })
}

// Insight describes an insight, with its recommendation.
func (s *Session) Insight(ctx context.Context, cluster, id string) (*types.Insight, error) {
	out, err := s.EKS.DescribeInsight(ctx, &eks.DescribeInsightInput{ClusterName: &cluster, Id: &id})
	if err != nil {
		return nil, err
	}
	return out.Insight, nil
}
