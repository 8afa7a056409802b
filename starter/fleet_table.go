package main

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows"
)

// fleetTable is empty for a run on one cluster.
func fleetTable(s snapshot) string {
	if len(s.Stages) == 0 {
		return ""
	}
	rows := [][]string{{"STAGE", "CLUSTER", "REGION", "ACCOUNT", "FROM", "CHANGES", "STATE", "TOOK", "DETAIL"}}
	for _, stage := range s.Stages {
		for _, c := range stage.Clusters {
			took := elapsed(&workflows.Step{StartedAt: c.StartedAt, EndedAt: c.EndedAt})
			rows = append(rows, []string{stage.Name, c.Name, c.Region, c.Account, c.From.String(), strconv.Itoa(c.Changes), string(c.State), took, text.Clip(c.Detail, 120)})
		}
	}
	return table(rows)
}

func (a *app) printFleet(s snapshot) {
	if len(s.Stages) > 0 {
		a.print("\n%s\n", fleetTable(s))
	}
}

// askClusters puts in each running cluster's row what its own run is doing, which the fleet does not know.
func (a *app) askClusters(ctx context.Context, s snapshot) {
	var asking sync.WaitGroup
	for _, stage := range s.Stages {
		for _, row := range stage.Clusters {
			if row.WorkflowID == "" || row.State != workflows.ClusterUpgrading && row.State != workflows.ClusterPending {
				continue
			}
			asking.Go(func() {
				child, err := a.snapshot(ctx, runRef{row.WorkflowID, row.RunID})
				if err != nil {
					row.Detail = err.Error()
				}
				if child.NeedsRestart {
					row.Detail = "a worker of another release has its run"
				}
				for _, step := range child.Steps {
					if step.State == workflows.StepRunning {
						row.Detail = step.Title
					}
				}
			})
		}
	}
	asking.Wait()
}

// showClusters writes a line whenever a cluster starts or ends some work.
func (f *follower) showClusters(s snapshot) {
	for _, stage := range s.Stages {
		for _, row := range stage.Clusters {
			key := row.Account + "/" + row.Region + "/" + row.Name
			switch row.State {
			case f.clusters[key], workflows.ClusterPending, workflows.ClusterPlanned, workflows.ClusterCurrent, workflows.ClusterBlocked:
				continue
			}
			f.clusters[key] = row.State
			line := fmt.Sprintf("%s %-7s %s (%s) is %s", time.Now().Format(time.TimeOnly), "cluster", row.Name, row.Region, row.State)
			if row.Detail != "" {
				line += ": " + text.Line(row.Detail)
			}
			f.display.notice(line)
		}
	}
}
