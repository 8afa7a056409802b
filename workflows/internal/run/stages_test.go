package run

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	create plan.KindOf[string] = "test.create"
	remove plan.KindOf[string] = "test.remove"
)

func actionOf(kind plan.KindOf[string], name string) api.Action {
	return kind.New(api.Resource{Name: name}, name, api.Change{Title: name})
}

func planOf(actions ...api.Action) *plan.Plan { return &plan.Plan{Plan: api.Plan{Actions: actions}} }

// stages creates in parallel, checks, and then removes one at a time.
func (l *timeline) stages(r *Run) Stages {
	do := func(ctx workflow.Context, _ Step, name string) error { return l.run(ctx, name) }
	return Stages{
		Parallel(r, create, do),
		Always(func(ctx workflow.Context) error { return l.run(ctx, "check") }),
		Each(r, remove, do),
	}
}

// runPlan sorts and runs a plan, and returns the status's steps as "TITLE STATE".
func (l *timeline) runPlan(t *testing.T, p *plan.Plan) (steps []string, err error) {
	r := newRun(Runbook{})
	require.NoError(t, l.stages(r).Sort(p))
	r.Status.Steps = PendingSteps(p)
	err = execute(t, func(ctx workflow.Context) error { return l.stages(r).Run(ctx, p.Actions) })
	for _, step := range r.Status.Steps {
		steps = append(steps, step.Title+" "+string(step.State))
	}
	return steps, err
}

func mixedPlan() *plan.Plan {
	return planOf(actionOf(remove, "y"), actionOf(create, "b"), actionOf(remove, "x"), actionOf(create, "a"))
}

func TestStagesRunInTheirOrderAndKeepThePlansWithinEach(t *testing.T) {
	l := &timeline{minutes: map[string]int{"a": 2}}
	steps, err := l.runPlan(t, mixedPlan())
	require.NoError(t, err)
	require.Equal(t, []string{"b 0-1", "a 0-2", "check 2-3", "y 3-4", "x 4-5"}, l.log)
	require.Equal(t, []string{"b done", "a done", "y done", "x done"}, steps)
}

func TestStepThatEndsEarlyLeavesLaterOnesPending(t *testing.T) {
	for cause, state := range map[error]string{
		errBroken: "failed", errStopped: "stopped", temporal.NewCanceledError(): "stopped",
	} {
		l := &timeline{errs: map[string]error{"y": cause}}
		steps, err := l.runPlan(t, mixedPlan())
		require.ErrorIs(t, err, cause)
		require.Equal(t, []string{"b done", "a done", "y " + state, "x pending"}, steps)
	}
}

func TestSortRefusesAnActionThatNoStageOrTwoTake(t *testing.T) {
	creates := Each(newRun(Runbook{}), create, nil)
	require.ErrorContains(t, Stages{creates}.Sort(planOf(actionOf(remove, "x"))), "test.remove/x is taken by 0")
	require.ErrorContains(t, Stages{creates, creates}.Sort(planOf(actionOf(create, "a"))), "is taken by 2")
}

func TestActionWithAnUnreadableIntentDoesNotStart(t *testing.T) {
	action := actionOf(create, "a")
	action.Intent = []byte(`{}`)
	l := &timeline{}
	_, err := l.runPlan(t, planOf(action))
	require.Error(t, err)
	require.Empty(t, l.log)
}
