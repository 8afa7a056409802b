package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

const (
	// maxWarning is how long before the deadline the warning goes out, unless that is over a quarter of the time left.
	maxWarning = time.Hour
	// maxGrace is how long a late warning still gives, as when no worker was running at the deadline.
	maxGrace = 5 * time.Minute
	// A teardown that did not succeed is tried again after firstRetry, and then at doubling intervals.
	firstRetry, maxRetry = 15 * time.Minute, 8 * time.Hour
	// expiryLockTimeout is how long a teardown queues behind another run before the timer reports that.
	expiryLockTimeout = api.Duration(15 * time.Minute)
	// These end a child that no worker can finish, such as one that an earlier release began.
	expiryCheckTimeout, expiryTeardownTimeout = 5 * time.Minute, 4 * time.Hour
)

// ExpireCluster is a preview's timer: it warns, and then tears the preview down. It stays open across releases, so it
// has no history format and no activity, and what one release began must replay on the next. Its children are ordinary
// runs, which hold every guard.
func ExpireCluster(ctx workflow.Context, in api.ExpireInput) (api.Expiry, error) {
	t := &ttlTimer{in: in, Expiry: in.Expiry()}
	if in.Preview == "" || in.At.IsZero() {
		return t.Expiry, temporal.NewNonRetryableApplicationError("a timer needs preview and at; "+
			"give an apply a ttl, and it starts one", string(problem.BadInput), nil)
	}
	t.moveTo(ctx, in.At)
	t.warning = max(t.warning, min(time.Duration(in.TTL)/4, maxWarning)) // A worker may take the timer up late.
	err := t.registerHandlers(ctx)
	for err == nil && t.IsActive() {
		switch {
		case t.State == api.ExpiryOverdue:
			err = t.waitThen(ctx, t.RetryAt, "Wait to try the teardown again", t.tearDown)
		case t.warned:
			err = t.waitThen(ctx, t.At, "Wait for the ttl to run out", t.tearDown)
		default:
			err = t.waitThen(ctx, t.At.Add(-t.warning), "Wait to warn that the ttl runs out", t.warn)
		}
	}
	return t.Expiry, err
}

// ttlTimer is one run of ExpireCluster.
type ttlTimer struct {
	api.Expiry
	in api.ExpireInput
	// warning is how long before At the warning is due.
	warning time.Duration
	warned  bool
	// retryInterval is zero until a teardown has not succeeded.
	retryInterval time.Duration
	// updates counts the updates, each of which ends a wait.
	updates          int
	lastNotification string
}

// moveTo sets a new deadline, which gets its own warning.
func (t *ttlTimer) moveTo(ctx workflow.Context, at time.Time) {
	t.At = at.UTC()
	t.warning = min(max(at.Sub(workflow.Now(ctx))/4, 0), maxWarning)
	t.warned = false
	t.retryInterval = 0
	t.Cause = ""
	t.setState(ctx, api.ExpiryWaiting)
}

// setState records the state in the memo, where commands and plans can read it with no worker.
func (t *ttlTimer) setState(ctx workflow.Context, state api.ExpiryState) {
	t.State = state
	t.RetryAt = time.Time{}
	if state == api.ExpiryOverdue {
		t.RetryAt = workflow.Now(ctx).Add(t.retryInterval).UTC()
	}
	//workflowcheck:ignore
	if err := workflow.UpsertMemo(ctx, map[string]any{protocol.MemoExpiry: t.Expiry}); err != nil {
		workflow.GetLogger(ctx).Error("Could not record the timer's memo", "Error", err)
	}
}

// waitThen calls act at a time, unless an update comes first.
func (t *ttlTimer) waitThen(ctx workflow.Context, due time.Time, summary string, act func(workflow.Context)) error {
	seen := t.updates
	if left := due.Sub(workflow.Now(ctx)); left > 0 {
		if _, err := run.Await(ctx, left, summary, func() bool { return t.updates != seen }); err != nil {
			return err
		}
	}
	if t.updates != seen {
		return nil
	}
	act(ctx)
	return ctx.Err()
}

// warn makes a dry run of the teardown, and says what it found. It says nothing if the preview is gone.
func (t *ttlTimer) warn(ctx workflow.Context) {
	seen := t.updates
	result := t.runTeardown(ctx, "check", api.RunOptions{DryRun: true}, expiryCheckTimeout)
	if t.updates != seen || ctx.Err() != nil {
		return
	}
	t.warned = true
	if isFinal(result.Outcome) {
		return
	}
	if earliest := workflow.Now(ctx).Add(min(t.warning/2, maxGrace)); earliest.After(t.At) {
		t.At = earliest.UTC()
		t.setState(ctx, api.ExpiryWaiting)
	}
	t.notifyExpiring(ctx, result)
}

func (t *ttlTimer) tearDown(ctx workflow.Context) {
	t.setState(ctx, api.ExpiryTearingDown)
	options := api.RunOptions{AutoApprove: true, LockTimeout: expiryLockTimeout}
	result := t.runTeardown(ctx, "teardown", options, expiryTeardownTimeout)
	switch {
	case ctx.Err() != nil:
	case isFinal(result.Outcome):
		t.Cause = ""
		t.setState(ctx, api.ExpiryEnded)
		t.notifyEnded(ctx, result)
	default:
		t.retryInterval = min(max(2*t.retryInterval, firstRetry), maxRetry)
		t.Cause = shortCause(result)
		t.setState(ctx, api.ExpiryOverdue)
		t.notifyOverdue(ctx, result)
	}
}

// isFinal reports whether a teardown that ended so has left nothing for another to do.
func isFinal(outcome api.Outcome) bool {
	return outcome == api.OutcomeDone || outcome == api.OutcomeUnchanged || outcome == api.OutcomeNeedsAttention
}

// runTeardown runs a teardown that is limited to the preview, and returns its result however it ended. It gives no
// consent to lose data.
func (t *ttlTimer) runTeardown(
	ctx workflow.Context, suffix string, options api.RunOptions, timeout time.Duration,
) (result api.Result) {
	in := api.TeardownInput{Cluster: t.in.Cluster, Confirm: t.in.Cluster.Name, RunOptions: options}
	in.Preview = t.in.Preview
	in.Timeouts = t.in.Timeouts
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: t.WorkflowID + "/" + suffix, WorkflowExecutionTimeout: timeout, WaitForCancellation: true,
		ParentClosePolicy: enums.PARENT_CLOSE_POLICY_REQUEST_CANCEL, StaticSummary: "The ttl's " + suffix,
	})
	err := workflow.ExecuteChildWorkflow(ctx, api.TeardownClusterType, in).Get(ctx, &result)
	if carried, found := api.ResultFromError(err); found {
		return carried
	}
	if err != nil {
		return api.Result{
			Outcome: api.OutcomeFailed, Message: "Temporal ended the run: " + cmp.Or(errors.Unwrap(err), err).Error(),
		}
	}
	return result
}

func (t *ttlTimer) registerHandlers(ctx workflow.Context) error {
	status := func() (api.Expiry, error) { return t.Expiry, nil }
	return errors.Join(
		workflow.SetQueryHandlerWithOptions(ctx, api.StatusQuery, status,
			workflow.QueryHandlerOptions{Description: "When the cluster is torn down"}),
		workflow.SetUpdateHandlerWithOptions(ctx, api.ExtendUpdate, t.extend, workflow.UpdateHandlerOptions{
			Description: `Move the deadline. Input: {"add": "4h"} or {"set": "1h"}`, Validator: t.checkExtension,
		}),
		workflow.SetUpdateHandlerWithOptions(ctx, api.RemoveUpdate, t.remove, workflow.UpdateHandlerOptions{
			Description: "Keep the cluster, with no ttl", Validator: t.checkChangeable,
		}))
}

func (t *ttlTimer) checkChangeable(workflow.Context) error {
	switch t.State {
	case api.ExpiryWaiting, api.ExpiryOverdue:
		return nil
	case api.ExpiryTearingDown:
		return fmt.Errorf("the teardown has begun. Stop it, and then repeat this: eksflow cancel --workflow-id %s",
			t.WorkflowID+"/teardown")
	default:
		return errors.New("the ttl has ended")
	}
}

func (t *ttlTimer) checkExtension(ctx workflow.Context, in validate.Input[api.Extension]) error {
	switch extension := in.Value; {
	case len(in.Malformed) > 0:
		return in.Malformed.Err()
	case (extension.Add == 0) == (extension.Set == 0):
		return errors.New(`give one of add and set, as in {"add": "4h"}`)
	case t.deadlineAfter(ctx, extension).Sub(workflow.Now(ctx)) > api.MaxDuration:
		return errors.New("a ttl can end at most 30 days from now; give less, or remove the ttl")
	}
	return t.checkChangeable(ctx)
}

func (t *ttlTimer) deadlineAfter(ctx workflow.Context, extension api.Extension) time.Time {
	from := workflow.Now(ctx)
	if extension.Set == 0 && t.At.After(from) {
		from = t.At
	}
	return from.Add(time.Duration(extension.Add + extension.Set))
}

// extend repeats the check of the state, which may have changed since the update was accepted.
func (t *ttlTimer) extend(ctx workflow.Context, in validate.Input[api.Extension]) (api.Expiry, error) {
	err := t.checkChangeable(ctx)
	if err == nil {
		t.updates++
		t.moveTo(ctx, t.deadlineAfter(ctx, in.Value))
	}
	return t.Expiry, err
}

func (t *ttlTimer) remove(ctx workflow.Context) (api.Expiry, error) {
	err := t.checkChangeable(ctx)
	if err == nil {
		t.updates++
		t.setState(ctx, api.ExpiryRemoved)
	}
	return t.Expiry, err
}
