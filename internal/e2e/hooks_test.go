package e2e_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func TestHooksRunOnceThroughKillsFailuresAndReruns(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("web"))
	calls := h.receiveHooks(nil)
	h.kubectlApply(configMap("signal", "no"))
	content := fmt.Sprintf(`apiVersion: eksflow/v1
kind: Upgrade
hooks:
- {name: backup, when: beforeNodes, job: %s}
- {name: smoke, when: afterNodes, job: %s}
- {name: go-ahead, when: afterNodes, timeout: 2s,
  waitFor: {apiVersion: v1, kind: ConfigMap, name: signal, field: .data.key, value: "${cluster} ${hop} ${point}"}}
- {name: tell, when: afterNodes, url: %q}
`, jobForHook(""), jobForHook(`sandbox.eksflow.io/crashing: "true"`), calls.url)
	file := h.writeFile("upgrade.yaml", content)
	h.requireNoWrites(func() {
		misplaced := strings.Replace(content, "kind: Job,", "kind: Job, metadata: {namespace: opps},", 1)
		h.upgrade("1.34", "-f", h.writeFile("typo.yaml", misplaced), "--yes").wantExit(3).
			wantOutput("hook backup", `namespaces "opps" not found`)
	})

	// The first Job is created, and the worker dies before it hears so.
	created := h.addFault(scenario.Fault{
		Kind: scenario.KubeHangReply, Operation: "POST", WritesTo: "jobs", UserAgent: "hook backup", Times: 1,
	})
	run := h.upgrade("1.34", "-f", file, "--yes")
	created.waitForHits(1)
	h.worker.stop(syscall.SIGKILL)
	created.remove()
	h.startWorker()
	run.wantExit(4).wantOutput("hook smoke for 1.34", "failed", "resume --skip")
	h.requireVersion("1.34")
	h.eksflow("resume", h.name).wantExit(4).wantOutput("hook smoke for 1.34")
	require.Equal(t, []string{"1.34", "1.34"}, h.hookJobs("smoke"))

	// Nothing but the record says that the hop is unfinished.
	h.eksflow("cancel", h.name).wantExit(0)
	file = h.writeFile("upgrade.yaml", strings.Replace(content, `sandbox.eksflow.io/crashing: "true"`, "", 1))
	h.upgrade("1.34", "-f", file, "--yes").wantExit(4).wantOutput(`ConfigMap signal to have "`+h.name, `not "no"`)
	require.Empty(t, calls.received())
	h.kubectlApply(configMap("signal", h.name+" 1.34 afterNodes"))
	h.eksflow("resume", h.name).wantExit(0)

	require.Equal(t, []string{"1.34"}, h.hookJobs("backup"))
	require.Equal(t, []string{"1.34", "1.34", "1.34"}, h.hookJobs("smoke"))
	require.Equal(t, []hookCall{{h.name, "tell", "1.34", "afterNodes"}}, calls.received())
	h.requireNoWrites(func() { h.upgrade("1.34", "-f", file).wantExit(0).wantOutput("Nothing to do") })
}
