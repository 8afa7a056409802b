package e2e_test

import (
	"encoding/base64"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

// The worker has encryption, limits and only the shipped policies, and the ttl runs out while the apply still runs.
func TestTTLOnARestrictedWorkerWaitsForTheApply(t *testing.T) {
	t.Parallel()
	h := newEmptyAccount(t, scenario.Behavior{})
	h.env["EKSFLOW_ENCRYPTION_KEYS"] = "k1:" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 32)))
	create := func(ttl string) *process {
		return h.eksflow("create", h.name, "--ttl", ttl, "--nat", "none", "--yes")
	}
	h.setUserPolicy(policySelection{
		files: []string{"plan", "upgrade", "apply", "create", "teardown"}, keepSids: []string{"Optional"},
	})
	h.startWorker("--allow-workflow", api.ApplyClusterType)
	h.requireNoWrites(func() { create("1h").wantExit(3).wantOutput("add TeardownCluster to its --allow-workflow") })
	h.worker.stop(syscall.SIGKILL)
	h.startWorker("--allow-workflow", api.ApplyClusterType, "--allow-workflow", api.TeardownClusterType)

	// The second attempt takes over the first one's network and roles.
	fault := h.addFault(scenario.Fault{
		Kind: scenario.Error, Operation: "CreateCluster", Status: 400, Code: "ResourceLimitExceededException",
	})
	create("1h").wantExit(1).wantOutput("The ttl of " + h.name + " runs out at")
	fault.remove()
	hold := h.holdOperation("CreateNodegroup")
	run := create("2s")
	hold.waitForHits(1)
	state := func() api.ExpiryState {
		return decodeStdout[api.Expiry](h.eksflow("ttl", h.name, "-o", "json").wantExit(0)).State
	}
	eventually(t, "the teardown to begin", func() bool { return state() == api.ExpiryTearingDown })
	h.eksflow("ttl", h.name, "--extend", "1h").wantExit(3).wantOutput("the teardown has begun")
	require.Empty(t, h.awsCalls("DeleteAddon", "DeleteCluster"))
	run.signal(syscall.SIGINT)
	apply := regexp.MustCompile(`started run (\S+)`).FindStringSubmatch(run.wantExit(130).output())[1]
	h.eksflow("cancel", "--workflow-id", apply).wantExit(0)
	hold.remove()
	h.eksflow("watch", "--workflow-id", h.timerID()+"/teardown").wantExit(0).wantOutput("is gone")
	require.Empty(t, h.previewTagsOfVPCs())
}
