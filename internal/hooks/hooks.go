// Package hooks runs the user's own steps in a hop. Each hook's progress is recorded in the cluster, so that it runs
// once in each hop, whichever run or worker gets to it.
package hooks

import (
	"context"
	"errors"
	"time"

	"github.com/eksflow/eksflow/internal/hoprecord"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Request is one hook in one hop.
type Request struct {
	Hook api.Hook    `json:"hook"`
	Hop  api.Version `json:"hop"`
}

// RecordHop records the hooks that a hop has planned, so that a later run finishes them, and whether the control plane
// has reached the hop. If the hop was rolled back, its hooks start afresh.
func RecordHop(ctx context.Context, attempt *step.Attempt, hop api.Version, planned []string) error {
	cluster, err := attempt.Describe(ctx)
	if err != nil {
		return err
	}
	reached := api.MinorOf(*cluster.Version) >= hop
	return hoprecord.Update(ctx, attempt, hop, func(record *plan.HopRecord) {
		if record.ID == "" || record.Reached && !reached {
			record.ID = *attempt.RequestToken()
			clear(record.Hooks)
		}
		record.Reached = reached
		for _, name := range planned {
			if _, known := record.Hooks[name]; !known {
				record.Hooks[name] = plan.HookRecord{}
			}
		}
	})
}

// try is one try at a hook. It lasts through retries and reruns, until the hook succeeds or fails.
type try struct {
	Request
	attempt *step.Attempt
	record  plan.HookRecord
	// key identifies the try.
	key string
}

// verdict returns the hook's own failure, after which a resume starts a new try.
func verdict(format string, args ...any) error { return problem.New(problem.Failed, format, args...) }

// run calls do unless the hook has already ended, and records how it ends.
func run(ctx context.Context, attempt *step.Attempt, request Request, do func(*try) error) error {
	records, err := hoprecord.Read(ctx, attempt)
	if err != nil {
		return err
	}
	hop := records[request.Hop]
	t := &try{Request: request, attempt: attempt, record: hop.Hooks[request.Hook.Name]}
	switch {
	case !t.record.DoneAt.IsZero():
		return nil
	case t.record.FailedIn == attempt.ID:
		return t.failure()
	case t.record.FailedIn != "":
		t.record = plan.HookRecord{Retries: t.record.Retries + 1}
	}
	t.key = plan.Digest(attempt.Pinned.ARN, hop.ID, request.Hop.String(), request.Hook.Name,
		string(plan.MustEncode(t.record.Retries)))

	err = do(t)
	failed, isFailure := errors.AsType[*problem.Error](err)
	isFailure = isFailure && failed.Kind == problem.Failed
	switch {
	case isFailure:
		t.record.FailedIn = attempt.ID
		t.record.Failure = text.Truncate(attempt.Secrets.Redact(failed.Message), 600)
	case err != nil:
		return err
	default:
		t.record.DoneAt = time.Now().UTC().Truncate(time.Second)
	}
	if err := t.save(ctx); err != nil || !isFailure {
		return err
	}
	return t.failure()
}

func (t *try) save(ctx context.Context) error {
	return hoprecord.Update(ctx, t.attempt, t.Hop, func(hop *plan.HopRecord) { hop.Hooks[t.Hook.Name] = t.record })
}

func (t *try) failure() error {
	next := "Fix that and run again, which repeats the hook"
	if t.attempt.Resumable {
		next = "Fix that and resume, which repeats the hook, or go on without it with resume --skip"
	}
	return problem.New(problem.Failed, "hook %s for %s: %s. %s", t.Hook.Name, t.Hop, t.record.Failure, next)
}
