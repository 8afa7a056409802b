package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"k8s.io/klog/v2"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/buildinfo"
	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/metrics"
	"github.com/eksflow/eksflow/internal/temporalconn"
	"github.com/eksflow/eksflow/workflows"
)

func (s *settings) run(ctx context.Context, logger *slog.Logger) error {
	// Helm warns through the standard logger, and quotes values when it does.
	log.SetOutput(io.Discard)
	klog.SetSlogLogger(logger)

	registry, probes := metrics.New(), &health{}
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
	pool, err := cloud.NewPool(ctx, s.awsRate, registry)
	if err != nil {
		return err
	}
	if s.limits.NeedsOwnAccount() {
		if s.limits.OwnAccount, err = pool.OwnAccount(ctx); err != nil {
			return fmt.Errorf("--allow-account needs the worker's own account, and STS did not tell it: %w\n%s, and set AWS_REGION", err, cloud.CredentialsFix)
		}
	}
	temporal, err := s.awaitTemporal(ctx, logger)
	if err != nil {
		return err
	}
	defer temporal.Close()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s.keepFresh(ctx, logger, "Could not look for search attributes", (&attributeFinder{client: temporal, logger: logger}).refresh)
	if s.listen != "" {
		runs := &census{client: temporal, taskQueue: s.temporal.TaskQueue, data: s.temporal.Data}
		registry.MustRegister(runs)
		s.keepFresh(ctx, logger, "Could not count runs", runs.refresh)
	}

	host, _ := os.Hostname() // The process ID alone will do.
	me := &poller{client: temporal, taskQueue: s.temporal.TaskQueue, identity: fmt.Sprintf("%d@%s@", os.Getpid(), host)}
	w := worker.New(temporal, me.taskQueue, worker.Options{
		Identity:          me.identity,
		WorkerStopTimeout: 20 * time.Second,
		// A cancel arrives in a heartbeat's reply.
		MaxHeartbeatThrottleInterval: time.Second,
		// A dead worker's runs move to another after this long.
		StickyScheduleToStartTimeout: 2 * time.Second,
		// The default of one second is too little on a starved machine.
		DeadlockDetectionTimeout: 5 * time.Second,
		OnFatalError:             cancel,
		Interceptors:             []interceptor.WorkerInterceptor{newFormatCheck(s.temporal.Data)},
	})
	workflows.Register(w)
	w.RegisterActivity(activities.New(pool, s.limits))
	if err := w.Start(); err != nil {
		return err
	}
	probes.poller.Store(me)
	logger.Info("Ready", "Version", buildinfo.Version(), "Temporal", s.temporal.Address, "TaskQueue", s.temporal.TaskQueue)

	<-ctx.Done()
	probes.poller.Store(nil)
	logger.Info("Stopping; open runs go on with the next worker")
	w.Stop()
	return context.Cause(ctx)
}

// awaitTemporal waits for the server and the namespace, which may be starting
// beside the worker. It does not wait out a refused certificate or key.
func (s *settings) awaitTemporal(ctx context.Context, logger *slog.Logger) (client.Client, error) {
	for pause := 250 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		temporal, err := s.temporal.Dial(ctx, logger)
		if err == nil {
			if err = describeNamespace(ctx, temporal, s.temporal.Namespace); err == nil {
				return temporal, nil
			}
			temporal.Close()
			if denied := temporalconn.Denied(s.temporal.Address, err); denied != nil {
				return nil, denied
			}
		} else if !errors.Is(err, temporalconn.ErrNoServer) {
			return nil, err
		}
		logger.Warn("Waiting for Temporal", "Error", err.Error())
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func describeNamespace(ctx context.Context, temporal client.Client, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: namespace})
	return err
}

// keepFresh returns after one refresh, and repeats it in the background until ctx ends.
func (s *settings) keepFresh(ctx context.Context, logger *slog.Logger, warning string, refresh func(context.Context) error) {
	once := func() {
		bounded, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		if err := refresh(bounded); err != nil && ctx.Err() == nil {
			logger.Warn(warning, "Error", err.Error())
		}
	}
	once()
	go func() {
		for {
			select {
			case <-time.After(s.refresh):
				once()
			case <-ctx.Done():
				return
			}
		}
	}()
}
