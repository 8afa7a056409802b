package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/eksflow/eksflow/internal/cli/local"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/temporal"
	"github.com/eksflow/eksflow/workflows/api"
)

const localVariable = "EKSFLOW_LOCAL"

// localFlagSuffix is appended to suggested commands, so that they reach the same server. It is set
// once, from the flags.
var localFlagSuffix string

// applyLocalFlag applies EKSFLOW_LOCAL, and rejects flags that name another server together with --local.
func (a *app) applyLocalFlag(flags *pflag.FlagSet) (err error) {
	if value := os.Getenv(localVariable); value != "" && !flags.Changed("local") {
		if a.local, err = strconv.ParseBool(value); err != nil {
			return fmt.Errorf("%s is %q; give 1 or 0", localVariable, value)
		}
	}
	localFlagSuffix = ""
	if !a.local {
		return nil
	}
	localFlagSuffix = " --local"
	flags.Visit(func(flag *pflag.Flag) {
		if flag.Name == "task-queue" || strings.HasPrefix(flag.Name, "temporal-") {
			err = fmt.Errorf("--%s cannot be used with --local (or %s), which has its own server and worker; "+
				"drop one, or give --local=false", flag.Name, localVariable)
		}
	})
	return err
}

// checkLocalQueues rejects a fleet that names a task queue, since a local server has no worker for it.
func (a *app) checkLocalQueues(input any) error {
	in, isFleet := input.(api.FleetInput)
	if !a.local || !isFleet {
		return nil
	}
	for _, stage := range in.Fleet.Stages {
		for _, cluster := range stage.Clusters {
			if cluster.TaskQueue != "" && !cluster.Skip {
				return fmt.Errorf("--local has no worker on task queue %q, which cluster %s names; "+
					"remove taskQueue from the file, or use a Temporal server", cluster.TaskQueue, cluster.Name)
			}
		}
	}
	return nil
}

// connectLocal starts the background processes and connects to them. If a run is about to start, it always starts a
// worker. Otherwise it starts one only for open runs.
func (a *app) connectLocal(ctx context.Context, starting bool, region string) error {
	if a.stopMonitoring != nil {
		a.stopMonitoring()
	}
	folder, err := local.DefaultFolder()
	if err != nil {
		return localError(err)
	}
	session, err := local.Open(ctx, folder, a.progress)
	if err != nil {
		return localError(err)
	}
	var taskQueue string
	if starting {
		a.progress("Local mode: the lock on a cluster covers only this user's --local runs, not other machines.")
		taskQueue, err = session.EnsureWorker(ctx, region)
	} else {
		err = session.ResumeWorkers(ctx)
	}
	if err != nil {
		return localError(err)
	}
	a.temporal = temporal.Settings{Address: session.Address, Namespace: local.Namespace, TaskQueue: taskQueue}
	a.webUI = session.UI
	a.monitorLocalProcesses(ctx, session)
	if err := clearTemporalEnv(); err != nil {
		return failed(err)
	}
	return a.dial(ctx)
}

// monitorLocalProcesses restarts the background processes that die while the command runs.
func (a *app) monitorLocalProcesses(ctx context.Context, session *local.Session) {
	ctx, a.stopMonitoring = context.WithCancel(ctx)
	go func() {
		if err := session.Monitor(ctx); err != nil {
			a.progress("%v\nOpen runs are safe. Press Ctrl-C and repeat the command to continue.", err)
		}
	}()
}

// clearTemporalEnv clears the TEMPORAL_* settings, so that another server's TLS settings and API key are not
// used for the local one.
func clearTemporalEnv() (err error) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "TEMPORAL_") {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	return errors.Join(err, os.Setenv("TEMPORAL_CONFIG_FILE", os.DevNull))
}

func localError(err error) error {
	outcome := api.OutcomeFailed
	if problemErr, ok := errors.AsType[*problem.Error](err); ok {
		outcome = api.OutcomeBadInput
		if problemErr.Kind == problem.Refused {
			outcome = api.OutcomeRefused
		}
	}
	return outcomeError{outcome, fmt.Errorf("--local: %w", err)}
}

func serverCommand() *cobra.Command {
	return &cobra.Command{
		Use: local.ServerCommand + " [SOCKET COMMAND...]", Hidden: true, DisableFlagParsing: true,
		RunE: func(command *cobra.Command, args []string) error {
			return local.ServeIsolated(command.Context(), args)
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
