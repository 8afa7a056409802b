// Package activities holds the units of work that the workflows order, one file for each resource. Any activity may
// run twice, or overlap its own timed-out attempt, so each reads before it writes.
//
// To add an activity, add an exported method to Activities that takes a Call and uses run or runOnCluster. The worker
// registers every exported method.
package activities

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"k8s.io/utils/lru"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/limits"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/guard/fence"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/internal/useragent"
	"github.com/eksflow/eksflow/workflows/api"
)

// GracePeriod is how long after its timeout an attempt may spend on its last poll.
const GracePeriod = 5 * time.Minute

// Activities holds a worker's dependencies. Each exported method is an activity.
type Activities struct {
	aws    *aws.Pool
	limits limits.Limits
	// allowedChildren caches the run IDs of child workflows that are allowed because their parent is.
	allowedChildren *lru.Cache
}

// New returns the activities of a worker that reaches AWS through pool, and refuses work outside allowed.
func New(pool *aws.Pool, allowed limits.Limits) *Activities {
	return &Activities{aws: pool, limits: allowed, allowedChildren: lru.New(2000)}
}

// Call is the first argument of every activity.
type Call struct {
	Cluster api.ClusterRef `json:"cluster"`
	// Identity, once known, keeps the run from touching a new cluster of the same name.
	Identity api.ClusterIdentity `json:"identity,omitzero"`
	// Step is the title under which the activity reports.
	Step string `json:"step"`
	// Action is the ID of the plan's action that the step carries out, if any.
	Action string `json:"action,omitempty"`
	// Deletes is what that action may delete. The transports withhold any other delete.
	Deletes guard.Approval `json:"deletes,omitzero"`
	// Locked is set once the run holds the cluster's lock. The transports withhold every write before that.
	Locked bool `json:"locked,omitempty"`
	// Timeout runs from when the activity was first scheduled, across all attempts.
	Timeout spec.Timeout `json:"bound"`
	// StallTimeout, if set, also limits how long the activity waits without progress.
	StallTimeout spec.Timeout `json:"stall,omitzero"`
	// Resumable is set if a failure leaves the run waiting for an operator.
	Resumable bool `json:"resumable,omitempty"`
	// DryRun is set in a run that changes nothing.
	DryRun bool `json:"dryRun,omitempty"`
	// FirstContact makes missing credentials or access a permanent error. Later in a run, they are more likely
	// to come back than to have been wrong all along.
	FirstContact bool `json:"firstContact,omitempty"`
	// StripAfter is consent to remove finalizers that have blocked a delete for this long.
	StripAfter api.Duration `json:"stripAfter,omitempty"`
	// WindowCloses, if set, is when the maintenance window closes.
	WindowCloses time.Time `json:"notAfter,omitzero"`
	// Roles has the ARNs of the file's roles, for ${role:NAME}.
	Roles map[string]string `json:"roles,omitempty"`
}

// Done is the result of an activity that returns nothing.
type Done struct{}

const (
	// transientFailure is the Temporal failure type of an error that the retry policy retries.
	transientFailure  = "Transient"
	maxFailureMessage = 20_000
)

// run is the wrapper of every activity. It heartbeats, opens the AWS session, and puts writes behind the fence and the
// delete guard. It calls do again for as long as do returns a problem.NotYet, and turns any other error into a
// Temporal failure.
func run[T any](
	ctx context.Context, a *Activities, call Call, do func(context.Context, *step.Attempt) (T, error),
) (T, error) {
	progress := newProgressReporter(ctx, protocol.Progress{Step: call.Step, Action: call.Action})
	attempt := newAttempt(ctx, call, progress)
	defer attempt.Close()
	guarded := fence.NewContext(guard.WithApproval(useragent.WithStep(ctx, call.Step), call.Deletes),
		a.writeCheck(call, attempt, progress))
	workCtx, cancel := context.WithTimeout(guarded, max(time.Until(attempt.Deadline()), 0)+GracePeriod)
	defer cancel()
	go progress.heartbeat(workCtx)

	var result T
	err := attempt.Run(ctx, func(polling bool) (err error) {
		attempt.AWS, err = a.openSession(workCtx, call)
		if err != nil {
			return err
		}
		doCtx := workCtx
		if polling {
			doCtx = aws.Polling(workCtx)
		}
		result, err = do(doCtx, attempt)
		return cmp.Or(guard.Withheld(workCtx), err)
	})
	if err == nil || ctx.Err() != nil || errors.Is(err, step.ErrWorkerStopping) {
		return result, err
	}
	// The failure is never wrapped, because only the outermost error decides whether Temporal retries.
	message := text.Truncate(attempt.Secrets.Redact(err.Error()), maxFailureMessage)
	if permanent, ok := errors.AsType[*problem.Error](err); ok {
		return result, temporal.NewNonRetryableApplicationError(message, string(permanent.Kind), nil)
	}
	progress.reportRetry(ctx, message)
	return result, temporal.NewApplicationError(message, transientFailure)
}

// runNoResult is run for an activity with no result.
func runNoResult(
	ctx context.Context, a *Activities, call Call, do func(context.Context, *step.Attempt) error,
) (Done, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (Done, error) {
		return Done{}, do(ctx, attempt)
	})
}

// runOnCluster is runNoResult, but first checks that the cluster has not been recreated since the run began.
func runOnCluster(
	ctx context.Context, a *Activities, call Call, do func(context.Context, *step.Attempt) error,
) (Done, error) {
	checked := false
	return runNoResult(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		if !checked {
			if _, err := attempt.Describe(ctx); aws.IgnoreNotFound(err) != nil {
				return err
			}
			checked = true
		}
		return do(ctx, attempt)
	})
}

// runOnKube is runOnCluster with a Kubernetes client.
func runOnKube(
	ctx context.Context, a *Activities, call Call, do func(context.Context, *step.Attempt, *kube.Client) error,
) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		client, err := attempt.Kube(ctx)
		if err != nil {
			return err
		}
		return do(ctx, attempt, client)
	})
}

func newAttempt(ctx context.Context, call Call, progress *progressReporter) *step.Attempt {
	info := activity.GetInfo(ctx)
	attempt := &step.Attempt{
		Cluster:        observe.Cluster{Name: call.Cluster.Name, Pinned: call.Identity},
		Ref:            call.Cluster,
		Roles:          call.Roles,
		ID:             info.WorkflowExecution.RunID + "/" + info.ActivityID,
		IsRetry:        info.Attempt > 1,
		ScheduledAt:    info.ScheduledTime,
		StartedAt:      info.StartedTime,
		Timeout:        call.Timeout,
		StallTimeout:   call.StallTimeout,
		WindowCloses:   call.WindowCloses,
		StripAfter:     time.Duration(call.StripAfter),
		DryRun:         call.DryRun,
		Locked:         call.Locked,
		Resumable:      call.Resumable,
		FirstContact:   call.FirstContact,
		Progress:       progress,
		LastConfirmed:  progress.lastConfirmed,
		Log:            activity.GetLogger(ctx),
		WorkerStopping: activity.GetWorkerStopChannel(ctx),
	}
	attempt.Secrets = secrets.NewResolver(func(ctx context.Context, ref secrets.Reference) (string, error) {
		return attempt.AWS.Secret(ctx, ref)
	})
	return attempt
}
