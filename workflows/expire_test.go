package workflows_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/ttl"
	"github.com/eksflow/eksflow/workflows/api"
)

func (c *clusters) ReadPreview(context.Context, call) (state ttl.State, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	state = c.previews[0]
	c.previews = c.previews[min(1, len(c.previews)-1):]
	return state, nil
}

// timerFixture runs a timer whose teardowns are stand-ins. Each real one takes ten minutes.
type timerFixture struct {
	env   *testEnv
	inbox *inbox
	start time.Time
	// dryRun is every dry run's result, and outcomes are those of the real teardowns in turn.
	dryRun   api.Result
	outcomes []api.Outcome
	// survivors are what each real teardown leaves.
	survivors []api.Survivor
	// log has each teardown, with the time since the start.
	log []string
}

func newTimerFixture(t *testing.T, outcomes ...api.Outcome) *timerFixture {
	f := &timerFixture{dryRun: api.Result{Outcome: api.OutcomePlanned}, outcomes: outcomes}
	f.env, f.inbox = newClusters().notifyingEnv(t)
	f.start = f.env.Now()
	f.env.OnWorkflow(api.TeardownClusterType, mock.Anything, mock.Anything).Return(
		func(ctx workflow.Context, input validate.Input[api.TeardownInput]) (*api.Result, error) {
			in, since := input.Value, api.Duration(workflow.Now(ctx).Sub(f.start))
			if err := input.Validate(); err != nil || in.Preview != "a" || in.Volumes != "" || len(in.Waive) > 0 {
				t.Errorf("the timer asked for %+v: %v", in, err)
			}
			if in.DryRun {
				f.log = append(f.log, fmt.Sprint("check ", since))
				return &f.dryRun, nil
			}
			f.log = append(f.log, fmt.Sprint("teardown ", since))
			result := api.Result{Outcome: f.outcomes[0], HasChanges: true, Message: "deletion protection is on"}
			f.outcomes, result.Survivors = f.outcomes[1:], f.survivors
			if err := workflow.Sleep(ctx, 10*time.Minute); err != nil || result.Outcome == api.OutcomeDone {
				return &result, err
			}
			return nil, temporal.NewNonRetryableApplicationError(result.Message, "Refused", nil, result)
		})
	return f
}

func (f *timerFixture) run(t *testing.T, left time.Duration) (last api.Expiry) {
	f.env.ExecuteWorkflow(api.ExpireClusterType, api.ExpireInput{Cluster: shop, Preview: "a", At: f.start.Add(left)})
	require.NoError(t, f.env.GetWorkflowResult(&last))
	return last
}

func TestTimerWarnsAndThenTearsDown(t *testing.T) {
	f := newTimerFixture(t, api.OutcomeDone)
	require.Equal(t, api.ExpiryEnded, f.run(t, 8*time.Hour).State)
	require.Equal(t, []string{"check 7h", "teardown 8h"}, f.log)
	warning := f.inbox.got["chat"][0]
	require.EqualValues(t, "ttl.expiring", warning.Type)
	require.Equal(t, "eksflow ttl shop --region us-west-2 --account "+account+" --extend 4h", warning.Data.Command)
}

func TestTimerReportsANetworkThatATenantKeeps(t *testing.T) {
	f := newTimerFixture(t, api.OutcomeDone)
	f.survivors = []api.Survivor{
		plan.NewIntendedSurvivor(api.AWSVPC, "vpc-1", "a database has moved in"),
		plan.NewIntendedSurvivor(api.AWSNATGateway, "nat-1", "it stays with VPC vpc-1"),
		plan.NewIntendedSurvivor(api.AWSRole, "web", "somebody else has changed its trust policy"),
	}
	f.run(t, 8*time.Hour)
	last := f.inbox.got["chat"][len(f.inbox.got["chat"])-1]
	require.EqualValues(t, "run.needsAttention", last.Type)
	require.Regexp(t, `(?s)a database has moved in.*still billed: NAT gateway nat-1.*kept: IAM role web`,
		last.Data.Cause)
}

func TestTimerThatIsLateStillWarnsFirst(t *testing.T) {
	f := newTimerFixture(t, api.OutcomeDone)
	f.env.ExecuteWorkflow(api.ExpireClusterType,
		api.ExpireInput{Cluster: shop, Preview: "a", TTL: api.Duration(8 * time.Hour), At: f.start.Add(-time.Hour)})
	require.Equal(t, []string{"check 0s", "teardown 5m"}, f.log)
}

func TestBlockedExpiryIsReportedAndTriedAgain(t *testing.T) {
	f := newTimerFixture(t, api.OutcomeRefused, api.OutcomeLocked, api.OutcomeDone)
	f.dryRun = api.Result{Outcome: api.OutcomePlanBlocked, Plan: &api.Plan{
		Findings: []api.Finding{{Severity: api.SeverityBlocker, Message: "it holds data"}},
	}}
	var overdue api.Expiry
	f.env.RegisterDelayedCallback(func() {
		answer, err := f.env.QueryWorkflow(api.StatusQuery)
		require.NoError(t, err)
		require.NoError(t, answer.Get(&overdue))
	}, 80*time.Minute)
	f.run(t, time.Hour)

	require.Equal(t, []string{"check 45m", "teardown 1h", "teardown 1h25m", "teardown 2h5m"}, f.log)
	require.Equal(t, api.ExpiryOverdue, overdue.State)
	require.Equal(t, "deletion protection is on", overdue.Cause)
	require.Equal(t, []string{"ttl.expiring", "run.failed refused", "run.failed locked"}, f.inbox.events()[:3])
	require.Contains(t, f.inbox.got["chat"][0].Data.Cause, "it holds data")
	require.Contains(t, f.inbox.got["chat"][1].Data.Cause, "goes on costing money")
}

func TestExtensionMovesTheDeadlineAndItsWarning(t *testing.T) {
	f := newTimerFixture(t, api.OutcomeRefused, api.OutcomeDone)
	afterWarning := updateAfter(f.env, 450*time.Minute, api.ExtendUpdate, `{"add": "4h"}`)
	duringTeardown := updateAfter(f.env, 725*time.Minute, api.ExtendUpdate, `{"add": "4h"}`)
	whenOverdue := updateAfter(f.env, 735*time.Minute, api.ExtendUpdate, `{"set": "1d"}`)
	var bad []*reply
	for i, arg := range []string{`{}`, `{"add": "1h", "set": "1h"}`, `{"add": "30d"}`, `{"by": "1h"}`, `{"add": 4}`} {
		bad = append(bad, updateAfter(f.env, time.Duration(i+1)*time.Minute, api.ExtendUpdate, arg))
	}
	f.run(t, 8*time.Hour)

	require.NoError(t, afterWarning.err)
	require.ErrorContains(t, duringTeardown.err, "eksflow cancel --workflow-id eksflow-ttl/")
	require.NoError(t, whenOverdue.err)
	require.False(t, slices.ContainsFunc(bad, func(r *reply) bool { return r.err == nil }))
	require.Equal(t, []string{"check 7h", "check 11h", "teardown 12h", "check 35h15m", "teardown 36h15m"}, f.log)
}

func TestRemovedTTLTearsNothingDown(t *testing.T) {
	f := newTimerFixture(t)
	removal := updateAfter(f.env, 450*time.Minute, api.RemoveUpdate, `null`)
	require.Equal(t, api.ExpiryRemoved, f.run(t, 8*time.Hour).State)
	require.NoError(t, removal.err)
	require.Equal(t, []string{"check 7h"}, f.log)
}

func TestTimerWithNoPreviewIDIsRefused(t *testing.T) {
	f := newTimerFixture(t)
	f.env.ExecuteWorkflow(api.ExpireClusterType, api.ExpireInput{Cluster: shop, At: f.start})
	require.ErrorContains(t, f.env.GetWorkflowError(), "needs preview")
	require.Empty(t, f.log)
}

func TestTimersTeardownDeletesOnlyItsPreview(t *testing.T) {
	ours := ttl.State{Cluster: &ttl.Resource{Preview: "a"}}
	network := []ttl.Resource{{Kind: api.ResourceNetwork, ID: "vpc-1", Preview: "a"}}
	later := ttl.State{Cluster: &ttl.Resource{}}
	for name, test := range map[string]struct {
		previews []ttl.State
		want     api.Outcome
		deletes  bool
	}{
		"its cluster":                        {[]ttl.State{ours}, api.OutcomeDone, true},
		"made while the teardown queued":     {[]ttl.State{{}, ours}, api.OutcomeDone, true},
		"a later cluster":                    {[]ttl.State{later}, api.OutcomeDone, false},
		"replaced while the teardown queued": {[]ttl.State{ours, later}, api.OutcomeDone, false},
		"replaced during the plan":           {[]ttl.State{ours, ours, later}, api.OutcomeRefused, false},
		"a later cluster's network":          {[]ttl.State{{Others: []ttl.Resource{{}}}}, api.OutcomeDone, false},
		"a later cluster in its network": {
			[]ttl.State{{Cluster: later.Cluster, Others: network}}, api.OutcomeNeedsAttention, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClusters()
			c.previews = test.previews
			in := api.TeardownInput{Cluster: shop, Confirm: shop.Name, RunOptions: autoApprove}
			in.Preview = "a"
			execute(t, c.newEnv(t, monday), api.TeardownClusterType, in, test.want)
			require.Equal(t, test.deletes, len(c.writes()) > 0, c.writes())
		})
	}
}

func TestTimersDryRunMakesNoPlanForALaterCluster(t *testing.T) {
	c := newClusters()
	c.previews = []ttl.State{{Cluster: &ttl.Resource{}}}
	in := api.TeardownInput{Cluster: shop, RunOptions: api.RunOptions{DryRun: true}}
	in.Preview = "a"
	require.Nil(t, execute(t, c.newEnv(t, monday), api.TeardownClusterType, in, api.OutcomeDone).Plan)
}

func TestTimerStartsBeforeAnythingIsCreated(t *testing.T) {
	start := ttl.Start.New(plan.ThisCluster, ttl.Intent{TTL: api.Duration(time.Hour)}, api.Change{Title: "ttl"})
	c := withPlans([]api.Action{action(plan.CreateCluster, "cluster"), start})
	c.absent = true
	c.failAlways("CreateCluster", failure("no capacity"))
	result := runApply(t, c.newEnv(t, monday), api.OutcomeFailed)

	require.Equal(t, []string{"StartTimer", "CreateCluster"}, c.only("StartTimer", "CreateCluster"))
	require.NotEmpty(t, result.Expiry.Preview)
}
