package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// maxParallel bounds the load that one run puts on a cluster and a worker.
const maxParallel = 8

// stage is one line of a runbook.
type stage func(workflow.Context) error

// inOrder stops at the first failure.
func inOrder(ctx workflow.Context, stages ...stage) error {
	for _, next := range stages {
		if err := next(ctx); err != nil {
			return err
		}
	}
	return nil
}

func when(needed bool, do stage) stage {
	if needed {
		return do
	}
	return func(workflow.Context) error { return nil }
}

// each does tasks one at a time, each as a step.
func each[T any](r *run, tasks []plan.Task[T], do func(workflow.Context, step, T) error) stage {
	return asSteps(r, 1, tasks, do)
}

// together does tasks side by side.
func together[T any](r *run, tasks []plan.Task[T], do func(workflow.Context, step, T) error) stage {
	return asSteps(r, maxParallel, tasks, do)
}

// writes is each, for tasks that are one activity.
func writes[T any](r *run, tasks []plan.Task[T], p policy, bound spec.Bound, activity any) stage {
	return each(r, tasks, func(ctx workflow.Context, s step, want T) error { return s.write(ctx, p, bound, activity, nil, want) })
}

func asSteps[T any](r *run, limit int, tasks []plan.Task[T], do func(workflow.Context, step, T) error) stage {
	return func(ctx workflow.Context) error {
		return inParallel(ctx, limit, tasks, func(ctx workflow.Context, task plan.Task[T]) error {
			return r.step(ctx, task.Title, func(s step) error { return do(ctx, s, task.Want) })
		})
	}
}

// inParallel does the items in order, at most limit at once. After a failure it
// starts no more, and lets those that have started finish.
func inParallel[T any](ctx workflow.Context, limit int, items []T, do func(workflow.Context, T) error) error {
	var failure error
	next := 0
	workers := workflow.NewWaitGroup(ctx)
	for range min(max(limit, 1), len(items)) {
		workers.Go(ctx, func(ctx workflow.Context) {
			for next < len(items) && failure == nil {
				next++
				// A pause must not hide a failure beside it.
				if err := do(ctx, items[next-1]); failure == nil || err != nil && interruption(failure) {
					failure = err
				}
			}
		})
	}
	workers.Wait(ctx)
	return failure
}

// byDependency is inParallel for items that wait for one another.
func byDependency(ctx workflow.Context, tasks []plan.ItemTask, do func(workflow.Context, plan.ItemTask) error) error {
	waiting, unfinished := slices.Clone(tasks), map[string]bool{}
	for _, task := range tasks {
		unfinished[task.Name] = true
	}
	free := func(task plan.ItemTask) bool {
		return !slices.ContainsFunc(task.DependsOn, func(name string) bool { return unfinished[name] })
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
		task := waiting[i]
		waiting = slices.Delete(waiting, i, i+1)
		if task.Title == "" {
			unfinished[task.Name] = false
			continue
		}
		running++
		workflow.Go(ctx, func(ctx workflow.Context) {
			if err := do(ctx, task); failure == nil {
				failure = err
			}
			unfinished[task.Name] = false
			finished.Send(ctx, nil)
		})
	}
}
