// Package cli is the eksflow command: it starts, follows and controls runs, through Temporal and the public API.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"

	"github.com/eksflow/eksflow/internal/buildinfo"
	"github.com/eksflow/eksflow/internal/temporal"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// app is the state of one invocation. Results go to stdout and progress to stderr.
type app struct {
	stdout, stderr io.Writer
	output         string
	temporal       temporal.Settings
	dialTemporal   func(context.Context, *slog.Logger) (client.Client, error)
	client         client.Client
	local          bool
	// decryptErr is set once a listed run turns out to be encrypted with a key that this command lacks.
	decryptErr error
	// stopMonitoring stops monitoring the background processes of --local.
	stopMonitoring context.CancelFunc
	// webUI is the base URL of Temporal's Web UI, if it is known.
	webUI string
	// summaryFile is the file to which a job summary is appended, if any.
	summaryFile string
	// summaryRun is the run for the job summary: one that ended or was left waiting.
	summaryRun *snapshot
}

// Main runs the eksflow command with the process's arguments, and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	a := newApp(os.Stdout, os.Stderr)
	code := a.execute(ctx, os.Args[1:])
	stop() // From here on, Ctrl-C kills the process.
	a.writeSummary()
	return code
}

func newApp(stdout, stderr io.Writer) *app {
	a := &app{stdout: stdout, stderr: stderr, webUI: os.Getenv("EKSFLOW_UI_URL")}
	a.dialTemporal = a.temporal.Dial
	return a
}

// execute runs a command line and returns its exit code.
func (a *app) execute(ctx context.Context, args []string) int {
	command := a.rootCommand()
	command.SetArgs(args)
	return a.handleError(command.ExecuteContext(ctx))
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "eksflow",
		Short: "Run Amazon EKS operations as durable Temporal workflows",
		Long: "Runs Amazon EKS operations as durable Temporal workflows. An eksflow-worker does the work.\n" +
			"Wherever a command takes a cluster's NAME, its ARN also works.\n\n" + exitCodeHelp,
		Version: buildinfo.Version(), SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			if a.output != "text" && a.output != "json" {
				return fmt.Errorf("--output is %q; give text or json", a.output)
			}
			a.applySummaryDefault(command)
			return a.applyLocalFlag(command.Flags())
		},
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee: %s --help", err, command.CommandPath())
	})
	root.PersistentFlags().StringVarP(&a.output, "output", "o", "text", "text or json")
	root.PersistentFlags().BoolVar(&a.local, "local", false,
		"use a Temporal server and a worker that run in the background here; also $"+localVariable+"=1")
	root.PersistentFlags().StringVar(&a.summaryFile, "summary", "",
		"append a Markdown summary of the run to this `file` (default: $"+summaryVariable+")")
	a.temporal.AddFlags(root.PersistentFlags(), api.DefaultTaskQueue)
	root.AddCommand(a.upgradeCommand(), a.rollbackCommand(), a.applyCommand(), a.teardownCommand(), a.fleetCommand(),
		a.importCommand())
	root.AddCommand(a.createCommand(), a.ttlCommand())
	root.AddCommand(a.patchCommand(), a.scheduleCommand(), a.clustersCommand(), a.versionsCommand())
	root.AddCommand(a.controlCommands()...)
	root.AddCommand(a.validateCommand(), a.fileSchemaCommand())
	root.AddCommand(a.listCommand(), a.reportCommand(), a.versionCommand(), supervisorCommand(), serverCommand())
	return root
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print eksflow's version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if a.wantsJSON() {
				return a.printJSON(map[string]string{"version": buildinfo.Version()})
			}
			a.print("eksflow %s", buildinfo.Version())
			return nil
		},
	}
}

// connect connects to Temporal, for commands that read or control existing runs.
func (a *app) connect(ctx context.Context) error {
	if a.local {
		return a.connectLocal(ctx, false, "")
	}
	return a.dial(ctx)
}

// connectToStart connects to Temporal, for commands that start a run. The region may be empty.
func (a *app) connectToStart(ctx context.Context, region string) error {
	if a.local {
		return a.connectLocal(ctx, true, region)
	}
	return a.dial(ctx)
}

func (a *app) dial(ctx context.Context) (err error) {
	a.client, err = a.dialTemporal(ctx, slog.New(slog.DiscardHandler))
	if err == nil {
		return nil
	}
	if !a.local && errors.Is(err, temporal.ErrNoServer) {
		err = fmt.Errorf("%w\nOr add --local, and eksflow runs a server and a worker on this machine", err)
	}
	return failed(err)
}

// print writes a line of the result to stdout, with control characters replaced.
func (a *app) print(format string, args ...any) {
	_, _ = fmt.Fprintln(a.stdout, text.Sanitize(fmt.Sprintf(format, args...)))
}

// progress writes a line of progress to stderr, with control characters replaced.
func (a *app) progress(format string, args ...any) {
	_, _ = fmt.Fprintln(a.stderr, text.Sanitize(fmt.Sprintf(format, args...)))
}
