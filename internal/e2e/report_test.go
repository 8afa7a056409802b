package e2e_test

import (
	"context"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	runreport "github.com/eksflow/eksflow/internal/cli/report"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
	"github.com/eksflow/eksflow/workflows/api"
)

func (w *world) contentOf(path string) string {
	w.t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(w.t, err)
	return string(data)
}

func waitsOf(run runreport.Run) (causes []string) {
	for _, entry := range run.Timeline {
		for _, wait := range entry.Waits {
			causes = append(causes, string(wait.For))
		}
	}
	return causes
}

func TestReportsAndJobSummariesOfARunAndOfAFleet(t *testing.T) {
	const (
		badName  = `<b>Ann</b>`
		badError = `<img src=x onerror=alert(1)> is | not *ready*`
	)
	cluster := small("1.33")
	cluster.NodeGroups = append(cluster.NodeGroups, scenario.NodeGroup{Name: "late", Size: 1})
	w := withCluster(t, cluster)
	summary := w.file("summary.md", "Written by an earlier command.")
	job := w.with(map[string]string{"GITHUB_STEP_SUMMARY": summary})
	require.NoError(t, sandbox.control.SetInsights(w.ctx, w.name, scenario.Insight{
		Name: "Cluster health issues", Status: "ERROR", Reason: "a role is gone", Recommendation: "Make it again",
	}))
	w.fault(scenario.Fault{
		Kind: scenario.FailOperation, Operation: "UpdateNodegroupVersion", Code: "NodeCreationFailure",
		Message: badError, Times: 1,
	})

	dry := job.upgrade("1.34", "--dry-run", "-o", "json").exits(3).report()
	require.Regexp(t,
		`(?s)^Written by an earlier command.\n# .*`+dry.PlanHash+`.*\*\*Blocker\*\*.*a role is gone.*## Plan\n`,
		w.contentOf(summary))
	waiver := dry.Plan.Blockers()[0].Waiver
	run := w.upgrade("1.34", "--waive", waiver, "--skip-node-group", "late", "-o", "json").exits(4).report()
	require.NoError(t,
		sandbox.temporal.SignalWorkflow(w.ctx, run.WorkflowID, "", api.ApproveName, api.Approval{By: badName}))
	w.awaitEvent("UpdateNodegroupVersion", journal.Failed)
	job.eksflow("watch", w.name).exits(4)
	require.Contains(t, w.contentOf(summary), `\<img src=x onerror=alert(1)\> is \| not \*ready\*`)
	before := w.contentOf(summary)
	job.eksflow("status", w.name).exits(0)
	require.Equal(t, before, w.contentOf(summary), "a job may poll the status")
	w.eksflow("report", w.name).exits(0).says("**Blocked**", "Open for")
	w.eksflow("resume", w.name, "--summary", w.dir).exits(6).says("Could not write the job summary")

	const role = "arn:aws:iam::" + account + ":role/stranger"
	denied := w.upgrade("1.34", "--dry-run", "--assume-role", role, "--external-id", "open-sesame", "-o", "json").
		exits(2).report()
	require.NotContains(t,
		w.eksflow("report", "--workflow-id", denied.WorkflowID, "-o", "json").exits(0).says(role).output(),
		"open-sesame")

	// A closed run needs no worker, and a saved record no server.
	open := w.upgrade("1.34", "-o", "json").exits(4).report()
	w.worker.stop(syscall.SIGTERM)
	unanswered := w.eksflow("report", "--workflow-id", open.WorkflowID)
	saved := filepath.Join(w.dir, "report.json")
	w.eksflow("report", "--workflow-id", run.WorkflowID, "--run-id", run.RunID, "--file", saved).exits(0)
	record, err := runreport.Load(saved)
	require.NoError(t, err)
	require.Empty(t, record.Gaps)
	require.Subset(t, waitsOf(record.Run), []string{"person", "eks", "cluster"})
	var requests []string
	for _, request := range record.Requests {
		requests = append(requests, strings.TrimSpace(request.Action+" "+request.Via))
		require.NotEmpty(t, request.Identity)
		require.Empty(t, request.Principal, "the dev server authenticates nobody")
	}
	require.Equal(t, []string{"start", "approve signal", "resume update"}, requests)

	offline := w.with(map[string]string{"TEMPORAL_ADDRESS": "127.0.0.1:9"})
	page := offline.eksflow("report", "--from", saved, "--format", "html").exits(0).stdout.String()
	markdown := offline.eksflow("report", "--from", saved).exits(0).
		says("| Control plane | `1.33` | `1.34` |", run.PlanHash, "Waived", "nothing checks them").stdout.String()
	require.Len(t, w.updates(), 4)
	for _, event := range w.events() {
		require.Contains(t, page, "<code>"+event.UpdateID+"</code>")
		require.Contains(t, markdown, event.UpdateID)
	}
	require.Contains(t, markdown, "| `"+w.events()[0].UpdateID+"` | Upgrade the control plane ")
	for _, words := range []string{badName, badError, waiver} {
		require.Contains(t, page, html.EscapeString(words))
	}
	require.NotRegexp(t, `<img|<b>Ann`, page)
	w.eksflow("report", "--workflow-id", run.WorkflowID, "--run-id", "first").exits(2).says("has no run")
	w.eksflow("report", w.name, "--file", filepath.Join(w.dir, "report.pdf")).exits(2).says("give --format")

	// History stands in for a run that cannot give its own account.
	unanswered.exits(0).says("no worker answered", open.PlanHash, "Roll node group late")
	require.NoError(t, sandbox.temporal.TerminateWorkflow(w.ctx, open.WorkflowID, "", "test"))
	w.eksflow("report", "--workflow-id", open.WorkflowID).exits(0).
		says("The run left no result", open.PlanHash, "| Terminate |")

	// A fleet rolls the node group that was left.
	w.startWorker()
	fleet := w.file("fleet.yaml",
		fmt.Sprintf(`{apiVersion: eksflow/v1, kind: Fleet, name: all-%s, version: "1.34", upgrade: {steady: 0s},
  stages: [{name: canary, soak: 1s,
  clusters: [{name: %[1]s, region: %s}, {name: spare, region: %[2]s, skip: true}]}]}`, w.name, region))
	summary = filepath.Join(w.dir, "fleet.md")
	job.eksflow("fleet", "upgrade", "-f", fleet, "--yes", "--summary", summary).exits(6)
	require.Contains(t, w.contentOf(summary), "| "+w.name+"<br>"+region+"<br>"+account+" | canary | Healthy |")
	require.Contains(t, w.contentOf(summary), "| spare<br>"+region+" | canary | Skipped |")
	whole := decoded[runreport.Record](w.eksflow("report", "all-"+w.name, "-o", "json").exits(0))
	require.Contains(t, waitsOf(whole.Run), "soak")
	require.Len(t, whole.Clusters, 1)
	require.Contains(t, waitsOf(whole.Clusters[0]), "eks")
	events := w.events()
	require.Contains(t, w.contentOf(summary), "| `"+events[len(events)-1].UpdateID+"` | Roll node group late ")
}

// continuing stands in for a fleet, which continues as new only after hundreds of clusters.
func continuing(ctx workflow.Context, times int) error {
	workflow.GetSignalChannel(ctx, api.ResumeName).Receive(ctx, nil)
	if times == 0 {
		return nil
	}
	return workflow.NewContinueAsNewError(ctx, continuing, times-1)
}

func TestReportSpansRunsThatContinuedAsNew(t *testing.T) {
	t.Parallel()
	ctx, id := t.Context(), fmt.Sprint("continuing-", serial.Add(1))
	w := worker.New(sandbox.temporal, id, worker.Options{})
	w.RegisterWorkflow(continuing)
	require.NoError(t, w.Start())
	defer w.Stop()
	run, err := sandbox.temporal.SignalWithStartWorkflow(ctx, id, api.ResumeName, nil,
		client.StartWorkflowOptions{TaskQueue: id}, continuing, 1)
	require.NoError(t, err)
	first := run.GetRunID()
	require.Error(t, run.GetWithOptions(ctx, nil, client.WorkflowRunGetOptions{DisableFollowingRuns: true}))
	require.NoError(t, sandbox.temporal.SignalWorkflow(ctx, id, "", api.ResumeName, nil))
	require.NoError(t, run.Get(ctx, nil))

	record, err := runreport.Reader{
		Client: sandbox.temporal, Data: converter.GetDefaultDataConverter(),
		Status: func(context.Context, string, string) (api.Status, error) { return api.Status{}, nil },
	}.Read(ctx, id, first)

	require.NoError(t, err)
	require.Equal(t, run.GetRunID(), record.RunID)
	require.NotEqual(t, first, record.RunID)
	require.Len(t, record.Requests, 3, "one start, and a signal to each run")
	require.Equal(t, "start", record.Requests[0].Action)
	require.False(t, record.StartedAt.After(record.Requests[0].At))
}
