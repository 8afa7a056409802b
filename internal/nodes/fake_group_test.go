package nodes_test

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/step/steptest"
)

// fakeGroup is an Auto Scaling group in zones a, b and c. An instance is named after its node, and a node's name starts
// with its zone. Time passes only in tick.
type fakeGroup struct {
	*steptest.Cluster
	t testing.TB

	mu        sync.Mutex
	state     groupSettings
	tags      map[string]string
	desired   int
	instances []*fakeInstance
	serial    int64
	// version is the Kubernetes version of new nodes, and also that of the launch template.
	version string
	// bootTicks is how long an instance takes to join, and weight what it counts for.
	bootTicks func() int
	weight    int
	// quota is the most instances that it may have, unless it is zero. fullZone has no capacity.
	quota    int
	fullZone string
	// choosesZones makes it refuse LaunchInstances.
	choosesZones bool
	// most is the most instances that it has had. onTerminate sees each instance just before its end.
	most        int
	onTerminate func(*fakeInstance)
}

type fakeInstance struct {
	name, version string
	weight        int
	// booting counts the ticks until it joins.
	booting int
}

func (i *fakeInstance) zone() string { return i.name[:1] }

type groupSettings struct {
	maxSize, warmPoolMin string
	rebalanceSuspended   bool
}

var fakeZones = []string{"a", "b", "c"}

func newFakeGroup(t testing.TB, oldNodes ...string) *fakeGroup {
	g := &fakeGroup{
		Cluster: steptest.New(t), t: t, tags: map[string]string{}, desired: len(oldNodes), version: "1.34", weight: 1,
		state:     groupSettings{maxSize: strconv.Itoa(len(oldNodes))},
		bootTicks: func() int { return 0 }, onTerminate: func(*fakeInstance) {},
	}
	for _, name := range oldNodes {
		g.instances = append(g.instances, &fakeInstance{name: name, version: "1.33", weight: 1})
		g.join(g.instances[len(g.instances)-1])
	}
	g.AWS.Handle("DescribeAutoScalingGroups", func(awstest.Request) (result string, _ *awstest.Error) {
		g.locked(func() { result = g.describe() })
		return result, nil
	})
	g.AWS.Handle("LaunchInstances", func(r awstest.Request) (result string, err *awstest.Error) {
		g.locked(func() { result, err = g.launchInstances(r.Form) })
		return result, err
	})
	for action, change := range map[string]func(url.Values){
		"CreateOrUpdateTags": func(form url.Values) {
			g.tags[form.Get("Tags.member.1.Key")] = form.Get("Tags.member.1.Value")
		},
		"DeleteTags":                          func(form url.Values) { delete(g.tags, form.Get("Tags.member.1.Key")) },
		"UpdateAutoScalingGroup":              g.resize,
		"SuspendProcesses":                    func(url.Values) { g.state.rebalanceSuspended = true },
		"ResumeProcesses":                     func(url.Values) { g.state.rebalanceSuspended = false },
		"PutWarmPool":                         func(form url.Values) { g.state.warmPoolMin = form.Get("MinSize") },
		"TerminateInstanceInAutoScalingGroup": g.terminate,
	} {
		g.AWS.Handle(action, func(r awstest.Request) (string, *awstest.Error) {
			g.locked(func() { change(r.Form) })
			return "", nil
		})
	}
	return g
}

func (g *fakeGroup) locked(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f()
}

func (g *fakeGroup) join(i *fakeInstance) {
	g.serial++
	node := steptest.Node(i.name, i.version)
	node.CreationTimestamp = metav1.Unix(g.serial, 0)
	g.Put("nodes/"+i.name, node)
}

func (g *fakeGroup) launch(zone string) bool {
	if zone == g.fullZone || g.quota > 0 && len(g.instances) >= g.quota {
		return false
	}
	i := &fakeInstance{name: fmt.Sprint(zone, "new", g.serial), version: g.version, weight: g.weight}
	g.serial++
	g.instances = append(g.instances, i)
	g.most = max(g.most, len(g.instances))
	if i.booting = g.bootTicks(); i.booting == 0 {
		g.join(i)
	}
	return true
}

func (g *fakeGroup) launchInstances(form url.Values) (string, *awstest.Error) {
	if g.choosesZones {
		return "", &awstest.Error{Status: 400, Code: "UnsupportedOperation"}
	}
	result := "<Errors><member><ErrorCode>InsufficientInstanceCapacity</ErrorCode></member></Errors>"
	capacity, _ := strconv.Atoi(form.Get("RequestedCapacity"))
	for ; capacity > 0 && g.launch(form.Get("AvailabilityZones.member.1")); capacity -= g.weight {
		g.desired += g.weight
		result = "<Instances><member/></Instances>"
	}
	g.checkSizes()
	return result, nil
}

func (g *fakeGroup) resize(form url.Values) {
	g.state.maxSize = form.Get("MaxSize")
	if form.Has("DesiredCapacity") {
		g.desired, _ = strconv.Atoi(form.Get("DesiredCapacity"))
	}
	g.checkSizes()
}

func (g *fakeGroup) checkSizes() {
	maxSize, _ := strconv.Atoi(g.state.maxSize)
	assert.LessOrEqual(g.t, g.desired, maxSize, "the desired capacity is above the maximum")
	assert.Less(g.t, g.capacity(nil), g.desired+g.weight, "the group would terminate a node undrained")
}

func (g *fakeGroup) terminate(form url.Values) {
	at := slices.IndexFunc(g.instances, func(i *fakeInstance) bool { return "i-"+i.name == form.Get("InstanceId") })
	g.onTerminate(g.instances[at])
	if form.Get("ShouldDecrementDesiredCapacity") == "true" {
		g.desired -= g.instances[at].weight
	}
	g.remove(at)
}

func (g *fakeGroup) remove(at int) {
	g.Put("nodes/"+g.instances[at].name, nil)
	g.instances = slices.Delete(g.instances, at, at+1)
}

// tick boots instances, and fills the desired capacity from the emptiest zone that has any.
func (g *fakeGroup) tick() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, i := range g.instances {
		if i.booting--; i.booting == 0 {
			g.join(i)
		}
	}
	for launched := true; launched && g.capacity(nil) < g.desired; {
		zones := slices.DeleteFunc(slices.Clone(fakeZones), func(zone string) bool { return zone == g.fullZone })
		launched = g.launch(slices.MinFunc(zones, func(a, b string) int {
			return cmp.Compare(g.capacity(inZone(a)), g.capacity(inZone(b)))
		}))
	}
}

func inZone(zone string) func(*fakeInstance) bool {
	return func(i *fakeInstance) bool { return i.zone() == zone }
}

// capacity adds up the instances that match, or all of them.
func (g *fakeGroup) capacity(match func(*fakeInstance) bool) (sum int) {
	for _, i := range g.instances {
		if match == nil || match(i) {
			sum += i.weight
		}
	}
	return sum
}

func (g *fakeGroup) describe() string {
	var xml strings.Builder
	fmt.Fprintf(&xml, "<AutoScalingGroupName>own</AutoScalingGroupName><DesiredCapacity>%d</DesiredCapacity>"+
		"<MaxSize>%s</MaxSize><AvailabilityZones><member>%s</member></AvailabilityZones><Instances>",
		g.desired, g.state.maxSize, strings.Join(fakeZones, "</member><member>"))
	for _, i := range g.instances {
		fmt.Fprintf(&xml, "<member><InstanceId>i-%s</InstanceId><AvailabilityZone>%s</AvailabilityZone>"+
			"<LifecycleState>InService</LifecycleState><WeightedCapacity>%d</WeightedCapacity>"+
			"<LaunchTemplate><Version>%s</Version></LaunchTemplate></member>", i.name, i.zone(), i.weight, i.version)
	}
	xml.WriteString("</Instances><Tags>")
	for key, value := range g.tags {
		fmt.Fprintf(&xml, "<member><Key>%s</Key><Value>%s</Value></member>", key, value)
	}
	xml.WriteString("</Tags>")
	if g.state.rebalanceSuspended {
		xml.WriteString(
			"<SuspendedProcesses><member><ProcessName>AZRebalance</ProcessName></member></SuspendedProcesses>")
	}
	if size := g.state.warmPoolMin; size != "" {
		fmt.Fprintf(&xml, "<WarmPoolConfiguration><MinSize>%s</MinSize>"+
			"<MaxGroupPreparedCapacity>%[1]s</MaxGroupPreparedCapacity></WarmPoolConfiguration>", size)
	}
	return "<AutoScalingGroups><member>" + xml.String() + "</member></AutoScalingGroups>"
}

// summary lists the instances by zone and version, as "a1.33 b1.34".
func (g *fakeGroup) summary() string {
	var words []string
	g.locked(func() {
		for _, i := range g.instances {
			words = append(words, i.zone()+i.version)
		}
	})
	slices.Sort(words)
	return strings.Join(words, " ")
}

func (g *fakeGroup) requireState(want groupSettings, tags int, summary string) {
	g.t.Helper()
	require.Equal(g.t, summary, g.summary())
	g.locked(func() {
		require.Equal(g.t, want, g.state)
		require.Len(g.t, g.tags, tags)
	})
}
