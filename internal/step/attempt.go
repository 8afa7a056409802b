// Package step holds the state of one attempt at one activity: its cluster, its timeouts, and the loops in which it
// polls. It does not depend on Temporal, so the code that takes an Attempt can be tested without it.
package step

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/secrets"
	"github.com/eksflow/eksflow/workflows/api"
)

// Reporter receives an attempt's progress.
type Reporter interface {
	// WaitingFor records what the attempt is waiting for.
	WaitingFor(ctx context.Context, what string)
	// RecordPoll advances the stall clock by a poll that ended in err, and returns the time since the last progress.
	RecordPoll(elapsed time.Duration, err error) time.Duration
}

// Logger records problems that do not fail an attempt.
type Logger interface {
	Warn(message string, keyValues ...any)
}

// Attempt is one attempt at one activity.
type Attempt struct {
	observe.Cluster
	// Ref is the cluster as the request names it.
	Ref api.ClusterRef
	// Roles has the ARNs of the file's roles, by their names in it.
	Roles map[string]string
	// ID is the same for every attempt at one activity, and differs between activities.
	ID string
	// IsRetry is set on every attempt but the first.
	IsRetry bool

	// ScheduledAt is when the activity was first scheduled. StartedAt is when this attempt started.
	ScheduledAt, StartedAt time.Time
	// Timeout runs from ScheduledAt, across all attempts.
	Timeout spec.Timeout
	// StallTimeout, if set, limits how long Wait continues without progress.
	StallTimeout spec.Timeout
	// WindowCloses, if set, is when the maintenance window closes.
	WindowCloses time.Time
	// StripAfter is consent to remove finalizers that have blocked a delete for this long.
	StripAfter time.Duration

	// DryRun is set in a run that changes nothing.
	DryRun bool
	// Locked is set once the run holds the cluster's lock, and so may have changed it.
	Locked bool
	// Resumable is set if a failure leaves the run waiting for an operator.
	Resumable bool
	// FirstContact makes missing credentials or access a permanent error.
	FirstContact bool

	Secrets  *secrets.Resolver
	Progress Reporter
	Log      Logger
	// LastConfirmed, if set, returns when Temporal last confirmed the attempt for a write.
	LastConfirmed func() time.Time
	// WorkerStopping is closed when the worker begins to shut down.
	WorkerStopping <-chan struct{}
}

// Deadline returns the time at which the timeout expires.
func (a *Attempt) Deadline() time.Time { return a.ScheduledAt.Add(time.Duration(a.Timeout.Limit)) }

// IsExpired reports whether the deadline has passed.
func (a *Attempt) IsExpired() bool { return time.Now().After(a.Deadline()) }

// Elapsed returns the time since the activity was first scheduled.
func (a *Attempt) Elapsed() time.Duration { return time.Since(a.ScheduledAt) }

// CheckWindow returns an error if the maintenance window has closed. Call it just before a disruptive write: the step
// started inside the window, but a busy cluster or a dead worker may have delayed it.
func (a *Attempt) CheckWindow() error {
	if !a.WindowCloses.IsZero() && !time.Now().Before(a.WindowCloses) {
		return problem.New(problem.OutsideWindow, "the maintenance window closed before this step could start")
	}
	return nil
}

// RequestToken returns an idempotency token that is the same for every attempt at this activity, and for no other. The
// labels tell several requests of one activity apart. EKS requires 33 to 126 characters.
func (a *Attempt) RequestToken(labels ...string) *string {
	sum := sha256.Sum256([]byte(a.ID + strings.Join(labels, "/")))
	return new("eksflow-" + hex.EncodeToString(sum[:20]))
}

// RetryHint returns what the operator does after fixing the cause of a failure.
func (a *Attempt) RetryHint() string {
	if a.Resumable {
		return "resume"
	}
	return "run again"
}

// Principal returns the IAM ARN that needs any missing permission: for a role, the role and not its session.
func (a *Attempt) Principal() string {
	switch {
	case a.Ref.AssumeRole != nil:
		return a.Ref.AssumeRole.RoleARN
	case a.AWS == nil:
		return "the worker's identity"
	}
	return aws.IAMPrincipal(a.AWS.Principal)
}

// ItemWork returns what manifests, patches and releases need from the attempt. With noKubeAccess, it has no Kubernetes
// client.
func (a *Attempt) ItemWork(ctx context.Context, noKubeAccess bool) (work deploy.Deployer, err error) {
	work = deploy.Deployer{AWS: a.AWS, Secrets: a.Secrets, Deadline: a.Deadline(), StripFinalizersAfter: a.StripAfter}
	work.Variables = a.Variables(ctx)
	work.Poll = func(check func() error) error { return a.Wait(ctx, check) }
	if !noKubeAccess {
		work.Kube, err = a.Kube(ctx)
	}
	return work, err
}

// classify returns a *problem.Error for a permanent error, a *problem.NotYet for one to wait out, and any other error
// for one to retry.
func (a *Attempt) classify(err error) error {
	if permanent, ok := errors.AsType[*problem.Error](err); ok {
		return permanent
	}
	if notYet, ok := errors.AsType[*problem.NotYet](err); ok {
		return notYet
	}
	if aws.IsAWSError(err) {
		return aws.Classify(err, aws.Caller{
			Principal: a.Principal(), RetryHint: a.RetryHint(), Elapsed: a.Elapsed(), FirstContact: a.FirstContact,
		})
	}
	return kube.Classify(err, kube.Caller{
		Cluster: a.Name, Region: a.Ref.Region, Principal: a.Principal(), FirstContact: a.FirstContact,
	})
}
