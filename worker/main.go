// Command eksflow-worker runs eksflow's workflows and activities.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/buildinfo"
	"github.com/eksflow/eksflow/internal/config/limits"
	"github.com/eksflow/eksflow/internal/notify"
	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/internal/temporal"
	"github.com/eksflow/eksflow/workflows/api"
)

// runTypes lists every workflow type except the lock, a notification and a timer.
var runTypes = []string{
	api.UpgradeClusterType, api.RollbackClusterType, api.ApplyClusterType, api.TeardownClusterType,
	api.ImportClusterType, api.UpgradeFleetType, api.CheckClusterType, api.ListClustersType, api.ReadVersionsType,
}

type settings struct {
	temporal        temporal.Settings
	limits          limits.Limits
	notify          notify.Settings
	logFormat       string
	logLevel        string
	awsRate         float64
	listen          string
	refreshInterval time.Duration
}

// runtimeError wraps an error that happens after the command line was accepted. It exits with 1, and
// any other error with 2.
type runtimeError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	err := rootCommand().ExecuteContext(ctx)
	if _, failed := errors.AsType[runtimeError](err); failed {
		os.Exit(1)
	} else if err != nil {
		os.Exit(2)
	}
}

func rootCommand() *cobra.Command {
	s := settings{limits: limits.Limits{FleetType: api.UpgradeFleetType}}
	command := &cobra.Command{
		Use:   "eksflow-worker",
		Short: "Run eksflow's workflows",
		Long: "Runs eksflow's workflows. It needs AWS credentials and a route to each cluster's endpoint.\n" +
			"Stop or kill it at any time: the next worker on the task queue continues its runs.",
		Version: buildinfo.Version(), Args: cobra.NoArgs, SilenceUsage: true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(command *cobra.Command, _ []string) error {
			logger, err := s.newLogger()
			if err := errors.Join(err, s.validate()); err != nil {
				return err
			}
			if err := s.run(command.Context(), logger); err != nil && command.Context().Err() == nil {
				return runtimeError{err}
			}
			return nil
		},
	}
	flags := command.Flags()
	s.temporal.AddFlags(flags, api.DefaultTaskQueue)
	s.limits.AddFlags(flags)
	s.notify.AddFlags(flags)
	flags.StringVar(&s.logFormat, "log-format", "json", "json or text")
	flags.StringVar(&s.logLevel, "log-level", "info", "debug, info, warn or error")
	flags.Float64Var(&s.awsRate, "aws-rate", aws.DefaultRate, "maximum AWS calls per second to one account and region")
	flags.StringVar(&s.listen, "listen", "", "serve /healthz, /readyz and /metrics at this `ADDRESS`, such as :8080")
	flags.DurationVar(&s.refreshInterval, "refresh-interval", 30*time.Second,
		"how often to count runs for /metrics, and look for search attributes")
	command.AddCommand(codecServerCommand(), proxyCommand())
	return command
}

func (s *settings) validate() error {
	problems := []error{s.limits.Validate(runTypes), s.notify.Validate()}
	if !(s.awsRate > 0) { // NaN fails this too.
		problems = append(problems, errors.New("--aws-rate must be above zero"))
	}
	if s.refreshInterval < time.Second {
		problems = append(problems, fmt.Errorf("--refresh-interval is %s; give 1s or more", s.refreshInterval))
	}
	if _, _, err := net.SplitHostPort(s.listen); s.listen != "" && err != nil {
		problems = append(problems, fmt.Errorf("--listen is %q; give HOST:PORT or :PORT, such as :8080", s.listen))
	}
	return errors.Join(problems...)
}

// defaultLogger returns the logger for subcommands that have no logging flags.
func defaultLogger() *slog.Logger {
	return slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: redact.LogAttr}))
}

func (s *settings) newLogger() (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(s.logLevel)) != nil {
		return nil, fmt.Errorf("--log-level is %q; give debug, info, warn or error", s.logLevel)
	}
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: redact.LogAttr}
	switch s.logFormat {
	case "json":
		return slog.New(slog.NewJSONHandler(os.Stderr, options)), nil
	case "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	}
	return nil, fmt.Errorf("--log-format is %q; give json or text", s.logFormat)
}
