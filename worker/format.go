package main

import (
	"context"
	"errors"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"k8s.io/utils/lru"

	"github.com/eksflow/eksflow/workflows"
)

var errOtherFormat = errors.New("another release of eksflow began this run; begin it again with: eksflow restart")

// formatCheck hands back the activities of runs that this worker cannot replay. Their arguments
// may mean something else now, and a worker of their own release may still be there to take them.
type formatCheck struct {
	interceptor.WorkerInterceptorBase
	data converter.DataConverter
	// current holds the IDs of runs that have passed.
	current *lru.Cache
}

func newFormatCheck(data converter.DataConverter) *formatCheck {
	return &formatCheck{data: data, current: lru.New(2000)}
}

func (c *formatCheck) InterceptActivity(
	_ context.Context, next interceptor.ActivityInboundInterceptor,
) interceptor.ActivityInboundInterceptor {
	return &checkedActivity{interceptor.ActivityInboundInterceptorBase{Next: next}, c}
}

// hasOtherFormat is false if Temporal does not say. Such a run's activity still cannot write, since it claims no lock.
func (c *formatCheck) hasOtherFormat(ctx context.Context) bool {
	run := activity.GetInfo(ctx).WorkflowExecution
	if _, known := c.current.Get(run.RunID); known {
		return false
	}
	described, err := activity.GetClient(ctx).DescribeWorkflow(ctx, run.ID, run.RunID)
	if err != nil {
		return false
	}
	if workflows.HasOtherFormat(c.data, described.Memo) {
		return true
	}
	c.current.Add(run.RunID, true)
	return false
}

type checkedActivity struct {
	interceptor.ActivityInboundInterceptorBase
	check *formatCheck
}

func (a *checkedActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	if a.check.hasOtherFormat(ctx) {
		return nil, errOtherFormat
	}
	return a.Next.ExecuteActivity(ctx, in)
}
