package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"golang.org/x/sync/errgroup"

	"github.com/eksflow/eksflow/internal/buildinfo"
	"github.com/eksflow/eksflow/workflows"
)

// ErrNoWorker is what a Reader's Status returns for an open run that no worker answers for.
var ErrNoWorker = errors.New("no worker answered")

// Reader makes records from Temporal.
type Reader struct {
	Client    client.Client
	Data      converter.DataConverter
	Namespace string
	// Status queries an open run, or reads a closed one's result.
	Status func(ctx context.Context, workflowID, runID string) (workflows.Status, error)
	// MostClusters, unless zero, limits how many of a fleet's clusters get their own record.
	MostClusters int
}

func (r Reader) record(run Run) *Record {
	return &Record{
		Kind: kind, FormatVersion: formatVersion, GeneratedAt: time.Now().UTC(), GeneratedBy: "eksflow " + buildinfo.Version(),
		Namespace: r.Namespace, Identities: identities, Run: run,
	}
}

// Read returns the record of a run.
func (r Reader) Read(ctx context.Context, workflowID, runID string) (*Record, error) {
	run := Run{WorkflowID: workflowID, RunID: runID}
	if err := r.read(ctx, &run); err != nil {
		return nil, err
	}
	if err := r.addClusters(ctx, &run); err != nil {
		return nil, err
	}
	return r.record(run), nil
}

// Around returns a record of a status that is in hand, with as much else as Temporal gives.
func (r Reader) Around(ctx context.Context, workflowID, runID string, status workflows.Status) *Record {
	run := Run{WorkflowID: workflowID, RunID: runID, Status: status}
	err := r.describe(ctx, &run)
	if err == nil {
		err = r.addHistory(ctx, &run)
	}
	if err == nil {
		err = r.addClusters(ctx, &run)
	}
	if err != nil {
		run.Gaps = append(run.Gaps, "Not all of the history could be read: "+err.Error())
	}
	return r.record(run)
}

func (r Reader) read(ctx context.Context, run *Run) (err error) {
	if err := r.describe(ctx, run); err != nil {
		return err
	}
	run.Status, err = r.Status(ctx, run.WorkflowID, run.RunID)
	switch {
	case errors.Is(err, ErrNoWorker):
		run.Gaps = append(run.Gaps, "The run is open and no worker answered for it, so this is only what its history shows.")
	case err != nil:
		return err
	case run.Goal == "" && run.Phase != workflows.Finished:
		run.Gaps = append(run.Gaps, "No worker of this release can answer for the run, so this is only what its history shows.")
	case run.Goal == "":
		run.Gaps = append(run.Gaps, "The run left no result, so this is only what its history shows.")
	case run.Phase == workflows.Finished && run.ClosedAt.IsZero():
		if err := r.describe(ctx, run); err != nil {
			return err
		}
	}
	return r.addHistory(ctx, run)
}

// describe moves on to the latest run of a fleet that has continued as new.
func (r Reader) describe(ctx context.Context, run *Run) error {
	for {
		described, err := r.Client.DescribeWorkflow(ctx, run.WorkflowID, run.RunID)
		if err != nil {
			return err
		}
		info := described.RawResponse.GetWorkflowExecutionInfo()
		if info.GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
			run.RunID, run.Type, run.StartedAt = info.GetExecution().GetRunId(), info.GetType().GetName(), info.GetStartTime().AsTime()
			if info.GetCloseTime() != nil {
				run.ClosedAt = info.GetCloseTime().AsTime()
			}
			return nil
		}
		// Not simply the ID's newest run, which may be a later rerun.
		last, err := r.Client.GetWorkflowHistory(ctx, run.WorkflowID, info.GetExecution().GetRunId(), false, enums.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT).Next()
		if err != nil {
			return err
		}
		run.RunID = last.GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId()
	}
}

func (r Reader) addHistory(ctx context.Context, run *Run) error {
	past, err := r.history(ctx, run)
	if err != nil {
		return err
	}
	if run.Goal == "" {
		run.Cluster, run.Plan = cmp.Or(past.cluster, run.Cluster), past.plan
		if past.plan != nil {
			run.PlanHash, run.HasChanges = past.plan.Hash, past.plan.HasChanges()
		}
	}
	if role := run.Cluster.AssumeRole; role != nil {
		// A report gets passed around.
		run.Cluster.AssumeRole = &workflows.AssumeRole{RoleARN: role.RoleARN}
	}
	run.storedPlan = past.storedPlan
	run.Spec = nil // An import's file is no part of the record, and may hold an external ID too.
	run.Requests, run.Timeline = past.requests, timelineOf(run, past.spans, cmp.Or(run.ClosedAt, time.Now().UTC()))
	return nil
}

func (r Reader) addClusters(ctx context.Context, fleet *Run) error {
	runs := clusterRuns(fleet.Stages)
	if r.MostClusters > 0 && len(runs) > r.MostClusters {
		fleet.Gaps = append(fleet.Gaps, fmt.Sprintf("Only %d clusters have their own part here. eksflow report has them all.", r.MostClusters))
		runs = runs[:r.MostClusters]
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := range runs {
		group.Go(func() error {
			run := runs[i]
			switch err := r.read(ctx, &run); {
			case isGone(err):
				runs[i].Gaps = []string{"Temporal no longer has this run: its retention has passed, or it was deleted."}
			case err != nil:
				return fmt.Errorf("cluster %s: %w", runs[i].Cluster.Name, err)
			default:
				run.Cluster = cmp.Or(run.Cluster, runs[i].Cluster)
				runs[i] = run
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fleet.Clusters = runs
	return nil
}

// clusterRuns puts the clusters in trouble first, so that a summary that is cut short keeps them.
func clusterRuns(stages []*workflows.StageStatus) []Run {
	var troubled, rest []Run
	for _, cluster := range clustersOf(stages) {
		run := Run{WorkflowID: cluster.WorkflowID, RunID: cluster.RunID}
		run.Cluster = workflows.ClusterRef{Name: cluster.Name, Region: cluster.Region, Account: cluster.Account}
		switch {
		case cluster.WorkflowID == "":
		case cluster.Attention, cluster.State == workflows.ClusterFailed, cluster.State == workflows.ClusterBlocked:
			troubled = append(troubled, run)
		default:
			rest = append(rest, run)
		}
	}
	return append(troubled, rest...)
}

func isGone(err error) bool {
	_, gone := errors.AsType[*serviceerror.NotFound](err)
	return gone
}

// clustersOf pairs each cluster with its stage's name. A saved record may have been edited, so it passes over nulls.
func clustersOf(stages []*workflows.StageStatus) (all []stagedCluster) {
	for _, stage := range stages {
		if stage == nil {
			continue
		}
		for _, cluster := range stage.Clusters {
			if cluster != nil {
				all = append(all, stagedCluster{cluster, stage.Name})
			}
		}
	}
	return all
}

type stagedCluster struct {
	*workflows.FleetCluster
	stage string
}
