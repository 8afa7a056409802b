package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/sdk/client"
)

// probeServer serves the probes. Liveness does not depend on Temporal, since restarting the worker
// would not fix Temporal.
type probeServer struct {
	// poller is set while the worker runs.
	poller atomic.Pointer[poller]
}

func (h *probeServer) handler(metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := h.poller.Load().checkPolling(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	return mux
}

// poller identifies this worker on its task queue.
type poller struct {
	client              client.Client
	taskQueue, identity string
}

// checkPolling returns nil if Temporal lists this worker as a poller of the task queue. p is nil while
// the worker is not running.
func (p *poller) checkPolling(ctx context.Context) error {
	if p == nil {
		return errors.New("not polling: the worker is waiting for Temporal, or stopping")
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	queue, err := p.client.DescribeTaskQueue(ctx, p.taskQueue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	if err != nil {
		return fmt.Errorf("no answer from Temporal: %w", err)
	}
	if !slices.ContainsFunc(queue.GetPollers(), func(seen *taskqueue.PollerInfo) bool {
		return seen.GetIdentity() == p.identity
	}) {
		return errors.New("not polling: Temporal has not seen this worker on the task queue")
	}
	return nil
}
