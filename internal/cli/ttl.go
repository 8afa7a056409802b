package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/eksflow/eksflow/internal/plan/ttl"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// localTTLNote is added to a plan that starts a timer under --local. The worker cannot tell that it is local.
const localTTLNote = "With --local, the timer runs on this machine. If the machine is off at the deadline, or has " +
	"restarted, nothing is torn down until your next --local command. It also needs AWS credentials that still work."

type ttlFlags struct {
	runFilter
	api.Extension
	remove bool
}

func (a *app) ttlCommand() *cobra.Command {
	var f ttlFlags
	command := &cobra.Command{
		Use: "ttl NAME", Short: "Show, extend or remove a preview's ttl", Args: requireClusterName,
		Example: "  eksflow ttl pr-123\n  eksflow ttl pr-123 --extend 4h\n  eksflow ttl pr-123 --remove",
		RunE: func(command *cobra.Command, args []string) error {
			for name, value := range map[string]api.Duration{"extend": f.Add, "set": f.Set} {
				if command.Flags().Changed(name) && value == 0 {
					return fmt.Errorf("--%s: is zero; give a duration such as 4h", name)
				}
			}
			if args[0] == "" {
				return errors.New("the cluster name is empty")
			}
			if err := f.setName(args[0]); err != nil {
				return err
			}
			return a.changeTTL(command.Context(), f)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.TextVar(&f.Add, "extend", api.Duration(0), "move the deadline later by this `duration`")
	flags.TextVar(&f.Set, "set", api.Duration(0), "put the deadline this `duration` from now")
	flags.BoolVar(&f.remove, "remove", false, "keep the cluster, with no ttl")
	flags.Lookup("extend").DefValue = ""
	flags.Lookup("set").DefValue = ""
	f.addFlags(command)
	command.MarkFlagsMutuallyExclusive("extend", "set", "remove")
	return command
}

func (a *app) changeTTL(ctx context.Context, f ttlFlags) error {
	if err := a.connect(ctx); err != nil {
		return err
	}
	timer, err := a.findTimer(ctx, f.runFilter)
	switch {
	case err != nil:
		return err
	case f.remove:
		err = a.updateTimer(ctx, timer, api.RemoveUpdate)
	case f.Extension != (api.Extension{}):
		err = a.updateTimer(ctx, timer, api.ExtendUpdate, f.Extension)
	}
	switch {
	case err != nil:
		return err
	case a.wantsJSON():
		return a.printJSON(timer.Expiry)
	}
	a.print("%s", expiryText(timer.Name, *timer.Expiry))
	return nil
}

// findTimer returns the one open timer of a cluster.
func (a *app) findTimer(ctx context.Context, filter runFilter) (listedRun, error) {
	// Retry for a while, since Temporal's list lags behind a timer that has just started.
	var timers []listedRun
	var listErr error
	retries := wait.Backoff{Duration: 400 * time.Millisecond, Steps: 5}
	err := wait.ExponentialBackoffWithContext(ctx, retries, func(ctx context.Context) (bool, error) {
		timers, listErr = a.listTimers(ctx, filter)
		return len(timers) > 0, listErr
	})
	switch {
	case len(timers) == 1:
		return timers[0], nil
	case len(timers) > 1:
		return listedRun{}, fmt.Errorf("%q could mean any of these; pick one with --region or --account:\n%s",
			filter.name, runTable(timers))
	case listErr != nil, ctx.Err() != nil:
		return listedRun{}, failed(err)
	case a.decryptErr != nil:
		return listedRun{}, failed(fmt.Errorf("found no ttl for a cluster named %q, but some cannot be decrypted: "+
			"%w\n%s", filter.name, a.decryptErr, keysFix))
	}
	return listedRun{}, fmt.Errorf("no cluster named %q has a ttl in Temporal namespace %s; see: eksflow list --open%s",
		filter.name, a.temporal.Namespace, localFlagSuffix)
}

// listTimers returns the open timers that match.
func (a *app) listTimers(ctx context.Context, filter runFilter) (timers []listedRun, err error) {
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query: "WorkflowType = '" + api.ExpireClusterType + "' AND ExecutionStatus = 'Running'",
	}
	for {
		page, err := a.client.ListWorkflow(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list timers: %w", err)
		}
		for _, info := range page.GetExecutions() {
			if !filter.matchesTimerID(info.GetExecution().GetWorkflowId()) {
				continue
			}
			listed := a.decodeRun(info)
			known := slices.ContainsFunc(timers, func(t listedRun) bool { return t.WorkflowID == listed.WorkflowID })
			if known || !filter.matches(listed) {
				continue
			}
			timer, err := a.readTimer(ctx, listed.WorkflowID) // The list lags behind an extension, and an end.
			if err != nil {
				return nil, err
			}
			if timer.Expiry != nil {
				timers = append(timers, timer)
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			return timers, nil
		}
	}
}

// matchesTimerID reports whether a timer's ID names a cluster that matches. It decrypts nothing, since another
// cluster's timer may have a key that this command lacks.
func (s *runFilter) matchesTimerID(id string) bool {
	account, rest, _ := strings.Cut(strings.TrimPrefix(id, api.TimerPrefix), "/")
	region, name, _ := strings.Cut(rest, "/")
	var timer listedRun
	timer.Account, timer.Region, timer.Name = account, region, name
	return s.matches(timer)
}

// readTimer reads a timer from its memo, which needs no worker. Its Expiry is nil unless it is open.
func (a *app) readTimer(ctx context.Context, workflowID string) (listedRun, error) {
	described, err := a.describe(ctx, workflowID, "")
	switch {
	case isNotFound(err):
		return listedRun{}, nil
	case err != nil:
		return listedRun{}, fmt.Errorf("read timer %s: %w", workflowID, err)
	}
	return a.decodeTimer(described.GetWorkflowExecutionInfo()), nil
}

func (a *app) decodeTimer(info *workflow.WorkflowExecutionInfo) listedRun {
	timer := a.decodeRun(info)
	var expiry api.Expiry
	memo := info.GetMemo().GetFields()[protocol.MemoExpiry]
	if timer.Open && memo != nil && a.temporal.DataConverter.FromPayload(memo, &expiry) == nil && expiry.IsActive() {
		timer.Expiry = &expiry
		timer.State = string(expiry.State)
	}
	return timer
}

// updateTimer sends an update, and puts its reply in the timer's Expiry. It first asks for the status, since an update
// would wait silently for a worker.
func (a *app) updateTimer(ctx context.Context, timer listedRun, name string, args ...any) error {
	described, err := a.describe(ctx, timer.WorkflowID, timer.RunID)
	if err == nil {
		err = a.queryStatus(ctx, described, timer.Expiry)
	}
	if _, noWorker := errors.AsType[noWorkerError](err); noWorker {
		return failed(fmt.Errorf("%s The ttl is unchanged. To remove it with no worker: "+
			"temporal workflow terminate --workflow-id %s", noWorkerMessage(timer.taskQueue), timer.WorkflowID))
	}
	var handle client.WorkflowUpdateHandle
	if err == nil {
		handle, err = a.client.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
			WorkflowID: timer.WorkflowID, RunID: timer.RunID, UpdateName: name, Args: args,
			WaitForStage: client.WorkflowUpdateStageCompleted,
		})
	}
	if err == nil {
		*timer.Expiry = api.Expiry{}
		err = handle.Get(ctx, timer.Expiry)
	}
	if rejection, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return outcomeError{api.OutcomeRefused, errors.New(rejection.Message())}
	}
	if err != nil {
		return failed(fmt.Errorf("%s the ttl: %w", name, err))
	}
	return nil
}

// showStatus shows a cluster's run and its ttl. A timer may outlast every run that Temporal still has.
func (a *app) showStatus(ctx context.Context, selector runSelector) error {
	run, err := a.findRun(ctx, selector)
	if errors.Is(err, errNoRun) {
		if timers, _ := a.listTimers(ctx, selector.runFilter); len(timers) == 1 { // Otherwise the first error stands.
			return a.printTimerOnly(timers[0])
		}
	}
	if err != nil {
		return err
	}
	s, err := a.readSnapshot(ctx, run.runRef)
	if err != nil {
		return failed(fmt.Errorf("run %s was last seen %s: %w", run.WorkflowID, run.State, err))
	}
	a.addClusterProgress(ctx, s)
	cluster := api.ClusterRef{Name: run.Name, Region: run.Region, Account: run.Account}
	timer, err := a.readTimer(ctx, api.TimerID(cluster))
	if err != nil {
		return failed(err)
	}
	s.Expiry = timer.Expiry
	if err := a.printStatus(s); err != nil || s.Expiry == nil || a.wantsJSON() {
		return err
	}
	a.print("\n%s", expiryText(run.Name, *s.Expiry))
	return nil
}

func (a *app) printTimerOnly(timer listedRun) error {
	if a.wantsJSON() {
		return a.printJSON(api.Result{
			Cluster: api.ClusterRef{Name: timer.Name, Region: timer.Region, Account: timer.Account},
			Expiry:  timer.Expiry,
		})
	}
	a.print("Temporal no longer has a run on %s.\n%s", timer.Name, expiryText(timer.Name, *timer.Expiry))
	return nil
}

// expiryText says when a preview is torn down, or why that is late.
func expiryText(name string, e api.Expiry) string {
	const layout = time.DateTime + " MST"
	at := e.At.Local().Format(layout)
	switch left := time.Until(e.At); {
	case !e.IsActive():
		return fmt.Sprintf("%s has no ttl now, and stays until it is torn down.", name)
	case e.State == api.ExpiryTearingDown:
		return fmt.Sprintf("The ttl of %s ran out at %s, and its teardown has begun.", name, at)
	case e.State == api.ExpiryOverdue:
		return fmt.Sprintf("OVERDUE: the ttl of %s ran out at %s, and what is left still costs money.\n"+
			"  Cause:     %s\n  Next try:  %s", name, at, e.Cause, e.RetryAt.Local().Format(layout))
	case left < 0:
		return fmt.Sprintf("The ttl of %s ran out at %s. Its teardown begins once a worker takes it up.", name, at)
	default:
		return fmt.Sprintf("The ttl of %s runs out at %s, in %s, and it is then torn down. To extend it: "+
			"eksflow ttl %s --extend 4h%s", name, at, shortDuration(left), name, localFlagSuffix)
	}
}

// noteLocalTTL adds to a plan what a timer does under --local.
func (a *app) noteLocalTTL(p *api.Plan) {
	if a.local && p != nil && slices.ContainsFunc(p.Actions, ttl.Start.Is) {
		p.Notes = append(p.Notes, localTTLNote)
	}
}
