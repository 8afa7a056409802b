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
	right := newWorld(t).with(testKeys())
	wrong := right.with(map[string]string{
		variable: "k1:" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("x", 32))),
	})
	requireKeysNamed := func(commands ...*process) {
		t.Helper()
		for _, command := range commands {
			require.NotContains(t, command.exits(1).says(`the key "k1" in `+variable).output(), "There is no worker")
		}
	}
	worker := right.startWorker()
	// A cluster that does not exist yet has a plan, and so a run that stays open.
	open := right.eksflow("apply", "-f", right.spec(creatable), "-o", "json").exits(4).report()

	refused := wrong.upgrade("1.34", "--yes", "--detach")
	requireKeysNamed(refused, wrong.eksflow("status", right.name),
		wrong.eksflow("watch", "--workflow-id", open.WorkflowID))
	refused.says("The run was withdrawn")
	wrong.eksflow("list", right.name).exits(0).says("Some runs cannot be read")

	worker.stop(syscall.SIGTERM)
	worker = wrong.startWorker()
	requireKeysNamed(right.eksflow("status", right.name), right.eksflow("watch", right.name),
		right.eksflow("approve", right.name))

	worker.stop(syscall.SIGTERM)
	right.startWorker()
	require.Equal(t, api.AwaitingApproval, right.eksflow("status", right.name, "-o", "json").exits(0).report().Phase)
	require.Empty(t, right.writes())
}
