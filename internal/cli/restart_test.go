package cli

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

// addLock adds the child workflow that holds a run's lock.
func (f fixture) addLock(parent *fakeRun) *fakeRun {
	return f.add(&fakeRun{runRef: runRef{WorkflowID: "lock"}, workflowType: "ClusterLock", parent: parent})
}

func TestRestartFreesTheLockAndStartsTheRequestWithoutItsApproval(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		old := f.openRun("upgrade", api.PhaseBlocked)
		stored := api.UpgradeInput{Cluster: api.ClusterRef{Name: shop.Name, Region: shop.Region}, Version: 34}
		stored.AutoApprove = true
		old.input = stored
		old.events = append(old.events, signalEvent(api.ResumeUpdate, api.Resume{ForceNodeGroups: []string{"web"}}))
		lock := f.addLock(old)

		output := f.eksflow(exitOK, "restart shop")

		require.Equal(t, restartReason, old.terminationReason)
		require.False(t, lock.isOpen())
		require.Equal(t, "upgrade", f.runs[2].WorkflowID)
		require.Equal(t, api.UpgradeInput{Cluster: shop, Version: 34}, lastInput[api.UpgradeInput](f))
		require.Contains(t, output, "Not carried over: --force-node-group web")
	})
}

func TestRestartTerminatesNothingUnlessTheNewRunCanStart(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		old := f.openRun("upgrade", api.PhaseBlocked)

		f.eksflow(exitOK, "restart shop --dry-run")
		require.True(t, lastInput[api.UpgradeInput](f).DryRun)
		f.noWorker = true
		require.Contains(t, f.eksflow(exitFailed, "restart shop"), "There is no worker")
		f.noWorker = false
		old.input = api.UpgradeInput{Cluster: shop}
		require.Contains(t, f.eksflow(exitBadInput, "restart shop"), "its request is not valid")

		require.True(t, old.isOpen())
	})
}

func TestRepeatingAnInterruptedRestartFinishesIt(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.openRun("upgrade", api.PhaseBlocked).terminationReason = restartReason

		f.eksflow(exitOK, "restart shop")

		require.Len(t, f.runs, 2)
		require.Contains(t, f.eksflow(exitBadInput, "restart --workflow-id upgrade"), "no open run")
	})
}

func TestRestartedFleetStillSkipsItsSkippedClusters(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		members := make([]api.Member, 3)
		for i, name := range []string{"canary", "shop", "billing"} {
			members[i].Name = name
			members[i].Region = shop.Region
		}
		old := f.openRun("fleet", api.PhaseRunning)
		old.workflowType = api.UpgradeFleetType
		old.input = api.FleetInput{
			Fleet: api.Fleet{Name: "all", Version: 34, Stages: []api.Stage{{Name: "prod", Clusters: members}}},
		}
		old.events = append(old.events, signalEvent(api.SkipUpdate, api.Skip{Cluster: "canary"}))

		f.eksflow(exitOK, "restart --workflow-id fleet --skip-cluster "+shopARN)

		restarted := lastInput[api.FleetInput](f).Fleet.Stages[0].Clusters
		require.Equal(t, []bool{true, true, false}, []bool{restarted[0].Skip, restarted[1].Skip, restarted[2].Skip})
	})
}

func TestRunOfAnotherReleaseCannotBeResumedAndCancelTerminatesIt(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		old := f.openRun("upgrade", api.PhaseBlocked)
		old.oldFormat = true
		lock := f.addLock(old)

		require.Contains(t, f.eksflow(exitRefused, "resume shop"), "eksflow restart --workflow-id upgrade")
		require.Empty(t, old.updates)

		f.eksflow(exitOK, "cancel shop")
		require.Equal(t, cancelReason, old.terminationReason)
		require.False(t, lock.isOpen())
	})
}
