package preflight

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/problem"
)

// maxRefreshWait is how long an attempt waits before it returns, so that the run's status can say what it is waiting
// for.
const maxRefreshWait = 30 * time.Second

type insightsClient interface {
	LastInsightsRefresh(ctx context.Context, cluster string) (aws.InsightsRefresh, error)
	RefreshInsights(ctx context.Context, cluster string) error
}

// insightsRefresh refreshes a cluster's insights. EKS only does so by itself once a day.
type insightsRefresh struct {
	eks     insightsClient
	cluster string
	since   time.Time

	last aws.InsightsRefresh
	// stale is the last refresh at the time this attempt requested a new one, or nil if it has not.
	stale *aws.InsightsRefresh
	// sawRunning is set once this attempt has seen a refresh in progress.
	sawRunning bool
	done       bool
	err        error
}

// start requests a refresh if one is needed. If one is already running, start waits for it before the other checks
// run, so that each attempt during a slow refresh does not repeat their lists.
func (r *insightsRefresh) start(ctx context.Context) error {
	r.err = r.poll(ctx)
	if r.stale != nil {
		return r.err
	}
	return r.wait(ctx)
}

// wait polls until the insights are fresh. It returns a problem.NotYet after maxRefreshWait, and repeats any error
// from an earlier call.
func (r *insightsRefresh) wait(ctx context.Context) error {
	if r.done || r.err != nil {
		return r.err
	}
	deadline := time.Now().Add(maxRefreshWait)
	r.err = wait.DelayFunc(r.pollInterval).Until(ctx, false, true, func(ctx context.Context) (bool, error) {
		if err := r.poll(ctx); err != nil || r.done {
			return r.done, err
		}
		if time.Now().After(deadline) {
			return false, problem.Await("EKS to refresh its insights")
		}
		return false, nil
	})
	return r.err
}

// pollInterval grows with the time that the preflight has been waiting, over all its attempts.
func (r *insightsRefresh) pollInterval() time.Duration {
	return min(max(time.Since(r.since)/3, 200*time.Millisecond), 10*time.Second)
}

// poll reads the last refresh, and requests a new one, once, if that is stale.
func (r *insightsRefresh) poll(ctx context.Context) (err error) {
	if r.last, err = r.eks.LastInsightsRefresh(ctx, r.cluster); err != nil {
		return err
	}
	if r.last.Status == types.InsightsRefreshStatusInProgress {
		r.sawRunning = true
		return nil
	}
	since := r.since
	if r.sawRunning || r.stale != nil {
		// EKS may truncate to seconds. A refresh that ended before this attempt first polled gets no such allowance.
		since = since.Truncate(time.Second)
	}
	// A refresh that followed this attempt's request is fresh, whatever the clocks say.
	followsRequest := r.stale != nil && !r.last.StartedAt.Equal(r.stale.StartedAt)
	r.done = r.last.Status != "" && (followsRequest || !r.last.StartedAt.Before(since))
	if r.done || r.stale != nil {
		return nil
	}
	r.stale = new(r.last)
	return r.eks.RefreshInsights(ctx, r.cluster)
}
