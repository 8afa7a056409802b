package eks

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// insights is what EKS last found out about a cluster.
type insights struct {
	planted []scenario.Insight
	current []insight
	// refresh is the latest one that was asked for.
	refresh *insightsRefresh
}

type insightSummary struct {
	ID           string       `json:"id"`
	Name         string       `json:"name"`
	Category     string       `json:"category"`
	Version      string       `json:"kubernetesVersion,omitempty"`
	Description  string       `json:"description"`
	State        insightState `json:"insightStatus"`
	Refreshed    timestamp    `json:"lastRefreshTime"`
	Transitioned timestamp    `json:"lastTransitionTime"`
}

type insight struct {
	insightSummary
	Recommendation string            `json:"recommendation,omitempty"`
	Resources      []insightResource `json:"resources,omitempty"`
}

type insightState struct {
	Status string `json:"status"`
	Reason string `json:"reason,omitempty"`
}

type insightResource struct {
	State insightState `json:"insightStatus"`
	URI   string       `json:"kubernetesResourceUri,omitempty"`
	ARN   string       `json:"arn,omitempty"`
}

type insightsRefresh struct {
	Status  string    `json:"status"`
	Message string    `json:"message"`
	Started timestamp `json:"startedAt"`
	Ended   timestamp `json:"endedAt,omitzero"`
}

const refreshing = "IN_PROGRESS"

// SetInsights replaces a cluster's planted insights. They show after its next refresh.
func (s *Service) SetInsights(name string, planted []scenario.Insight) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, err := s.named(name)
	if err == nil {
		c.insights.planted = planted
	}
	return err
}

type listInsightsInput struct {
	Filter struct {
		Categories []string `json:"categories"`
		Versions   []string `json:"kubernetesVersions"`
		Statuses   []string `json:"statuses"`
	} `json:"filter"`
	MaxResults *int   `json:"maxResults"`
	NextToken  string `json:"nextToken"`
}

func (s *Service) listInsights(r *request, in listInsightsInput) (any, error) {
	filter := in.Filter
	within := func(values, allowed []string) bool {
		return !slices.ContainsFunc(values, func(value string) bool { return !slices.Contains(allowed, value) })
	}
	if !within(filter.Categories, scenario.InsightCategories) || !within(filter.Statuses, scenario.InsightStatuses) {
		return nil, invalid("The filter's categories must be among %v, and its statuses among %v", scenario.InsightCategories, scenario.InsightStatuses)
	}
	passes := func(wanted []string, value string) bool { return len(wanted) == 0 || slices.Contains(wanted, value) }
	var found []insightSummary
	for _, i := range r.cluster.insights.current {
		if passes(filter.Categories, i.Category) && passes(filter.Versions, i.Version) && passes(filter.Statuses, i.State.Status) {
			found = append(found, i.insightSummary)
		}
	}
	// Only this list has its paging in the body.
	r.query.Set("maxResults", strconv.Itoa(*cmp.Or(in.MaxResults, new(100))))
	r.query.Set("nextToken", in.NextToken)
	return page(s, r, "insights", found, func(i insightSummary) string { return i.ID })
}

func (s *Service) describeInsight(r *request) (any, error) {
	for _, i := range r.cluster.insights.current {
		if i.ID == r.id {
			return wrap("insight", i), nil
		}
	}
	return nil, notFound("No insight found for ID: %s", r.id)
}

func (s *Service) describeInsightsRefresh(r *request) (any, error) {
	if refresh := r.cluster.insights.refresh; refresh != nil {
		return refresh, nil
	}
	return nil, notFound("No insights refresh found for cluster: %s", r.Cluster)
}

// startInsightsRefresh is not an operation: it changes nothing, so it has no events, and only faults that name it hit it.
func (s *Service) startInsightsRefresh(r *request) (any, error) {
	c := r.cluster
	switch last := c.insights.refresh; {
	case c.shape.Status != active && c.shape.Status != updating:
		return nil, invalidRequest("Cluster '%s' is not in ACTIVE status", c.key.name)
	case last != nil && last.Status == refreshing:
		return nil, invalidRequest("An insights refresh is already in progress for cluster %s", c.key.name)
	}
	refresh := &insightsRefresh{Status: refreshing, Message: "Insights refresh is in progress", Started: now()}
	c.insights.refresh = refresh
	target := r.Target()
	target.OnlyByName = true
	faults := sabotage{hold: s.config.Faults.Strike(target, scenario.HoldOperation), fail: s.config.Faults.Strike(target, scenario.FailOperation)}
	c.tasks.Go(func() {
		var seen kubelets
		problem := operation{work: func(ctx context.Context) error {
			seen = c.readKubelets(ctx, time.Minute)
			return nil
		}}.perform(c.life, faults)
		sleep(c.life, time.Until(refresh.Started.Add(cmp.Or(r.behavior.InsightsRefresh, r.behavior.Addon).Duration)))
		s.mu.Lock()
		defer s.mu.Unlock()
		if refresh.Ended = now(); problem != nil {
			refresh.Status, refresh.Message = "FAILED", problem.Message
			return
		}
		refresh.Status, refresh.Message = "COMPLETED", "Insights refresh completed"
		s.evaluateInsights(c, seen)
	})
	return struct {
		Status  string `json:"status"`
		Message string `json:"message"`
	}{refresh.Status, refresh.Message}, nil
}
