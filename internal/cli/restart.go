package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// restartFlags replace the stored request's approval, and add to its waivers and skipped clusters.
type restartFlags struct {
	runSelector
	dryRun, autoApprove, detach bool
	planHash                    string
	waive, skipClusters         []string
}

func (a *app) restartCommand() *cobra.Command {
	var f restartFlags
	command := &cobra.Command{
		Use: "restart NAME", Short: "Terminate an open run, and start it again from its stored request",
		Long: "Terminates a cluster's or a fleet's open run, and starts its request again.\n" +
			"The new run plans from the present state, and needs a new approval.\n" +
			"Use it for a run that another release of eksflow started. It is safe to repeat.",
		Example: "  eksflow restart shop --dry-run\n  eksflow restart shop",
		RunE:    func(command *cobra.Command, _ []string) error { return a.restart(command.Context(), f) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	f.addFlags(command)
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the new plan and its hash, and leave the open run alone")
	flags.BoolVarP(&f.autoApprove, "yes", "y", false, "approve the new plan without asking")
	flags.StringVar(&f.planHash, "plan-hash", "", "approve the new plan if it has this `hash`")
	flags.StringArrayVar(&f.waive, "waive", nil, waiveUsage)
	flags.StringArrayVar(&f.skipClusters, "skip-cluster", nil, "skip a fleet's `CLUSTER`: "+memberNameForms)
	flags.BoolVar(&f.detach, "detach", false, "start the run and return")
	return command
}

// restart terminates a run and starts its request again. It terminates nothing until the new run is likely to start.
// The terminated run keeps the request and the reason, so repeating the command finishes an interrupted restart.
func (a *app) restart(ctx context.Context, f restartFlags) error {
	found, err := a.findRun(ctx, f.runSelector)
	if err != nil {
		return err
	}
	run, err := a.findRestartableRun(ctx, found.WorkflowID)
	if err != nil {
		return err
	}
	r, _, err := a.restartRequest(ctx, run, f)
	if err != nil {
		return err
	}
	if err := a.connectToRestart(ctx, run); err != nil {
		return err
	}
	if f.dryRun {
		return a.startAndFollow(ctx, r)
	}

	if run.Open {
		if err := a.terminate(ctx, run, restartReason); err != nil {
			return err
		}
		a.progress("Ended run %s, which was %s.", run.WorkflowID, run.State)
		// The run may have progressed, or even finished, since it was read.
		if run, err = a.findRestartableRun(ctx, run.WorkflowID); err != nil {
			return err
		}
	}
	// If the run is open now, another restart came first, and this one attaches to its run.
	if !run.Open {
		if err := a.terminateChildren(ctx, run.runRef, restartReason); err != nil {
			return err
		}
	}
	r, stored, err := a.restartRequest(ctx, run, f)
	if err != nil {
		return err
	}
	a.printDroppedOptions(stored)
	r.replaces = run.runRef
	return a.startAndFollow(ctx, r)
}

// findRestartableRun returns the latest run with a workflow ID, if it is open or was left by an unfinished restart.
func (a *app) findRestartableRun(ctx context.Context, workflowID string) (listedRun, error) {
	run, err := a.findRunByID(ctx, runSelector{workflowID: workflowID})
	successes := []api.Outcome{api.OutcomeDone, api.OutcomeUnchanged, api.OutcomeNeedsAttention}
	succeeded := slices.Contains(successes, api.Outcome(run.State))
	switch {
	case err != nil:
		return run, err
	case run.fleetID != "":
		return run, fmt.Errorf("the run on %s is part of a fleet's run; restart the fleet: eksflow restart %s",
			run.Name, run.restartTarget().selectorFlags())
	case run.Open, run.restarted && !succeeded, a.terminationReason(ctx, run.runRef) == restartReason:
		return run, nil
	}
	return run, requireOpen(run)
}

// connectToRestart switches to the run's task queue, and checks that it has a worker.
func (a *app) connectToRestart(ctx context.Context, run listedRun) error {
	if a.local {
		if err := a.connectLocal(ctx, true, run.Region); err != nil {
			return err
		}
		if a.temporal.TaskQueue != run.taskQueue {
			return outcomeError{api.OutcomeRefused,
				fmt.Errorf("the run is on task queue %s, and this terminal's credentials are for %s. "+
					"Use credentials in the run's account", run.taskQueue, a.temporal.TaskQueue)}
		}
	}
	a.temporal.TaskQueue = run.taskQueue
	if !a.hasRecentWorker(ctx) {
		return failed(fmt.Errorf("%s Nothing was changed.\n%s", noWorkerMessage(run.taskQueue), a.workerFix()))
	}
	return nil
}

// printDroppedOptions lists the options given at resume. They applied to the old run's plan, so the new run does not
// get them.
func (a *app) printDroppedOptions(stored storedRun) {
	for _, resumption := range stored.resumes {
		for _, waiver := range resumption.Waive {
			a.progress("Not carried over: --waive %s", text.ShellQuote(waiver))
		}
		for _, group := range resumption.ForceNodeGroups {
			a.progress("Not carried over: --force-node-group %s", text.ShellQuote(group))
		}
		if resumption.Skip {
			a.progress("Not carried over: a step that was skipped. The new plan has it again, if it is still needed.")
		}
	}
	if stored.drained {
		a.progress("The ended run had started to drain nodes. " +
			"Those with the annotation eksflow.io/cordoned stay cordoned until the new run is approved.")
	}
}
