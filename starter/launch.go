package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows"
)

const (
	// workerPatience is how long a run may go unanswered before the starter says so.
	workerPatience = 6 * time.Second
	// restartPatience applies instead where a worker was there a moment ago.
	restartPatience = 30 * time.Second
)

// request is a run to start.
type request struct {
	verb, workflow, goal string
	cluster              workflows.ClusterRef
	input                interface{ Validate() error }
	flags                runFlags
	// restarts is the run that this one replaces, if any.
	restarts runRef
}

// runRef names one run.
type runRef struct {
	WorkflowID string `json:"workflowId"`
	RunID      string `json:"runId"`
}

// flag is how another command can be pointed at the run.
func (r runRef) flag() string { return "--workflow-id " + text.ShellWord(r.WorkflowID) + localFlag }

// workflowID is a function of the whole request, so that a repeat attaches and nothing else does.
// A restart keeps the ID.
func (r request) workflowID(taskQueue string) (string, error) {
	if r.restarts.WorkflowID != "" {
		return r.restarts.WorkflowID, nil
	}
	data, err := json.Marshal([]any{taskQueue, r.input})
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%s-%s-%x", r.verb, r.cluster.Name, sum[:6]), err
}

// launch checks a request, starts its run or attaches to it, and follows it.
func (a *app) launch(ctx context.Context, r request) error {
	if err := r.input.Validate(); err != nil {
		return inFlagTerms(err)
	}
	if err := a.checkLocalQueues(r.input); err != nil {
		return err
	}
	if err := a.connectToStart(ctx, r.cluster.Region); err != nil {
		return err
	}
	return a.startAndFollow(ctx, r)
}

func (a *app) startAndFollow(ctx context.Context, r request) error {
	run, started, err := a.start(ctx, r)
	if err != nil {
		return failed(fmt.Errorf("start the run: %w", err))
	}
	if started {
		a.say("%s: started run %s", r.goal, run.WorkflowID)
	} else {
		a.say("%s: attached to run %s, which is open already", r.goal, run.WorkflowID)
	}
	a.sayWebUI(run)
	if started {
		if err := a.awaitWorker(ctx, run); err != nil {
			return err
		}
	}
	return a.followUnless(ctx, r.flags.detach, run, followOptions{prompt: true})
}

func (a *app) followUnless(ctx context.Context, detach bool, run runRef, options followOptions) error {
	if detach {
		return a.leave(run)
	}
	return a.follow(ctx, run, options)
}

func (a *app) start(ctx context.Context, r request) (run runRef, started bool, err error) {
	if run.WorkflowID, err = r.workflowID(a.temporal.TaskQueue); err != nil {
		return run, false, err
	}
	summary := r.goal
	if r.flags.DryRun {
		summary = "Dry run: " + summary
	}
	memo := map[string]any{
		workflows.MemoName: r.cluster.Name, workflows.MemoRegion: r.cluster.Region, workflows.MemoDryRun: r.flags.DryRun,
	}
	if r.restarts.RunID != "" {
		memo[workflows.MemoRestartOf], memo[workflows.MemoAccount] = r.restarts.RunID, r.cluster.Account
	}
	handle, err := a.client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: run.WorkflowID, TaskQueue: a.temporal.TaskQueue, StaticSummary: text.Markdown(summary),
		StaticDetails:                            "Follow this run in a terminal:\n\n    eksflow watch " + run.flag(),
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		Memo:                                     memo,
	}, r.workflow, r.input)
	if open, ok := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); ok {
		run.RunID = open.RunId
		return run, false, nil
	}
	if err != nil {
		return run, false, err
	}
	run.RunID = handle.GetRunID()
	return run, true, nil
}

// awaitWorker withdraws a new run that no worker takes, or can decrypt. Left queued, it would
// change the cluster at some later time, when nobody expects it.
func (a *app) awaitWorker(ctx context.Context, run runRef) error {
	began, patience := time.Now(), workerPatience
	for ; ; time.Sleep(min(max(time.Since(began)/2, 20*time.Millisecond), 250*time.Millisecond)) {
		described, err := a.describe(ctx, run.WorkflowID, run.RunID)
		if err != nil {
			return nil //nolint:nilerr // Following the run deals with Ctrl-C and with a lost server.
		}
		info, task := described.GetWorkflowExecutionInfo(), described.GetPendingWorkflowTask()
		offered := task.GetState() == enums.PENDING_WORKFLOW_TASK_STATE_SCHEDULED && info.GetHistoryLength() <= 2
		switch {
		case task == nil, info.GetMemo().GetFields()[workflows.MemoState] != nil:
			return nil
		case time.Since(began) < patience:
		case !offered:
			if failing := a.failingTask(ctx, described); isKeyError(failing) {
				return a.withdraw(ctx, run, "The keys differ: "+failing.Error()+".", keysFix)
			}
			return nil
		case patience == workerPatience && a.hadWorker(ctx):
			patience = restartPatience
			a.say("%s One was there a moment ago, so waiting up to %s for it.", noWorker(a.temporal.TaskQueue), patience)
		default:
			return a.withdraw(ctx, run, noWorker(a.temporal.TaskQueue), a.workerFix())
		}
	}
}

func (a *app) withdraw(ctx context.Context, run runRef, cause, fix string) error {
	if err := a.client.TerminateWorkflow(ctx, run.WorkflowID, run.RunID, "no worker took the run"); err != nil {
		return failed(fmt.Errorf("%s The run stays queued, as it could not be withdrawn: %w", cause, err))
	}
	return failed(fmt.Errorf("%s The run was withdrawn, and nothing was changed.\n%s", cause, fix))
}

func (a *app) workerFix() string {
	if a.local {
		return "Repeat the command to start the local worker again"
	}
	return "Start a worker with: eksflow-worker --task-queue " + text.ShellWord(a.temporal.TaskQueue)
}

func (a *app) hadWorker(ctx context.Context) bool {
	queue, err := a.client.DescribeTaskQueue(ctx, a.temporal.TaskQueue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	return err == nil && len(queue.GetPollers()) > 0
}

func noWorker(taskQueue string) string {
	return fmt.Sprintf("There is no worker on task queue %q.", taskQueue)
}

// leave ends a command whose run goes on.
func (a *app) leave(run runRef) error {
	a.say("The run goes on. Follow it with: eksflow watch %s", run.flag())
	if a.wantsJSON() {
		return a.printJSON(run)
	}
	a.print("%s", run.WorkflowID)
	return nil
}

func (a *app) sayWebUI(run runRef) {
	if a.webUI != "" {
		a.say("Web UI: %s/namespaces/%s/workflows/%s/%s/timeline", strings.TrimSuffix(a.webUI, "/"),
			url.PathEscape(a.temporal.Namespace), url.PathEscape(run.WorkflowID), run.RunID)
	}
}
