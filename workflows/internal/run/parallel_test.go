package run

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/workflows/api"
)

// execute runs a routine as a workflow, and returns the routine's own error.
func execute(t *testing.T, routine Routine) (err error) {
	t.Helper()
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestWorkflowEnvironment()
	env.SetTestTimeout(time.Minute)
	env.SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: time.Minute})
	env.SetStartTime(time.Date(2027, time.January, 4, 0, 0, 0, 0, time.UTC))
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		err = routine(ctx)
		return nil
	})
	require.NoError(t, env.GetWorkflowError())
	return err
}

// timeline runs named jobs, and logs each as "NAME START-END", in minutes, when it ends.
type timeline struct {
	// minutes is how long each job takes. The default is one.
	minutes map[string]int
	errs    map[string]error
	log     []string
}

func (l *timeline) run(ctx workflow.Context, name string) error {
	start := workflow.Now(ctx).Minute()
	if err := workflow.Sleep(ctx, time.Duration(max(l.minutes[name], 1))*time.Minute); err != nil {
		return err
	}
	l.log = append(l.log, fmt.Sprintf("%s %d-%d", name, start, workflow.Now(ctx).Minute()))
	return l.errs[name]
}

func (l *timeline) inParallel(t *testing.T, limit int, names ...string) error {
	return execute(t, func(ctx workflow.Context) error { return InParallel(ctx, limit, names, l.run) })
}

func (l *timeline) byDependency(t *testing.T, actions ...api.Action) error {
	do := func(ctx workflow.Context, action api.Action) error { return l.run(ctx, action.ID) }
	return execute(t, func(ctx workflow.Context) error { return ByDependency(ctx, actions, do) })
}

func after(id string, needs ...string) api.Action { return api.Action{ID: id, After: needs} }

var errBroken = errors.New("broken")

func TestInParallelStartsTheNextItemAsSoonAsThereIsRoom(t *testing.T) {
	l := &timeline{minutes: map[string]int{"a": 5}}
	require.NoError(t, l.inParallel(t, 2, "a", "b", "c"))
	require.Equal(t, []string{"b 0-1", "c 1-2", "a 0-5"}, l.log)
}

func TestInParallelTreatsNoLimitAsOne(t *testing.T) {
	l := &timeline{}
	require.NoError(t, l.inParallel(t, 0, "a", "b"))
	require.Equal(t, []string{"a 0-1", "b 1-2"}, l.log)
}

func TestInParallelWaitsForRunningItemsAfterAFailureAndStartsNoMore(t *testing.T) {
	l := &timeline{minutes: map[string]int{"a": 5}, errs: map[string]error{"b": errBroken}}
	require.ErrorIs(t, l.inParallel(t, 2, "a", "b", "c"), errBroken)
	require.Equal(t, []string{"b 0-1", "a 0-5"}, l.log)
}

func TestPauseNeverHidesAParallelFailure(t *testing.T) {
	for _, slow := range []string{"a", "b"} {
		l := &timeline{minutes: map[string]int{slow: 5}, errs: map[string]error{"a": errBroken, "b": EndHop(hopPaused)}}
		require.ErrorIs(t, l.inParallel(t, 2, "a", "b"), errBroken)
	}
}

func TestByDependencyStartsEachActionOnceItsOwnDependenciesEnd(t *testing.T) {
	l := &timeline{minutes: map[string]int{"db": 5}}
	require.NoError(t, l.byDependency(t,
		after("app", "db", "crds"), after("db"), after("operator", "crds"), after("crds", "already-applied")))
	require.Equal(t, []string{"crds 0-1", "operator 1-2", "db 0-5", "app 5-6"}, l.log)
}

func TestByDependencyStartsNothingAfterAFailure(t *testing.T) {
	l := &timeline{minutes: map[string]int{"db": 5}, errs: map[string]error{"crds": errBroken}}
	err := l.byDependency(t, after("crds"), after("db"), after("operator", "crds"), after("app", "db"))
	require.ErrorIs(t, err, errBroken)
	require.Equal(t, []string{"crds 0-1", "db 0-5"}, l.log)
}

func TestByDependencyRunsAtMostMaxParallel(t *testing.T) {
	var actions []api.Action
	for i := range MaxParallel + 1 {
		actions = append(actions, after(fmt.Sprint(i)))
	}
	l := &timeline{}
	require.NoError(t, l.byDependency(t, actions...))
	require.Contains(t, l.log, fmt.Sprint(MaxParallel-1, " 0-1"))
	require.Contains(t, l.log, fmt.Sprint(MaxParallel, " 1-2"))
}
