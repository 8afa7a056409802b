package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math"
	"os"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/buildinfo"
	"github.com/eksflow/eksflow/internal/notify"
	"github.com/eksflow/eksflow/internal/temporal"
	"github.com/eksflow/eksflow/internal/temporal/metrics"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows"
)

// run connects to AWS and Temporal, and runs the worker until ctx is done or the worker fails.
func (s *settings) run(ctx context.Context, logger *slog.Logger) error {
	// Helm logs warnings to the standard logger, and they may quote secret values.
	log.SetOutput(io.Discard)
	klog.SetSlogLogger(logger)

	registry := metrics.New()
	probes := &probeServer{}
	if s.listen != "" {
		server, err := serve(s.listen, probes.handler(registry.Handler()), logger)
		if err != nil {
			return err
		}
		defer server.Close()
		s.temporal.Metrics, err = registry.NewTemporalHandler(logger)
		if err != nil {
			return err
		}
	}
	pool, err := aws.NewPool(ctx, s.awsRate, registry)
	if err != nil {
		return err
	}
	if s.limits.NeedsOwnAccount() {
		if s.limits.OwnAccount, err = pool.OwnAccount(ctx); err != nil {
			return fmt.Errorf("--allow-account needs the worker's own account, and could not get it from STS: %w\n"+
				"%s, and set AWS_REGION", err, aws.CredentialsFix)
		}
	}
	notifier, err := notify.New(ctx, s.notify, pool, registry, logger)
	if err != nil {
		return err
	}
	protocol.UseDestinations(notifier.Destinations())
	temporalClient, err := s.waitForTemporal(ctx, logger)
	if err != nil {
		return err
	}
	defer temporalClient.Close()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s.startRefreshing(ctx, logger, "Could not look for search attributes",
		(&searchAttributeDetector{client: temporalClient, logger: logger}).refresh)
	if s.listen != "" {
		runs := &runCollector{
			client: temporalClient, taskQueue: s.temporal.TaskQueue, dataConverter: s.temporal.DataConverter,
		}
		registry.MustRegister(runs)
		s.startRefreshing(ctx, logger, "Could not count runs", runs.refresh)
	}

	host, _ := os.Hostname() // The process ID alone is enough.
	self := &poller{
		client: temporalClient, taskQueue: s.temporal.TaskQueue, identity: fmt.Sprintf("%d@%s@", os.Getpid(), host),
	}
	w := worker.New(temporalClient, self.taskQueue, s.workerOptions(self.identity, cancel))
	workflows.Register(w)
	w.RegisterActivity(activities.New(pool, s.limits))
	w.RegisterActivity(&activities.Notifications{Notifier: notifier})
	if err := w.Start(); err != nil {
		return err
	}
	probes.poller.Store(self)
	logger.Info("Ready", "Version", buildinfo.Version(), "Temporal", s.temporal.Address, "TaskQueue",
		s.temporal.TaskQueue)

	<-ctx.Done()
	probes.poller.Store(nil)
	logger.Info("Stopping; open runs continue on the next worker")
	w.Stop()
	return context.Cause(ctx)
}

func (s *settings) workerOptions(identity string, onFatalError func(error)) worker.Options {
	return worker.Options{
		Identity:          identity,
		WorkerStopTimeout: 20 * time.Second,
		// Activities space their own heartbeats. The SDK must not hold one back, since its reply carries a cancel.
		MaxHeartbeatThrottleInterval: 2 * time.Second,
		// A dead worker's runs move to another after this long.
		StickyScheduleToStartTimeout: 2 * time.Second,
		// The default of one second is too short on an overloaded machine.
		DeadlockDetectionTimeout: 5 * time.Second,
		OnFatalError:             onFatalError,
		Interceptors:             []interceptor.WorkerInterceptor{newFormatInterceptor(s.temporal.DataConverter)},
	}
}

// waitForTemporal connects to Temporal. It waits for the server and the namespace, which may be starting at the same
// time as the worker, but fails at once on a rejected certificate or API key.
func (s *settings) waitForTemporal(ctx context.Context, logger *slog.Logger) (client.Client, error) {
	var temporalClient client.Client
	backoff := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Cap: 5 * time.Second, Steps: math.MaxInt}
	err := backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		var err error
		temporalClient, err = s.connect(ctx, logger)
		if errors.Is(err, temporal.ErrNoServer) || errors.Is(err, errNoNamespace) {
			logger.Warn("Waiting for Temporal", "Error", err.Error())
			return false, nil
		}
		return err == nil, err
	})
	return temporalClient, err
}

var errNoNamespace = errors.New("cannot read the namespace")

// connect dials Temporal once, and checks that the namespace exists.
func (s *settings) connect(ctx context.Context, logger *slog.Logger) (client.Client, error) {
	temporalClient, err := s.temporal.Dial(ctx, logger)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	describe := &workflowservice.DescribeNamespaceRequest{Namespace: s.temporal.Namespace}
	_, err = temporalClient.WorkflowService().DescribeNamespace(ctx, describe)
	if err != nil {
		temporalClient.Close()
		return nil, cmp.Or(temporal.ExplainDenied(s.temporal.Address, err), fmt.Errorf("%w: %w", errNoNamespace, err))
	}
	return temporalClient, nil
}

// startRefreshing calls refresh once before it returns, and then in the background at the refresh interval until ctx is
// done. It logs each error with the given warning.
func (s *settings) startRefreshing(
	ctx context.Context, logger *slog.Logger, warning string, refresh func(context.Context) error,
) {
	refreshOnce := func(ctx context.Context) (done bool, _ error) {
		attemptCtx, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		if err := refresh(attemptCtx); err != nil && ctx.Err() == nil {
			logger.Warn(warning, "Error", err.Error())
		}
		return false, nil
	}
	_, _ = refreshOnce(ctx)
	go func() { _ = wait.PollUntilContextCancel(ctx, s.refreshInterval, false, refreshOnce) }() // Only ctx ends it.
}
