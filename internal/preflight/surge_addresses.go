package preflight

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

var surgeAddressesCheck = check{
	name: "surge-addresses", applies: launchesNodes, awsOnly: true,
	run: func(ctx context.Context, s *clusterState) ([]api.Finding, error) {
		findings, err := findSurgeShortages(ctx, s)
		return notCheckedIfDenied(findings, err, "whether the subnets have room for new nodes")
	},
}

func findSurgeShortages(ctx context.Context, s *clusterState) ([]api.Finding, error) {
	cni, err := s.readVPCCNI(ctx)
	if err != nil || cni == nil || cni.ipv6 {
		return nil, err
	}
	if cni.indirect {
		return []api.Finding{notChecked(vpcCNIWorkload.String(),
			"whether the subnets have room for new nodes, since its settings are not all in its own env")}, nil
	}
	if _, err := s.pods(); err != nil { // This counts each node's pods.
		return nil, err
	}
	room := surgeRoom{cni: cni, parallel: max(s.Scope.MaxParallelGroups, 1)}
	if room.sources, err = s.listNodeSources(ctx); err != nil {
		return nil, err
	}
	ids := room.subnetIDs()
	if len(ids) == 0 {
		return nil, nil
	}
	if room.subnets, err = s.Cluster.AWS.Subnets(ctx, ids); err != nil {
		return nil, err
	}
	findings := room.check()
	if len(findings) == 0 || !cni.subnetDiscovery || cni.customNetworking {
		return findings, nil
	}
	// Subnets that the CNI discovers can only add room, so they are read only now.
	vpc := slices.Collect(maps.Values(room.subnets))[0].VPC
	if room.discovered, err = s.Cluster.AWS.DiscoverableSubnets(ctx, vpc); err != nil {
		return nil, err
	}
	maps.Copy(room.subnets, room.discovered)
	return room.check(), nil
}

// surgeRoom compares the addresses that new nodes take, while the old ones still run, with those that are free.
type surgeRoom struct {
	cni     *vpcCNI
	sources []nodeSource
	// parallel is how many groups roll at once.
	parallel int
	// subnets has every subnet by ID, and discovered those that the CNI may add to a node's own.
	subnets, discovered map[string]aws.Subnet
}

// addressDemand is what one source takes from a set of subnets, any of which will do.
type addressDemand struct {
	source  string
	subnets []string
	// least is what it cannot do without, and likely is an estimate.
	least, likely int
}

// surge is some nodes that are added at once.
type surge struct {
	// like are the present nodes that they replace.
	like    []*node
	subnets []string
	// least must be added, and up to most are.
	least, most int
}

func (r surgeRoom) subnetIDs() (ids []string) {
	for _, source := range r.sources {
		for _, n := range source.nodes {
			ids = append(ids, r.cni.podSubnetOf(n))
		}
		if len(source.nodes) > 0 {
			ids = append(ids, source.subnets...)
		}
	}
	return slices.DeleteFunc(plan.SortedUnique(ids), func(id string) bool { return id == "" })
}

func (r surgeRoom) check() (findings []api.Finding) {
	bySubnets := map[string][]addressDemand{}
	for _, source := range r.sources {
		for _, added := range r.surgesOf(source) {
			demands, complete := r.demandsOf(source.object, added)
			if !complete {
				findings = append(findings, notChecked(source.object,
					"whether its pods' subnets have room for new nodes, since no ENIConfig names them"))
			}
			for _, demand := range demands {
				key := strings.Join(demand.subnets, ",")
				bySubnets[key] = append(bySubnets[key], demand)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(bySubnets)) {
		findings = append(findings, r.checkDemands(bySubnets[key])...)
	}
	return findings
}

// surgesOf returns one surge for each zone if a source replaces nodes in their own zone, and otherwise one in all.
func (r surgeRoom) surgesOf(source nodeSource) (surges []surge) {
	nodes := slices.DeleteFunc(slices.Clone(source.nodes), func(n *node) bool { return !n.network.runsVPCCNI })
	subnetsByZone := map[string][]string{}
	var subnets []string
	for _, id := range plan.SortedUnique(slices.Clone(source.subnets)) {
		if subnet, exists := r.subnets[id]; exists {
			subnetsByZone[subnet.Zone] = append(subnetsByZone[subnet.Zone], id)
			subnets = append(subnets, id)
		}
	}
	if len(nodes) == 0 || len(subnets) == 0 {
		return nil
	}
	// The addresses of a roll that has begun may be taken already.
	required, perZone := 1, source.atOnce
	if source.begun {
		required = 0
	}
	switch source.method {
	case minimalRoll:
		return nil
	case groupReplacement:
		return []surge{{nodes, subnets, required * source.atOnce, source.atOnce}}
	case poolDrift: // Karpenter launches nothing for pods that fit on other nodes.
		return []surge{{nodes, subnets, 0, source.atOnce}}
	case managedRoll:
		perZone = max(2, ceilDiv(source.atOnce, len(subnetsByZone)))
	case selfManagedRoll: // Each zone's share follows.
	}
	for _, zone := range slices.Sorted(maps.Keys(subnetsByZone)) {
		elsewhere := func(n *node) bool { return n.labels[corev1.LabelTopologyZone] != zone }
		inZone := slices.DeleteFunc(slices.Clone(nodes), elsewhere)
		if source.method == selfManagedRoll {
			perZone = ceilDiv(source.atOnce*len(inZone), len(nodes))
		}
		if len(inZone) > 0 {
			surges = append(surges, surge{inZone, subnetsByZone[zone], required, perZone})
		}
	}
	return surges
}

// demandsOf returns what a surge takes from node and pod subnets. It reports false if the pods' are unknown.
func (r surgeRoom) demandsOf(source string, added surge) (demands []addressDemand, complete bool) {
	busy, idle, fewest := 0, 0, r.cni.leastAddresses(added.like[0].network.daemonPods)
	for _, n := range added.like {
		busy += r.cni.likelyAddresses(n, n.network.pods)
		idle += r.cni.likelyAddresses(n, n.network.daemonPods)
		fewest = min(fewest, r.cni.leastAddresses(n.network.daemonPods))
	}
	// New nodes beyond the number of old ones get only DaemonSets' pods.
	filled := min(added.most, len(added.like))
	likely := ceilDiv(filled*busy+(added.most-filled)*idle, len(added.like))

	forNodes := addressDemand{source, added.subnets, added.least, added.most}
	forPods := addressDemand{source, r.podSubnets(added), added.least * fewest, likely}
	switch {
	case len(forPods.subnets) == 0:
		return []addressDemand{forNodes}, false
	case slices.Equal(forPods.subnets, forNodes.subnets):
		return []addressDemand{forPods}, true
	}
	return []addressDemand{forNodes, forPods}, true
}

// podSubnets returns the subnets that a surge's pods may use, or none if they are unknown.
func (r surgeRoom) podSubnets(added surge) (ids []string) {
	if r.cni.customNetworking {
		for _, n := range added.like {
			id := r.cni.podSubnetOf(n)
			if _, exists := r.subnets[id]; !exists {
				return nil
			}
			ids = append(ids, id)
		}
		return plan.SortedUnique(ids)
	}
	for id, subnet := range r.discovered {
		if slices.ContainsFunc(added.subnets, func(own string) bool { return r.subnets[own].Zone == subnet.Zone }) {
			ids = append(ids, id)
		}
	}
	return plan.SortedUnique(append(ids, added.subnets...))
}

// checkDemands judges the demands on one set of subnets. Which groups roll together is not known, so it adds up the
// largest, and only for the estimate.
func (r surgeRoom) checkDemands(demands []addressDemand) []api.Finding {
	const fix = "free some addresses, add a subnet for pods, or give a managed group the update strategy MINIMAL"
	object := listNames("subnet", demands[0].subnets)
	free := 0
	for _, id := range demands[0].subnets {
		free += r.subnets[id].Free
	}
	neediest := slices.MaxFunc(demands, func(a, b addressDemand) int { return cmp.Compare(a.least, b.least) })
	if free < neediest.least {
		return []api.Finding{newFinding(api.SeverityBlocker, object, fix,
			"%s adds nodes before it removes any, which needs at least %s, and it has %d", neediest.source,
			freeAddresses(neediest.least), free)}
	}
	slices.SortStableFunc(demands, func(a, b addressDemand) int { return cmp.Compare(b.likely, a.likely) })
	likely := 0
	var sources []string
	for _, demand := range demands[:min(r.parallel, len(demands))] {
		likely += demand.likely
		sources = append(sources, demand.source)
	}
	if free >= likely {
		return nil
	}
	return []api.Finding{newFinding(api.SeverityWarning, object, "lower --max-surge, "+fix,
		"the new nodes of %s may take about %s while the old ones still run, and it has %d",
		text.JoinFirst(sources, maxNames), freeAddresses(likely), free)}
}

func freeAddresses(count int) string {
	if count == 1 {
		return "1 free address"
	}
	return strconv.Itoa(count) + " free addresses"
}
