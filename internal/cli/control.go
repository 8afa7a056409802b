package cli

import (
	"context"
	"errors"
	"fmt"
	"os/user"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/workflows/api"
)

// controlCommands returns the commands that act on an existing run. Each takes a cluster's or a fleet's name.
func (a *app) controlCommands() []*cobra.Command {
	return []*cobra.Command{
		a.statusCommand(), a.watchCommand(), a.approveCommand(), a.pauseCommand(), a.resumeCommand(), a.cancelCommand(),
		a.restartCommand(),
	}
}

// existingRunCommand returns a command that finds a run and calls act on it.
func (a *app) existingRunCommand(verb, short string, act func(context.Context, listedRun) error) *cobra.Command {
	var t runSelector
	command := &cobra.Command{
		Use: verb + " NAME", Short: short,
		RunE: func(command *cobra.Command, _ []string) error {
			run, err := a.findRun(command.Context(), t)
			if err != nil {
				return err
			}
			return act(command.Context(), run)
		},
	}
	t.addFlags(command)
	return command
}

func (a *app) statusCommand() *cobra.Command {
	var t runSelector
	command := &cobra.Command{
		Use: "status NAME", Short: "Show a cluster's or a fleet's open or last run",
		RunE: func(command *cobra.Command, _ []string) error { return a.showStatus(command.Context(), t) },
	}
	t.addFlags(command)
	return command
}

func (a *app) watchCommand() *cobra.Command {
	return a.existingRunCommand("watch",
		"Follow a run until it ends, and exit with its exit code", func(ctx context.Context, run listedRun) error {
			a.progress("Watching run %s", run.WorkflowID)
			a.printWebUILink(run.runRef)
			return a.follow(ctx, run.runRef, followOptions{})
		})
}

func (a *app) approveCommand() *cobra.Command {
	var planHash string
	var detach bool
	command := a.existingRunCommand("approve",
		"Approve a waiting run's plan, and follow the run", func(ctx context.Context, run listedRun) error {
			if err := requireOpen(run); err != nil {
				return err
			}
			if err := a.approve(ctx, run.runRef, planHash); err != nil {
				return err
			}
			a.progress("Approved run %s", run.WorkflowID)
			return a.followOrDetach(ctx, detach, run.runRef, followOptions{})
		})
	command.Flags().StringVar(&planHash, "plan-hash", "", "approve only if the plan has this `hash`")
	command.Flags().BoolVar(&detach, "detach", false, "approve and return")
	return command
}

func (a *app) approve(ctx context.Context, run runRef, planHash string) error {
	approval := api.Approval{PlanHash: planHash, By: userName()}
	if err := (validate.Input[api.Approval]{Value: approval}).Validate(); err != nil {
		return withFlagNames(err)
	}
	return a.update(ctx, run, api.ApproveUpdate, approval)
}

// userName returns the local user's name, for the run's record. Nothing verifies it.
func userName() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return ""
}

func (a *app) pauseCommand() *cobra.Command {
	return a.existingRunCommand("pause",
		"Pause a run at its next safe point", func(ctx context.Context, run listedRun) error {
			if err := requireOpen(run); err != nil {
				return err
			}
			if err := a.update(ctx, run.runRef, api.PauseUpdate, api.Pause{By: userName()}); err != nil {
				return err
			}
			a.progress("Run %s finishes its current step, and then waits for: eksflow resume %s", run.WorkflowID,
				run.selectorFlags())
			return a.detach(run.runRef)
		})
}

func (a *app) resumeCommand() *cobra.Command {
	var resume api.Resume
	var detach bool
	command := a.existingRunCommand("resume",
		"Resume a blocked or paused run, and follow it", func(ctx context.Context, run listedRun) error {
			resume.By = userName()
			if err := errors.Join(withFlagNames(validate.Input[api.Resume]{Value: resume}.Validate()),
				requireOpen(run)); err != nil {
				return err
			}
			before, err := a.snapshotForUpdate(ctx, run.runRef, api.ResumeUpdate)
			if err != nil {
				return err
			}
			if err := a.sendUpdate(ctx, before.runRef, api.ResumeUpdate, resume); err != nil {
				return err
			}
			options := followOptions{prompt: true}
			if before.Approved != nil {
				options.approvedPlan = before.PlanHash
			}
			a.progress("Resumed run %s", run.WorkflowID)
			return a.followOrDetach(ctx, detach, run.runRef, options)
		})
	flags := command.Flags()
	flags.StringSliceVar(&resume.ForceNodeGroups, "force-node-group", nil, forceUsage)
	flags.BoolVar(&resume.Skip, "skip", false, "skip the blocked step")
	flags.StringArrayVar(&resume.Waive, "waive", nil, waiveUsage)
	flags.BoolVar(&detach, "detach", false, "resume and return")
	return command
}

// update sends a workflow update and waits for its result. A rejected update exits as refused.
func (a *app) update(ctx context.Context, run runRef, name string, args ...any) error {
	s, err := a.snapshotForUpdate(ctx, run, name)
	if err != nil {
		return err
	}
	return a.sendUpdate(ctx, s.runRef, name, args...)
}

// snapshotForUpdate returns the run's status, or an error if no worker could handle the named update. The update itself
// would wait silently for a worker.
func (a *app) snapshotForUpdate(ctx context.Context, run runRef, name string) (snapshot, error) {
	s, err := a.readSnapshot(ctx, run)
	if err != nil {
		return s, failed(fmt.Errorf("did not %s: %w", name, err))
	}
	if s.NeedsRestart {
		return s, outcomeError{api.OutcomeRefused, fmt.Errorf("did not %s. %s", name, s.Blocked.Cause)}
	}
	return s, nil
}

func (a *app) sendUpdate(ctx context.Context, run runRef, name string, args ...any) error {
	handle, err := a.client.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: run.WorkflowID, RunID: run.RunID, UpdateName: name, Args: args,
		WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = handle.Get(ctx, nil)
	}
	if rejection, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return outcomeError{api.OutcomeRefused, errors.New(rejection.Message())}
	}
	if err != nil {
		return failed(fmt.Errorf("%s: %w", name, err))
	}
	return nil
}

func (a *app) cancelCommand() *cobra.Command {
	var detach bool
	command := a.existingRunCommand("cancel",
		"Cancel a run, and list what keeps running in AWS", func(ctx context.Context, run listedRun) error {
			if err := requireOpen(run); err != nil {
				return err
			}
			if err := a.cancel(ctx, run); err != nil {
				return err
			}
			a.progress("Cancelling run %s", run.WorkflowID)
			return a.followOrDetach(ctx, detach, run.runRef, followOptions{cancelling: true})
		})
	command.Flags().BoolVar(&detach, "detach", false, "request the cancel and return")
	return command
}

// cancel cancels a run. It terminates one that needs a restart, since no worker could handle the cancel.
func (a *app) cancel(ctx context.Context, run listedRun) error {
	if run.NeedsRestart {
		if err := a.terminate(ctx, run, cancelReason); err != nil {
			return err
		}
		return a.terminateChildren(ctx, run.runRef, cancelReason)
	}
	if err := a.client.CancelWorkflow(ctx, run.WorkflowID, run.RunID); err != nil {
		return failed(fmt.Errorf("cancel: %w", err))
	}
	return nil
}

func requireOpen(run listedRun) error {
	if !run.Open {
		return fmt.Errorf("%s has no open run; %s ended as %s", run.Name, run.WorkflowID, run.stateLabel())
	}
	return nil
}
