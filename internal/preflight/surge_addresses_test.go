package preflight

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// cniWith returns the VPC CNI with settings such as "WARM_IP_TARGET=2".
func cniWith(settings ...string) *vpcCNI {
	var container corev1.Container
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: value})
	}
	return vpcCNIOf(container)
}

// busyNodes returns an m5.large with 12 pods for each zone given. Each is likely to take 30 addresses, and needs 3.
func busyNodes(zones ...string) (nodes []*node) {
	for _, zone := range zones {
		nodes = append(nodes, &node{
			labels:  labels.Set{corev1.LabelTopologyZone: zone, corev1.LabelInstanceTypeStable: "m5.large"},
			maxPods: 29, network: nodeNetwork{pods: 12, daemonPods: 2, runsVPCCNI: true},
		})
	}
	return nodes
}

func groupWith(update api.UpdateConfig, zones ...string) nodeSource {
	var group api.NodeGroup
	group.Subnets = []string{"a", "b"}
	group.UpdateConfig = update
	return managedSource("web", group, busyNodes(zones...))
}

// roomFor has subnets a and b, in the zones of those names. Only a may be short.
func roomFor(freeInA int, sources ...nodeSource) surgeRoom {
	return surgeRoom{cni: cniWith(), parallel: 1, sources: sources, subnets: map[string]aws.Subnet{
		"a": {Zone: "a", Free: freeInA}, "b": {Zone: "b", Free: 4000},
	}}
}

// The expected figures are the secondary addresses in the VPC CNI's own tables, and one more for each interface.
func TestAddressesThatANodeIsLikelyToTake(t *testing.T) {
	const prefixes = "ENABLE_PREFIX_DELEGATION=true "
	for _, test := range []struct {
		settings   string
		pods, want int
	}{
		{"", 0, 4}, {"", 5, 12}, {"", 9, 12},
		{"WARM_IP_TARGET=1 MINIMUM_IP_TARGET=1", 5, 8}, {"WARM_IP_TARGET=2 MINIMUM_IP_TARGET=5", 0, 7},
		{prefixes, 0, 17}, {prefixes, 16, 33}, {prefixes, 17, 49},
		{prefixes + "WARM_IP_TARGET=7 MINIMUM_IP_TARGET=20", 17, 33},
	} {
		small := &node{labels: labels.Set{corev1.LabelInstanceTypeStable: "t3.small"}, maxPods: 11}
		require.Equal(t, test.want, cniWith(strings.Fields(test.settings)...).likelyAddresses(small, test.pods), test)
	}
}

func TestSurgeBlocksOnlyWhereItCannotFit(t *testing.T) {
	usual := groupWith(api.UpdateConfig{}, "a", "a", "a", "a", "b", "b")
	with := func(method replaceMethod, atOnce int, subnets ...string) nodeSource {
		source := usual
		source.method, source.atOnce, source.subnets = method, atOnce, subnets
		return source
	}
	begun := usual
	begun.begun = true
	otherCNI := groupWith(api.UpdateConfig{}, "a")
	otherCNI.nodes[0].network.runsVPCCNI = false
	for name, test := range map[string]struct {
		free   int
		source nodeSource
		want   expected
	}{
		"room for two nodes":   {60, usual, passes},
		"tight":                {59, usual, warns("subnet a: the new nodes of node group web may take about 60")},
		"room for one, barely": {3, usual, warns("it has 3")},
		"full":                 {2, usual, blocks("needs at least 3 free addresses, and it has 2")},
		"full in mid-roll":     {0, begun, warns("it has 0")},
		"no node in that zone": {0, groupWith(api.UpdateConfig{}, "b"), passes},
		"scaled to zero":       {0, groupWith(api.UpdateConfig{}), passes},
		"another CNI":          {0, otherCNI, passes},
		"terminates first":     {0, groupWith(api.UpdateConfig{UpdateStrategy: "MINIMAL"}, "a"), passes},
		"all at once": {100, groupWith(api.UpdateConfig{MaxUnavailablePercentage: new(int32(100))},
			"a", "a", "a", "a", "b", "b", "b", "b"), warns("about 120")},
		"self-managed":          {30, with(selfManagedRoll, 1, "a", "b"), passes},
		"self-managed and full": {0, with(selfManagedRoll, 1, "a", "b"), blocks("at least 3")},
		"replaced":              {179, with(groupReplacement, 6, "a"), warns("about 180")},
		"replaced and full":     {17, with(groupReplacement, 6, "a"), blocks("at least 18")},
		"replaced elsewhere":    {0, with(groupReplacement, 6, "a", "b"), passes},
		"Karpenter":             {0, with(poolDrift, 2, "a"), warns("about 60")},
	} {
		t.Run(name, func(t *testing.T) { requireFindings(t, roomFor(test.free, test.source).check(), test.want) })
	}
}

func TestGroupsThatRollTogetherAreAddedUp(t *testing.T) {
	group := groupWith(api.UpdateConfig{}, "a", "a")
	room := roomFor(100, group, group, group)
	requireFindings(t, room.check())
	room.parallel = 2
	requireFindings(t, room.check(), warns("about 120"))
}

func TestPrefixDelegationNeedsAWholePrefix(t *testing.T) {
	room := roomFor(16, groupWith(api.UpdateConfig{}, "a"))
	room.cni = cniWith("ENABLE_PREFIX_DELEGATION=true")
	requireFindings(t, room.check(), blocks("at least 17"))
}

func TestPodsMayHaveSubnetsOfTheirOwn(t *testing.T) {
	group := groupWith(api.UpdateConfig{}, "a", "a")
	t.Run("custom networking", func(t *testing.T) {
		room := roomFor(2, group)
		room.cni = cniWith("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG=true", "ENI_CONFIG_LABEL_DEF="+corev1.LabelTopologyZone)
		require.Equal(t, api.SeverityOutOfScope, room.check()[0].Severity, "it has no ENIConfig")
		room.cni.podSubnets = map[string]string{"a": "pods"}
		require.Contains(t, room.subnetIDs(), "pods")
		room.subnets["pods"] = aws.Subnet{Zone: "a", Free: 60}
		requireFindings(t, room.check())
		room.subnets["pods"] = aws.Subnet{Zone: "a"}
		requireFindings(t, room.check(), blocks("subnet pods"))
	})
	t.Run("subnet discovery", func(t *testing.T) {
		room := roomFor(2, group)
		room.subnets["pods"] = aws.Subnet{Zone: "a", Free: 60}
		room.discovered = map[string]aws.Subnet{"pods": room.subnets["pods"]}
		requireFindings(t, room.check())
		room.subnets["a"] = aws.Subnet{Zone: "a"}
		requireFindings(t, room.check(), blocks("subnet a: node group web adds nodes"))
	})
}

func TestReplacementCountsOnlyTheNodesThatItLacks(t *testing.T) {
	nodes := map[string]*node{}
	for name, group := range map[string]string{"1": "old", "2": "old", "3": "old", "4": "new"} {
		nodes[name] = &node{Node: plan.Node{Name: name, Kind: plan.ManagedNode, Group: group}}
	}
	created := plan.NewNodeGroup{NodeGroup: api.NodeGroup{Name: "new"}, Replaces: "old"}
	require.Equal(t, 2, replacementSource(created, nodes).atOnce)
	created.ScalingConfig.DesiredSize = new(int32(1))
	require.Zero(t, replacementSource(created, nodes).atOnce)
}

func TestPoolSurgesByItsTightestStandingBudget(t *testing.T) {
	for budgets, want := range map[string]int{
		`[]`:                               3,
		`[{nodes: "50%"}, {nodes: "5"}]`:   5,
		`[{nodes: "0"}, {nodes: "20%"}]`:   5,
		`[{nodes: "1", reasons: [Empty]}]`: 25,
		`[{nodes: "1", schedule: "@daily"}, {nodes: "4", reasons: [Drifted]}]`: 4,
	} {
		var pool nodePool
		require.NoError(t, yaml.Unmarshal([]byte("spec: {disruption: {budgets: "+budgets+"}}"), &pool))
		require.Equal(t, want, pool.driftBudget(25), budgets)
	}
}

func TestOwnWavesWarnOfTwoWavesAndBlockOnlyForOneNode(t *testing.T) {
	for _, test := range []struct {
		surge       api.Surge
		nodes, want int
	}{{0, 0, 0}, {0, 1, 1}, {0, 5, 2}, {0, 96, 20}, {api.SurgePercent(33), 96, 64}, {50, 6, 6}} {
		require.Equal(t, test.want, peakOfWaves(test.surge, test.nodes), test)
	}
	source := groupWith(api.UpdateConfig{}, "a", "a", "a", "a", "b", "b", "b", "b")
	source.method, source.atOnce = selfManagedRoll, peakOfWaves(3, 8)
	requireFindings(t, roomFor(90, source).check())
	requireFindings(t, roomFor(3, source).check(), warns("may take about 90 free addresses"))
	requireFindings(t, roomFor(2, source).check(), blocks("at least 3"))
}
