package workflows_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestLockedPlanKeepsItsInsightsOnlyIfTheRunDidNotWait(t *testing.T) {
	c := newClusters()
	runUpgrade(t, c.newEnv(t, monday), upgradeOfShop(), api.OutcomeDone)
	require.Equal(t, []time.Duration{0, time.Second}, c.refreshAges)

	c = newClusters()
	env := c.newEnv(t, monday)
	signalAfter(env, time.Second, api.ApproveUpdate, nil)
	runUpgrade(t, env, api.UpgradeInput{Cluster: shop, Version: 34}, api.OutcomeDone)
	require.Equal(t, []time.Duration{0, 0}, c.refreshAges)
}

// twoHops returns a cluster that is two hops from 1.34, and an environment in which each gate takes some time.
func twoHops(t *testing.T, gate time.Duration) (*clusters, *testEnv) {
	c := newClusters()
	c.add("shop", 32, 32)
	env := c.newEnv(t, monday)
	env.OnActivity("AwaitHealth", mock.Anything, mock.Anything).After(gate).Return(nil)
	return c, env
}

// lastGate is when the first of twoHops's hops reaches its last gate, if gates take 30 seconds.
const lastGate = time.Second + 2*updateTime + 30*time.Second

// findBetween makes the preflight find something for a while.
func (c *clusters) findBetween(from, until time.Duration, finding api.Finding) {
	set := func(findings ...api.Finding) func() {
		return func() { c.with(call{Cluster: shop}, "", func(*plan.State) { c.findings = findings }) }
	}
	c.env.RegisterDelayedCallback(set(finding), from)
	c.env.RegisterDelayedCallback(set(), until)
}

func TestNextHopIsPlannedDuringTheLastGate(t *testing.T) {
	for name, test := range map[string]struct {
		gate, nodesGoneAfter, soak time.Duration
		// ages are those of the refreshes that the second hop's preflights were given.
		ages []time.Duration
	}{
		"with the refresh that followed the nodes": {
			gate: 30 * time.Second, nodesGoneAfter: updateTime - time.Minute, ages: []time.Duration{time.Minute},
		},
		"with a new refresh if that one is old": {gate: 30 * time.Second, ages: []time.Duration{0}},
		"and again if the gate had to wait":     {gate: 5 * time.Minute, ages: []time.Duration{0, 0}},
		"but not before a soak": {
			gate: 30 * time.Second, nodesGoneAfter: updateTime - time.Minute, soak: time.Hour, ages: []time.Duration{0},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, env := twoHops(t, test.gate)
			c.nodesGoneAfter = test.nodesGoneAfter
			in := upgradeOfShop()
			in.Soak = api.Duration(test.soak)
			runUpgrade(t, env, in, api.OutcomeDone)
			require.Equal(t, test.ages, c.refreshAges[2:])
		})
	}
}

func TestFindingThatIsGoneAfterTheGateRaisesNoAlarm(t *testing.T) {
	starting := api.Finding{Check: plan.CheckHealth, Severity: api.SeverityWarning, Object: "Deployment shop/web"}
	insight := api.Finding{Check: plan.CheckInsights, Severity: api.SeverityBlocker, Object: "insight Health"}
	// The second preflight keeps the refresh, unless it is the insights that are in doubt.
	for age, finding := range map[time.Duration][]api.Finding{30 * time.Second: {pdbBlocker, starting}, 0: {insight}} {
		for _, f := range finding {
			c, env := twoHops(t, 30*time.Second)
			c.findBetween(time.Hour, lastGate+10*time.Second, f)
			result := runUpgrade(t, env, upgradeOfShop(), api.OutcomeDone)
			require.Empty(t, result.Plan.Findings)
			require.Equal(t, []time.Duration{0, age}, c.refreshAges[2:], f.Check)
		}
	}
}

func TestBlockerThatOutlastsTheGateStopsTheNextHop(t *testing.T) {
	c, env := twoHops(t, 30*time.Second)
	c.findBetween(time.Hour, 9*time.Hour, pdbBlocker)
	status := statusAfter(t, env, 8*time.Hour)
	signalAfter(env, 10*time.Hour, api.ResumeUpdate, nil)
	runUpgrade(t, env, upgradeOfShop(), api.OutcomeDone)
	require.Equal(t, api.PhaseBlocked, status.Phase)
	require.Equal(t, "2027-01-04 10:00 shop control plane", c.log[2])
}

func TestPlanFromBeforeAPauseIsNotUsed(t *testing.T) {
	c, env := twoHops(t, 30*time.Second)
	signalAfter(env, lastGate+10*time.Second, api.PauseUpdate, nil)
	signalAfter(env, lastGate+31*time.Second, api.ResumeUpdate, nil)
	runUpgrade(t, env, upgradeOfShop(), api.OutcomeDone)
	require.Equal(t, []time.Duration{0, 0}, c.refreshAges[2:])
}

func TestRunGoesOnIfItsEarlyReadsFail(t *testing.T) {
	c, env := twoHops(t, 30*time.Second)
	c.failAlways("BeginRefresh", failure("denied"))
	c.failAlways("SampleHealth", failure("denied"))
	runUpgrade(t, env, upgradeOfShop(), api.OutcomeDone)
	require.Len(t, c.only("Preflight"), 3)
	require.Len(t, c.only("OpenBaseline"), 1)
}
