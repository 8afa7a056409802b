package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/eksflow/eksflow/internal/local"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/temporalconn"
	"github.com/eksflow/eksflow/workflows"
)

const localVariable = "EKSFLOW_LOCAL"

// localFlag is what a hint adds to a command so that it reaches the same server. It is set once, from the flags.
var localFlag string

// settleLocal reads the variable behind --local, and refuses flags that name another server.
func (a *app) settleLocal(flags *pflag.FlagSet) (err error) {
	if value := os.Getenv(localVariable); value != "" && !flags.Changed("local") {
		if a.local, err = strconv.ParseBool(value); err != nil {
			return fmt.Errorf("%s is %q; give 1 or 0", localVariable, value)
		}
	}
	if !a.local {
		return nil
	}
	localFlag = " --local"
	flags.Visit(func(flag *pflag.Flag) {
		if flag.Name == "task-queue" || strings.HasPrefix(flag.Name, "temporal-") {
			err = fmt.Errorf("--%s does not go with --local (or %s), which has its own server and worker; drop one, or give --local=false", flag.Name, localVariable)
		}
	})
	return err
}

// checkLocalQueues refuses a fleet that would wait for workers that a local server does not have.
func (a *app) checkLocalQueues(input any) error {
	in, isFleet := input.(workflows.FleetInput)
	if !a.local || !isFleet {
		return nil
	}
	for _, stage := range in.Fleet.Stages {
		for _, cluster := range stage.Clusters {
			if cluster.TaskQueue != "" && !cluster.Skip {
				return fmt.Errorf("--local has no worker on task queue %q, which cluster %s names; take taskQueue out of the file, or use a Temporal server", cluster.TaskQueue, cluster.Name)
			}
		}
	}
	return nil
}

// connectLocal brings up the background processes. A run that is about to start in a region needs a worker whatever is open.
func (a *app) connectLocal(ctx context.Context, starting bool, region string) error {
	if a.stopKeeping != nil {
		a.stopKeeping()
	}
	folder, err := local.DefaultFolder()
	if err != nil {
		return localError(err)
	}
	session, err := local.Open(ctx, folder, a.say)
	if err != nil {
		return localError(err)
	}
	var taskQueue string
	if starting {
		a.say("Local mode: the lock on a cluster covers only this user's --local runs, not other machines.")
		taskQueue, err = session.Work(ctx, region)
	} else {
		err = session.Resume(ctx)
	}
	if err != nil {
		return localError(err)
	}
	a.temporal = temporalconn.Settings{Address: session.Address, Namespace: local.Namespace, TaskQueue: taskQueue}
	a.webUI = session.UI
	a.keepRunning(ctx, session)
	if err := forgetTemporalSettings(); err != nil {
		return failed(err)
	}
	return a.dial(ctx)
}

// keepRunning brings back the background processes that die while the command runs.
func (a *app) keepRunning(ctx context.Context, session *local.Session) {
	ctx, a.stopKeeping = context.WithCancel(ctx)
	go func() {
		if err := session.Keep(ctx); err != nil {
			a.say("%v\nOpen runs are safe. Press Ctrl-C and repeat the command to go on.", err)
		}
	}()
}

// forgetTemporalSettings keeps another server's TLS settings and API key away from the local one.
func forgetTemporalSettings() (err error) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "TEMPORAL_") {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	return errors.Join(err, os.Setenv("TEMPORAL_CONFIG_FILE", os.DevNull))
}

func localError(err error) error {
	outcome := workflows.Failed
	if known, ok := errors.AsType[*problem.Error](err); ok {
		outcome = workflows.BadInput
		if known.Kind == problem.Refused {
			outcome = workflows.Refused
		}
	}
	return outcomeError{outcome, fmt.Errorf("--local: %w", err)}
}

func serverCommand() *cobra.Command {
	return &cobra.Command{
		Use: local.ServerCommand + " [SOCKET COMMAND...]", Hidden: true, DisableFlagParsing: true,
		RunE: func(command *cobra.Command, args []string) error {
			return local.ServePrivately(command.Context(), args)
		},
	}
}

func supervisorCommand() *cobra.Command {
	return &cobra.Command{
		Use: local.SupervisorCommand + " FOLDER", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return local.Supervise(command.Context(), local.Folder(args[0]))
		},
	}
}
