package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows"
)

// restartFlags replace the stored request's approval, and add to its waivers and skipped clusters.
type restartFlags struct {
	target
	dryRun, autoApprove, detach bool
	planHash                    string
	waive, skipClusters         []string
}

func (a *app) restartCommand() *cobra.Command {
	f := restartFlags{target: target{selector: selector{changesOnly: true}}}
	command := &cobra.Command{
		Use: "restart NAME", Short: "End an open run, and begin it again from its stored request",
		Long: "Ends a cluster's or a fleet's open run, and starts its request again. The new run plans from where things stand,\n" +
			"and needs a new approval. Use it for a run that another release of eksflow began. It is safe to repeat.",
		Example: "  eksflow restart shop --dry-run\n  eksflow restart shop",
		RunE:    func(command *cobra.Command, _ []string) error { return a.restart(command.Context(), f) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	f.addFlags(command)
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the new plan and its hash, and leave the open run alone")
	flags.BoolVarP(&f.autoApprove, "yes", "y", false, "approve whatever the new plan is")
	flags.StringVar(&f.planHash, "plan-hash", "", "approve the new plan if it has this `hash`")
	flags.StringArrayVar(&f.waive, "waive", nil, waiveUsage)
	flags.StringArrayVar(&f.skipClusters, "skip-cluster", nil, "leave out a fleet's `CLUSTER`: "+memberForms)
	flags.BoolVar(&f.detach, "detach", false, "start the run and return")
	return command
}

// restart ends nothing until the new run is likely to start. After that, the ended run holds
// the request and the reason, so that a repeat finishes a restart that was killed.
func (a *app) restart(ctx context.Context, f restartFlags) error {
	found, err := a.find(ctx, f.target)
	if err != nil {
		return err
	}
	run, err := a.restartable(ctx, found.WorkflowID)
	if err != nil {
		return err
	}
	r, _, err := a.requestOf(ctx, run, f)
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
		a.say("Ended run %s, which was %s.", run.WorkflowID, run.State)
		// It may have gone on, or even finished, since it was read.
		if run, err = a.restartable(ctx, run.WorkflowID); err != nil {
			return err
		}
	}
	if !run.Open { // Otherwise another restart came first, and this one attaches to its run.
		if err := a.terminateChildren(ctx, run.runRef, restartReason); err != nil {
			return err
		}
	}
	r, stored, err := a.requestOf(ctx, run, f)
	if err != nil {
		return err
	}
	a.sayWhatIsLeftBehind(stored)
	r.restarts = run.runRef
	return a.startAndFollow(ctx, r)
}

// restartable returns the latest run under an ID, if it is open or what an unfinished restart left.
func (a *app) restartable(ctx context.Context, workflowID string) (listedRun, error) {
	run, err := a.findByID(ctx, target{workflowID: workflowID})
	successes := []workflows.Outcome{workflows.Done, workflows.Unchanged, workflows.NeedsAttention}
	succeeded := slices.Contains(successes, workflows.Outcome(run.State))
	switch {
	case err != nil:
		return run, err
	case run.fleetID != "":
		return run, fmt.Errorf("the run on %s is part of a fleet's; begin that again: eksflow restart %s",
			run.Name, run.restartTarget().flag())
	case run.Open, run.restarted && !succeeded, a.terminationReason(ctx, run.runRef) == restartReason:
		return run, nil
	}
	return run, mustBeOpen(run)
}

// connectToRestart makes sure of a worker on the run's own task queue.
func (a *app) connectToRestart(ctx context.Context, run listedRun) error {
	if a.local {
		if err := a.connectLocal(ctx, true, run.Region); err != nil {
			return err
		}
		if a.temporal.TaskQueue != run.taskQueue {
			return outcomeError{workflows.Refused, fmt.Errorf("the run is on task queue %s, and this terminal's credentials are for %s. "+
				"Use credentials in the run's account", run.taskQueue, a.temporal.TaskQueue)}
		}
	}
	a.temporal.TaskQueue = run.taskQueue
	if !a.hadWorker(ctx) {
		return failed(fmt.Errorf("%s Nothing was changed.\n%s", noWorker(run.taskQueue), a.workerFix()))
	}
	return nil
}

// sayWhatIsLeftBehind lists what people allowed the ended run. They gave it for that run's plan, not for the new one.
func (a *app) sayWhatIsLeftBehind(stored storedRun) {
	for _, resumption := range stored.resumptions {
		for _, waiver := range resumption.Waive {
			a.say("Not carried over: --waive %s", text.ShellWord(waiver))
		}
		for _, group := range resumption.ForceNodeGroups {
			a.say("Not carried over: --force-node-group %s", text.ShellWord(group))
		}
		if resumption.Skip {
			a.say("Not carried over: a step that was skipped. The new plan has it again, if it is still to do.")
		}
	}
	if stored.drained {
		a.say("The ended run had begun to drain nodes. " +
			"Those with the annotation eksflow.io/cordoned stay cordoned until the new run is approved.")
	}
}
