package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// failedRunWindow is how long a failed run is counted.
const failedRunWindow = time.Hour

// Label values for states that no workflow records in its memo.
const (
	phaseStarting     = "starting"
	outcomeTerminated = "terminated"
	outcomeTimedOut   = "timedOut"
	// phaseUnknown is for a memo that this worker cannot decrypt, or a state from another release.
	phaseUnknown = "unknown"
)

// These are the only label values, so that a memo cannot add a series.
var (
	phases = []string{
		phaseStarting, string(api.PhasePlanning), string(api.PhaseAwaitingApproval), string(api.PhaseQueued),
		string(api.PhaseRunning), string(api.PhaseBlocked), string(api.PhasePaused), phaseUnknown,
	}
	failedOutcomes = []string{
		string(api.OutcomeFailed), string(api.OutcomeRefused), string(api.OutcomeBadInput), string(api.OutcomeLocked),
		outcomeTerminated,
		outcomeTimedOut,
	}
)

var (
	openDesc = prometheus.NewDesc("eksflow_runs",
		"Open runs on the task queue, whichever worker has them.", []string{"phase", "workflow_type"}, nil)
	failedDesc = prometheus.NewDesc("eksflow_runs_recently_failed",
		"Runs on the task queue, other than dry runs, that failed in the last hour.",
		[]string{"outcome", "workflow_type"}, nil)
	countedDesc = prometheus.NewDesc("eksflow_runs_counted_timestamp_seconds",
		"When the runs were last counted.", nil, nil)
)

// runCollector is a Prometheus collector that counts runs in Temporal's visibility store, so every worker reports the
// same numbers, even after a restart.
type runCollector struct {
	client        client.Client
	taskQueue     string
	dataConverter converter.DataConverter
	last          atomic.Pointer[runCounts]
}

type runCounts struct {
	open, failed map[seriesKey]int
	countedAt    time.Time
}

type seriesKey struct{ state, workflowType string }

func (c *runCollector) refresh(ctx context.Context) error {
	next := &runCounts{open: map[seriesKey]int{}, failed: map[seriesKey]int{}, countedAt: time.Now()}
	err := c.forEachRun(ctx, "ExecutionStatus = 'Running'", func(run *workflow.WorkflowExecutionInfo) {
		next.open[seriesKey{c.phaseOf(run), run.GetType().GetName()}]++
	})
	if err != nil {
		return err
	}
	since := next.countedAt.Add(-failedRunWindow).UTC().Format(time.RFC3339)
	closedQuery := "(ExecutionStatus = 'Failed' OR ExecutionStatus = 'Terminated' OR ExecutionStatus = 'TimedOut') " +
		"AND CloseTime > " + quoteQueryValue(since)
	err = c.forEachRun(ctx, closedQuery, func(run *workflow.WorkflowExecutionInfo) {
		if outcome, failed := c.outcomeOf(run); failed && !memoField(c.dataConverter, run, protocol.MemoDryRun, false) {
			next.failed[seriesKey{outcome, run.GetType().GetName()}]++
		}
	})
	if err == nil {
		c.last.Store(next)
	}
	return err
}

func (c *runCollector) forEachRun(
	ctx context.Context, condition string, visit func(*workflow.WorkflowExecutionInfo),
) error {
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query: fmt.Sprintf("TaskQueue = %s AND WorkflowType IN ('%s') AND %s", quoteQueryValue(c.taskQueue),
			strings.Join(runTypes, "', '"), condition),
	}
	for {
		page, err := c.client.ListWorkflow(ctx, request)
		if err != nil {
			return err
		}
		for _, run := range page.GetExecutions() {
			visit(run)
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
			return nil
		}
	}
}

func quoteQueryValue(value string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value) + "'"
}

// memoField returns a field of a run's memo: the zero value if it is absent, and unreadable if it cannot be decoded.
func memoField[T any](
	data converter.DataConverter, run *workflow.WorkflowExecutionInfo, key string, unreadable T,
) (value T) {
	if payload := run.GetMemo().GetFields()[key]; payload != nil && data.FromPayload(payload, &value) != nil {
		return unreadable
	}
	return value
}

func (c *runCollector) phaseOf(run *workflow.WorkflowExecutionInfo) string {
	switch state := memoField(c.dataConverter, run, protocol.MemoState, phaseUnknown); {
	case protocol.HasOtherFormat(c.dataConverter, run.GetMemo()):
		return string(api.PhaseBlocked) // It needs an eksflow restart.
	case state == "":
		return phaseStarting
	case slices.Contains(phases, state):
		return state
	}
	return phaseUnknown
}

// outcomeOf returns a closed run's outcome, and whether that counts as a failure. A run that its fleet
// stopped does not.
func (c *runCollector) outcomeOf(run *workflow.WorkflowExecutionInfo) (outcome string, failed bool) {
	switch state := memoField(c.dataConverter, run, protocol.MemoState, phaseUnknown); {
	case run.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_TERMINATED:
		return outcomeTerminated, true
	case run.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_TIMED_OUT:
		return outcomeTimedOut, true
	case state == "", slices.Contains(phases, state):
		return string(api.OutcomeFailed), true // It failed before it recorded an outcome.
	default:
		return state, slices.Contains(failedOutcomes, state)
	}
}

// Describe implements prometheus.Collector.
func (c *runCollector) Describe(descs chan<- *prometheus.Desc) {
	descs <- openDesc
	descs <- failedDesc
	descs <- countedDesc
}

// Collect implements prometheus.Collector. It reports nothing before the first count, since a zero would resolve an
// alert.
func (c *runCollector) Collect(out chan<- prometheus.Metric) {
	last := c.last.Load()
	if last == nil {
		return
	}
	out <- prometheus.MustNewConstMetric(countedDesc, prometheus.GaugeValue, float64(last.countedAt.Unix()))
	for _, runType := range runTypes {
		for _, phase := range phases {
			out <- prometheus.MustNewConstMetric(openDesc, prometheus.GaugeValue,
				float64(last.open[seriesKey{phase, runType}]), phase, runType)
		}
		for _, outcome := range failedOutcomes {
			out <- prometheus.MustNewConstMetric(failedDesc, prometheus.GaugeValue,
				float64(last.failed[seriesKey{outcome, runType}]), outcome, runType)
		}
	}
}
