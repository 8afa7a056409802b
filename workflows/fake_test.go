package workflows_test

import (
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/ttl"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows"
	"github.com/eksflow/eksflow/workflows/api"
)

type (
	call    = activities.Call
	testEnv = testsuite.TestWorkflowEnvironment
)

const (
	// updateTime is how long every EKS update takes.
	updateTime = 2 * time.Hour
	account    = "123456789012"
	workerRole = "arn:aws:iam::" + account + ":role/worker"
	// monday is when a run starts, unless its test cares.
	monday = "2027-01-04 00:00"
)

// readOnly are the activities that may run without the lock.
var readOnly = []string{
	"FindCluster", "CheckKubernetesAccess", "FindLockHolder", "AwaitLockRelease", "PlanUpgrade", "PlanRollback",
	"PlanApply", "PlanItem", "PlanTeardown", "Preflight", "Verify", "IsBaselineOpen", "AwaitHealth", "WatchHealth",
	"ReadRolloutRecord", "ReadClusterFile", "RunHealthCheck", "WatchMetrics", "ReadHolds", "ReadLiveVersions",
	"BeginRefresh", "SampleHealth", "ReadPreview",
}

// clusters stands in for the activities, and keeps its state from one run to the next. Its exported methods are in
// fake_activities_test.go. Any other activity succeeds and returns nothing.
type clusters struct {
	env *testEnv

	mu       sync.Mutex
	states   map[string]*plan.State
	rollouts map[string]monitor.RolloutRecord
	// open holds the clusters whose baseline is open.
	open map[string]bool
	// cordoned holds the nodes that are drained, and not yet terminated or restored.
	cordoned map[string]bool
	// holders has the workflow ID of the run that has each cluster's lock.
	holders map[string]string
	// absent is set while the cluster does not exist, and rolledBack once its control plane has been rolled back.
	absent, rolledBack bool

	// broken clusters fail every EKS update, and sick ones the health check that CheckCluster makes.
	broken, sick map[string]bool
	// stalled NodePools replace no node.
	stalled map[string]bool
	// regressions are how long each watch runs before it finds one. Later watches find none.
	regressions []time.Duration
	// findings are what the preflight finds.
	findings []api.Finding
	// nodesGoneAfter is how far into a hop's node stages the last old node is gone.
	nodesGoneAfter time.Duration
	// refreshAges has the age of the refresh that each preflight was given.
	refreshAges []time.Duration
	// plans, if set, replace the real planner of an apply or a teardown. It gives each in turn, and repeats the last.
	plans [][]api.Action
	// nodeChanges goes into each of those plans.
	nodeChanges plan.NodeChanges
	// previews are what ReadPreview finds. It gives each in turn, and repeats the last.
	previews []ttl.State
	// hooks run before the activity of that name. An error fails the activity before it changes anything.
	hooks map[string]func() error

	// keepsPods makes a drain leave a workload's last pod, if it is asked to.
	keepsPods bool

	// evictionWaivers are the workloads that the last drain of a Fargate profile was told to leave.
	evictionWaivers []string

	// log has the last run's updates and checks, as "2027-03-14 03:00 dev control plane", in UTC.
	log []string
	// calls has every activity of the last run.
	calls []startedActivity
}

type startedActivity struct {
	name string
	call
}

func newClusters() *clusters {
	return &clusters{
		states: map[string]*plan.State{}, rollouts: map[string]monitor.RolloutRecord{}, open: map[string]bool{},
		cordoned: map[string]bool{}, broken: map[string]bool{}, sick: map[string]bool{},
		hooks: map[string]func() error{},
	}
}

// add creates a cluster with one managed node group, web. A cluster that a test does not add is on 1.33.
func (c *clusters) add(name string, server, nodes api.Version) *plan.State {
	state := plantest.State(server)
	state.NodeGroups = append(state.NodeGroups, plantest.NodeGroup("web", nodes, types.AMITypesAl2023X8664Standard))
	c.states[name] = &state
	return &state
}

// addScalingGroup gives a cluster the Auto Scaling group own, with the nodes own-1 and own-2.
func addScalingGroup(s *plan.State) {
	group := plan.ScalingGroup{Name: "own", TemplateVersion: "1", Instances: []string{"own-1", "own-2"}}
	group.Image.Parameter = "/eks/%s/amazon-linux-2023/image_id"
	group.Image.Version = s.Version
	s.ScalingGroups = append(s.ScalingGroups, group)
	for _, id := range group.Instances {
		s.Nodes = append(s.Nodes, plan.Node{Name: id, Instance: id, Kind: plan.SelfManagedNode, Kubelet: s.Version})
	}
}

// completeUpdate changes a state as a successful EKS update does.
func completeUpdate(s *plan.State, op api.Operation) {
	s.Running = []api.Operation{op}
	*s = s.AfterOperations()
	s.Running = nil
}

// newEnv returns the environment for one run that starts at a time. The test fails if that run writes without the lock.
// Each of others has further activities.
func (c *clusters) newEnv(t *testing.T, start string, others ...any) *testEnv {
	now, err := time.Parse("2006-01-02 15:04", start)
	require.NoError(t, err)
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestWorkflowEnvironment()
	env.SetStartTime(now)
	env.SetTestTimeout(time.Minute)
	env.SetWorkerOptions(worker.Options{
		DeadlockDetectionTimeout: time.Minute, Interceptors: []interceptor.WorkerInterceptor{&hookRunner{clusters: c}},
	})
	workflows.Register(env)
	for _, other := range others {
		env.RegisterActivity(other)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.env = env
	c.log = nil
	c.calls = nil
	c.holders = map[string]string{}
	c.registerActivities()
	env.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, args converter.EncodedValues) {
		started := startedActivity{name: info.ActivityType.Name}
		if !slices.Contains(activityNames(), started.name) {
			return // It has no Call.
		}
		assert.NoError(t, args.Get(&started.call))
		assert.True(t, started.Locked || slices.Contains(readOnly, started.name), "%s has no lock", started.name)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.calls = append(c.calls, started)
		if started.Locked {
			c.holders[started.Cluster.Name] = info.WorkflowExecution.ID
		}
	})
	env.SetOnChildWorkflowCompletedListener(func(info *workflow.Info, _ converter.EncodedValue, _ error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		maps.DeleteFunc(c.holders, func(_, holder string) bool { return holder == info.WorkflowExecution.ID })
	})
	return env
}

// activityNames lists the worker's real activities.
var activityNames = sync.OnceValue(func() (names []string) {
	for method := range reflect.TypeFor[*activities.Activities]().Methods() {
		names = append(names, method.Name)
	}
	return names
})

func (c *clusters) registerActivities() {
	c.env.RegisterActivity(c)
	succeed := func(context.Context, call) error { return nil }
	for _, name := range activityNames() {
		if !reflect.ValueOf(c).MethodByName(name).IsValid() {
			c.env.RegisterActivityWithOptions(succeed, activity.RegisterOptions{Name: name})
		}
	}
	// Only a mock can take simulated time.
	const anything = mock.Anything
	c.env.OnActivity("AwaitUpdate", anything, anything, anything).After(updateTime).Return(c.AwaitUpdate)
	c.env.OnActivity("AwaitNodePool", anything, anything, anything).After(updateTime).Return(c.AwaitNodePool)
	c.env.OnActivity("AwaitLockRelease", anything, anything).After(2 * updateTime).Return(c.AwaitLockRelease)
	c.env.OnActivity("WatchHealth", anything, anything).AfterFn(c.nextRegression).
		Return(failure("a workload regressed"))
}

func (c *clusters) nextRegression() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.regressions) == 0 {
		return api.MaxDuration
	}
	next := c.regressions[0]
	c.regressions = c.regressions[1:]
	return next
}

// with calls do on the state of the call's cluster, and logs an event unless that is empty.
func (c *clusters) with(call call, event string, do func(*plan.State)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := call.Cluster.Name
	if c.states[name] == nil {
		c.add(name, 33, 33)
	}
	if event != "" {
		c.log = append(c.log, c.env.Now().UTC().Format("2006-01-02 15:04 ")+name+" "+event)
	}
	do(c.states[name])
}

// once runs do before the next call of an activity.
func (c *clusters) once(activity string, do func() error) {
	c.hooks[activity] = func() error {
		delete(c.hooks, activity)
		return do()
	}
}

func (c *clusters) failOnce(activity string, err error) {
	c.once(activity, func() error { return err })
}

func (c *clusters) failAlways(activity string, err error) {
	c.hooks[activity] = func() error { return err }
}

// endOf names the hook that runs after an activity has made its changes, and before it returns.
func endOf(activity string) string { return "end of " + activity }

// cancelDuring cancels the run at the end of the next call of an activity. Unlike Temporal, the test environment does
// not wait for a cancelled activity, so an earlier cancel would race its changes.
func (c *clusters) cancelDuring(activity string) {
	c.once(endOf(activity), func() error {
		c.env.CancelWorkflow()
		return nil
	})
}

// started returns the names of the last run's activities that pass a test, in order.
func (c *clusters) started(keep func(startedActivity) bool) (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, started := range c.calls {
		if keep(started) {
			names = append(names, started.name)
		}
	}
	return names
}

// writes returns the last run's activities that need the lock.
func (c *clusters) writes() []string {
	return c.started(func(a startedActivity) bool { return !slices.Contains(readOnly, a.name) })
}

// only returns the last run's calls of some activities.
func (c *clusters) only(names ...string) []string {
	return c.started(func(a startedActivity) bool { return slices.Contains(names, a.name) })
}

func failure(message string) error { return failureOf(problem.Failed, message) }

func failureOf(kind problem.Kind, message string) error {
	return temporal.NewNonRetryableApplicationError(message, string(kind), nil)
}

// hookRunner runs the hooks before activities that are not mocks.
type hookRunner struct {
	interceptor.WorkerInterceptorBase
	interceptor.ActivityInboundInterceptorBase
	clusters *clusters
}

func (h *hookRunner) InterceptActivity(
	_ context.Context, next interceptor.ActivityInboundInterceptor,
) interceptor.ActivityInboundInterceptor {
	runner := &hookRunner{clusters: h.clusters}
	runner.Next = next
	return runner
}

func (h *hookRunner) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	name := activity.GetInfo(ctx).ActivityType.Name
	if err := h.clusters.runHook(name); err != nil {
		return nil, err
	}
	result, err := h.Next.ExecuteActivity(ctx, in)
	if failed := h.clusters.runHook(endOf(name)); failed != nil {
		return nil, failed
	}
	return result, err
}

func (c *clusters) runHook(activity string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if hook := c.hooks[activity]; hook != nil {
		return hook()
	}
	return nil
}
