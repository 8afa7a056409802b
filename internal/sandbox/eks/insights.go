package eks

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// insights holds a cluster's insights as of the last refresh.
type insights struct {
	injected []scenario.Insight
	current  []insight
	// refresh is the most recently requested refresh.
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

// SetInsights replaces a cluster's injected insights. They appear after its next refresh.
func (s *Service) SetInsights(name string, injected []scenario.Insight) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, err := s.findCluster(name)
	if err == nil {
		c.insights.injected = injected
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
		return nil, invalidParameter("The filter's categories must be among %v, and its statuses among %v",
			scenario.InsightCategories, scenario.InsightStatuses)
	}
	passes := func(wanted []string, value string) bool { return len(wanted) == 0 || slices.Contains(wanted, value) }
	var found []insightSummary
	for _, i := range r.cluster.insights.current {
		if passes(filter.Categories, i.Category) && passes(filter.Versions, i.Version) &&
			passes(filter.Statuses, i.State.Status) {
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

// startInsightsRefresh refreshes the insights in the background. Unlike an operation it changes nothing, so it has no
// journal events, and only faults that name it apply.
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
	target.ExplicitOnly = true
	faults := operationFaults{
		hold: s.config.Faults.Trigger(target, scenario.HoldOperation),
		fail: s.config.Faults.Trigger(target, scenario.FailOperation),
	}
	c.tasks.Go(func() {
		var seen nodeSnapshot
		problem := operation{work: func(ctx context.Context) error {
			seen = c.listNodes(ctx, time.Minute)
			return nil
		}}.run(c.ctx, faults)
		sleep(c.ctx, time.Until(refresh.Started.Add(cmp.Or(r.behavior.InsightsRefresh, r.behavior.Addon).Duration)))
		s.mu.Lock()
		defer s.mu.Unlock()
		refresh.Ended = now()
		if problem != nil {
			refresh.Status, refresh.Message = "FAILED", problem.Message
			return
		}
		refresh.Status = "COMPLETED"
		refresh.Message = "Insights refresh completed"
		s.evaluateInsights(c, seen)
	})
	return struct {
		Status  string `json:"status"`
		Message string `json:"message"`
	}{refresh.Status, refresh.Message}, nil
}
