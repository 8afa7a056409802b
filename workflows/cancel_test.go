package workflows_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestDrainedNodeIsUncordonedAndNotTerminatedByACancelOrATimeout(t *testing.T) {
	for _, outcome := range []api.Outcome{api.OutcomeCancelled, api.OutcomeFailed} {
		t.Run(string(outcome), func(t *testing.T) {
			c, in := selfManagedShop()
			c.failOnce("AwaitHealth", failure("its pods are not Ready"))
			env := c.newEnv(t, monday)
			env.RegisterDelayedCallback(func() {
				assert.Equal(t, map[string]bool{"own-1": true}, c.cordoned, "a blocked roll leaves it cordoned")
				if outcome == api.OutcomeCancelled {
					env.CancelWorkflow()
				}
			}, time.Hour)

			runUpgrade(t, env, in, outcome)

			require.Empty(t, c.cordoned)
			require.Equal(t, []string{"RestoreScalingGroup"}, c.only("RestoreScalingGroup", "TerminateNodes"))
			require.True(t, c.open["shop"], "a rerun keeps the baseline")
		})
	}
}

func TestCancelThatCannotUncordonSaysSo(t *testing.T) {
	c, in := selfManagedShop()
	c.cancelDuring("DrainNodes")
	c.failAlways("RestoreNodes", failure("the API is gone"))
	require.Contains(t, runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeCancelled).Message, "may still be cordoned")
}

func TestCancelNamesTheUpdateThatEKSMayStillBeRunning(t *testing.T) {
	c := newClusters()
	c.failAlways("ListRunningOperations", failure("throttled"))
	env := c.newEnv(t, monday)
	env.RegisterDelayedCallback(env.CancelWorkflow, time.Hour)
	result := runUpgrade(t, env, upgradeOfShop(), api.OutcomeCancelled)
	require.Contains(t, result.Message, "it keeps running: EKS update update-1 (the control plane to 1.34)")
	require.Empty(t, c.only("StartNodeGroupRoll", "RestoreNodes"))
}
