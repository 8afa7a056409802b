package e2e_test

import (
	"encoding/base64"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestAnotherKeyOfTheSameNameIsAnErrorAboutKeys(t *testing.T) {
	t.Parallel()
	const variable = "EKSFLOW_ENCRYPTION_KEYS"
	right := newHarness(t).withEnv(testKeys())
	wrong := right.withEnv(map[string]string{
		variable: "k1:" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("x", 32))),
	})
	requireKeysNamed := func(commands ...*process) {
		t.Helper()
		for _, command := range commands {
			require.NotContains(t, command.wantExit(1).wantOutput(`the key "k1" in `+variable).output(),
				"There is no worker")
		}
	}
	worker := right.startWorker()
	// A cluster that does not exist yet has a plan, and so a run that stays open.
	open := right.eksflow("apply", "-f", right.writeClusterFile(newClusterFields), "-o", "json").wantExit(4).decodeRun()

	refused := wrong.upgrade("1.34", "--yes", "--detach")
	requireKeysNamed(refused, wrong.eksflow("status", right.name),
		wrong.eksflow("watch", "--workflow-id", open.WorkflowID))
	refused.wantOutput("The run was terminated")
	wrong.eksflow("list", right.name).wantExit(0).wantOutput("Some runs cannot be read")

	worker.stop(syscall.SIGTERM)
	worker = wrong.startWorker()
	requireKeysNamed(right.eksflow("status", right.name), right.eksflow("watch", right.name),
		right.eksflow("approve", right.name))

	worker.stop(syscall.SIGTERM)
	right.startWorker()
	require.Equal(t, api.PhaseAwaitingApproval,
		right.eksflow("status", right.name, "-o", "json").wantExit(0).decodeRun().Phase)
	require.Empty(t, right.awsWrites())
}
