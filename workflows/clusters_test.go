package workflows_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	farAccount = "210987654321"
	blueRole   = "arn:aws:iam::" + farAccount + ":role/blue"
	greenRole  = "arn:aws:iam::" + farAccount + ":role/green"
)

// estate stands in for a listing's activities and its dry runs.
type estate struct {
	// clusters are by ACCOUNT/REGION.
	clusters map[string][]api.ListedCluster
	// denied has "ROLE REGION" or "ROLE CLUSTER" for what a role cannot read. The worker's own is "self".
	denied []string
	// runsErr and batchErr fail FindOpenRuns and ReadClusterRows.
	runsErr, batchErr error
	// findings are those of each cluster's dry run. The dry run of a cluster named private fails.
	findings map[string][]api.Finding
	planned  []api.UpgradeInput
}

func activeClusters(names ...string) (list []api.ListedCluster) {
	for _, name := range names {
		list = append(list, api.ListedCluster{Name: name, Status: "ACTIVE", Version: 33})
	}
	return list
}

func numberedClusters(count int) (list []api.ListedCluster) {
	for i := range count {
		list = append(list, activeClusters(fmt.Sprint("shop-", i))...)
	}
	return list
}

func (e *estate) isDenied(source api.ClusterRef, what string) bool {
	role := "self"
	if source.AssumeRole != nil {
		role = source.AssumeRole.RoleARN
	}
	return slices.Contains(e.denied, role+" "+what)
}

func (e *estate) ListClusterNames(_ context.Context, _ call, source api.ClusterRef) (activities.FoundClusters, error) {
	found := activities.FoundClusters{Account: account}
	if source.AssumeRole != nil {
		found.Account = source.KnownAccount()
	}
	if e.isDenied(source, source.Region) {
		return found, failureOf(problem.Refused, "not allowed")
	}
	for _, c := range e.clusters[found.Account+"/"+source.Region] {
		found.Names = append(found.Names, c.Name)
	}
	return found, nil
}

func (e *estate) ReadClusterRows(
	_ context.Context, _ call, source api.ClusterRef, request inventory.Request,
) (inventory.Batch, error) {
	batch := inventory.Batch{Calendar: []api.MinorSupport{{Version: 34}, {Version: 33}}}
	all := e.clusters[source.Account+"/"+source.Region]
	for _, name := range request.Names {
		c := all[slices.IndexFunc(all, func(c api.ListedCluster) bool { return c.Name == name })]
		c.Account, c.Region = source.Account, source.Region
		if source.AssumeRole != nil {
			c.Role = source.AssumeRole.RoleARN
		}
		row := inventory.Row{Cluster: &c}
		if e.isDenied(source, name) {
			row = inventory.Row{Unread: []api.Unread{{Account: c.Account, Region: c.Region, Cluster: name}}}
		}
		batch.Rows = append(batch.Rows, row)
	}
	return batch, e.batchErr
}

func (e *estate) FindOpenRuns(_ context.Context, _ call, _ api.ClusterRef, keys []string) (activities.OpenRuns, error) {
	return activities.OpenRuns{ByCluster: map[string]*api.OpenRun{keys[0]: {WorkflowID: "open"}}}, e.runsErr
}

func (e *estate) newEnv() *testEnv {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestWorkflowEnvironment()
	env.SetTestTimeout(time.Minute)
	env.SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: time.Minute})
	env.RegisterActivity(e)
	env.RegisterWorkflow(workflows.ListClusters)
	env.RegisterWorkflowWithOptions(func(ctx workflow.Context, in api.UpgradeInput) (*api.Result, error) {
		e.planned = append(e.planned, in)
		if in.Cluster.Name == "private" {
			return nil, failureOf(problem.BadInput, "the endpoint does not answer")
		}
		return &api.Result{Plan: &api.Plan{Findings: e.findings[in.Cluster.Name]}}, workflow.Sleep(ctx, time.Minute)
	}, workflow.RegisterOptions{Name: api.UpgradeClusterType})
	return env
}

func (e *estate) list(t *testing.T, in api.ListInput, want api.Outcome) api.Result {
	t.Helper()
	if in.Regions == nil {
		in.Regions = []string{"us-west-2"}
	}
	return execute(t, e.newEnv(), api.ListClustersType, in, want)
}

func estateOf(list []api.ListedCluster) *estate {
	return &estate{clusters: map[string][]api.ListedCluster{account + "/us-west-2": list}}
}

func rolesByKey(list *api.ClusterList) (rows []string) {
	for _, c := range list.Clusters {
		rows = append(rows, strings.TrimSpace(c.Key()+" "+c.Role))
	}
	return rows
}

func TestClusterSeenThroughTwoRolesIsListedOnceByTheRoleThatCanReadIt(t *testing.T) {
	e := estateOf(activeClusters("shop"))
	e.clusters[farAccount+"/us-west-2"] = activeClusters("shop", "bank")
	e.clusters[farAccount+"/eu-west-1"] = activeClusters("shop")
	e.denied = []string{blueRole + " bank", blueRole + " eu-west-1"}

	list := e.list(t, api.ListInput{
		Regions: []string{"us-west-2", "eu-west-1"}, Self: true,
		Roles: []api.AssumeRole{{RoleARN: blueRole}, {RoleARN: greenRole}},
	}, api.OutcomeDone).Inventory
	require.Equal(t, []string{
		account + "/us-west-2/shop",
		farAccount + "/eu-west-1/shop " + greenRole,
		farAccount + "/us-west-2/bank " + greenRole,
		farAccount + "/us-west-2/shop " + blueRole,
	}, rolesByKey(list))
	require.Empty(t, list.Unread)
	require.Len(t, list.Notes, 1)
	require.Equal(t, []string{account, farAccount}, list.Accounts)
	require.Equal(t, "open", list.Clusters[0].OpenRun.WorkflowID)
	require.Nil(t, list.Clusters[1].OpenRun)
	require.Empty(t, e.planned)
}

func TestUnreadRegionOrClusterIsNeverEmpty(t *testing.T) {
	in := api.ListInput{Regions: []string{"us-west-2", "eu-west-1"}}
	e := estateOf(activeClusters("shop", "bank"))
	e.denied = []string{"self eu-west-1", "self bank"}
	result := e.list(t, in, api.OutcomeNeedsAttention)
	require.Equal(t, []api.Unread{
		{Account: account, Region: "eu-west-1", Reason: "not allowed"},
		{Account: account, Region: "us-west-2", Cluster: "bank"},
	}, result.Inventory.Unread)
	require.Equal(t, []string{"2 reads failed: the list may lack clusters"}, result.Attention)

	e.batchErr = failure("throttled")
	require.Len(t, e.list(t, in, api.OutcomeNeedsAttention).Inventory.Unread, 3)

	e.denied = append(e.denied, "self us-west-2")
	result = e.list(t, in, api.OutcomeRefused)
	require.Contains(t, result.Message, "eu-west-1: not allowed")
	require.Nil(t, result.Inventory)
}

func TestUnreadOpenRunsLeaveTheListWhole(t *testing.T) {
	e := estateOf(activeClusters("shop"))
	e.runsErr = failure("no visibility store")
	list := e.list(t, api.ListInput{}, api.OutcomeNeedsAttention).Inventory
	require.Equal(t, []api.Unread{{Part: api.PartOpenRun, Reason: "no visibility store"}}, list.Unread)
	require.False(t, list.MayLackClusters())
}

func TestBlockersComeFromADryRunOfEachNextMinor(t *testing.T) {
	all := activeClusters("blocked", "going", "newest", "private", "ready", "unread")
	all[1].Status = "DELETING"
	all[2].Version = 34
	e := &estate{clusters: map[string][]api.ListedCluster{farAccount + "/us-west-2": all}}
	e.findings = map[string][]api.Finding{
		"blocked": slices.Repeat([]api.Finding{{Severity: api.SeverityBlocker}}, 7),
		"ready": {
			{Severity: api.SeverityWarning},
			{Check: "permissions", Severity: api.SeverityCouldNotCheck, Deferred: true},
		},
		"unread": {{Check: "removed-api", Severity: api.SeverityCouldNotCheck, Deferred: true}},
	}
	role := api.AssumeRole{RoleARN: blueRole, ExternalID: "team-blue"}
	list := e.list(t, api.ListInput{Blockers: true, Roles: []api.AssumeRole{role}}, api.OutcomeNeedsAttention).Inventory

	var states []api.NextState
	for _, c := range list.Clusters {
		states = append(states, c.Next.State)
	}
	require.Equal(t, []api.NextState{
		api.NextBlocked, api.NextNotChecked, api.NextNone, api.NextNotChecked, api.NextReady, api.NextPartlyChecked,
	}, states)
	require.Equal(t, 7, list.Clusters[0].Next.BlockerCount)
	require.Len(t, list.Clusters[0].Next.Blockers, 5)
	require.Len(t, list.Unread, 1)
	require.Equal(t, "the endpoint does not answer", list.Unread[0].Reason)
	require.Len(t, e.planned, 4)
	for _, in := range e.planned {
		require.True(t, in.DryRun)
		require.Equal(t, api.Target(34), in.Version)
		require.Equal(t, &role, in.Cluster.AssumeRole)
	}
}

func TestListContinuesAsNewAndPlansEachClusterOnce(t *testing.T) {
	e := estateOf(numberedClusters(30))
	env := e.newEnv()
	env.SetContinueAsNewSuggested(true)
	env.ExecuteWorkflow(api.ListClustersType, api.ListInput{Regions: []string{"us-west-2"}, Blockers: true})
	continued, ok := errors.AsType[*workflow.ContinueAsNewError](env.GetWorkflowError())
	require.True(t, ok, env.GetWorkflowError())
	var in api.ListInput
	var state *workflows.ListState
	require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(continued.Input, &in, &state))

	e.clusters = nil // It does not list again.
	env = e.newEnv()
	env.SetContinuedExecutionRunID("earlier")
	env.ExecuteWorkflow(api.ListClustersType, in, state)
	var result api.Result
	require.NoError(t, env.GetWorkflowResult(&result))
	require.Equal(t, api.OutcomeDone, result.Outcome)
	require.Len(t, result.Inventory.Clusters, 30)
	require.Len(t, e.planned, 30)
}

func TestAThousandClustersFitInAPayloadAndMoreAreRefused(t *testing.T) {
	all := numberedClusters(inventory.MaxClusters)
	for i := range all[1:] {
		all[i+1].Tags = map[string]string{"notes": strings.Repeat("x", 2500)}
	}
	all[0].Tags = map[string]string{"team": "payments"}
	result := estateOf(all).list(t, api.ListInput{}, api.OutcomeDone)
	data, err := json.Marshal(result)
	require.NoError(t, err)
	require.Less(t, len(data), 1_600_000)
	require.Len(t, result.Inventory.Clusters, inventory.MaxClusters)
	require.Equal(t, all[0].Tags, result.Inventory.Clusters[0].Tags)
	require.True(t, result.Inventory.Clusters[1].Trimmed)

	e := estateOf(numberedClusters(inventory.MaxClusters + 1))
	require.Contains(t, e.list(t, api.ListInput{}, api.OutcomeRefused).Message, "the limits are 1000 in a list")
	filtered := api.ListInput{Tags: map[string][]string{"team": nil}}
	require.Contains(t, e.list(t, filtered, api.OutcomeRefused).Message, "at least 1001 clusters")
}

func TestCancelledListingHasNoList(t *testing.T) {
	env := estateOf(activeClusters("shop")).newEnv()
	env.RegisterDelayedCallback(env.CancelWorkflow, time.Second)
	in := api.ListInput{Regions: []string{"us-west-2"}, Blockers: true}
	require.Nil(t, execute(t, env, api.ListClustersType, in, api.OutcomeCancelled).Inventory)
}

func TestListChecksItsOwnInput(t *testing.T) {
	for input, want := range map[string]string{
		`{}`: "regions: is missing",
		`{"regions": ["us-west-2"], "surchargeRate": -1}`:        `surchargeRate: "-1" is not a rate`,
		`{"regions": ["us-west-2"], "roles": [{"roleArn": ""}]}`: "roles[0].roleArn: is missing",
	} {
		result := execute(t, estateOf(nil).newEnv(), api.ListClustersType, json.RawMessage(input), api.OutcomeBadInput)
		require.Contains(t, result.Message, want)
	}
	input := json.RawMessage(`{"regions": ["us-west-2"], "surchargeRate": 0.425}`)
	list := execute(t, estateOf(nil).newEnv(), api.ListClustersType, input, api.OutcomeDone).Inventory
	require.InDelta(t, 0.425, list.SurchargeRate, 0)
	require.Equal(t, []api.ListedCluster{}, list.Clusters)
}
