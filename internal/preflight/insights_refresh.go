package preflight

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// maxRefreshWait is how long an attempt waits before it returns, so that the run's status can say what it is waiting
// for.
const maxRefreshWait = 30 * time.Second

type insightsClient interface {
	LastInsightsRefresh(ctx context.Context, cluster string) (aws.InsightsRefresh, error)
	RefreshInsights(ctx context.Context, cluster string) error
}

// Refresh names a refresh of insights that has begun. The zero value names none.
type Refresh struct {
	// StartedAt is by EKS's clock.
	StartedAt time.Time `json:"startedAt,omitzero"`
	// Version is the control plane's at that time.
	Version api.Version `json:"version,omitempty"`
}

// maxRefreshAge is how long before a preflight the refresh that it is given may have started. A run gives it a recent
// one, but may have been without a worker since.
const maxRefreshAge = 5 * time.Minute

// begunRefresh returns when the request's refresh started, or zero if that is too old or judged another version.
func (r Request) begunRefresh() time.Time {
	if r.Refresh.Version != r.Scope.From || r.StartedAt.Sub(r.Refresh.StartedAt) > maxRefreshAge {
		return time.Time{}
	}
	return r.Refresh.StartedAt
}

// RefreshStarter begins a refresh ahead of the preflight that will read it.
type RefreshStarter struct{ refresh insightsRefresh }

// NewRefreshStarter returns a starter that accepts no refresh from before now.
func NewRefreshStarter(cluster string) *RefreshStarter {
	return &RefreshStarter{refresh: insightsRefresh{cluster: cluster, since: time.Now()}}
}

// Poll returns a problem.NotYet until a refresh has begun, and then when it did.
func (s *RefreshStarter) Poll(ctx context.Context, eks insightsClient) (time.Time, error) {
	r := &s.refresh
	r.eks = eks
	if err := r.poll(ctx); err != nil {
		return time.Time{}, err
	}
	if !r.isFresh() {
		return time.Time{}, problem.Await("EKS to begin a refresh of its insights")
	}
	return r.last.StartedAt, nil
}

// insightsRefresh refreshes a cluster's insights. EKS only does so by itself once a day.
type insightsRefresh struct {
	eks     insightsClient
	cluster string
	since   time.Time
	// begun, if set, is the start of an earlier refresh that counts as fresh too.
	begun time.Time

	last aws.InsightsRefresh
	// stale is the last refresh at the time this attempt requested a new one, or nil if it has not.
	stale *aws.InsightsRefresh
	// sawRunning is set once this attempt has seen a refresh in progress.
	sawRunning bool
	done       bool
	err        error
}

// start requests a refresh if one is needed. If one is already running, start waits for it before the other checks
// run, so that each attempt during a slow refresh does not repeat their lists. The first attempt does not wait for one
// that was begun for it.
func (r *insightsRefresh) start(ctx context.Context) error {
	r.err = r.poll(ctx)
	if r.stale != nil || r.isBegun() && time.Since(r.since) < maxRefreshWait {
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
	return min(max(time.Since(r.since)/10, 300*time.Millisecond), 10*time.Second)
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
	r.done = r.isFresh()
	if r.done || r.stale != nil {
		return nil
	}
	if err := r.eks.RefreshInsights(ctx, r.cluster); err != nil {
		return err
	}
	r.stale = new(r.last)
	return nil
}

// isFresh reports whether the last refresh started late enough. It may still be running.
func (r *insightsRefresh) isFresh() bool {
	since := r.since
	if r.sawRunning || r.stale != nil {
		// EKS may truncate to seconds. A refresh that ended before this attempt first polled gets no such allowance.
		since = since.Truncate(time.Second)
	}
	// A refresh that followed this attempt's request is fresh, whatever the clocks say.
	followsRequest := r.stale != nil && !r.last.StartedAt.Equal(r.stale.StartedAt)
	return r.last.Status != "" && (followsRequest || r.isBegun() || !r.last.StartedAt.Before(since))
}

func (r *insightsRefresh) isBegun() bool {
	return !r.begun.IsZero() && !r.last.StartedAt.Before(r.begun)
}
