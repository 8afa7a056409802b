package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/sdk/client"
)

// serve answers in the background until the server is closed.
func serve(address string, handler http.Handler, logger *slog.Logger) (*http.Server, error) {
	server := &http.Server{Handler: handler, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	return server, listenAndServe(address, server, logger)
}

// listenAndServe returns once the server listens.
func listenAndServe(address string, server *http.Server, logger *slog.Logger) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w; give a free address of this machine", err)
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("Stopped listening", "Error", err.Error())
		}
	}()
	logger.Info("Listening", "Address", listener.Addr().String())
	return nil
}

// health answers probes. Liveness leaves Temporal out, since a restart would not bring it back.
type health struct {
	// poller is set while the worker runs.
	poller atomic.Pointer[poller]
}

func (h *health) handler(metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := h.poller.Load().check(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	return mux
}

// poller is this worker as Temporal knows it.
type poller struct {
	client              client.Client
	taskQueue, identity string
}

func (p *poller) check(ctx context.Context) error {
	if p == nil {
		return errors.New("not polling: the worker is waiting for Temporal, or stopping")
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	queue, err := p.client.DescribeTaskQueue(ctx, p.taskQueue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	if err != nil {
		return fmt.Errorf("no answer from Temporal: %w", err)
	}
	if !slices.ContainsFunc(queue.GetPollers(), func(seen *taskqueue.PollerInfo) bool { return seen.GetIdentity() == p.identity }) {
		return errors.New("not polling: Temporal has not seen this worker on the task queue")
	}
	return nil
}
