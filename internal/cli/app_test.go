package cli

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/eksflow/eksflow/internal/temporal/codec"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	shopARN  = "arn:aws:eks:us-west-2:123456789012:cluster/shop"
	planHash = "5b1f0c9e2d7a4c83"
)

var shop = api.ClusterRef{Name: "shop", Region: "us-west-2", Account: "123456789012"}

// fixture runs commands against a fake Temporal server.
type fixture struct {
	*fakeTemporal
	t *testing.T
}

// withFixture runs a test with a clean environment and a fake clock, so that timeouts take no real time.
func withFixture(t *testing.T, test func(t *testing.T, f fixture)) {
	for name, value := range map[string]string{
		"AWS_REGION": "eu-west-1", "AWS_PROFILE": "", "AWS_CONFIG_FILE": os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"EKSFLOW_TASK_QUEUE":          "", localVariable: "", summaryVariable: "", codec.KeysVariable: "",
	} {
		t.Setenv(name, value)
	}
	synctest.Test(t, func(t *testing.T) { test(t, fixture{&fakeTemporal{}, t}) })
}

// eksflow runs a command line, checks its exit code, and returns its stdout and stderr together.
func (f fixture) eksflow(wantCode int, commandLine string) string {
	f.t.Helper()
	// The deadline stands in for Ctrl-C, and ends a command that would follow a run forever.
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	var output strings.Builder
	a := newApp(&output, &output)
	a.temporal.DataConverter = dataConverter
	a.dialTemporal = func(context.Context, *slog.Logger) (client.Client, error) { return f.fakeTemporal, nil }
	code := a.execute(ctx, strings.Fields(commandLine))
	a.writeSummary()
	require.Equal(f.t, wantCode, code, "eksflow %s\n%s", commandLine, &output)
	return output.String()
}

// openRun adds an upgrade of shop whose plan has one change.
func (f fixture) openRun(workflowID string, phase api.Phase) *fakeRun {
	run := &fakeRun{runRef: runRef{WorkflowID: workflowID}, workflowType: api.UpgradeClusterType}
	run.input = api.UpgradeInput{Cluster: shop, Version: 34}
	run.status = api.Status{Phase: phase, Result: api.Result{
		Goal: "Upgrade shop to 1.34", Cluster: shop, HasChanges: true, PlanHash: planHash,
		Plan: &api.Plan{Hash: planHash, Actions: make([]api.Action, 1)},
	}}
	if phase != api.PhaseAwaitingApproval {
		run.status.Approved = &api.ApprovalRecord{Via: "update"}
	}
	if phase == api.PhaseBlocked {
		run.status.Blocked = &api.BlockedStep{Step: "Roll node group web", Cause: "PodEvictionFailure"}
	}
	return f.add(run)
}

func (f fixture) closedRun(workflowID string, outcome api.Outcome) *fakeRun {
	run := f.openRun(workflowID, api.PhaseRunning)
	run.dryRun = outcome == api.OutcomePlanned || outcome == api.OutcomePlanBlocked
	if run.dryRun {
		run.status.Approved = nil
	}
	run.finish(outcome)
	return run
}

// lastInput returns the input of the newest run.
func lastInput[T any](f fixture) T {
	f.t.Helper()
	require.NotEmpty(f.t, f.runs)
	input, ok := f.runs[len(f.runs)-1].input.(T)
	require.True(f.t, ok)
	return input
}

func (f fixture) writeFile(name, content string) string {
	path := filepath.Join(f.t.TempDir(), name)
	require.NoError(f.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestFileGivenWithoutItsFlagIsExplained(t *testing.T) {
	for _, command := range [][]string{{"validate"}, {"apply"}, {"fleet", "upgrade"}} {
		root := new(app).rootCommand()
		root.SetArgs(append(command, "shop.yaml"))
		require.ErrorContains(t, root.Execute(), "as in: eksflow "+strings.Join(command, " ")+" -f FILE")
	}
}

func TestExitCodeFollowsTheOutcome(t *testing.T) {
	withFixture(t, func(_ *testing.T, f fixture) {
		for outcome, code := range map[api.Outcome]int{
			api.OutcomeDone: 0, api.OutcomeUnchanged: 0, api.OutcomePlanned: 0, api.OutcomeFailed: 1,
			api.OutcomeCancelled: 1,
			api.OutcomeStopped:   1, api.OutcomeBadInput: 2, api.OutcomeRefused: 3, api.OutcomePlanBlocked: 3,
			api.OutcomeLocked:         5,
			api.OutcomeNeedsAttention: 6,
		} {
			f.closedRun(string(outcome), outcome)
			f.eksflow(code, "watch --workflow-id "+string(outcome))
		}
	})
}

func TestBadInputStartsNothing(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		for commandLine, want := range map[string]string{
			"upgrade shop":                                     "--to",
			"upgrade --to 1.34":                                "give one cluster name",
			"upgrade shop --to 1.34 --account 12":              "--account",
			"upgrade shop --to 1.34 --timeout nodes=1h":        "--timeout nodes",
			"upgrade shop --to 1.34 -o yaml":                   "give text or json",
			"upgrade shop --to 1.34 --local --task-queue mine": "cannot be used with --local",
			"apply":                       "give the file with -f",
			"status shop":                 "there is no run",
			"status shop -o json":         `"outcome": "badInput"`,
			"report shop --file shop.pdf": "give --format",
		} {
			require.Contains(t, f.eksflow(exitBadInput, commandLine), want)
		}
		require.Empty(t, f.runs)
	})
}

func TestJobSummaryIsAppendedExceptByStatus(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		path := f.writeFile("summary.md", "earlier")
		t.Setenv(summaryVariable, path)
		f.closedRun("upgrade", api.OutcomeDone)

		f.eksflow(exitOK, "status shop")
		f.eksflow(exitOK, "watch shop")

		summary, err := os.ReadFile(path)
		require.NoError(t, err)
		require.True(t, strings.HasPrefix(string(summary), "earlier\n# Upgrade shop"), string(summary))
		require.Equal(t, 1, strings.Count(string(summary), "# Upgrade shop"))
		require.Contains(t, f.eksflow(exitOK, "watch shop --summary "+t.TempDir()), "Could not write the job summary")
	})
}
