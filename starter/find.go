package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/eksflow/eksflow/workflows"
)

var workflowTypes = []string{
	workflows.UpgradeClusterType, workflows.RollbackClusterType, workflows.ApplyClusterType, workflows.TeardownClusterType, workflows.ImportClusterType,
	workflows.UpgradeFleetType, workflows.CheckClusterType,
}

// listedRun is what Temporal's list and a run's memo say, with no worker needed.
type listedRun struct {
	runRef
	Type      string    `json:"type"`
	Name      string    `json:"name"`
	Region    string    `json:"region"`
	Account   string    `json:"account,omitempty"`
	DryRun    bool      `json:"dryRun,omitempty"`
	Open      bool      `json:"open"`
	State     string    `json:"state"`
	StartedAt time.Time `json:"startedAt"`
	ClosedAt  time.Time `json:"closedAt,omitzero"`
	// NeedsRestart is set on an open run that this release's workers cannot replay.
	NeedsRestart bool `json:"needsRestart,omitempty"`

	// fleetID is the workflow ID of the run's fleet, and firstRunID begins the runs that it continues.
	taskQueue, fleetID, firstRunID string
	// restarted is set on a run that eksflow restart began.
	restarted bool
}

func (a *app) listedRunOf(info *workflow.WorkflowExecutionInfo) listedRun {
	run := listedRun{
		runRef: runRef{info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId()},
		Type:   info.GetType().GetName(), StartedAt: info.GetStartTime().AsTime(),
		Open: info.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING, State: "starting",
		taskQueue: info.GetTaskQueue(), fleetID: info.GetParentExecution().GetWorkflowId(),
		firstRunID: cmp.Or(info.GetFirstRunId(), info.GetExecution().GetRunId()),
		restarted:  info.GetMemo().GetFields()[workflows.MemoRestartOf] != nil,
	}
	run.NeedsRestart = run.Open && workflows.HasOtherFormat(a.temporal.Data, info.GetMemo())
	for key, into := range map[string]any{
		workflows.MemoName: &run.Name, workflows.MemoRegion: &run.Region, workflows.MemoAccount: &run.Account,
		workflows.MemoDryRun: &run.DryRun, workflows.MemoState: &run.State,
	} {
		// A run that no worker has touched may have no memo, and is listed with blanks.
		if err := a.temporal.Data.FromPayload(cmp.Or(info.GetMemo().GetFields()[key], &common.Payload{}), into); isKeyError(err) {
			a.undecrypted, run.State = err, "encrypted"
		}
	}
	if !run.Open {
		run.ClosedAt = info.GetCloseTime().AsTime()
	}
	switch info.GetStatus() {
	case enums.WORKFLOW_EXECUTION_STATUS_TERMINATED:
		run.State = "terminated"
	case enums.WORKFLOW_EXECUTION_STATUS_TIMED_OUT:
		run.State = "timedOut"
	}
	return run
}

// selector picks runs by their cluster.
type selector struct {
	name, region, account string
	// changesOnly passes over closed runs that only looked, unless there are no others.
	changesOnly bool
}

func (s *selector) addFlags(command *cobra.Command) {
	command.Flags().StringVar(&s.region, "region", "", "only runs in this AWS region")
	command.Flags().StringVar(&s.account, "account", "", "only runs in this AWS account")
}

// list returns up to limit runs, newest first. It matches memos here, so no
// word of the user's goes into Temporal's query.
func (a *app) list(ctx context.Context, s selector, openOnly bool, limit int) ([]listedRun, error) {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: "WorkflowType IN ('" + strings.Join(workflowTypes, "', '") + "')"}
	if openOnly {
		request.Query += " AND ExecutionStatus = 'Running'"
	} else {
		request.Query += " AND ExecutionStatus != 'ContinuedAsNew'"
	}
	runs := []listedRun{}
	for len(runs) < limit {
		page, err := a.client.ListWorkflow(ctx, request)
		if err != nil {
			return nil, failed(fmt.Errorf("list runs: %w", err))
		}
		for _, info := range page.GetExecutions() {
			run := a.listedRunOf(info)
			if cmp.Or(s.name, run.Name) == run.Name && cmp.Or(s.region, run.Region) == run.Region && cmp.Or(s.account, run.Account) == run.Account {
				runs = append(runs, run)
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			break
		}
	}
	slices.SortStableFunc(runs, func(x, y listedRun) int { return y.StartedAt.Compare(x.StartedAt) })
	return runs[:min(len(runs), limit)], nil
}

// target is how a command is told which run to act on.
type target struct {
	selector
	workflowID string
}

func (t *target) addFlags(command *cobra.Command) {
	t.selector.addFlags(command)
	command.Flags().StringVar(&t.workflowID, "workflow-id", "", "the run with this `ID`, where the name is not enough")
	command.Args = func(command *cobra.Command, args []string) error {
		if t.workflowID != "" && len(args) == 0 {
			return nil
		}
		if err := oneName(command, args); err != nil {
			return err
		}
		if t.name = args[0]; t.name == "" {
			return errors.New("the cluster name is empty")
		}
		return nil
	}
}

// find returns the cluster's one open run or, failing that, its last.
func (a *app) find(ctx context.Context, t target) (listedRun, error) {
	if err := a.connect(ctx); err != nil {
		return listedRun{}, err
	}
	if t.workflowID != "" {
		return a.findByID(ctx, t)
	}
	// Temporal's lists lag a moment behind a run that has just started.
	for tries := 0; ; tries++ {
		runs, err := a.candidates(ctx, t.selector)
		switch {
		case err != nil:
			return listedRun{}, err
		case len(runs) == 1:
			if !runs[0].Open {
				a.warnOfUndecrypted()
			}
			return runs[0], nil
		case len(runs) > 1:
			return listedRun{}, fmt.Errorf("%q could mean any of these runs; pick one with --workflow-id, --region or --account:\n%s", t.name, runTable(runs))
		case tries == 4 && a.undecrypted != nil:
			return listedRun{}, failed(fmt.Errorf("no run that these keys open is for a cluster named %q, and there are others: %w\n%s",
				t.name, a.undecrypted, keysFix))
		case tries == 4:
			return listedRun{}, fmt.Errorf("there is no run for a cluster named %q in Temporal namespace %s; see: eksflow list%s", t.name, a.temporal.Namespace, localFlag)
		}
		time.Sleep(400 * time.Millisecond)
	}
}

// warnOfUndecrypted says that a list of runs may lack the one that is wanted.
func (a *app) warnOfUndecrypted() {
	if a.undecrypted != nil {
		a.say("Some runs cannot be read: %v", a.undecrypted)
	}
}

func (a *app) candidates(ctx context.Context, s selector) ([]listedRun, error) {
	const most = 100
	runs, err := a.list(ctx, s, true, most)
	if err != nil {
		return nil, err
	}
	var open []listedRun
	for _, run := range runs {
		// The list can also lag behind a run that has just closed.
		described, err := a.describe(ctx, run.WorkflowID, run.RunID)
		if err != nil {
			return nil, failed(err)
		}
		if run = a.listedRunOf(described.GetWorkflowExecutionInfo()); run.Open {
			open = append(open, run)
		}
	}
	if len(open) > 0 {
		return preferred(open, func(run listedRun) bool { return !run.DryRun }), nil
	}

	if runs, err = a.list(ctx, s, false, most); err != nil {
		return nil, err
	}
	if s.changesOnly {
		runs = preferred(runs, func(run listedRun) bool { return !run.DryRun && run.Type != workflows.ImportClusterType })
	}
	// A run that never found the cluster, was locked out or only checked it, says little about it.
	runs = preferred(runs, func(run listedRun) bool {
		return run.Account != "" && run.State != string(workflows.Locked) && run.Type != workflows.CheckClusterType
	})
	var last []listedRun
	for _, run := range runs {
		if !slices.ContainsFunc(last, func(other listedRun) bool { return other.Region == run.Region && other.Account == run.Account }) {
			run.Open, run.NeedsRestart = false, false
			last = append(last, run)
		}
	}
	return last, nil
}

// preferred keeps the runs that pass the test, unless none does.
func preferred(runs []listedRun, test func(listedRun) bool) []listedRun {
	if !slices.ContainsFunc(runs, test) {
		return runs
	}
	return slices.DeleteFunc(runs, func(run listedRun) bool { return !test(run) })
}

func (a *app) findByID(ctx context.Context, t target) (listedRun, error) {
	described, err := a.describe(ctx, t.workflowID, "")
	if isNotFound(err) {
		return listedRun{}, fmt.Errorf("--workflow-id: there is no run %q in Temporal namespace %s; see: eksflow list%s", t.workflowID, a.temporal.Namespace, localFlag)
	}
	if err != nil {
		return listedRun{}, failed(err)
	}
	run := a.listedRunOf(described.GetWorkflowExecutionInfo())
	switch {
	case !slices.Contains(workflowTypes, run.Type):
		return run, fmt.Errorf("--workflow-id: %q is a %s, not an eksflow run; see: eksflow list", t.workflowID, run.Type)
	case t.name != "" && run.Name != "" && t.name != run.Name:
		return run, fmt.Errorf("--workflow-id: %q is a run on %s, not on %s", t.workflowID, run.Name, t.name)
	}
	return run, nil
}
