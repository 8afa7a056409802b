package run

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/workflows/api"
)

// MaxParallel bounds the load that one run puts on a cluster and a worker.
const MaxParallel = 8

// Routine is a piece of workflow code that can fail.
type Routine func(workflow.Context) error

// InOrder runs routines one after another, and stops at the first failure.
func InOrder(ctx workflow.Context, routines ...Routine) error {
	for _, next := range routines {
		if err := next(ctx); err != nil {
			return err
		}
	}
	return nil
}

// When returns do if it is needed, and otherwise a routine that does nothing.
func When(needed bool, do Routine) Routine {
	if needed {
		return do
	}
	return func(workflow.Context) error { return nil }
}

// InParallel starts the items in order, at most limit at once. After a failure it starts no more, and waits for the
// running ones.
func InParallel[T any](ctx workflow.Context, limit int, items []T, do func(workflow.Context, T) error) error {
	var failure error
	next := 0
	workers := workflow.NewWaitGroup(ctx)
	for range min(max(limit, 1), len(items)) {
		workers.Go(ctx, func(ctx workflow.Context) {
			for next < len(items) && failure == nil {
				next++
				// A pause must not hide the failure of a parallel item.
				if err := do(ctx, items[next-1]); failure == nil || err != nil && IsInterruption(failure) {
					failure = err
				}
			}
		})
	}
	workers.Wait(ctx)
	return failure
}

// ByDependency runs actions in parallel, each once those in its After list have finished.
func ByDependency(ctx workflow.Context, actions []api.Action, do func(workflow.Context, api.Action) error) error {
	waiting := slices.Clone(actions)
	unfinished := map[string]bool{}
	for _, action := range actions {
		unfinished[action.ID] = true
	}
	isReady := func(action api.Action) bool {
		return !slices.ContainsFunc(action.After, func(id string) bool { return unfinished[id] })
	}
	var failure error
	finished := workflow.NewChannel(ctx)
	for running := 0; ; {
		i := slices.IndexFunc(waiting, isReady)
		if i < 0 || failure != nil || running == MaxParallel {
			if running == 0 {
				return failure
			}
			finished.Receive(ctx, nil)
			running--
			continue
		}
		action := waiting[i]
		waiting = slices.Delete(waiting, i, i+1)
		running++
		workflow.Go(ctx, func(ctx workflow.Context) {
			if err := do(ctx, action); failure == nil {
				failure = err
			}
			unfinished[action.ID] = false
			finished.Send(ctx, nil)
		})
	}
}
