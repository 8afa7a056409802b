package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// nodeKind is the kind of node that a workload selects.
type nodeKind string

const (
	onManaged        nodeKind = "managed"
	onAL2            nodeKind = "AL2"
	onSelfManaged    nodeKind = "self-managed"
	onKarpenterNodes nodeKind = "Karpenter"
	onAutoMode       nodeKind = "Auto Mode"
	onFargate        nodeKind = "Fargate"
	onAnyNode        nodeKind = "any"
)

// ownerKind is the kind of a workload's top-level owner.
type ownerKind string

const (
	ownerDeployment  ownerKind = "Deployment"
	ownerStatefulSet ownerKind = "StatefulSet"
	// ownerCanary owns ReplicaSets, as an Argo Rollout does.
	ownerCanary ownerKind = "Canary"
	// ownerDatabase and ownerBroker own pods. Only the first has a scale subresource.
	ownerDatabase ownerKind = "Database"
	ownerBroker   ownerKind = "Broker"
)

const (
	firstOutageMinor, lastOutageMinor = 31, 34
	// firstMinorWithoutAL2 is the hop at which eksflow replaces an AL2 group.
	firstMinorWithoutAL2 = 33
)

// randomApp is one workload.
type randomApp struct {
	name     string
	kind     ownerKind
	nodeKind nodeKind
	replicas int
	revision int
	budget   bool
	// zonal gives each pod a volume in one zone.
	zonal bool
	// scales and deploys make its owners scale or deploy it throughout the upgrade.
	scales, deploys bool
	// stuckRollout gives one pod an image that cannot be pulled.
	stuckRollout bool
	// slow pods take a while to turn Ready.
	slow bool

	// breaksOn is the minor of the kubelets on which its pods crash, crashAfter from their start.
	breaksOn   int
	crashAfter time.Duration
	// crashLoops makes a crashed pod turn Ready, and crash again.
	crashLoops bool
	// selectsOldName pins it to the name of the AL2 group, which the successor does not have.
	selectsOldName bool
}

func (a randomApp) hasFault() bool { return a.breaksOn != 0 || a.selectsOldName }

// traits returns the names of the cases that the workload covers.
func (a randomApp) traits() []string {
	traits := []string{"of kind " + string(a.kind), "on " + string(a.nodeKind) + " nodes"}
	for trait, has := range map[string]bool{
		"with a budget": a.budget, "with zonal volumes": a.zonal, "being scaled": a.scales, "being deployed": a.deploys,
		"that start slowly":               a.slow,
		"that crash in a loop":            a.crashLoops,
		"short from the start":            a.stuckRollout,
		"that break at once":              a.breaksOn != 0 && a.crashAfter == 0,
		"that break after a delay":        a.crashAfter > 0,
		"that select a replaced group":    a.selectsOldName,
		"that break and were short first": a.breaksOn != 0 && a.stuckRollout,
	} {
		if has {
			traits = append(traits, trait)
		}
	}
	slices.Sort(traits[2:])
	return traits
}

// blockResponse is what the user does about a run that has stopped.
type blockResponse string

const (
	resumeUnfixed blockResponse = "resume with nothing fixed"
	repeatUnfixed blockResponse = "cancel and repeat with nothing fixed"
	fixAndResume  blockResponse = "fix and resume"
	fixAndRepeat  blockResponse = "fix, cancel and repeat"
)

// outageCase is one seed: workloads, an upgrade, and what the user does meanwhile.
type outageCase struct {
	seed     uint64
	from, to int
	apps     []randomApp
	steady   time.Duration
	flags    []string
	// wave is the most nodes that its --max-surge lets eksflow drain at once.
	wave int
	// cancels has, for each of the first runs, the number of changes to the cluster after which it is cancelled.
	cancels []int
	// responses end with a fix, unless no later case needs the cluster.
	responses []blockResponse
}

func (c outageCase) hasFault() bool { return slices.ContainsFunc(c.apps, randomApp.hasFault) }

// outageCluster runs several cases in turn, each from where the last one ended, since starting a cluster is the main
// cost.
type outageCluster struct {
	nodeKinds []nodeKind
	// groupSize is that of the self-managed group, and of the one on AL2.
	groupSize    int
	managedAddon bool
	cases        []outageCase
}

type rng struct{ *rand.Rand }

func (d rng) chance(percent int) bool { return d.IntN(100) < percent }

func oneOf[T any](d rng, choices ...T) T { return choices[d.IntN(len(choices))] }

// outageClusters returns the clusters of count seeds. A seed means the same whichever others are asked for.
func outageClusters(first, count uint64) (clusters []outageCluster) {
	for number, seed := uint64(1), uint64(1); seed < first+count; number++ {
		cluster := newOutageCluster(rng{rand.New(rand.NewPCG(number, 1))}, seed)
		seed += uint64(len(cluster.cases))
		cluster.cases = slices.DeleteFunc(cluster.cases, func(c outageCase) bool {
			return c.seed < first || c.seed >= first+count
		})
		if len(cluster.cases) > 0 {
			clusters = append(clusters, cluster)
		}
	}
	return clusters
}

func newOutageCluster(d rng, seed uint64) outageCluster {
	cluster := outageCluster{groupSize: oneOf(d, 2, 3, 4, 5), managedAddon: d.chance(25)}
	for len(cluster.nodeKinds) == 0 {
		cluster.nodeKinds = slices.DeleteFunc([]nodeKind{onManaged, onAL2, onSelfManaged}, func(nodeKind) bool {
			return d.chance(55)
		})
	}
	for _, home := range []nodeKind{onKarpenterNodes, onAutoMode, onFargate} {
		if d.chance(30) {
			cluster.nodeKinds = append(cluster.nodeKinds, home)
		}
	}
	hops := []int{1, 1, 1}
	if d.chance(15) {
		hops = oneOf(d, []int{2, 1}, []int{1, 2})
	}
	from := firstOutageMinor
	for i, n := range hops {
		cluster.cases = append(cluster.cases, cluster.newCase(seed+uint64(i), from, from+n))
		from += n
	}
	return cluster
}

func (cluster outageCluster) newCase(seed uint64, from, to int) outageCase {
	d := rng{rand.New(rand.NewPCG(seed, 2))}
	c := outageCase{seed: seed, from: from, to: to, steady: 2 * time.Second}
	kinds := []nodeKind{onAnyNode}
	for _, home := range cluster.nodeKinds {
		if home == onAL2 && from >= firstMinorWithoutAL2 {
			continue // Its successor is one more managed group.
		}
		kinds = append(kinds, home)
	}
	for i := range 3 + d.IntN(2) {
		c.apps = append(c.apps, newRandomApp(d, fmt.Sprintf("s%d-%c", seed, 'a'+i), oneOf(d, kinds...)))
	}
	if d.chance(55) {
		c.injectFault(d, kinds)
	} else {
		c.apps[0].scales = true
		c.apps[0].stuckRollout = false
		c.apps[0].zonal = false
		c.apps[1].deploys, c.apps[1].stuckRollout = true, false
		if d.chance(25) {
			c.flags = append(c.flags, "--max-parallel-node-groups", "3")
		}
	}
	if d.chance(15) {
		c.flags = append(c.flags, "--soak", "3s")
	}
	for range oneOf(d, 0, 0, 0, 0, 0, 1, 1, 2) {
		c.cancels = append(c.cancels, 1+d.IntN(6))
	}
	if d.chance(45) {
		c.responses = append(c.responses, oneOf(d, resumeUnfixed, repeatUnfixed, repeatUnfixed))
	}
	if to < lastOutageMinor {
		c.responses = append(c.responses, oneOf(d, fixAndResume, fixAndResume, fixAndRepeat))
	}
	c.wave = 1 // A tenth of any of these groups.
	if d.chance(75) {
		surge := oneOf(d, "2", "3", "50%", "100%")
		c.flags = append(c.flags, "--max-surge", surge)
		// A workload on Fargate has up to four pods.
		most := max(cluster.groupSize, 4)
		c.wave = map[string]int{"2": 2, "3": 3, "50%": (most + 1) / 2, "100%": most}[surge]
	}
	return c
}

func newRandomApp(d rng, name string, kind nodeKind) randomApp {
	a := randomApp{name: name, nodeKind: kind, replicas: 2 + d.IntN(2), budget: d.chance(40), slow: d.chance(25)}
	a.kind = oneOf(d, ownerDeployment, ownerDeployment, ownerStatefulSet, ownerStatefulSet, ownerCanary,
		ownerDatabase, ownerBroker)
	switch {
	case kind == onFargate:
		// eksflow evicts only the kinds that it knows from Fargate, and reports the others' nodes as left behind.
		a.kind = oneOf(d, ownerDeployment, ownerStatefulSet)
	case a.kind == ownerStatefulSet:
		// The simulated Karpenter and Auto Mode do not launch in the zone that a pending pod needs.
		a.zonal = slices.Contains([]nodeKind{onManaged, onAL2, onSelfManaged}, kind) && d.chance(70)
	}
	if a.stuckRollout = d.chance(20); a.stuckRollout {
		a.replicas++
	} else {
		a.scales, a.deploys = !a.zonal && d.chance(15), d.chance(15)
	}
	return a
}

// injectFault gives the first workload a fault. It favours the nodes that eksflow replaces itself.
func (c *outageCase) injectFault(d rng, kinds []nodeKind) {
	replacesAL2 := slices.Contains(kinds, onAL2) && c.to >= firstMinorWithoutAL2
	if slices.Contains(kinds, onSelfManaged) {
		kinds = append(kinds, onSelfManaged)
	}
	if replacesAL2 {
		kinds = append(kinds, onAL2, onAL2, onAL2)
	}
	a := newRandomApp(d, c.apps[0].name, oneOf(d, kinds...))
	// The oracle could not tell a pod that its owner deleted from one that eksflow evicted.
	a.deploys = false
	a.scales = a.scales && slices.Contains([]nodeKind{onManaged, onKarpenterNodes, onAutoMode}, a.nodeKind)
	if a.selectsOldName = a.nodeKind == onAL2 && replacesAL2 && d.chance(25); !a.selectsOldName {
		a.breaksOn = c.from + 1 + d.IntN(c.to-c.from)
		if d.chance(45) {
			// The margin is for a busy machine, on which the crash comes late.
			a.crashAfter = oneOf(d, time.Second, 2*time.Second)
			c.steady = 5 * time.Second
			a.crashLoops, a.slow = d.chance(30), false
		}
	}
	c.apps[0] = a
}

// scenario returns the cluster as earlier cases would have left it on that minor.
func (cluster outageCluster) scenario(name string, minor int) scenario.Cluster {
	s := scenario.Cluster{Version: fmt.Sprint("1.", minor), Manifests: customOwners()}
	if cluster.managedAddon {
		s.Addons = []scenario.Addon{{Name: "kube-proxy"}}
	}
	for _, home := range cluster.nodeKinds {
		switch home {
		case onManaged:
			s.NodeGroups = append(s.NodeGroups, scenario.NodeGroup{Name: "web", Size: 2})
		case onAL2:
			group := scenario.NodeGroup{Name: "legacy", Size: cluster.groupSize}
			if minor < firstMinorWithoutAL2 {
				group.AMIType = "AL2_x86_64"
			}
			s.NodeGroups = append(s.NodeGroups, group)
		case onSelfManaged:
			s.AutoScalingGroups = []scenario.AutoScalingGroup{
				{Name: name + "-own", Size: cluster.groupSize, Zones: []string{"a", "b"}},
			}
		case onKarpenterNodes:
			s.Manifests += fixtures.Karpenter + yamlStream(nodePool)
		case onAnyNode: // Only a workload has this kind.
		case onAutoMode:
			s.AutoMode = true
		case onFargate:
			s.FargateProfiles = []scenario.FargateProfile{
				{Name: fargateNamespace, Namespaces: []string{fargateNamespace}},
			}
			s.Manifests += yamlStream(`{apiVersion: v1, kind: Namespace, metadata: {name: ` + fargateNamespace + `}}`)
		}
	}
	return s
}

func (a randomApp) String() string {
	return fmt.Sprintf("%s: %d pods, %s", a.name, a.replicas, strings.Join(a.traits(), ", "))
}
