package workflows_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

const otherHash = "ffffffffffffffff"

func unapprovedUpgrade() api.UpgradeInput { return api.UpgradeInput{Cluster: shop, Version: 34} }

// dryRunHash returns the hash that a dry run of shop's upgrade prints.
func dryRunHash(t *testing.T, c *clusters) string {
	in := unapprovedUpgrade()
	in.DryRun = true
	return runUpgrade(t, c.newEnv(t, monday), in, api.OutcomePlanned).PlanHash
}

func TestOnlyAWellFormedUpdateForThePlanApprovesIt(t *testing.T) {
	c := newClusters()
	hash := dryRunHash(t, c)
	env := c.newEnv(t, monday)
	wrong := updateAfter(env, 1*time.Hour, api.ApproveUpdate, `"`+otherHash+`"`)
	misspelt := updateAfter(env, 2*time.Hour, api.ApproveUpdate, `{"hash": "`+hash+`"}`)
	notAnObject := updateAfter(env, 3*time.Hour, api.ApproveUpdate, `false`)
	waiting := statusAfter(t, env, 4*time.Hour)
	right := updateAfter(env, 5*time.Hour, api.ApproveUpdate, `{"planHash": "`+hash+`", "by": "ann"}`)
	repeated := updateAfter(env, 6*time.Hour, api.ApproveUpdate, `{"by": "bob"}`)

	result := runUpgrade(t, env, unapprovedUpgrade(), api.OutcomeDone)

	require.ErrorContains(t, wrong.err, "the run's plan is "+hash)
	require.ErrorContains(t, misspelt.err, "hash: unknown field")
	require.ErrorContains(t, notAnObject.err, "must be an object")
	require.Equal(t, api.PhaseAwaitingApproval, waiting.Phase)
	require.NoError(t, right.err)
	require.Equal(t, right, repeated, "only the first approval is recorded")
	require.Equal(t, "ann", result.Approved.By)
	require.Equal(t, "update", result.Approved.Via)
	require.Equal(t, "2027-01-04 05:00 shop control plane", c.log[0])
}

func TestRefusedSignalShowsInTheStatus(t *testing.T) {
	c := newClusters()
	env := c.newEnv(t, monday)
	signalAfter(env, 1*time.Hour, api.ApproveUpdate, json.RawMessage(`{"planHash": 7}`))
	signalAfter(env, 2*time.Hour, api.ApproveUpdate, otherHash)
	waiting := statusAfter(t, env, 3*time.Hour)
	signalAfter(env, 4*time.Hour, api.ApproveUpdate, nil)

	result := runUpgrade(t, env, unapprovedUpgrade(), api.OutcomeDone)

	require.Contains(t, stepsNamed(waiting.Result, "Get approval")[0].LastError, "ignored the signal approve")
	require.Equal(t, "signal", result.Approved.Via)
	require.Equal(t, "2027-01-04 04:00 shop control plane", c.log[0])
}

func TestUnapprovedRunIsRefusedAtItsTimeoutAndNeverLocks(t *testing.T) {
	c := newClusters()
	in := unapprovedUpgrade()
	in.ApprovalTimeout = api.Duration(90 * time.Minute)
	result := runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeRefused)
	require.Contains(t, result.Message, "nobody approved the plan within 1h30m")
	require.Empty(t, stepsNamed(result, "Lock the cluster"))
}

func TestPlanHashApprovesThatPlanAndNoOther(t *testing.T) {
	c := newClusters()
	in := upgradeOfShop()
	in.PlanHash = otherHash
	runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeRefused)

	in.PlanHash = dryRunHash(t, c)
	require.Equal(t, "planHash", runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeDone).Approved.Via)
}

func TestPlanThatChangesDuringItsReviewIsRefused(t *testing.T) {
	c := newClusters()
	env := c.newEnv(t, monday)
	env.RegisterDelayedCallback(func() { c.states["shop"].Addons = plantest.Live().Addons }, time.Hour)
	signalAfter(env, 2*time.Hour, api.ApproveUpdate, nil)
	require.Contains(t, runUpgrade(t, env, unapprovedUpgrade(), api.OutcomeRefused).Message,
		"the cluster has changed since")
	require.Empty(t, c.writes())
}

func TestActionThatAppearsBetweenHopsNeedsANewApproval(t *testing.T) {
	c := newClusters()
	c.add("shop", 32, 32)
	env := c.newEnv(t, monday)
	signalAfter(env, time.Hour, api.ApproveUpdate, nil)
	c.once("Verify", func() error {
		c.states["shop"].Addons = plantest.Live().Addons
		return nil
	})
	waiting := statusAfter(t, env, 9*time.Hour)
	signalAfter(env, 10*time.Hour, api.ApproveUpdate, nil)

	runUpgrade(t, env, unapprovedUpgrade(), api.OutcomeDone)

	require.Equal(t, api.PhaseAwaitingApproval, waiting.Phase)
	require.Equal(t, "2027-01-04 10:00 shop control plane", c.log[2])
}
