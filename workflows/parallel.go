package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
)

// maxParallel bounds the load that one run puts on a cluster and a worker.
const maxParallel = 8

// routine is a piece of workflow code that can fail.
type routine func(workflow.Context) error

// inOrder runs routines one after another, and stops at the first failure.
func inOrder(ctx workflow.Context, routines ...routine) error {
	for _, next := range routines {
		if err := next(ctx); err != nil {
			return err
		}
	}
	return nil
}

func when(needed bool, do routine) routine {
	if needed {
		return do
	}
	return func(workflow.Context) error { return nil }
}

// inParallel starts the items in order, at most limit at once. After a failure it starts no more, and waits for the
// running ones.
func inParallel[T any](ctx workflow.Context, limit int, items []T, do func(workflow.Context, T) error) error {
	var failure error
	next := 0
	workers := workflow.NewWaitGroup(ctx)
	for range min(max(limit, 1), len(items)) {
		workers.Go(ctx, func(ctx workflow.Context) {
			for next < len(items) && failure == nil {
				next++
				// A pause must not hide the failure of a parallel item.
				if err := do(ctx, items[next-1]); failure == nil || err != nil && isInterruption(failure) {
					failure = err
				}
			}
		})
	}
	workers.Wait(ctx)
	return failure
}

// byDependency runs actions in parallel, each once those in its After list have finished.
func byDependency(ctx workflow.Context, actions []plan.Action, do func(workflow.Context, plan.Action) error) error {
	waiting, unfinished := slices.Clone(actions), map[string]bool{}
	for _, action := range actions {
		unfinished[action.ID] = true
	}
	free := func(action plan.Action) bool {
		return !slices.ContainsFunc(action.After, func(id string) bool { return unfinished[id] })
	}
	var failure error
	finished := workflow.NewChannel(ctx)
	for running := 0; ; {
		i := slices.IndexFunc(waiting, free)
		if i < 0 || failure != nil || running == maxParallel {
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
