package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/spec"
)

// HeartbeatTimeout is how long a dead worker's step lies before another takes it up.
const HeartbeatTimeout = 10 * time.Second

// policy is how one kind of call is retried after a transient error.
type policy struct {
	first, longest time.Duration
	backoff        float64
	// attempts is zero where only the call's bound ends the retries.
	attempts int32
	// firstContact fails at once on missing credentials or access.
	firstContact bool
	// writes are waited for on cancel, so that the run knows what it left running.
	writes bool
	// stalls gives up early on long work that has stopped moving.
	stalls bool
}

// The retry policies, one for each kind of call. Which errors are transient is
// decided in activities/classify.go.
var (
	// A person is watching, and a mistake is likelier than an outage.
	firstContact = policy{first: 250 * time.Millisecond, backoff: 2, longest: 3 * time.Second, firstContact: true}
	// Reads come in dozens, so they yield the most to a throttled account.
	awsRead = policy{first: time.Second, backoff: 2, longest: 30 * time.Second}
	// Every attempt reads first, so a repeat is safe.
	awsWrite = policy{first: 500 * time.Millisecond, backoff: 2, longest: 20 * time.Second, writes: true}
	// Hours of polling gather many errors, which must not slow it down for good.
	awsWait = policy{first: 500 * time.Millisecond, backoff: 1.5, longest: 3 * time.Second}
	// An API server is away for seconds while it is replaced.
	kubernetesRead = policy{first: 500 * time.Millisecond, backoff: 1.5, longest: 10 * time.Second}
	// Every write is an apply, or is guarded by a resource version.
	kubernetesWrite = policy{first: 500 * time.Millisecond, backoff: 2, longest: 15 * time.Second, writes: true}
	// A drain may take hours, but one that stands still needs a person.
	drainWrite = policy{first: 500 * time.Millisecond, backoff: 2, longest: 10 * time.Second, writes: true, stalls: true}
	// Karpenter may take hours, but a pool that stands still needs a person.
	driftWait = policy{first: 500 * time.Millisecond, backoff: 1.5, longest: 10 * time.Second, stalls: true}
	// Cordoned nodes are worth a minute of a cancel's time, and no more.
	undo = policy{first: 500 * time.Millisecond, backoff: 2, longest: 10 * time.Second, attempts: 10}
	// Each attempt downloads and renders the chart again, so they are the furthest apart of writes.
	helmWrite = policy{first: 2 * time.Second, backoff: 1.5, longest: 30 * time.Second, writes: true}
	// The run is ending anyway, and can do without the answer.
	lastLook = policy{first: 500 * time.Millisecond, backoff: 2, longest: 2 * time.Second, attempts: 3}
)

// options leaves ScheduleToClose unset, as it would run on while no worker is
// up. The activity enforces the bound itself, after one more look.
func (p policy) options(bound spec.Bound, summary string) workflow.ActivityOptions {
	return workflow.ActivityOptions{
		Summary:             summaryOf(summary),
		StartToCloseTimeout: time.Duration(bound.Limit) + activities.Grace + time.Minute,
		HeartbeatTimeout:    HeartbeatTimeout,
		WaitForCancellation: p.writes,
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval:        p.first,
			BackoffCoefficient:     p.backoff,
			MaximumInterval:        p.longest,
			MaximumAttempts:        p.attempts,
			NonRetryableErrorTypes: []string{"PanicError"},
		},
	}
}
