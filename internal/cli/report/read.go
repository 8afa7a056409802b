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
	"github.com/eksflow/eksflow/workflows/api"
)

// ErrNoWorker is returned by a Reader's Status if no worker answers the query of an open run.
var ErrNoWorker = errors.New("no worker answered")

// Reader builds records from Temporal.
type Reader struct {
	Client    client.Client
	Data      converter.DataConverter
	Namespace string
	// Status queries an open run, or reads a closed one's result.
	Status func(ctx context.Context, workflowID, runID string) (api.Status, error)
	// MaxClusters limits how many of a fleet's clusters get their own record. Zero means no limit.
	MaxClusters int
}

func (r Reader) newRecord(run Run) *Record {
	return &Record{
		Kind: reportKind, FormatVersion: formatVersion, GeneratedAt: time.Now().UTC(),
		GeneratedBy: "eksflow " + buildinfo.Version(),
		Namespace:   r.Namespace, Identities: identitiesNote, Run: run,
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
	return r.newRecord(run), nil
}

// FromStatus returns the record of a run whose status the caller already has. What it cannot read from Temporal is
// listed in the record's gaps.
func (r Reader) FromStatus(ctx context.Context, workflowID, runID string, status api.Status) *Record {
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
	return r.newRecord(run)
}

func (r Reader) read(ctx context.Context, run *Run) (err error) {
	if err := r.describe(ctx, run); err != nil {
		return err
	}
	run.Status, err = r.Status(ctx, run.WorkflowID, run.RunID)
	switch {
	case errors.Is(err, ErrNoWorker):
		run.Gaps = append(run.Gaps,
			"The run is open and no worker answered for it, so this is only what its history shows.")
	case err != nil:
		return err
	case run.Goal == "" && run.Phase != api.PhaseFinished:
		run.Gaps = append(run.Gaps,
			"No worker of this release can answer for the run, so this is only what its history shows.")
	case run.Goal == "":
		run.Gaps = append(run.Gaps, "The run left no result, so this is only what its history shows.")
	case run.Phase == api.PhaseFinished && run.ClosedAt.IsZero():
		if err := r.describe(ctx, run); err != nil {
			return err
		}
	}
	return r.addHistory(ctx, run)
}

// describe fills in the run's type and times. If the run continued as new, it follows the chain to its last run.
func (r Reader) describe(ctx context.Context, run *Run) error {
	for {
		described, err := r.Client.DescribeWorkflow(ctx, run.WorkflowID, run.RunID)
		if err != nil {
			return err
		}
		info := described.RawResponse.GetWorkflowExecutionInfo()
		if info.GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
			run.RunID = info.GetExecution().GetRunId()
			run.Type = info.GetType().GetName()
			run.StartedAt = info.GetStartTime().AsTime()
			if info.GetCloseTime() != nil {
				run.ClosedAt = info.GetCloseTime().AsTime()
			}
			return nil
		}
		// Follow the chain, since the newest run with this workflow ID may be a later rerun.
		last, err := r.Client.GetWorkflowHistory(ctx, run.WorkflowID, info.GetExecution().GetRunId(), false,
			enums.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT).Next()
		if err != nil {
			return err
		}
		run.RunID = last.GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId()
	}
}

func (r Reader) addHistory(ctx context.Context, run *Run) error {
	hist, err := r.readHistory(ctx, run)
	if err != nil {
		return err
	}
	if run.Goal == "" {
		run.Cluster = cmp.Or(hist.cluster, run.Cluster)
		run.Plan = hist.plan
		if hist.plan != nil {
			run.PlanHash = hist.plan.Hash
			run.HasChanges = hist.plan.HasChanges()
		}
	}
	if role := run.Cluster.AssumeRole; role != nil {
		// Reports are shared, so leave out the external ID.
		run.Cluster.AssumeRole = &api.AssumeRole{RoleARN: role.RoleARN}
	}
	run.storedPlan = hist.storedPlan
	run.Spec = nil // An import's file is not part of the record, and may hold an external ID too.
	run.Requests = hist.requests
	run.Timeline = timelineOf(run, hist.spans, cmp.Or(run.ClosedAt, time.Now().UTC()))
	return nil
}

func (r Reader) addClusters(ctx context.Context, fleet *Run) error {
	runs := clusterRuns(fleet.Stages)
	if r.MaxClusters > 0 && len(runs) > r.MaxClusters {
		fleet.Gaps = append(fleet.Gaps,
			fmt.Sprintf("Only %d clusters have their own section here. eksflow report has them all.", r.MaxClusters))
		runs = runs[:r.MaxClusters]
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := range runs {
		group.Go(func() error {
			run := runs[i]
			switch err := r.read(ctx, &run); {
			case isNotFound(err):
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

// clusterRuns returns the runs of a fleet's clusters. Those with problems come first, so that a truncated summary
// keeps them.
func clusterRuns(stages []*api.StageStatus) []Run {
	var withProblems, rest []Run
	for _, cluster := range clustersOf(stages) {
		run := Run{WorkflowID: cluster.WorkflowID, RunID: cluster.RunID}
		run.Cluster = api.ClusterRef{Name: cluster.Name, Region: cluster.Region, Account: cluster.Account}
		switch {
		case cluster.WorkflowID == "":
		case cluster.Attention, cluster.State == api.ClusterFailed, cluster.State == api.ClusterBlocked:
			withProblems = append(withProblems, run)
		default:
			rest = append(rest, run)
		}
	}
	return append(withProblems, rest...)
}

func isNotFound(err error) bool {
	_, gone := errors.AsType[*serviceerror.NotFound](err)
	return gone
}

// clustersOf returns every cluster with its stage's name. It skips nulls, since a saved record may have been edited.
func clustersOf(stages []*api.StageStatus) (all []stagedCluster) {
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
	*api.FleetCluster
	stage string
}
