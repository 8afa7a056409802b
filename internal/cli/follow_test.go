package cli

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func finishedStep(title string, start time.Time) *api.Step {
	return &api.Step{Title: title, State: api.StepDone, StartedAt: start, EndedAt: start.Add(time.Minute)}
}

func TestWaitForResumeIsNotShownAsASuccess(t *testing.T) {
	for _, title := range []string{"Wait for resume (blocked)", "Wait for resume (paused)", "Blocked", "Paused"} {
		withFixture(t, func(t *testing.T, f fixture) {
			steps := []*api.Step{finishedStep(title, time.Now()), finishedStep("Verify", time.Now())}
			f.closedRun("upgrade", api.OutcomeDone).status.Steps = steps
			wantLines := "↻    1m0s  " + title + "\n✓    1m0s  Verify\n"

			require.Contains(t, f.eksflow(exitOK, "status shop"), wantLines)
			require.Contains(t, f.eksflow(exitOK, "watch shop"), " resumed "+title)
			require.Contains(t, f.eksflow(exitOK, "report shop"), "| "+title+" | Resumed |")

			var screen strings.Builder
			terminal := newDisplay(&screen)
			terminal.isTerminal = true
			terminal.size = func() (int, int) { return 80, 24 }
			terminal.show(steps)
			require.Equal(t, wantLines, screen.String())
		})
	}
}

func TestAttachingLogsEarlierEventsWithTheirOwnTime(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		today := time.Date(2000, 1, 3, 9, 0, 0, 0, time.Local)
		time.Sleep(time.Until(today.Add(3 * time.Hour))) // The clock is fake.
		run := f.openRun("upgrade", api.PhasePaused)
		run.status.Steps = []*api.Step{
			finishedStep("Preflight", today.AddDate(0, 0, -1)), finishedStep("Update add-ons", today),
			{Title: "Roll web", State: api.StepRunning, StartedAt: today.Add(time.Hour)},
		}
		run.status.Stages = []*api.StageStatus{{Clusters: []*api.FleetCluster{
			{Name: "a", Region: "r", State: api.ClusterUpgraded, StartedAt: today, EndedAt: today.Add(2 * time.Hour)},
			{Name: "b", Region: "r", State: api.ClusterSkipped},
		}}}

		output := f.eksflow(exitWaiting, "watch shop")

		require.Contains(t, output, "2000-01-02 09:01:00 done    Preflight")
		require.Contains(t, output, "\n09:01:00 done    Update add-ons")
		require.Contains(t, output, "\n10:00:00 start   Roll web")
		require.Contains(t, output, "\n11:00:00 cluster a (r) is upgraded")
		require.NotContains(t, output, "12:00:00")
	})
}

func TestResumePrintsThePlanOnlyIfItIsNewOrNeedsApproval(t *testing.T) {
	for name, test := range map[string]struct {
		afterResume func(*fakeRun)
		wantCode    int
		wantPlans   int
	}{
		"same plan":     {func(run *fakeRun) { run.finish(api.OutcomeDone) }, exitOK, 0},
		"blocked again": {func(*fakeRun) {}, exitWaiting, 0},
		"new plan": {func(run *fakeRun) {
			run.status.PlanHash = "0123456789abcdef"
			run.finish(api.OutcomeDone)
		}, exitOK, 1},
		"needs approval": {func(run *fakeRun) { run.status.Phase = api.PhaseAwaitingApproval }, exitWaiting, 1},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(t *testing.T, f fixture) {
				f.openRun("upgrade", api.PhaseBlocked)
				f.onUpdate = func(run *fakeRun) error {
					test.afterResume(run)
					return nil
				}

				require.Equal(t, test.wantPlans, strings.Count(f.eksflow(test.wantCode, "resume shop"), "\nPlan "))
			})
		})
	}
}

func TestEvictionFailureOffersToForceTheNodeGroup(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		run := f.openRun("upgrade", api.PhaseBlocked)
		run.status.Blocked.Skippable = true
		require.NotContains(t, f.eksflow(exitOK, "status shop"), "--force-node-group")

		run.status.Blocked.ForceNodeGroups = []string{"web", "api"}
		const offered = "resume --workflow-id upgrade --force-node-group web --force-node-group api"
		output := f.eksflow(exitOK, "status shop")
		require.Contains(t, output, "eksflow "+offered+"\n")
		require.Contains(t, output, "eksflow resume --workflow-id upgrade --skip\n")

		f.eksflow(exitWaiting, offered)
		require.Equal(t, []any{api.Resume{ForceNodeGroups: []string{"web", "api"}, By: userName()}}, run.updates)
	})
}

func TestBlockersComeFirstAndRepeatedWarningsAreFolded(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		p := f.closedRun("dry", api.OutcomePlanBlocked).status.Plan
		for i := range 25 {
			p.Findings = append(p.Findings, api.Finding{
				Check: "single-replica", Severity: api.SeverityWarning, Object: fmt.Sprint("app-", i),
				Message: "it has one replica", Fix: "add one",
			})
		}
		p.Findings = append(p.Findings,
			api.Finding{Check: "disruption-budget", Severity: api.SeverityBlocker, Object: "web"},
			api.Finding{Check: "webhook", Severity: api.SeverityBlocker, Object: "policy"})

		for _, output := range []string{
			f.eksflow(exitRefused, "watch shop"), f.eksflow(exitOK, "status shop"), f.eksflow(exitOK, "report shop"),
		} {
			require.Regexp(t, `(?s)disruption-budget.*webhook.*single-replica`, output)
			require.Equal(t, 1, strings.Count(output, "single-replica"))
			require.Contains(t, output, "25 objects")
		}
	})
}

func TestRejectedUpdateExitsAsRefused(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		f.openRun("upgrade", api.PhaseAwaitingApproval)
		f.onUpdate = func(*fakeRun) error { return errors.New("the plan has another hash") }

		require.Contains(t, f.eksflow(exitRefused, "approve shop --plan-hash 0123456789abcdef"),
			"the plan has another hash")
	})
}

func TestInterruptDetachesAndLeavesTheRunOpen(t *testing.T) {
	withFixture(t, func(t *testing.T, f fixture) {
		run := f.openRun("upgrade", api.PhaseRunning)

		require.Contains(t, f.eksflow(exitDetached, "watch shop"), "eksflow watch --workflow-id upgrade")
		require.True(t, run.isOpen())
	})
}
