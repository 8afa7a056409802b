package run

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/observe/planning"
	"github.com/eksflow/eksflow/internal/preflight"
	"github.com/eksflow/eksflow/workflows/api"
)

// Refresh is a refresh of EKS's insights that runs during other work. It only saves time: if it fails, the preflight
// makes its own, and reports what goes wrong with that.
type Refresh struct {
	run   *Run
	begun workflow.Future
}

type refreshKey struct{}

// NewRefresh returns a refresh that has not begun.
func (r *Run) NewRefresh() *Refresh { return &Refresh{run: r} }

// Share returns a context in which plans use this refresh.
func (f *Refresh) Share(ctx workflow.Context) workflow.Context {
	return workflow.WithValue(ctx, refreshKey{}, f)
}

// Refresh returns the refresh that ctx shares, or else a new one.
func (s Step) Refresh(ctx workflow.Context) *Refresh {
	if shared, ok := ctx.Value(refreshKey{}).(*Refresh); ok {
		return shared
	}
	return s.run.NewRefresh()
}

// Begin requests the refresh, once, and does not wait.
func (f *Refresh) Begin(ctx workflow.Context, request planning.RefreshRequest) {
	if f.begun != nil {
		return
	}
	timeout := f.run.Timeouts.Preflight
	timeout.Limit = min(timeout.Limit, api.Duration(time.Minute))
	if request.NodesOn != 0 {
		timeout = untilCancelled
	}
	s := f.run.UnlistedStep("Begin a refresh of insights")
	f.begun = s.Schedule(ctx, FinalRead, timeout, s.Title, acts.BeginRefresh, request)
}

// Await begins the refresh if need be, and returns it once EKS has begun. It returns the zero value after a failure.
func (f *Refresh) Await(ctx workflow.Context) (refresh preflight.Refresh) {
	f.Begin(ctx, planning.RefreshRequest{})
	if err := f.begun.Get(ctx, &refresh); err != nil {
		return preflight.Refresh{}
	}
	return refresh
}

// BeganWithin reports whether EKS has begun the refresh, at most this long ago.
func (f *Refresh) BeganWithin(ctx workflow.Context, age time.Duration) bool {
	return f.begun != nil && f.begun.IsReady() && workflow.Now(ctx).Sub(f.Await(ctx).StartedAt) <= age
}
