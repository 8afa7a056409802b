package e2e_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// applyConverted applies a converted file under the harness's name, checks that it is complete, and tears it down.
func (h *harness) applyConverted(file string, check func()) {
	h.t.Helper()
	apply := []string{"apply", "-f", h.writeFile("cluster.yaml", file), "--name", h.name, "--yes"}
	h.eksflow(apply...).wantExit(0)
	require.False(h.t, h.eksflow(append(apply, "--dry-run", "-o", "json")...).wantExit(0).decodeRun().HasChanges)
	check()
	h.teardown().wantExit(0)
}

func TestEksctlFileBecomesACluster(t *testing.T) {
	h := setupEmptyAccount(t)
	converted := h.eksflow("import", "-f", filepath.Join(sandbox.root, "internal/eksctl/testdata/new-vpc.yaml")).
		wantExit(6).wantOutput("nodeGroups[0]: this self-managed group becomes a managed node group")

	h.applyConverted(converted.stdout.String(), func() {
		require.Equal(t, "arn:aws:iam::"+h.account+":role/shop-invoices", h.kubectl("get", "serviceaccount", "invoices",
			"-n", "billing", "-o", `jsonpath={.metadata.annotations.eks\.amazonaws\.com/role-arn}`))
		require.Equal(t, "batch", h.kubectl("get", "nodes", "-l", "eks.amazonaws.com/nodegroup=batch",
			"-o", "jsonpath={.items[*].spec.taints[*].key}"))
	})
}
