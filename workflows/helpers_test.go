package workflows_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

var (
	shop        = api.ClusterRef{Name: "shop", Region: "us-west-2", Account: account}
	autoApprove = api.RunOptions{AutoApprove: true}
)

// execute runs a workflow by its type name, requires an outcome, and returns the result.
func execute(t *testing.T, env *testEnv, workflowType string, input any, want api.Outcome) api.Result {
	t.Helper()
	env.ExecuteWorkflow(workflowType, input)
	var result api.Result
	if err := env.GetWorkflowResult(&result); err != nil {
		var found bool
		result, found = api.ResultFromError(err)
		require.True(t, found, err)
	}
	require.Equal(t, want, result.Outcome, result.Message)
	return result
}

func upgradeOfShop() api.UpgradeInput {
	return api.UpgradeInput{Cluster: shop, Version: 34, RunOptions: autoApprove}
}

func runUpgrade(t *testing.T, env *testEnv, in api.UpgradeInput, want api.Outcome) api.Result {
	t.Helper()
	return execute(t, env, api.UpgradeClusterType, in, want)
}

// runApply applies a file that has only a name, for a test that gives its own plans.
func runApply(t *testing.T, env *testEnv, want api.Outcome) api.Result {
	t.Helper()
	in := api.ApplyInput{Spec: api.Cluster{Name: shop.Name, Region: shop.Region}, RunOptions: autoApprove}
	return execute(t, env, api.ApplyClusterType, in, want)
}

func withPlans(plans ...[]api.Action) *clusters {
	c := newClusters()
	c.plans = plans
	return c
}

// action returns an action with an empty intent, whose title is its target's name.
func action[T any](kind plan.KindOf[T], name string) api.Action {
	var intent T
	return kind.New(api.Resource{Name: name}, intent, api.Change{Title: name})
}

func disruptive(a api.Action) api.Action {
	a.Disruptive = true
	return a
}

func reversed[T any](list []T) []T {
	list = slices.Clone(list)
	slices.Reverse(list)
	return list
}

// requireActionOrder requires that both the plan and the finished steps have these actions, in this order.
func requireActionOrder(t *testing.T, want []api.Action, result api.Result) {
	t.Helper()
	ids := func(actions []api.Action) (ids []string) {
		for _, action := range actions {
			ids = append(ids, action.ID)
		}
		return ids
	}
	var done []string
	for _, step := range result.Steps {
		if step.Action != "" && step.State == api.StepDone {
			done = append(done, step.Action)
		}
	}
	require.Equal(t, ids(want), ids(result.Plan.Actions))
	require.Equal(t, ids(want), done)
}

func signalAfter(env *testEnv, delay time.Duration, name string, arg any) {
	env.RegisterDelayedCallback(func() { env.SignalWorkflow(name, arg) }, delay)
}

// reply is how a run answered an update.
type reply struct {
	value any
	err   error
}

// updateAfter sends an update with a JSON argument. The reply is filled in once the run has answered.
func updateAfter(env *testEnv, delay time.Duration, name, arg string) *reply {
	r := &reply{err: fmt.Errorf("%s got no answer", name)}
	callbacks := &testsuite.TestUpdateCallback{
		OnAccept:   func() {},
		OnReject:   func(err error) { r.err = err },
		OnComplete: func(value any, err error) { *r = reply{value, err} },
	}
	send := func() { env.UpdateWorkflow(name, name+delay.String(), callbacks, json.RawMessage(arg)) }
	env.RegisterDelayedCallback(send, delay)
	return r
}

// statusAfter queries the status. The value is filled in once that time has come.
func statusAfter(t *testing.T, env *testEnv, delay time.Duration) *api.Status {
	status := &api.Status{}
	env.RegisterDelayedCallback(func() {
		answer, err := env.QueryWorkflow(api.StatusQuery)
		require.NoError(t, err)
		require.NoError(t, answer.Get(status))
	}, delay)
	return status
}

func stepsNamed(result api.Result, prefix string) (steps []*api.Step) {
	for _, step := range result.Steps {
		if strings.HasPrefix(step.Title, prefix) {
			steps = append(steps, step)
		}
	}
	return steps
}

// titlesAfter returns the titles of the steps after the first one with a title.
func titlesAfter(result api.Result, title string) (titles []string) {
	for _, step := range result.Steps {
		titles = append(titles, step.Title)
	}
	return titles[slices.Index(titles, title)+1:]
}

// lockedPlan is the title of the last step before a run's changes.
const lockedPlan = "Plan again, with the cluster locked"
