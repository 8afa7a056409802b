package e2e_test

import (
	"context"
	"fmt"
	"html"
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
	cluster := smallCluster("1.33")
	cluster.NodeGroups = append(cluster.NodeGroups, scenario.NodeGroup{Name: "late", Size: 1})
	h := setupCluster(t, cluster)
	summary := h.writeFile("summary.md", "Written by an earlier command.")
	job := h.withEnv(map[string]string{"GITHUB_STEP_SUMMARY": summary})
	require.NoError(t, sandbox.control.SetInsights(h.ctx, h.name, scenario.Insight{
		Name: "Cluster health issues", Status: "ERROR", Reason: "a role is gone", Recommendation: "Make it again",
	}))
	h.addFault(scenario.Fault{
		Kind: scenario.FailOperation, Operation: "UpdateNodegroupVersion", Code: "NodeCreationFailure",
		Message: badError, Times: 1,
	})

	dry := job.upgrade("1.34", "--dry-run", "-o", "json").wantExit(3).decodeRun()
	require.Regexp(t,
		`(?s)^Written by an earlier command.\n# .*`+dry.PlanHash+`.*\*\*Blocker\*\*.*a role is gone.*## Plan\n`,
		h.readFile(summary))
	waiver := dry.Plan.Blockers()[0].Waiver
	run := h.upgrade("1.34", "--waive", waiver, "--skip-node-group", "late", "-o", "json").wantExit(4).decodeRun()
	require.NoError(t,
		sandbox.temporal.SignalWorkflow(h.ctx, run.WorkflowID, "", api.ApproveUpdate, api.Approval{By: badName}))
	h.waitForEvent("UpdateNodegroupVersion", journal.Failed)
	job.eksflow("watch", h.name).wantExit(4)
	require.Contains(t, h.readFile(summary), `\<img src=x onerror=alert(1)\> is \| not \*ready\*`)
	before := h.readFile(summary)
	job.eksflow("status", h.name).wantExit(0)
	require.Equal(t, before, h.readFile(summary), "a job may poll the status")
	h.eksflow("report", h.name).wantExit(0).wantOutput("**Blocked**", "Open for")
	h.eksflow("resume", h.name, "--summary", h.dir).wantExit(6).wantOutput("Could not write the job summary")

	const role = "arn:aws:iam::" + account + ":role/stranger"
	denied := h.upgrade("1.34", "--dry-run", "--assume-role", role, "--external-id", "open-sesame", "-o", "json").
		wantExit(2).decodeRun()
	require.NotContains(t,
		h.eksflow("report", "--workflow-id", denied.WorkflowID, "-o", "json").wantExit(0).wantOutput(role).output(),
		"open-sesame")

	// A closed run needs no worker, and a saved record no server.
	open := h.upgrade("1.34", "-o", "json").wantExit(4).decodeRun()
	h.worker.stop(syscall.SIGTERM)
	unanswered := h.eksflow("report", "--workflow-id", open.WorkflowID)
	saved := filepath.Join(h.dir, "report.json")
	h.eksflow("report", "--workflow-id", run.WorkflowID, "--run-id", run.RunID, "--file", saved).wantExit(0)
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

	offline := h.withEnv(map[string]string{"TEMPORAL_ADDRESS": "127.0.0.1:9"})
	page := offline.eksflow("report", "--from", saved, "--format", "html").wantExit(0).stdout.String()
	markdown := offline.eksflow("report", "--from", saved).wantExit(0).
		wantOutput("| Control plane | `1.33` | `1.34` |", run.PlanHash, "Waived", "nothing checks them").stdout.String()
	require.Len(t, h.startedUpdates(), 4)
	for _, event := range h.events() {
		require.Contains(t, page, "<code>"+event.UpdateID+"</code>")
		require.Contains(t, markdown, event.UpdateID)
	}
	require.Contains(t, markdown, "| `"+h.events()[0].UpdateID+"` | Upgrade the control plane ")
	for _, words := range []string{badName, badError, waiver} {
		require.Contains(t, page, html.EscapeString(words))
	}
	require.NotRegexp(t, `<img|<b>Ann`, page)
	h.eksflow("report", "--workflow-id", run.WorkflowID, "--run-id", "first").wantExit(2).wantOutput("has no run")
	h.eksflow("report", h.name, "--file", filepath.Join(h.dir, "report.pdf")).wantExit(2).wantOutput("give --format")

	// The report falls back on history if the run cannot answer a query.
	unanswered.wantExit(0).wantOutput("no worker answered", open.PlanHash, "Roll node group late")
	require.NoError(t, sandbox.temporal.TerminateWorkflow(h.ctx, open.WorkflowID, "", "test"))
	h.eksflow("report", "--workflow-id", open.WorkflowID).wantExit(0).
		wantOutput("The run left no result", open.PlanHash, "| Terminate |")

	// A fleet rolls the node group that was left.
	h.startWorker()
	fleet := h.writeFile("fleet.yaml",
		fmt.Sprintf(`{apiVersion: eksflow/v1, kind: Fleet, name: all-%s, version: "1.34", upgrade: {steady: 0s},
  stages: [{name: canary, soak: 1s,
  clusters: [{name: %[1]s, region: %s}, {name: spare, region: %[2]s, skip: true}]}]}`, h.name, region))
	summary = filepath.Join(h.dir, "fleet.md")
	job.eksflow("fleet", "upgrade", "-f", fleet, "--yes", "--summary", summary).wantExit(6)
	require.Contains(t, h.readFile(summary), "| "+h.name+"<br>"+region+"<br>"+account+" | canary | Healthy |")
	require.Contains(t, h.readFile(summary), "| spare<br>"+region+" | canary | Skipped |")
	whole := decodeStdout[runreport.Record](h.eksflow("report", "all-"+h.name, "-o", "json").wantExit(0))
	require.Contains(t, waitsOf(whole.Run), "soak")
	require.Len(t, whole.Clusters, 1)
	require.Contains(t, waitsOf(whole.Clusters[0]), "eks")
	events := h.events()
	require.Contains(t, h.readFile(summary), "| `"+events[len(events)-1].UpdateID+"` | Roll node group late ")
}

// continueAsNewWorkflow is a stub for a fleet, which continues as new only after hundreds of clusters.
func continueAsNewWorkflow(ctx workflow.Context, times int) error {
	workflow.GetSignalChannel(ctx, api.ResumeUpdate).Receive(ctx, nil)
	if times == 0 {
		return nil
	}
	return workflow.NewContinueAsNewError(ctx, continueAsNewWorkflow, times-1)
}

func TestReportSpansRunsThatContinuedAsNew(t *testing.T) {
	t.Parallel()
	ctx, id := t.Context(), fmt.Sprint("continuing-", idCounter.Add(1))
	stub := worker.New(sandbox.temporal, id, worker.Options{})
	stub.RegisterWorkflow(continueAsNewWorkflow)
	require.NoError(t, stub.Start())
	defer stub.Stop()
	run, err := sandbox.temporal.SignalWithStartWorkflow(ctx, id, api.ResumeUpdate, nil,
		client.StartWorkflowOptions{TaskQueue: id}, continueAsNewWorkflow, 1)
	require.NoError(t, err)
	first := run.GetRunID()
	require.Error(t, run.GetWithOptions(ctx, nil, client.WorkflowRunGetOptions{DisableFollowingRuns: true}))
	require.NoError(t, sandbox.temporal.SignalWorkflow(ctx, id, "", api.ResumeUpdate, nil))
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
