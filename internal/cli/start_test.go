package cli

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestRunThatNoWorkerPicksUpIsTerminated(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.noWorker = true

		require.Contains(t, f.eksflow(exitFailed, "upgrade shop --to 1.34 --yes"), "There is no worker")
		require.False(t, f.runs[0].isOpen())
	})
}

func TestOnlyAnIdenticalRequestAttaches(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.eksflow(exitOK, "upgrade shop --to 1.34 --detach")
		f.runs[0].status.Phase = api.PhaseRunning

		require.Contains(t, f.eksflow(exitOK, "upgrade shop --to 1.34 --detach"), "attached to run")
		require.Len(t, f.runs, 1)
		require.Contains(t, f.eksflow(exitOK, "upgrade shop --to 1.34 --detach --yes"), "started run")
		require.Len(t, f.runs, 2)
	})
}
