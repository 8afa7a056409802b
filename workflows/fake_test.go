package workflows_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows"
	"github.com/eksflow/eksflow/workflows/api"
)

type call = activities.Call

// updateTime is how long every EKS update takes.
const updateTime = 2 * time.Hour

// clusters stands in for the activities where a test needs weeks to pass. It plans with the real planner.
// Every cluster starts on 1.33 with one node group.
type clusters struct {
	env *testsuite.TestWorkflowEnvironment

	mu     sync.Mutex
	states map[string]*plan.State
	proofs map[string]monitor.RolloutRecord
	// log has what happened, as "2027-03-14 03:00 dev control plane", in UTC.
	log []string
	// broken clusters fail their control plane's update, and sick ones their health check once they are upgraded.
	broken, sick map[string]bool
	// regressions are how long each watch runs before it finds one. Later watches find none.
	regressions []time.Duration
	// open holds the clusters whose baseline is open.
	open map[string]bool
	// plans are what an apply's planner gives, in turn.
	plans [][]api.Action
}

func newClusters() *clusters {
	return &clusters{
		states: map[string]*plan.State{}, proofs: map[string]monitor.RolloutRecord{}, broken: map[string]bool{},
		sick: map[string]bool{}, open: map[string]bool{},
	}
}

// at returns a new environment, for another run on the same clusters.
func (c *clusters) at(t *testing.T, start string) *testsuite.TestWorkflowEnvironment {
	now, err := time.Parse("2006-01-02 15:04", start)
	if err != nil {
		t.Fatal(err)
	}
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	c.env, c.log = suite.NewTestWorkflowEnvironment(), nil
	c.env.SetStartTime(now)
	c.env.SetTestTimeout(time.Minute)
	c.env.SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: time.Minute})
	workflows.Register(c.env)
	c.env.RegisterActivity(c)
	c.env.OnActivity("AwaitUpdate", mock.Anything, mock.Anything, mock.Anything).After(updateTime).Return(c.AwaitUpdate)
	c.env.OnActivity("WatchHealth", mock.Anything, mock.Anything, mock.Anything, mock.Anything).
		AfterFn(c.nextRegression).Return(c.WatchHealth)
	return c.env
}

func (c *clusters) with(call call, event string, do func(*plan.State)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := call.Cluster.Name
	if c.states[name] == nil {
		c.states[name] = &plan.State{
			Identity: api.ClusterIdentity{ARN: name}, Version: 33, Supported: []api.Version{33, 34},
			NodeGroups: []plan.NodeGroup{{Name: "web", Version: 33}},
		}
	}
	if event != "" {
		c.log = append(c.log, c.env.Now().UTC().Format("2006-01-02 15:04 ")+name+" "+event)
	}
	do(c.states[name])
}

func failure(message string) error {
	return temporal.NewNonRetryableApplicationError(message, "Failed", nil)
}

func (c *clusters) FindCluster(_ context.Context, call call) (activities.ClusterInfo, error) {
	return activities.ClusterInfo{Account: "123456789012", Identity: api.ClusterIdentity{ARN: call.Cluster.Name}}, nil
}

func (c *clusters) PlanUpgrade(_ context.Context, call call, request upgrade.Request) (p *plan.Plan, err error) {
	c.with(call, "", func(s *plan.State) { p, err = upgrade.Plan(request, *s) })
	return p, err
}

func (c *clusters) StartControlPlaneUpgrade(
	_ context.Context, call call, move plan.VersionUpdate,
) (*api.Operation, error) {
	c.with(call, "control plane", func(*plan.State) {})
	return &api.Operation{Resource: move.Resource, UpdateID: "1"}, nil
}

func (c *clusters) StartNodeGroupRoll(_ context.Context, call call, move plan.VersionUpdate) (*api.Operation, error) {
	c.with(call, "nodes", func(*plan.State) {})
	return &api.Operation{Resource: move.Resource, UpdateID: "2"}, nil
}

func (c *clusters) StartAddonUpdate(_ context.Context, call call, move plan.VersionUpdate) (*api.Operation, error) {
	c.with(call, move.Name+" "+move.To, func(s *plan.State) { s.Addons[0].Version = move.To })
	return nil, nil
}

func (c *clusters) AwaitUpdate(_ context.Context, call call, op api.Operation) (done activities.Done, err error) {
	c.with(call, "", func(s *plan.State) {
		switch {
		case c.broken[call.Cluster.Name]:
			err = failure("the update failed")
		case op.Kind == api.ResourceControlPlane:
			s.Version++
		default:
			s.NodeGroups[0].Version = s.Version
		}
	})
	return done, err
}

func (c *clusters) AwaitHealth(_ context.Context, call call, _ monitor.Rules) (err error) {
	event := ""
	if call.Step == "Check health" {
		event = "checked"
	}
	c.with(call, event, func(*plan.State) {
		if event != "" && c.sick[call.Cluster.Name] {
			err = failure("a workload is down")
		}
	})
	return err
}

func (c *clusters) ReadRolloutRecord(
	_ context.Context, call call, _ api.Version,
) (proof monitor.RolloutRecord, err error) {
	c.with(call, "", func(*plan.State) { proof = c.proofs[call.Cluster.Name] })
	return proof, nil
}

func (c *clusters) BeginRollout(_ context.Context, call call, _ api.Version) error {
	c.with(call, "", func(*plan.State) { c.proofs[call.Cluster.Name] = monitor.RolloutRecord{} })
	return nil
}

func (c *clusters) RecordSoak(_ context.Context, call call, _ api.Version, soaked api.Duration) error {
	c.with(call, "", func(*plan.State) {
		c.proofs[call.Cluster.Name] = monitor.RolloutRecord{Soaked: soaked}
	})
	return nil
}

func (c *clusters) IsBaselineOpen(_ context.Context, call call) (open bool, err error) {
	c.with(call, "", func(*plan.State) { open = c.open[call.Cluster.Name] })
	return open, nil
}

func (c *clusters) OpenBaseline(_ context.Context, call call) (kept bool, err error) {
	c.with(call, "", func(*plan.State) { kept, c.open[call.Cluster.Name] = c.open[call.Cluster.Name], true })
	return kept, nil
}

func (c *clusters) CloseBaseline(_ context.Context, call call) error {
	c.with(call, "", func(*plan.State) { delete(c.open, call.Cluster.Name) })
	return nil
}

func (*clusters) AcceptHealth(context.Context, call) error { return nil }

func (c *clusters) nextRegression() time.Duration {
	if len(c.regressions) == 0 {
		return api.MaxDuration
	}
	next := c.regressions[0]
	c.regressions = c.regressions[1:]
	return next
}

func (*clusters) WatchHealth(context.Context, call, monitor.Rules, []api.HealthCheck) error {
	return failure("a workload regressed")
}

func (*clusters) FindLockHolder(context.Context, call, string) (*api.LockHolder, error) {
	return nil, nil
}
func (*clusters) CheckKubernetesAccess(context.Context, call) error { return nil }
func (*clusters) Preflight(context.Context, call, plan.PreflightScope) ([]api.Finding, error) {
	return nil, nil
}
func (*clusters) Verify(context.Context, call, plan.Expectation) ([]string, error) { return nil, nil }
func (*clusters) ListRunningOperations(context.Context, call, bool) ([]api.Operation, error) {
	return nil, nil
}
