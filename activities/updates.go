package activities

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/activity"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// startUpdate sends a write unless an update that does the same exists already.
// send returns nil if the resource needs nothing, and so does startUpdate.
func (t *attempt) startUpdate(ctx context.Context, resource plan.Resource, same func(op plan.Operation, ours bool) bool, send func() (*types.Update, error)) (*plan.Operation, error) {
	updates, err := t.AWS.Updates(ctx, t.Scope(resource))
	if err != nil {
		return nil, err
	}
	info := activity.GetInfo(ctx)
	var other error
	for _, update := range updates {
		op, running := observe.OperationOf(resource, update), !cloud.Finished(&update)
		// An earlier attempt's update may have ended, well or badly, while no worker was up.
		ours := info.Attempt > 1 && !aws.ToTime(update.CreatedAt).Before(info.ScheduledTime.Truncate(time.Millisecond))
		switch {
		case (running || ours) && same(op, ours):
			return &op, nil
		case running:
			other = problem.Await("%s, which this run did not start", op)
		}
	}
	if other != nil {
		return nil, other
	}
	if err := t.mayDisrupt(); err != nil {
		return nil, err
	}
	update, err := send()
	if err != nil || update == nil {
		return nil, err
	}
	return new(observe.OperationOf(resource, *update)), nil
}

// AwaitUpdate returns when EKS says that this very update was Successful. The
// resource's status proves nothing: it turns late, and is ACTIVE after a failure too.
func (a *Activities) AwaitUpdate(ctx context.Context, call Call, op plan.Operation) (Done, error) {
	var progress string
	var counted time.Time
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Done, error) {
		update, err := t.AWS.Update(cloud.Polling(ctx), t.Scope(op.Resource), op.UpdateID)
		switch {
		case cloud.IsNotFound(err) && time.Since(activity.GetInfo(ctx).ScheduledTime) < time.Minute:
			return Done{}, problem.Await("EKS to show update %s", op.UpdateID)
		case err != nil:
			return Done{}, err
		case update.Status == types.UpdateStatusSuccessful:
			return Done{}, nil
		case cloud.Finished(update):
			why := reasons(update)
			if op.Part == plan.NodeGroupPart && strings.Contains(why, string(types.ErrorCodePodEvictionFailure)) {
				why += t.heldPods(ctx, op.Name)
			}
			return Done{}, problem.New(problem.Failed, "%s ended %s: %s. Mend that and %s; the run will go on from here", op, update.Status, why, t.again())
		}
		if op.Part == plan.NodeGroupPart && op.Version != "" && time.Since(counted) > 5*time.Second {
			progress, counted = t.rollProgress(ctx, op), time.Now()
		}
		return Done{}, problem.Await("EKS update %s%s", op.UpdateID, progress)
	})
}

// rollProgress is only for display, so a failure to count does not disturb the wait.
func (t *attempt) rollProgress(ctx context.Context, op plan.Operation) string {
	if _, err := t.Kube(ctx); err != nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	nodes, err := t.Nodes(ctx, op.Name)
	if err != nil {
		return ""
	}
	old := 0
	for _, node := range nodes {
		if node.Kubelet != spec.MinorOf(op.Version) {
			old++
		}
	}
	return fmt.Sprintf(" (%s left, %d on %s)", text.Count(old, "old node"), len(nodes)-old, op.Version)
}

func reasons(update *types.Update) string {
	var all []string
	for _, detail := range update.Errors {
		reason := fmt.Sprintf("%s: %s", detail.ErrorCode, strings.TrimSuffix(aws.ToString(detail.ErrorMessage), "."))
		if len(detail.ResourceIds) > 0 {
			reason += " (" + text.Some(detail.ResourceIds, 10) + ")"
		}
		all = append(all, reason)
	}
	if len(all) == 0 {
		return "EKS gave no reason"
	}
	return strings.Join(all, "; ")
}
