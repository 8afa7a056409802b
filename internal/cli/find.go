package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

var workflowTypes = []string{
	api.UpgradeClusterType, api.RollbackClusterType, api.ApplyClusterType, api.TeardownClusterType,
	api.ImportClusterType, api.ListClustersType, api.ReadVersionsType,
	api.UpgradeFleetType, api.CheckClusterType,
}

// listedRun describes a run from Temporal's list and the run's memo, so it needs no worker.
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
	// Expiry is set on an open timer, which is listed like a run.
	Expiry *api.Expiry `json:"expiry,omitempty"`

	// fleetID is the workflow ID of the run's fleet. firstRunID is the first run of its continue-as-new chain.
	taskQueue, fleetID, firstRunID string
	// restarted is set on a run that eksflow restart started.
	restarted bool
}

// decodeRun decodes a run's memo. If it lacks the key for that, it records the error in a.decryptErr.
func (a *app) decodeRun(info *workflow.WorkflowExecutionInfo) listedRun {
	run := listedRun{
		runRef: runRef{info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId()},
		Type:   info.GetType().GetName(), StartedAt: info.GetStartTime().AsTime(),
		Open: info.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING, State: "starting",
		taskQueue: info.GetTaskQueue(), fleetID: info.GetParentExecution().GetWorkflowId(),
		firstRunID: cmp.Or(info.GetFirstRunId(), info.GetExecution().GetRunId()),
		restarted:  info.GetMemo().GetFields()[protocol.MemoRestartOf] != nil,
	}
	if protocol.IsTimerID(run.fleetID) {
		run.fleetID = "" // A timer's teardown is restarted like any other.
	}
	run.NeedsRestart = run.Open && protocol.HasOtherFormat(a.temporal.DataConverter, info.GetMemo())
	for key, into := range map[string]any{
		protocol.MemoName: &run.Name, protocol.MemoRegion: &run.Region, protocol.MemoAccount: &run.Account,
		protocol.MemoDryRun: &run.DryRun, protocol.MemoState: &run.State,
	} {
		// A run that no worker has picked up may have no memo, and is listed with blanks.
		if err := a.temporal.DataConverter.FromPayload(cmp.Or(info.GetMemo().GetFields()[key], &common.Payload{}),
			into); isMissingKeyError(err) {
			a.decryptErr = err
			run.State = "encrypted"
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
	default: // The memo has the state.
	}
	return run
}

// isReadOnly reports whether the run can change nothing. Its type says so even before a worker has written its memo.
func (r listedRun) isReadOnly() bool {
	readOnlyTypes := []string{api.ImportClusterType, api.ListClustersType, api.ReadVersionsType}
	return r.DryRun || slices.Contains(readOnlyTypes, r.Type)
}

// planBlockedLabel is displayed for the outcome "blocked", to tell it from an open run's phase of the same name.
const planBlockedLabel = "plan blocked"

// stateLabel returns the run's state for display.
func (r listedRun) stateLabel() string {
	isBlocked := r.State == string(api.PhaseBlocked)
	switch {
	case r.NeedsRestart:
		return r.State + ", needs restart"
	case r.DryRun && isBlocked:
		return planBlockedLabel + " (dry run)"
	case r.DryRun:
		return r.State + " (dry run)"
	case r.Open && isBlocked:
		return r.State + " (waiting for resume)"
	}
	return r.State
}

// runFilter picks runs by their cluster. An empty field matches every run.
type runFilter struct {
	name, region, account string
}

// setName sets the cluster's name or, given an ARN, its name, region and account.
func (s *runFilter) setName(name string) error {
	cluster, err := expandARN(api.ClusterRef{Name: name, Region: s.region, Account: s.account})
	*s = runFilter{name: cluster.Name, region: cluster.Region, account: cluster.Account}
	return err
}

func (s *runFilter) matches(run listedRun) bool {
	return cmp.Or(s.name, run.Name) == run.Name && cmp.Or(s.region, run.Region) == run.Region &&
		cmp.Or(s.account, run.Account) == run.Account
}

func (s *runFilter) addFlags(command *cobra.Command) {
	command.Flags().StringVar(&s.region, "region", "", "only runs in this AWS region")
	command.Flags().StringVar(&s.account, "account", "", "only runs in this AWS account")
}

// listRuns returns up to limit runs, newest first. It filters on the memo in the client, so no user input goes into
// Temporal's query.
func (a *app) listRuns(ctx context.Context, s runFilter, openOnly bool, limit int) ([]listedRun, error) {
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query: "WorkflowType IN ('" + strings.Join(workflowTypes, "', '") + "')",
	}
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
			run := a.decodeRun(info)
			if s.matches(run) {
				runs = append(runs, run)
			}
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
			break
		}
	}
	slices.SortStableFunc(runs, func(x, y listedRun) int { return y.StartedAt.Compare(x.StartedAt) })
	return runs[:min(len(runs), limit)], nil
}

// runSelector identifies the run that a command acts on: by cluster, or by workflow ID.
type runSelector struct {
	runFilter
	workflowID string
}

func (t *runSelector) addFlags(command *cobra.Command) {
	t.runFilter.addFlags(command)
	command.Flags().StringVar(&t.workflowID, "workflow-id", "",
		"select the run by workflow `ID`, if the name is ambiguous")
	command.Args = func(command *cobra.Command, args []string) error {
		if t.workflowID != "" && len(args) == 0 {
			return nil
		}
		if err := requireClusterName(command, args); err != nil {
			return err
		}
		if args[0] == "" {
			return errors.New("the cluster name is empty")
		}
		return t.setName(args[0])
	}
}

var errNoRun = errors.New("there is no run")

// findRun returns the cluster's one open run or, if there is none, its last run.
func (a *app) findRun(ctx context.Context, t runSelector) (listedRun, error) {
	if err := a.connect(ctx); err != nil {
		return listedRun{}, err
	}
	if t.workflowID != "" {
		return a.findRunByID(ctx, t)
	}
	// Retry for a while, since Temporal's list lags behind a run that has just started.
	var runs []listedRun
	var listErr error
	retries := wait.Backoff{Duration: 400 * time.Millisecond, Steps: 5}
	err := wait.ExponentialBackoffWithContext(ctx, retries, func(ctx context.Context) (bool, error) {
		runs, listErr = a.listCandidateRuns(ctx, t.runFilter)
		return len(runs) > 0, listErr
	})
	switch {
	case len(runs) == 1:
		if !runs[0].Open {
			a.warnIfUndecryptable()
		}
		return runs[0], nil
	case len(runs) > 1:
		return listedRun{},
			fmt.Errorf("%q could mean any of these runs; pick one with --workflow-id, --region or --account:\n%s",
				t.name, runTable(runs))
	case listErr != nil, ctx.Err() != nil:
		return listedRun{}, failed(err)
	case a.decryptErr != nil:
		return listedRun{},
			failed(fmt.Errorf("found no run for a cluster named %q, but some runs cannot be decrypted: %w\n%s",
				t.name, a.decryptErr, keysFix))
	}
	return listedRun{},
		fmt.Errorf("%w for a cluster named %q in Temporal namespace %s; see: eksflow list%s", errNoRun, t.name,
			a.temporal.Namespace, localFlagSuffix)
}

// warnIfUndecryptable warns if some runs could not be decrypted, since the wanted run may be among them.
func (a *app) warnIfUndecryptable() {
	if a.decryptErr != nil {
		a.progress("Some runs cannot be read: %v", a.decryptErr)
	}
}

// listCandidateRuns returns the runs that a cluster's name could mean: its open runs or, if there are none, its last
// run in each region and account.
func (a *app) listCandidateRuns(ctx context.Context, s runFilter) ([]listedRun, error) {
	open, err := a.listOpenRuns(ctx, s)
	if err != nil || len(open) > 0 {
		return preferred(open, func(run listedRun) bool { return !run.isReadOnly() }), err
	}
	// There is no limit, since any number of dry runs may follow the last real run.
	closed, err := a.listRuns(ctx, s, false, math.MaxInt)
	if err != nil {
		return nil, err
	}
	last := lastRuns(closed)
	i := slices.IndexFunc(closed, func(run listedRun) bool { return run.DryRun })
	if len(last) == 1 && !last[0].DryRun && i >= 0 && closed[i].StartedAt.After(last[0].StartedAt) {
		a.progress("Using the last run that was not a dry run. For the later dry run, give: %s",
			closed[i].selectorFlags())
	}
	return last, nil
}

// listOpenRuns describes each run that is listed as open, since the list lags behind a run that has just closed.
func (a *app) listOpenRuns(ctx context.Context, s runFilter) ([]listedRun, error) {
	const limit = 100
	listed, err := a.listRuns(ctx, s, true, limit)
	if err != nil {
		return nil, err
	}
	var open []listedRun
	for _, run := range listed {
		described, err := a.describe(ctx, run.WorkflowID, run.RunID)
		if err != nil {
			return nil, failed(err)
		}
		if current := a.decodeRun(described.GetWorkflowExecutionInfo()); current.Open {
			open = append(open, current)
		}
	}
	return open, nil
}

// lastRuns returns the last run in each region and account, from closed runs that are sorted newest first. A run that
// was read-only, never found the cluster or could not get its lock counts only if there is no better one.
func lastRuns(closed []listedRun) []listedRun {
	runs := preferred(closed, func(run listedRun) bool {
		return !run.isReadOnly() && run.Type != api.CheckClusterType
	})
	runs = preferred(runs, func(run listedRun) bool {
		found := run.Account != "" || run.Type == api.UpgradeFleetType
		return found && run.State != string(api.OutcomeLocked) && run.Type != api.CheckClusterType
	})
	var last []listedRun
	for _, run := range runs {
		if !slices.ContainsFunc(last, func(other listedRun) bool {
			return other.Region == run.Region && other.Account == run.Account
		}) {
			run.Open = false // The list may still show it as open.
			run.NeedsRestart = false
			last = append(last, run)
		}
	}
	return last
}

// preferred returns the runs that match, or all of them if none does.
func preferred(runs []listedRun, matches func(listedRun) bool) []listedRun {
	if !slices.ContainsFunc(runs, matches) {
		return runs
	}
	return slices.DeleteFunc(slices.Clone(runs), func(run listedRun) bool { return !matches(run) })
}

func (a *app) findRunByID(ctx context.Context, t runSelector) (listedRun, error) {
	described, err := a.describe(ctx, t.workflowID, "")
	if isNotFound(err) {
		return listedRun{},
			fmt.Errorf("--workflow-id: there is no run %q in Temporal namespace %s; see: eksflow list%s", t.workflowID,
				a.temporal.Namespace, localFlagSuffix)
	}
	if err != nil {
		return listedRun{}, failed(err)
	}
	run := a.decodeRun(described.GetWorkflowExecutionInfo())
	switch {
	case run.Type == api.ExpireClusterType:
		return run, fmt.Errorf("--workflow-id: %q is a preview's timer, not a run; see: eksflow ttl --help",
			t.workflowID)
	case !slices.Contains(workflowTypes, run.Type) && run.fleetID != "":
		return run, fmt.Errorf("--workflow-id: %q is only a part of a run; give --workflow-id %s", t.workflowID,
			text.ShellQuote(run.fleetID))
	case !slices.Contains(workflowTypes, run.Type):
		return run, fmt.Errorf("--workflow-id: %q is a %s, not an eksflow run; see: eksflow list",
			t.workflowID, run.Type)
	case t.name != "" && run.Name != "" && t.name != run.Name:
		return run, fmt.Errorf("--workflow-id: %q is a run on %s, not on %s", t.workflowID, run.Name, t.name)
	}
	return run, nil
}
