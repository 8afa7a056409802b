package workflows_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

// withAddons returns a cluster with no nodes, whose add-ons each move from v1 to v2 on the way from 1.33 to 1.34.
func withAddons(names ...string) *clusters {
	c := newClusters()
	state := c.add("shop", 33, 33)
	state.NodeGroups = nil
	for _, name := range names {
		state.Addons = append(state.Addons, plantest.Addon(name, "v1.1.0"))
		state.AddonBuilds[name] = []plan.AddonBuild{
			{Version: "v1.1.0", RunsOn: []api.Version{33, 34}, DefaultFor: []api.Version{33}},
			{Version: "v1.2.0", RunsOn: []api.Version{34}, DefaultFor: []api.Version{34}},
		}
	}
	return c
}

// slowAddons makes each add-on's update take updateTime.
func slowAddons(env *testEnv) *testEnv {
	env.OnActivity("StartAddonUpdate", mock.Anything, mock.Anything, mock.Anything).Return(
		func(_ context.Context, _ call, update plan.VersionUpdate) (*api.Operation, error) {
			return operationOf(update), nil
		})
	return env
}

// addonStarts returns the hour of the run in which each add-on's update started.
func addonStarts(result api.Result) map[string]int {
	starts := map[string]int{}
	for _, action := range result.Plan.Actions {
		for _, step := range result.Steps {
			if plan.UpdateAddon.Is(action) && step.Action == action.ID && step.State != api.StepPending {
				starts[action.Target.Name] = int(step.StartedAt.Sub(result.Steps[0].StartedAt).Hours())
			}
		}
	}
	return starts
}

func TestAddonsGoSideBySideAfterThoseThatTheyRelyOn(t *testing.T) {
	c := withAddons("adot", "aws-ebs-csi-driver", "cert-manager", "coredns", "eks-pod-identity-agent", "kube-proxy",
		"metrics-server", "tetrate-io_istio-distro", "upbound_universal-crossplane", "vpc-cni")
	result := runUpgrade(t, slowAddons(c.newEnv(t, monday)), upgradeOfShop(), api.OutcomeDone)
	require.Equal(t, map[string]int{
		"vpc-cni": 2, "kube-proxy": 4, "coredns": 6, "eks-pod-identity-agent": 8, "cert-manager": 10,
		"adot": 12, "aws-ebs-csi-driver": 12, "metrics-server": 12,
		"tetrate-io_istio-distro": 14, "upbound_universal-crossplane": 16,
	}, addonStarts(result))
	requireActionOrder(t, result.Plan.Actions, result)
}

func TestRollbackLowersTheAddonsThatOthersRelyOnLast(t *testing.T) {
	c := withAddons("adot", "kube-proxy", "metrics-server", "vpc-cni")
	runUpgrade(t, c.newEnv(t, monday), upgradeOfShop(), api.OutcomeDone)
	in := api.RollbackInput{Cluster: shop, RunOptions: autoApprove}
	result := execute(t, slowAddons(c.newEnv(t, monday)), api.RollbackClusterType, in, api.OutcomeDone)
	require.Equal(t, map[string]int{"adot": 0, "metrics-server": 0, "kube-proxy": 2, "vpc-cni": 4}, addonStarts(result))
}

func TestPauseWaitsForEveryAddonThatHasStarted(t *testing.T) {
	c := withAddons("adot", "metrics-server", "vendor_product")
	env := slowAddons(c.newEnv(t, monday))
	signalAfter(env, 3*time.Hour, api.PauseUpdate, nil)
	pausing := statusAfter(t, env, 3*time.Hour+time.Minute)
	paused := statusAfter(t, env, 5*time.Hour)
	signalAfter(env, 6*time.Hour+time.Minute, api.ResumeUpdate, nil)
	result := runUpgrade(t, env, upgradeOfShop(), api.OutcomeDone)

	require.Equal(t, api.PhaseRunning, pausing.Phase)
	require.Len(t, pausing.StillRunning, 2)
	require.Equal(t, api.PhasePaused, paused.Phase)
	require.Empty(t, paused.StillRunning)
	require.Equal(t, map[string]int{"adot": 2, "metrics-server": 2, "vendor_product": 6}, addonStarts(result))
}
