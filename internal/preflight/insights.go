package preflight

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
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

// refreshPatience is how long a try waits unseen, before the run's status says what is awaited.
const refreshPatience = 30 * time.Second

type refresher interface {
	LastInsightsRefresh(ctx context.Context, cluster string) (cloud.InsightsRefresh, error)
	RefreshInsights(ctx context.Context, cluster string) error
}

// refresh brings the insights up to date. EKS by itself does so once a day.
type refresh struct {
	eks     refresher
	cluster string
	since   time.Time

	last cloud.InsightsRefresh
	// stale is what was there when this try asked for a refresh, if it has.
	stale *cloud.InsightsRefresh
	// watched is whether this try has seen a refresh running.
	watched bool
	done    bool
	err     error
}

// begin starts a refresh. One that is running already is awaited here, before the
// other checks, so that a slow refresh does not have every try repeat their lists.
func (r *refresh) begin(ctx context.Context) error {
	if r.err = r.poll(ctx); r.stale != nil {
		return r.err
	}
	return r.await(ctx)
}

func (r *refresh) await(ctx context.Context) error {
	for began := time.Now(); !r.done && r.err == nil; {
		if time.Since(began) > refreshPatience {
			r.err = problem.Await("EKS to refresh its insights")
			break
		}
		select {
		case <-time.After(min(max(time.Since(r.since)/3, 200*time.Millisecond), 10*time.Second)):
			r.err = r.poll(ctx)
		case <-ctx.Done():
			r.err = ctx.Err()
		}
	}
	return r.err
}

func (r *refresh) poll(ctx context.Context) (err error) {
	if r.last, err = r.eks.LastInsightsRefresh(ctx, r.cluster); err != nil {
		return err
	}
	if r.last.Status == types.InsightsRefreshStatusInProgress {
		r.watched = true
		return nil
	}
	since := r.since
	if r.watched || r.stale != nil {
		// EKS may give whole seconds. One that was over before this try looked gets no such allowance.
		since = since.Truncate(time.Second)
	}
	// One that followed this try's request is fresh whatever the clocks say.
	asked := r.stale != nil && !r.last.StartedAt.Equal(r.stale.StartedAt)
	r.done = r.last.Status != "" && (asked || !r.last.StartedAt.Before(since))
	if r.done || r.stale != nil {
		return nil
	}
	r.stale = new(r.last)
	return r.eks.RefreshInsights(ctx, r.cluster)
}
