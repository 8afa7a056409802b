package e2e_test

import (
	"context"
	"flag"
	"fmt"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows"
	"github.com/eksflow/eksflow/workflows/api"
)

var replacements = flag.Int("replacements", 400, "nodes that the test of a long history replaces, one at a time")

// instantNodes stands in for the activities of a cluster whose nodes are replaced in no time. Any activity that it does
// not have succeeds, and returns nothing.
type instantNodes struct {
	groups, perGroup int
	// onDrain is called with the number of each wave, and its error is the drain's.
	onDrain func(context.Context, int) error

	mu             sync.Mutex
	left           map[string]int
	waves, applies int
}

func nodeNumbered(n int) nodes.OldNode {
	return nodes.OldNode{
		Name:     fmt.Sprintf("ip-10-100-%d-%d.us-west-2.compute.internal", n/250, n%250),
		Instance: fmt.Sprintf("i-%017x", n),
	}
}

func (*instantNodes) FindCluster(context.Context, activities.Call) (activities.ClusterInfo, error) {
	return activities.ClusterInfo{
		Account: "123456789012", Identity: plantest.State(34).Identity, Status: types.ClusterStatusActive, Version: 34,
	}, nil
}

func (c *instantNodes) PlanUpgrade(_ context.Context, _ activities.Call, request upgrade.Request) (*plan.Plan, error) {
	state := plantest.State(34)
	for g := range c.groups {
		group := plan.ScalingGroup{Name: fmt.Sprint("own-", g), TemplateVersion: "1"}
		group.Image.Parameter, group.Image.Version = "/eks/%s/amazon-linux-2023/image_id", 33
		for n := range c.perGroup {
			node := nodeNumbered(g*c.perGroup + n)
			group.Instances = append(group.Instances, node.Instance)
			state.Nodes = append(state.Nodes,
				plan.Node{Name: node.Name, Instance: node.Instance, Kind: plan.SelfManagedNode, Kubelet: 33})
		}
		state.ScalingGroups = append(state.ScalingGroups, group)
	}
	return upgrade.Plan(request, state)
}

// PlanApply retires one managed group. The plan after the first two is the one that verifies the result.
func (c *instantNodes) PlanApply(context.Context, activities.Call) (*plan.Plan, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := &plan.Plan{Plan: api.Plan{Hash: "0123456789abcdef"}}
	if c.applies++; c.applies <= 2 {
		p.Actions = []api.Action{plan.RetireNodeGroup.New(api.Resource{Kind: api.ResourceNodeGroup, Name: "old"},
			plan.Retirement{Name: "old"}, api.Change{Title: "Drain and delete node group old"})}
	}
	return p, nil
}

func (c *instantNodes) CordonNodeGroup(context.Context, activities.Call) (waves []nodes.Wave, _ error) {
	for n := range c.perGroup {
		waves = append(waves, nodes.Wave{Group: "old", Managed: true, Nodes: []nodes.OldNode{nodeNumbered(n)}})
	}
	return waves, nil
}

func (c *instantNodes) SurgeNodes(
	_ context.Context, _ activities.Call, update plan.VersionUpdate,
) (*nodes.Wave, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.left[update.Name] == 0 {
		return nil, nil
	}
	c.left[update.Name]--
	return &nodes.Wave{Group: update.Name, Nodes: []nodes.OldNode{nodeNumbered(c.waves)}}, nil
}

func (c *instantNodes) DrainNodes(ctx context.Context, _ activities.Call) error {
	c.mu.Lock()
	c.waves++
	wave := c.waves
	c.mu.Unlock()
	if c.onDrain == nil {
		return nil
	}
	return c.onDrain(ctx, wave)
}

func (*instantNodes) WatchHealth(ctx context.Context, _ activities.Call) error {
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		activity.RecordHeartbeat(ctx)
	}
	return ctx.Err()
}

// startInstantNodes starts a worker with the real workflows, and stand-ins for their activities.
func (h *harness) startInstantNodes(c *instantNodes) {
	c.left = map[string]int{}
	for g := range c.groups {
		c.left[fmt.Sprint("own-", g)] = c.perGroup
	}
	standIn := worker.New(sandbox.temporal, h.name, worker.Options{DeadlockDetectionTimeout: time.Minute})
	workflows.Register(standIn)
	standIn.RegisterActivity(c)
	for method := range reflect.TypeFor[*activities.Activities]().Methods() {
		if !reflect.ValueOf(c).MethodByName(method.Name).IsValid() {
			standIn.RegisterActivityWithOptions(func(context.Context, activities.Call) error { return nil },
				activity.RegisterOptions{Name: method.Name})
		}
	}
	require.NoError(h.t, standIn.Start())
	h.t.Cleanup(standIn.Stop)
}

// runOnInstantNodes runs a workflow, whose ID is the cluster's name, and requires an outcome.
func (h *harness) runOnInstantNodes(workflowType string, want api.Outcome) {
	approved := api.RunOptions{AutoApprove: true}
	var input any = api.ApplyInput{Spec: api.Cluster{Name: h.name, Region: region}, RunOptions: approved}
	if workflowType == api.UpgradeClusterType {
		in := api.UpgradeInput{Cluster: api.ClusterRef{Name: h.name, Region: region}, Version: 34, RunOptions: approved}
		in.RollSelfManaged, in.MaxSurge = true, 1
		input = in
	}
	options := client.StartWorkflowOptions{ID: h.name, TaskQueue: h.name}
	var result api.Result
	err := must(sandbox.temporal.ExecuteWorkflow(h.ctx, options, workflowType, input))(h).Get(h.ctx, &result)
	if err != nil {
		result, _ = api.ResultFromError(err)
	}
	require.Equal(h.t, want, result.Outcome, err)
}

func TestTransientErrorAfterACancelEndsTheRunAsCancelled(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	h.startInstantNodes(&instantNodes{groups: 1, perGroup: 1, onDrain: func(ctx context.Context, _ int) error {
		err := sandbox.temporal.CancelWorkflow(ctx, h.name, "")
		// As before a write, it asks Temporal directly, and so learns of the cancel before its context does.
		for ; err == nil; time.Sleep(50 * time.Millisecond) {
			err = sandbox.temporal.RecordActivityHeartbeat(ctx, activity.GetInfo(ctx).TaskToken)
		}
		return temporal.NewApplicationError("write withheld: "+err.Error(), "Transient")
	}})
	h.runOnInstantNodes(api.UpgradeClusterType, api.OutcomeCancelled)
}

// One node at a time is the worst case, since a wave takes as many events whatever its size.
func TestHistoryOfManyNodeReplacementsStaysBounded(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	const perGroup = 200
	c := &instantNodes{groups: *replacements / perGroup, perGroup: perGroup}
	h.startInstantNodes(c)
	h.runOnInstantNodes(api.UpgradeClusterType, api.OutcomeDone)
	require.Equal(t, *replacements, c.waves)

	ids := []string{h.name}
	events := sandbox.temporal.GetWorkflowHistory(h.ctx, h.name, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for events.HasNext() {
		child := must(events.Next())(h).GetChildWorkflowExecutionStartedEventAttributes()
		if protocol.IsWavesType(child.GetWorkflowType().GetName()) {
			ids = append(ids, child.GetWorkflowExecution().GetWorkflowId())
		}
	}
	require.Greater(t, len(ids), 2)
	for _, id := range ids {
		info := must(sandbox.temporal.DescribeWorkflow(h.ctx, id, ""))(h).RawResponse.GetWorkflowExecutionInfo()
		t.Log(info.GetType().GetName(), info.GetHistoryLength(), "events in", info.GetHistorySizeBytes(), "bytes")
		// Temporal begins to warn at these sizes.
		require.Less(t, info.GetHistoryLength(), int64(10<<10))
		require.Less(t, info.GetHistorySizeBytes(), int64(10<<20))
	}
}
