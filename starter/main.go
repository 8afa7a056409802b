// Command eksflow starts, follows and steers eksflow's workflows. It needs no AWS credentials, except with --local.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"reflect"
	"syscall"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"

	"github.com/eksflow/eksflow/internal/buildinfo"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/temporalconn"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows"
)

// app is one invocation. Results go to stdout and progress to stderr.
type app struct {
	stdout, stderr io.Writer
	output         string
	temporal       temporalconn.Settings
	client         client.Client
	local          bool
	// undecrypted is set once a listed run has proved to be under another key.
	undecrypted error
	// stopKeeping ends the watch over the processes of --local.
	stopKeeping context.CancelFunc
	// webUI is the base URL of Temporal's Web UI, if it is known.
	webUI string
	// summaryFile is where a job summary goes, if anywhere.
	summaryFile string
	// summarized is the run that ended or was left waiting, if one did.
	summarized *snapshot
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	a := &app{stdout: os.Stdout, stderr: os.Stderr, webUI: os.Getenv("EKSFLOW_UI_URL")}
	code := a.exit(a.command().ExecuteContext(ctx))
	stop()
	a.writeSummary()
	os.Exit(code)
}

func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use:     "eksflow",
		Short:   "Run Amazon EKS operations as durable Temporal workflows",
		Long:    "Runs Amazon EKS operations as durable Temporal workflows. An eksflow-worker does the work.\n\n" + exitCodeHelp,
		Version: buildinfo.Version(), SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			if a.output != "text" && a.output != "json" {
				return fmt.Errorf("--output is %q; give text or json", a.output)
			}
			a.settleSummary(command)
			return a.settleLocal(command.Flags())
		},
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee: %s --help", err, command.CommandPath())
	})
	root.PersistentFlags().StringVarP(&a.output, "output", "o", "text", "text or json")
	root.PersistentFlags().BoolVar(&a.local, "local", false, "use a Temporal server and a worker that run in the background here; also $"+localVariable+"=1")
	root.PersistentFlags().StringVar(&a.summaryFile, "summary", "", "append a Markdown summary of the run to this `file` (default: $"+summaryVariable+")")
	a.temporal.AddFlags(root.PersistentFlags(), workflows.DefaultTaskQueue)
	root.AddCommand(a.upgradeCommand(), a.rollbackCommand(), a.applyCommand(), a.teardownCommand(), a.fleetCommand(), a.importCommand())
	root.AddCommand(a.steerCommands()...)
	root.AddCommand(a.validateCommand(), a.schemaCommand("cluster", reflect.TypeFor[spec.Cluster]()))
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

// connect is for commands that read or steer runs.
func (a *app) connect(ctx context.Context) error {
	if a.local {
		return a.connectLocal(ctx, false, "")
	}
	return a.dial(ctx)
}

// connectToStart is for commands that start a run. The region may be empty.
func (a *app) connectToStart(ctx context.Context, region string) error {
	if a.local {
		return a.connectLocal(ctx, true, region)
	}
	return a.dial(ctx)
}

func (a *app) dial(ctx context.Context) (err error) {
	a.client, err = a.temporal.Dial(ctx, slog.New(slog.DiscardHandler))
	if err == nil {
		return nil
	}
	if !a.local && errors.Is(err, temporalconn.ErrNoServer) {
		err = fmt.Errorf("%w\nOr add --local, and eksflow runs a server and a worker on this machine", err)
	}
	return failed(err)
}

// print writes a line of the result. Whatever it quotes stays text.
func (a *app) print(format string, args ...any) {
	_, _ = fmt.Fprintln(a.stdout, text.Plain(fmt.Sprintf(format, args...)))
}

// say writes a line of progress.
func (a *app) say(format string, args ...any) {
	_, _ = fmt.Fprintln(a.stderr, text.Plain(fmt.Sprintf(format, args...)))
}

// oneName is the argument check of commands that take a cluster's name.
func oneName(command *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("give one cluster name: " + command.UseLine())
	}
	return nil
}
