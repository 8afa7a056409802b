// Command eksflow-worker runs eksflow's workflows and activities.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/worker"
	"k8s.io/klog/v2"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/buildinfo"
	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/temporalconn"
	"github.com/eksflow/eksflow/workflows"
)

type settings struct {
	temporal  temporalconn.Settings
	logFormat string
	logLevel  string
	awsRate   float64
}

func main() {
	var s settings
	exitCode := 2
	command := &cobra.Command{
		Use:   "eksflow-worker",
		Short: "Run eksflow's workflows",
		Long: "Runs eksflow's workflows. It needs AWS credentials and a route to each cluster's endpoint.\n" +
			"Stop or kill it at any time: the next worker on the task queue goes on from there.",
		Version: buildinfo.Version(), Args: cobra.NoArgs, SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error {
			logger, err := s.logger()
			if err != nil {
				return err
			}
			if s.awsRate <= 0 {
				return errors.New("--aws-rate must be above zero")
			}
			exitCode = 1
			return s.run(command.Context(), logger)
		},
	}
	flags := command.Flags()
	s.temporal.AddFlags(flags, workflows.DefaultTaskQueue)
	flags.StringVar(&s.logFormat, "log-format", "json", "json or text")
	flags.StringVar(&s.logLevel, "log-level", "info", "debug, info, warn or error")
	flags.Float64Var(&s.awsRate, "aws-rate", cloud.DefaultRate, "most AWS calls a second to one account and region")
	if command.Execute() != nil {
		os.Exit(exitCode)
	}
}

func (s *settings) logger() (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(s.logLevel)) != nil {
		return nil, fmt.Errorf("--log-level is %q; give debug, info, warn or error", s.logLevel)
	}
	options := &slog.HandlerOptions{Level: level}
	switch s.logFormat {
	case "json":
		return slog.New(slog.NewJSONHandler(os.Stderr, options)), nil
	case "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	}
	return nil, fmt.Errorf("--log-format is %q; give json or text", s.logFormat)
}

func (s *settings) run(ctx context.Context, logger *slog.Logger) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	// Helm warns through the standard logger, and quotes values when it does.
	log.SetOutput(io.Discard)
	klog.SetSlogLogger(logger)

	pool, err := cloud.NewPool(ctx, s.awsRate)
	if err != nil {
		return err
	}
	temporal, err := s.temporal.Dial(ctx, logger)
	if err != nil {
		return err
	}
	defer temporal.Close()

	fatal := make(chan error, 1)
	w := worker.New(temporal, s.temporal.TaskQueue, worker.Options{
		WorkerStopTimeout: 20 * time.Second,
		// A cancel arrives in a heartbeat's reply.
		MaxHeartbeatThrottleInterval: time.Second,
		// A dead worker's runs move to another after this long.
		StickyScheduleToStartTimeout: 2 * time.Second,
		// The default of one second is too little on a starved machine.
		DeadlockDetectionTimeout: 5 * time.Second,
		OnFatalError:             func(err error) { fatal <- err },
	})
	workflows.Register(w)
	w.RegisterActivity(activities.New(pool))
	if err := w.Start(); err != nil {
		return err
	}
	logger.Info("Ready", "Version", buildinfo.Version(), "Temporal", s.temporal.Address, "TaskQueue", s.temporal.TaskQueue)

	select {
	case <-ctx.Done():
		stop() // A second signal ends the process at once.
		logger.Info("Stopping; open runs go on with the next worker")
	case err = <-fatal:
	}
	w.Stop()
	return err
}
