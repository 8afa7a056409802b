//go:build ondemand

package e2e_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/eksctl"
)

// eksctlExamples returns the examples folder of a clone of eksctl.
func eksctlExamples(t *testing.T) string {
	dir := os.Getenv("EKSCTL_EXAMPLES")
	require.True(t, filepath.IsAbs(dir), "set EKSCTL_EXAMPLES to the absolute path of eksctl's examples folder")
	return dir
}

func (h *harness) convertEksctl(path string) eksctl.Result {
	h.t.Helper()
	p := h.eksflow("import", "-f", path, "-o", "json")
	<-p.done
	require.Contains(h.t, []int{0, 6}, p.cmd.ProcessState.ExitCode(), p.output())
	return decodeStdout[eksctl.Result](p)
}

func TestEksctlExamplesConvert(t *testing.T) {
	h := newHarness(t)
	paths := must(filepath.Glob(filepath.Join(eksctlExamples(t), "*.yaml")))(h)
	valid, complete := 0, 0
	for _, path := range paths {
		result := h.convertEksctl(path)
		validate := h.eksflow("validate", "-f", h.writeFile("cluster.yaml", result.File))
		if !result.Valid {
			validate.wantExit(2)
			reasons := result.Problems
			for _, note := range result.Notes {
				if note.Kind == eksctl.NotEquivalent {
					reasons = append(reasons, note.Path)
				}
			}
			t.Logf("%s: invalid: %s", filepath.Base(path), strings.Join(reasons, ", "))
			continue
		}
		validate.wantExit(0)
		valid++
		leftOut := slices.DeleteFunc(result.Notes, func(note eksctl.Note) bool { return note.Kind != eksctl.LeftOut })
		if len(leftOut) == 0 {
			complete++
		}
		t.Logf("%s: valid, with %d left out", filepath.Base(path), len(leftOut))
	}
	t.Logf("%d of %d convert to a valid file, %d of them with no field left out", valid, len(paths), complete)
	require.GreaterOrEqual(t, valid, 35)
}

// Each file is applied as it was converted, but under a name of its own, since the tests share a sandbox.
func TestEksctlExamplesApply(t *testing.T) {
	dir := eksctlExamples(t)
	for _, name := range []string{
		"01-simple-cluster", "09-nat-gateways", "13-iamserviceaccounts", "16-fargate-profile",
		"26-managed-nodegroup-spot-instances", "42-auto-mode",
	} {
		t.Run(name, func(t *testing.T) {
			h := setupEmptyAccount(t)
			file := h.convertEksctl(filepath.Join(dir, name+".yaml")).File
			_, rest, _ := strings.Cut(file, "\nregion: ")
			region, _, _ := strings.Cut(rest, "\n")
			h = h.withEnv(map[string]string{"AWS_REGION": region})
			h.applyConverted(file, func() { require.NotEmpty(t, h.kubectl("get", "namespaces")) })
		})
	}
}
