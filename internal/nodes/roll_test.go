package nodes_test

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

// fakeGroup is an Auto Scaling group in zones a and b, whose launches join the cluster at once on version 1.34. An
// instance is named after its node, and a node's name starts with its zone.
type fakeGroup struct {
	*steptest.Cluster

	mu     sync.Mutex
	state  groupSettings
	tags   map[string]string
	nodes  []string
	joined int64
}

type groupSettings struct {
	maxSize, warmPoolMin string
	rebalanceSuspended   bool
}

func newFakeGroup(t *testing.T, oldNodes ...string) *fakeGroup {
	g := &fakeGroup{
		Cluster: steptest.New(t), tags: map[string]string{}, state: groupSettings{maxSize: strconv.Itoa(len(oldNodes))},
	}
	for _, name := range oldNodes {
		g.join(name, "1.33")
	}
	for action, handle := range map[string]func(url.Values) string{
		"DescribeAutoScalingGroups": g.describe,
		"LaunchInstances": func(form url.Values) string {
			g.join(fmt.Sprint(form.Get("AvailabilityZones.member.1"), "new", g.joined), "1.34")
			return "<Instances><member/></Instances>"
		},
	} {
		g.handle(action, handle)
	}
	for action, change := range map[string]func(url.Values){
		"CreateOrUpdateTags": func(form url.Values) {
			g.tags[form.Get("Tags.member.1.Key")] = form.Get("Tags.member.1.Value")
		},
		"DeleteTags":             func(form url.Values) { delete(g.tags, form.Get("Tags.member.1.Key")) },
		"UpdateAutoScalingGroup": func(form url.Values) { g.state.maxSize = form.Get("MaxSize") },
		"SuspendProcesses":       func(url.Values) { g.state.rebalanceSuspended = true },
		"ResumeProcesses":        func(url.Values) { g.state.rebalanceSuspended = false },
		"PutWarmPool":            func(form url.Values) { g.state.warmPoolMin = form.Get("MinSize") },
		"TerminateInstanceInAutoScalingGroup": func(form url.Values) {
			name := strings.TrimPrefix(form.Get("InstanceId"), "i-")
			g.nodes = slices.DeleteFunc(g.nodes, func(node string) bool { return node == name })
			g.Put("nodes/"+name, nil)
		},
	} {
		g.handle(action, func(form url.Values) string {
			change(form)
			return ""
		})
	}
	return g
}

func (g *fakeGroup) handle(action string, handle func(url.Values) string) {
	g.AWS.Handle(action, func(r awstest.Request) (result string, _ *awstest.Error) {
		g.locked(func() { result = handle(r.Form) })
		return result, nil
	})
}

func (g *fakeGroup) locked(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f()
}

func (g *fakeGroup) join(name, version string) {
	g.joined++
	node := steptest.Node(name, version)
	node.CreationTimestamp = metav1.Unix(g.joined, 0)
	g.Put("nodes/"+name, node)
	g.nodes = append(g.nodes, name)
}

func (g *fakeGroup) describe(url.Values) string {
	xml := fmt.Sprintf(
		"<AutoScalingGroupName>own</AutoScalingGroupName><DesiredCapacity>%d</DesiredCapacity><MaxSize>%s</MaxSize>"+
			"<AvailabilityZones><member>a</member><member>b</member></AvailabilityZones><Instances>", len(g.nodes),
		g.state.maxSize)
	for _, name := range g.nodes {
		xml += fmt.Sprintf(
			"<member><InstanceId>i-%s</InstanceId><AvailabilityZone>%.1[1]s</AvailabilityZone>"+
				"<LifecycleState>InService</LifecycleState></member>", name)
	}
	xml += "</Instances><Tags>"
	for key, value := range g.tags {
		xml += fmt.Sprintf("<member><Key>%s</Key><Value>%s</Value></member>", key, value)
	}
	xml += "</Tags>"
	if g.state.rebalanceSuspended {
		xml += "<SuspendedProcesses><member><ProcessName>AZRebalance</ProcessName></member></SuspendedProcesses>"
	}
	if size := g.state.warmPoolMin; size != "" {
		xml += fmt.Sprintf(
			"<WarmPoolConfiguration><MinSize>%s</MinSize>"+
				"<MaxGroupPreparedCapacity>%[1]s</MaxGroupPreparedCapacity></WarmPoolConfiguration>", size)
	}
	return "<AutoScalingGroups><member>" + xml + "</member></AutoScalingGroups>"
}

func (g *fakeGroup) requireState(t *testing.T, want groupSettings, tags int, nodeNames ...string) {
	t.Helper()
	g.locked(func() {
		require.Equal(t, want, g.state)
		require.Len(t, g.tags, tags)
		require.Equal(t, nodeNames, g.nodes)
	})
}

var toNewVersion = plan.VersionUpdate{
	Resource: api.Resource{Kind: api.ResourceScalingGroup, Name: "own"}, From: "1.33", To: "1.34",
}

func rollContext(t *testing.T) context.Context {
	return awstest.WriteContext(t, guard.Approval{Rules: []api.DeleteRule{guard.ReplacedNodes}})
}

// Each call gets a new attempt, so the roll can continue only from what it saved on the group.
func TestRollReplacesNodesZoneForZoneAndRestoresTheGroup(t *testing.T) {
	g := newFakeGroup(t, "a1", "b1")
	ctx := rollContext(t)
	for _, want := range []string{"a1", "b1"} {
		_, err := nodes.Surge(ctx, g.Attempt(), toNewVersion)
		steptest.RequireWaiting(t, err, "to launch an instance")
		old, err := nodes.Surge(ctx, g.Attempt(), toNewVersion)
		require.NoError(t, err)
		require.Equal(t, want, old.Name)

		_, err = nodes.Drain(ctx, g.Attempt(), *old)
		require.NoError(t, err)
		steptest.RequireWaiting(t, nodes.Terminate(ctx, g.Attempt(), toNewVersion, *old), old.Instance)
		require.NoError(t, nodes.Terminate(ctx, g.Attempt(), toNewVersion, *old))
	}
	old, err := nodes.Surge(ctx, g.Attempt(), toNewVersion)
	require.NoError(t, err)
	require.Nil(t, old)
	g.requireState(t, groupSettings{maxSize: "2"}, 0, "anew2", "bnew3")
	for _, request := range g.AWS.Requests("TerminateInstanceInAutoScalingGroup") {
		require.Equal(t, "true", request.Form.Get("ShouldDecrementDesiredCapacity"))
	}
}

func TestUncordonedNodeIsNotTerminated(t *testing.T) {
	g := newFakeGroup(t, "a1", "b1")
	err := nodes.Terminate(rollContext(t), g.Attempt(), toNewVersion, nodes.OldNode{Name: "a1", Instance: "i-a1"})
	require.ErrorContains(t, err, "was uncordoned")
	g.requireState(t, groupSettings{maxSize: "2"}, 0, "a1", "b1")
}

func TestSurgeDoesNotStartOutsideTheWindow(t *testing.T) {
	g := newFakeGroup(t, "a1", "b1")
	attempt := g.Attempt()
	attempt.WindowCloses = time.Now()
	_, err := nodes.Surge(rollContext(t), attempt, toNewVersion)
	require.ErrorContains(t, err, "maintenance window closed")
	g.requireState(t, groupSettings{maxSize: "2"}, 0, "a1", "b1")
}

func TestEditedSurgeTagStopsTheRoll(t *testing.T) {
	g := newFakeGroup(t, "a1", "b1")
	g.locked(func() { g.tags[observe.SurgeTag] = "size=0" })
	_, err := nodes.Surge(rollContext(t), g.Attempt(), toNewVersion)
	require.ErrorContains(t, err, "has been edited")
	g.requireState(t, groupSettings{maxSize: "2"}, 1, "a1", "b1")
}

func TestRestoreUndoesOnlyWhatTheRollSuspended(t *testing.T) {
	for name, before := range map[string]groupSettings{
		"rebalancing and a warm pool":              {maxSize: "2", warmPoolMin: "3"},
		"rebalancing that the owner had suspended": {maxSize: "2", warmPoolMin: "3", rebalanceSuspended: true},
	} {
		t.Run(name, func(t *testing.T) {
			g := newFakeGroup(t, "a1", "b1")
			g.locked(func() { g.state = before })
			for range 2 {
				require.NoError(t, nodes.SuspendGroup(rollContext(t), g.Attempt(), "own"))
			}
			g.requireState(t, groupSettings{maxSize: "2", warmPoolMin: "0", rebalanceSuspended: true}, 1, "a1", "b1")
			left, err := nodes.RestoreGroup(rollContext(t), g.Attempt(), "own")
			require.NoError(t, err)
			require.Empty(t, left)
			g.requireState(t, before, 0, "a1", "b1")
		})
	}
}

func TestRestoreKeepsAndReportsAnUnfinishedSurge(t *testing.T) {
	g := newFakeGroup(t, "a1", "a2")
	ctx := rollContext(t)
	require.NoError(t, nodes.SuspendGroup(ctx, g.Attempt(), "own"))
	_, err := nodes.Surge(ctx, g.Attempt(), toNewVersion)
	steptest.RequireWaiting(t, err, "to launch an instance")
	left, err := nodes.RestoreGroup(ctx, g.Attempt(), "own")
	require.NoError(t, err)
	require.Len(t, left, 2)
	g.requireState(t, groupSettings{maxSize: "3", rebalanceSuspended: true}, 2, "a1", "a2", "anew2")
}
