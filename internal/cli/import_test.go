package cli

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/eksctl"
)

const eksctlFile = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: shop}\n" +
	"managedNodeGroups: [{name: web}]\n"

func TestImportOfAnEksctlFilePrintsOnlyTheFileOnStdout(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		run := func(args ...string) (stdout, stderr string) {
			var out, progress strings.Builder
			path := f.writeFile("eksctl.yaml", eksctlFile+"gitops: {flux: {}}\n")
			code := newApp(&out, &progress).execute(t.Context(), append([]string{"import", "-f", path}, args...))
			require.Equal(t, exitAttention, code)
			return out.String(), progress.String()
		}
		stdout, stderr := run()
		require.Contains(t, stderr, "line 5: gitops: ")
		require.Contains(t, stderr, "use: eksflow import NAME")
		require.Contains(t, f.eksflow(exitOK, "validate -f "+f.writeFile("cluster.yaml", stdout)), "shop in eu-west-1")

		asJSON, _ := run("-o", "json")
		var result eksctl.Result
		require.NoError(t, json.Unmarshal([]byte(asJSON), &result))
		require.Equal(t, stdout, result.File)
		require.Contains(t, asJSON, `"outcome": "`)
	})
}

func TestImportTakesANameOrAnEksctlFile(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		path := f.writeFile("eksctl.yaml", eksctlFile)
		require.Contains(t, f.eksflow(exitOK, "import --region us-east-2 -f "+path), "region: us-east-2")
		require.Contains(t, f.eksflow(exitBadInput, "import shop -f "+path), "not both")
		require.Contains(t, f.eksflow(exitBadInput, "import"), "-f FILE")
		require.Contains(t, f.eksflow(exitBadInput, "import eksctl.yaml"), "as in: eksflow import -f FILE")
		require.Contains(t, f.eksflow(exitBadInput, "import -f "+path+".missing"), "no such file")
		require.Empty(t, f.runs)
	})
}
