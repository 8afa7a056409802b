package run

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/config/spec"
)

// heartbeatTimeout is how long after a worker's death its activities are retried on another.
const heartbeatTimeout = 10 * time.Second

// RetryPolicy is how one kind of call is retried after a transient error.
type RetryPolicy struct {
	initialInterval, maxInterval time.Duration
	backoff                      float64
	// maxAttempts is zero if only the call's timeout ends the retries.
	maxAttempts int32
	// firstContact fails at once on missing credentials or access.
	firstContact bool
	// waitOnCancel makes a cancel wait for the activity, so that the run knows what it left running.
	waitOnCancel bool
	// detectsStall fails long work early if it stops making progress.
	detectsStall bool
}

// The retry policies, one for each kind of call. internal/aws and internal/kube decide which errors are transient.
var (
	// firstContact retries fast: an operator is watching, and a mistake is likelier than an outage.
	firstContact = RetryPolicy{
		initialInterval: 250 * time.Millisecond, backoff: 2, maxInterval: 3 * time.Second, firstContact: true,
	}
	// AWSRead backs off the most, since reads come in dozens and the account may be throttled.
	AWSRead = RetryPolicy{initialInterval: time.Second, backoff: 2, maxInterval: 30 * time.Second}
	// AWSWrite is safe to retry, since every attempt reads first.
	AWSWrite = RetryPolicy{
		initialInterval: 500 * time.Millisecond, backoff: 2, maxInterval: 20 * time.Second, waitOnCancel: true,
	}
	// AWSWait keeps its interval short, so that errors over hours of polling do not slow it down for good.
	AWSWait = RetryPolicy{initialInterval: 500 * time.Millisecond, backoff: 1.5, maxInterval: 3 * time.Second}
	// KubernetesRead covers the seconds for which an API server is down while it is replaced.
	KubernetesRead = RetryPolicy{initialInterval: 500 * time.Millisecond, backoff: 1.5, maxInterval: 10 * time.Second}
	// KubernetesWrite is safe to retry, since every write is an apply or has a resource version.
	KubernetesWrite = RetryPolicy{
		initialInterval: 500 * time.Millisecond, backoff: 2, maxInterval: 15 * time.Second, waitOnCancel: true,
	}
	// DrainWrite may take hours, but fails if the drain stalls.
	DrainWrite = RetryPolicy{
		initialInterval: 500 * time.Millisecond, backoff: 2, maxInterval: 10 * time.Second, waitOnCancel: true,
		detectsStall: true,
	}
	// DriftWait may take hours, but fails if a NodePool stalls.
	DriftWait = RetryPolicy{
		initialInterval: 500 * time.Millisecond, backoff: 1.5, maxInterval: 10 * time.Second, detectsStall: true,
	}
	// undo tries for about a minute to uncordon nodes, so that a cancel is not held up for longer.
	undo = RetryPolicy{
		initialInterval: 500 * time.Millisecond, backoff: 2, maxInterval: 10 * time.Second, maxAttempts: 10,
	}
	// HelmWrite backs off the most of all writes, since each attempt downloads and renders the chart again.
	HelmWrite = RetryPolicy{
		initialInterval: 2 * time.Second, backoff: 1.5, maxInterval: 30 * time.Second, waitOnCancel: true,
	}
	// HookCall is gentle, since it calls somebody else's service.
	HookCall = RetryPolicy{initialInterval: time.Second, backoff: 2, maxInterval: time.Minute}
	// FinalRead gives up quickly, since the run is ending and can do without the answer.
	FinalRead = RetryPolicy{
		initialInterval: 500 * time.Millisecond, backoff: 2, maxInterval: 2 * time.Second, maxAttempts: 3,
	}
)

// options returns the activity's options. ScheduleToClose is unset, as it would run on while no worker is up. The
// activity enforces the timeout itself, after one more try.
func (p RetryPolicy) options(timeout spec.Timeout, summary string) workflow.ActivityOptions {
	return workflow.ActivityOptions{
		Summary:             shortSummary(summary),
		StartToCloseTimeout: time.Duration(timeout.Limit) + activities.GracePeriod + time.Minute,
		HeartbeatTimeout:    heartbeatTimeout,
		WaitForCancellation: p.waitOnCancel,
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval:        p.initialInterval,
			BackoffCoefficient:     p.backoff,
			MaximumInterval:        p.maxInterval,
			MaximumAttempts:        p.maxAttempts,
			NonRetryableErrorTypes: []string{"PanicError"},
		},
	}
}
