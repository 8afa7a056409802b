package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// fleetTable returns the table of a fleet's clusters, or "" for a run on one cluster.
func fleetTable(s snapshot) string {
	if len(s.Stages) == 0 {
		return ""
	}
	rows := [][]string{{"STAGE", "CLUSTER", "REGION", "ACCOUNT", "FROM", "CHANGES", "STATE", "TOOK", "DETAIL"}}
	for _, stage := range s.Stages {
		for _, c := range stage.Clusters {
			took := elapsed(&api.Step{StartedAt: c.StartedAt, EndedAt: c.EndedAt})
			rows = append(rows, []string{
				stage.Name, c.Name, c.Region, c.Account, c.From.String(), strconv.Itoa(c.Changes),
				clusterStateLabel(c.State), took, text.Truncate(c.Detail, 120),
			})
		}
	}
	return table(rows)
}

func (a *app) printFleet(s snapshot) {
	if len(s.Stages) > 0 {
		a.print("\n%s\n", fleetTable(s))
	}
}

// addClusterProgress sets the detail of each running cluster to its current step. Only the cluster's
// own run knows that.
func (a *app) addClusterProgress(ctx context.Context, s snapshot) {
	var group sync.WaitGroup
	for _, stage := range s.Stages {
		for _, row := range stage.Clusters {
			if row.WorkflowID == "" || row.State != api.ClusterUpgrading && row.State != api.ClusterPending {
				continue
			}
			group.Go(func() {
				child, err := a.readSnapshot(ctx, runRef{row.WorkflowID, row.RunID})
				if err != nil {
					row.Detail = err.Error()
				}
				if child.NeedsRestart {
					row.Detail = "its run was started by another release of eksflow"
				}
				for _, step := range child.Steps {
					if step.State == api.StepRunning {
						row.Detail = step.Title
					}
				}
			})
		}
	}
	group.Wait()
}

// showClusters logs each cluster whose state has changed.
func (f *follower) showClusters(s snapshot, justAttached bool) {
	notStarted := []api.ClusterState{api.ClusterPending, api.ClusterPlanned, api.ClusterCurrent, api.ClusterBlocked}
	for _, stage := range s.Stages {
		for _, row := range stage.Clusters {
			key := row.Account + "/" + row.Region + "/" + row.Name
			if row.State == f.clusters[key] || slices.Contains(notStarted, row.State) {
				continue
			}
			f.clusters[key] = row.State
			at := time.Now()
			if justAttached {
				at = cmp.Or(row.EndedAt, row.StartedAt)
			}
			line := fmt.Sprintf("%s (%s) is %s", row.Name, row.Region, row.State)
			if row.Detail != "" {
				line += ": " + row.Detail
			}
			f.display.notice(logLine(at, "cluster", line))
		}
	}
}

// clusterStateLabel returns a fleet cluster's state for display. "blocked" alone would suggest an open run.
func clusterStateLabel(state api.ClusterState) string {
	if state == api.ClusterBlocked {
		return planBlockedLabel
	}
	return string(state)
}
