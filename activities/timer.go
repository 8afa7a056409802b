package activities

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/eksflow/eksflow/internal/guard/fence"
	"github.com/eksflow/eksflow/internal/plan/ttl"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// StartTimer gives what exists already the preview's ID, and starts the timer in place of any other.
func (a *Activities) StartTimer(
	ctx context.Context, call Call, timer api.ExpireInput, retag []ttl.Resource,
) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		if err := setPreviewTags(ctx, attempt, retag, timer.Preview); err != nil {
			return err
		}
		if err := fence.Check(ctx); err != nil {
			return err
		}
		cluster := timer.Cluster
		_, err := activity.GetClient(ctx).ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: api.TimerID(cluster), TaskQueue: activity.GetInfo(ctx).TaskQueue,
			WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING,
			StaticSummary:            text.EscapeMarkdown("The ttl of " + cluster.Name),
			Memo: map[string]any{
				protocol.MemoName: cluster.Name, protocol.MemoRegion: cluster.Region,
				protocol.MemoAccount: cluster.Account, protocol.MemoExpiry: timer.Expiry(),
			},
		}, api.ExpireClusterType, timer)
		return err
	})
}

// timerCancelTimeout is how long a cancelled timer gets to close. Its task queue may have no worker any more.
const timerCancelTimeout = 15 * time.Second

// EndTimer takes a preview's ID off what it left, cancels the timer, and waits for that to close.
func (a *Activities) EndTimer(ctx context.Context, call Call, intent ttl.Intent) (Done, error) {
	sent := false
	return runNoResult(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		if !sent {
			if err := setPreviewTags(ctx, attempt, intent.Retag, ttl.NoPreview); err != nil {
				return err
			}
		}
		timer, err := readTimer(ctx, call.Cluster)
		if err != nil || timer == nil {
			return err
		}
		if err := fence.Check(ctx); err != nil {
			return err
		}
		switch server := activity.GetClient(ctx); {
		case !sent:
			err = server.CancelWorkflow(ctx, timer.WorkflowID, "")
		case attempt.Elapsed() > timerCancelTimeout:
			err = server.TerminateWorkflow(ctx, timer.WorkflowID, "", "no worker ended the timer")
		}
		sent = true
		return cmp.Or(err, problem.Await("timer %s to end", timer.WorkflowID))
	})
}

// readTimer returns a cluster's open timer, or nil if it has none.
func readTimer(ctx context.Context, cluster api.ClusterRef) (*api.Expiry, error) {
	described, err := activity.GetClient(ctx).DescribeWorkflow(ctx, api.TimerID(cluster), "")
	if _, absent := errors.AsType[*serviceerror.NotFound](err); absent {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return expiryOf(described)
}

func expiryOf(timer *client.WorkflowExecutionDescription) (*api.Expiry, error) {
	if timer.Status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return nil, nil
	}
	var expiry api.Expiry
	if err := timer.GetMemoValue(protocol.MemoExpiry, &expiry); err != nil || !expiry.IsActive() {
		return nil, err
	}
	return &expiry, nil
}

// addTimer records a timer if it is open, and is that of one of the clusters.
func (runs *OpenRuns) addTimer(timer *client.WorkflowExecutionDescription, keys []string) {
	key := strings.TrimPrefix(timer.WorkflowExecution.ID, api.TimerPrefix)
	if !slices.Contains(keys, key) {
		return
	}
	expiry, err := expiryOf(timer)
	if err != nil {
		runs.Undecodable++
	} else if expiry != nil {
		runs.Timers[key] = expiry
	}
}
