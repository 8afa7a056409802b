package main

import (
	"context"
	"errors"
	"fmt"
	"os/user"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/eksflow/eksflow/workflows"
)

// steerCommands take a cluster's name or a fleet's.
func (a *app) steerCommands() []*cobra.Command {
	return []*cobra.Command{
		a.statusCommand(), a.watchCommand(), a.approveCommand(), a.pauseCommand(), a.resumeCommand(), a.cancelCommand(),
		a.restartCommand(),
	}
}

// runCommand is a command that acts on an existing run.
func (a *app) runCommand(verb, short string, act func(context.Context, listedRun) error) *cobra.Command {
	var t target
	command := &cobra.Command{
		Use: verb + " NAME", Short: short,
		RunE: func(command *cobra.Command, _ []string) error {
			run, err := a.find(command.Context(), t)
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
	return a.runCommand("status", "Show where a cluster's open or last run stands", func(ctx context.Context, run listedRun) error {
		s, err := a.snapshot(ctx, run.runRef)
		if err != nil {
			return failed(fmt.Errorf("run %s was last seen %s: %w", run.WorkflowID, run.State, err))
		}
		a.askClusters(ctx, s)
		return a.printStatus(s)
	})
}

func (a *app) watchCommand() *cobra.Command {
	return a.runCommand("watch", "Follow a run to its end, and exit as it does", func(ctx context.Context, run listedRun) error {
		a.say("Watching run %s", run.WorkflowID)
		a.sayWebUI(run.runRef)
		return a.follow(ctx, run.runRef, followOptions{})
	})
}

func (a *app) approveCommand() *cobra.Command {
	var planHash string
	var detach bool
	command := a.runCommand("approve", "Approve the plan that a run is waiting with, and follow it", func(ctx context.Context, run listedRun) error {
		if err := mustBeOpen(run); err != nil {
			return err
		}
		if err := a.approve(ctx, run.runRef, planHash); err != nil {
			return err
		}
		a.say("Approved run %s", run.WorkflowID)
		return a.followUnless(ctx, detach, run.runRef, followOptions{})
	})
	command.Flags().StringVar(&planHash, "plan-hash", "", "approve only if the plan has this `hash`")
	command.Flags().BoolVar(&detach, "detach", false, "approve and return")
	return command
}

func (a *app) approve(ctx context.Context, run runRef, planHash string) error {
	approval := workflows.Approval{PlanHash: planHash, By: userName()}
	if err := approval.Validate(); err != nil {
		return inFlagTerms(err)
	}
	return a.update(ctx, run, workflows.ApproveName, approval)
}

// userName is who the sender says they are, for the record.
func userName() string {
	if me, err := user.Current(); err == nil {
		return me.Username
	}
	return ""
}

func (a *app) pauseCommand() *cobra.Command {
	return a.runCommand("pause", "Have a run stop at its next safe point", func(ctx context.Context, run listedRun) error {
		if err := mustBeOpen(run); err != nil {
			return err
		}
		if err := a.update(ctx, run.runRef, workflows.PauseName, workflows.Pause{By: userName()}); err != nil {
			return err
		}
		a.say("Run %s finishes the step that it is on, and then waits for: eksflow resume %s", run.WorkflowID, run.flag())
		return a.leave(run.runRef)
	})
}

func (a *app) resumeCommand() *cobra.Command {
	var word workflows.Resumption
	var detach bool
	command := a.runCommand("resume", "Have a blocked or paused run go on, and follow it", func(ctx context.Context, run listedRun) error {
		word.By = userName()
		if err := errors.Join(inFlagTerms(word.Validate()), mustBeOpen(run)); err != nil {
			return err
		}
		if err := a.update(ctx, run.runRef, workflows.ResumeName, word); err != nil {
			return err
		}
		a.say("Resumed run %s", run.WorkflowID)
		return a.followUnless(ctx, detach, run.runRef, followOptions{prompt: true})
	})
	flags := command.Flags()
	flags.StringSliceVar(&word.ForceNodeGroups, "force-node-group", nil, forceUsage)
	flags.BoolVar(&word.Skip, "skip", false, "give up the step that is blocked")
	flags.StringArrayVar(&word.Waive, "waive", nil, waiveUsage)
	flags.BoolVar(&detach, "detach", false, "resume and return")
	return command
}

// update sends an update and waits for its answer. A run's no is a refusal.
func (a *app) update(ctx context.Context, run runRef, name string, args ...any) error {
	// An update would wait for a worker without a word.
	s, err := a.snapshot(ctx, run)
	if err != nil {
		return failed(fmt.Errorf("did not %s: %w", name, err))
	}
	if s.NeedsRestart {
		return outcomeError{workflows.Refused, fmt.Errorf("did not %s. %s", name, s.Blocked.Cause)}
	}
	handle, err := a.client.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: s.WorkflowID, RunID: s.RunID, UpdateName: name, Args: args, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = handle.Get(ctx, nil)
	}
	if rejection, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return outcomeError{workflows.Refused, errors.New(rejection.Message())}
	}
	if err != nil {
		return failed(fmt.Errorf("%s: %w", name, err))
	}
	return nil
}

func (a *app) cancelCommand() *cobra.Command {
	var detach bool
	command := a.runCommand("cancel", "Stop a run, and say what keeps running in AWS", func(ctx context.Context, run listedRun) error {
		if err := mustBeOpen(run); err != nil {
			return err
		}
		if err := a.cancel(ctx, run); err != nil {
			return err
		}
		a.say("Cancelling run %s", run.WorkflowID)
		return a.followUnless(ctx, detach, run.runRef, followOptions{cancelling: true})
	})
	command.Flags().BoolVar(&detach, "detach", false, "ask for the cancel and return")
	return command
}

// cancel terminates a run that no worker of this release could tell of a cancel.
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

func mustBeOpen(run listedRun) error {
	if !run.Open {
		return fmt.Errorf("%s has no open run; %s ended as %s", run.Name, run.WorkflowID, run.State)
	}
	return nil
}
