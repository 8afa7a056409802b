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

	"github.com/eksflow/eksflow/workflows"
)

// recently is how long a failed run stays in the count.
const recently = time.Hour

// States that no workflow records.
const (
	starting   = "starting"
	terminated = "terminated"
	timedOut   = "timedOut"
	// unknown is a memo that this worker has no key for, or a state from another release.
	unknown = "unknown"
)

// The only label values, so that no memo can add a series.
var (
	phases = []string{
		starting, string(workflows.Planning), string(workflows.AwaitingApproval), string(workflows.Queued),
		string(workflows.Running), string(workflows.Blocked), string(workflows.Paused), unknown,
	}
	failures = []string{
		string(workflows.Failed), string(workflows.Refused), string(workflows.BadInput), string(workflows.Locked), terminated, timedOut,
	}
)

var (
	openDesc   = prometheus.NewDesc("eksflow_runs", "Open runs on the task queue, whichever worker has them.", []string{"phase", "workflow_type"}, nil)
	failedDesc = prometheus.NewDesc("eksflow_runs_recently_failed",
		"Runs on the task queue, other than dry runs, that ended badly in the last hour.", []string{"outcome", "workflow_type"}, nil)
	countedDesc = prometheus.NewDesc("eksflow_runs_counted_timestamp_seconds", "When the runs were last counted.", nil, nil)
)

// census counts runs in Temporal's visibility store, so every worker gives the same answer, even after a restart.
type census struct {
	client    client.Client
	taskQueue string
	data      converter.DataConverter
	last      atomic.Pointer[count]
}

type count struct {
	open, failed map[series]int
	at           time.Time
}

type series struct{ state, workflowType string }

func (c *census) refresh(ctx context.Context) error {
	next := &count{open: map[series]int{}, failed: map[series]int{}, at: time.Now()}
	err := c.each(ctx, "ExecutionStatus = 'Running'", func(run *workflow.WorkflowExecutionInfo) {
		next.open[series{c.phase(run), run.GetType().GetName()}]++
	})
	if err != nil {
		return err
	}
	ended := "(ExecutionStatus = 'Failed' OR ExecutionStatus = 'Terminated' OR ExecutionStatus = 'TimedOut') AND CloseTime > " +
		quote(next.at.Add(-recently).UTC().Format(time.RFC3339))
	err = c.each(ctx, ended, func(run *workflow.WorkflowExecutionInfo) {
		if outcome, bad := c.failure(run); bad && !memo(c.data, run, workflows.MemoDryRun, false) {
			next.failed[series{outcome, run.GetType().GetName()}]++
		}
	})
	if err == nil {
		c.last.Store(next)
	}
	return err
}

func (c *census) each(ctx context.Context, condition string, visit func(*workflow.WorkflowExecutionInfo)) error {
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query: fmt.Sprintf("TaskQueue = %s AND WorkflowType IN ('%s') AND %s", quote(c.taskQueue), strings.Join(runTypes, "', '"), condition),
	}
	for {
		page, err := c.client.ListWorkflow(ctx, request)
		if err != nil {
			return err
		}
		for _, run := range page.GetExecutions() {
			visit(run)
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			return nil
		}
	}
}

func quote(value string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value) + "'"
}

func memo[T any](data converter.DataConverter, run *workflow.WorkflowExecutionInfo, key string, unreadable T) (value T) {
	if payload := run.GetMemo().GetFields()[key]; payload != nil && data.FromPayload(payload, &value) != nil {
		return unreadable
	}
	return value
}

func (c *census) phase(run *workflow.WorkflowExecutionInfo) string {
	switch state := memo(c.data, run, workflows.MemoState, unknown); {
	case workflows.HasOtherFormat(c.data, run.GetMemo()):
		return string(workflows.Blocked) // It waits for somebody to restart it.
	case state == "":
		return starting
	case slices.Contains(phases, state):
		return state
	}
	return unknown
}

// failure passes over a run that recorded some other outcome, as one does that its fleet told to stop.
func (c *census) failure(run *workflow.WorkflowExecutionInfo) (outcome string, bad bool) {
	switch state := memo(c.data, run, workflows.MemoState, unknown); {
	case run.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_TERMINATED:
		return terminated, true
	case run.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_TIMED_OUT:
		return timedOut, true
	case state == "", slices.Contains(phases, state):
		return string(workflows.Failed), true // It did not get to say.
	default:
		return state, slices.Contains(failures, state)
	}
}

// Describe implements prometheus.Collector.
func (c *census) Describe(descs chan<- *prometheus.Desc) {
	descs <- openDesc
	descs <- failedDesc
	descs <- countedDesc
}

// Collect implements prometheus.Collector. Before the first count it reports nothing, since a zero would end an alert.
func (c *census) Collect(out chan<- prometheus.Metric) {
	last := c.last.Load()
	if last == nil {
		return
	}
	out <- prometheus.MustNewConstMetric(countedDesc, prometheus.GaugeValue, float64(last.at.Unix()))
	for _, runType := range runTypes {
		for _, phase := range phases {
			out <- prometheus.MustNewConstMetric(openDesc, prometheus.GaugeValue, float64(last.open[series{phase, runType}]), phase, runType)
		}
		for _, outcome := range failures {
			out <- prometheus.MustNewConstMetric(failedDesc, prometheus.GaugeValue, float64(last.failed[series{outcome, runType}]), outcome, runType)
		}
	}
}
