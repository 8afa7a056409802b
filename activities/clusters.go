package activities

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// from returns the call for one source of a listing: a region, and a role if there is one. The worker's limits then
// apply to that source.
func (c Call) from(source api.ClusterRef) Call {
	c.Cluster = source
	c.FirstContact = true
	return c
}

// FoundClusters are the clusters in one region of an account.
type FoundClusters struct {
	Account string   `json:"account"`
	Names   []string `json:"names,omitempty"`
}

// ListClusterNames lists the clusters that a source can see.
func (a *Activities) ListClusterNames(ctx context.Context, call Call, source api.ClusterRef) (FoundClusters, error) {
	return run(ctx, a, call.from(source), func(ctx context.Context, attempt *step.Attempt) (FoundClusters, error) {
		names, err := attempt.AWS.ClusterNames(ctx)
		return FoundClusters{Account: attempt.AWS.Account, Names: names}, err
	})
}

// ReadClusterRows reads a batch of a source's clusters.
func (a *Activities) ReadClusterRows(
	ctx context.Context, call Call, source api.ClusterRef, request inventory.Request,
) (inventory.Batch, error) {
	return run(ctx, a, call.from(source), func(ctx context.Context, attempt *step.Attempt) (inventory.Batch, error) {
		return inventory.Read(ctx, attempt, request)
	})
}

// OpenRuns are the open runs of some clusters.
type OpenRuns struct {
	// ByCluster has at most one run for each api.ListedCluster.Key.
	ByCluster map[string]*api.OpenRun `json:"byCluster,omitempty"`
	// Timers has the ttl of each cluster that has one, by the same key.
	Timers map[string]*api.Expiry `json:"timers,omitempty"`
	// Undecodable counts the runs that are encrypted with a key that the worker lacks.
	Undecodable int `json:"undecodable,omitempty"`
}

var openRunsQuery = "ExecutionStatus = 'Running' AND WorkflowType IN ('" + strings.Join([]string{
	api.UpgradeClusterType, api.RollbackClusterType, api.ApplyClusterType, api.TeardownClusterType,
	api.CheckClusterType, api.ExpireClusterType,
}, "', '") + "')"

// FindOpenRuns returns the open runs of the clusters with some keys. It reads the runs' memos and not the clusters'
// locks, since a run that waits for approval holds no lock.
func (a *Activities) FindOpenRuns(
	ctx context.Context, call Call, source api.ClusterRef, keys []string,
) (OpenRuns, error) {
	return run(ctx, a, call.from(source), func(ctx context.Context, _ *step.Attempt) (OpenRuns, error) {
		return findOpenRuns(ctx, activity.GetClient(ctx), keys)
	})
}

func findOpenRuns(ctx context.Context, server client.Client, keys []string) (OpenRuns, error) {
	runs := OpenRuns{ByCluster: map[string]*api.OpenRun{}, Timers: map[string]*api.Expiry{}}
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: openRunsQuery}
	for {
		page, err := server.ListWorkflow(ctx, request)
		if err != nil {
			return runs, err
		}
		for _, listed := range page.GetExecutions() {
			// The list lags behind a run's phase, and its end.
			described, err := server.DescribeWorkflow(ctx, listed.GetExecution().GetWorkflowId(), "")
			if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
				continue
			}
			if err != nil {
				return runs, err
			}
			runs.add(described, keys)
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			return runs, nil
		}
	}
}

// add records a run if it is open, is no dry run, and is on one of the clusters. A run that holds the lock replaces one
// that does not.
func (runs *OpenRuns) add(described *client.WorkflowExecutionDescription, keys []string) {
	if described.Status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return
	}
	if described.WorkflowType.Name == api.ExpireClusterType {
		runs.addTimer(described, keys)
		return
	}
	open := &api.OpenRun{WorkflowID: described.WorkflowExecution.ID, Type: described.WorkflowType.Name}
	var cluster api.ListedCluster
	var dryRun bool
	for field, into := range map[string]any{
		protocol.MemoName: &cluster.Name, protocol.MemoRegion: &cluster.Region, protocol.MemoAccount: &cluster.Account,
		protocol.MemoDryRun: &dryRun, protocol.MemoState: &open.Phase,
	} {
		if err := described.GetMemoValue(field, into); err != nil && !errors.Is(err, temporal.ErrNoData) {
			runs.Undecodable++
			return
		}
	}
	key := cluster.Key()
	holdsLock := slices.Contains([]api.Phase{api.PhaseRunning, api.PhaseBlocked, api.PhasePaused}, open.Phase)
	known := runs.ByCluster[key]
	replaces := known == nil || holdsLock && open.Type != api.CheckClusterType
	if !dryRun && replaces && slices.Contains(keys, key) {
		runs.ByCluster[key] = open
	}
}
