package apply

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

const (
	checkEgress = "no-egress"
	routeField  = "route " + plan.DefaultRoute
)

func gatewayName(zone string) string { return "nat/" + zone }

func addressName(zone string) string { return "address/" + zone }

// wantedGatewayZones returns the zones in which the file wants a NAT gateway. A single one stays where it is.
func (a *planner) wantedGatewayZones() []string {
	switch nat := spec.NATOf(*a.Spec.Network); {
	case nat == api.NoNAT, len(a.zones) == 0:
		return nil
	case nat == api.PerZoneNAT:
		return a.zones
	}
	for _, name := range []func(string) string{gatewayName, addressName} {
		if i := slices.IndexFunc(a.zones, func(zone string) bool { return a.part(name(zone)) != nil }); i >= 0 {
			return a.zones[i : i+1]
		}
	}
	return a.zones[:1]
}

// planGatewaysAndRoutes plans the NAT gateways, and a route table for the public subnets and for each private one. A
// gateway that the file no longer wants keeps its traffic until it is pruned.
func (a *planner) planGatewaysAndRoutes() {
	wanted := a.wantedGatewayZones()
	var shared string
	if len(wanted) > 0 {
		shared = gatewayName(wanted[0])
	}
	a.planRouteTable(api.PublicSubnets, plan.InternetGatewayName, expandSubnets([]string{api.PublicSubnets}, a.zones))
	for _, zone := range a.zones {
		gateway := gatewayName(zone)
		if slices.Contains(wanted, zone) {
			a.planGateway(zone)
		} else {
			a.dropGateway(zone, shared == "")
			if a.Prune || a.part(gateway) == nil {
				gateway = shared
			}
		}
		private := subnetName(api.PrivateSubnets, zone)
		a.planRouteTable(private, gateway, []string{private})
	}
}

func (a *planner) planGateway(zone string) {
	address := plan.NetworkIntent{Kind: api.AWSAddress, Name: addressName(zone)}
	if a.putPart(plan.PutAddress, "the Elastic IP address for "+zone, address) {
		a.addCost(publicAddress, 1, "for NAT gateways")
	}
	gateway := plan.NetworkIntent{
		Kind: api.AWSNATGateway, Name: gatewayName(zone), Address: address.Name,
		Subnets: []string{subnetName(api.PublicSubnets, zone)},
	}
	if a.putPart(plan.PutNATGateway, "the NAT gateway in "+zone, gateway) {
		a.addCost(string(api.AWSNATGateway), 1, "and for the data that passes")
	}
}

// planRouteTable plans one table. A subnet that somebody has given another table keeps it.
func (a *planner) planRouteTable(name, gateway string, subnets []string) {
	want := plan.NetworkIntent{Kind: api.AWSRouteTable, Name: "routes/" + name, Gateway: gateway, Subnets: subnets}
	var fields []api.FieldChange
	target := cmp.Or(a.part(want.Name), &plan.NetworkPart{}).Routes[plan.DefaultRoute]
	if gateway != "" && (target == "" || target != a.NetworkIDs[gateway]) {
		fields = append(fields, api.FieldChange{Path: routeField, From: target, To: gateway})
	}
	for _, subnet := range subnets {
		if !a.live.Network.HasRouteTable(a.NetworkIDs[subnet]) {
			fields = append(fields, api.FieldChange{Path: "subnet", To: subnet})
		}
	}
	a.putPart(plan.PutRouteTable, "the route table for "+name, want, fields...)
}

// dropGateway prunes or lists a zone's gateway and address. With dropsRoutes, no other gateway takes its routes over.
func (a *planner) dropGateway(zone string, dropsRoutes bool) {
	var parts []plan.NetworkPart
	var names []string
	for _, name := range []string{gatewayName(zone), addressName(zone)} {
		if part := a.part(name); part != nil && part.ForeignUser == "" {
			parts = append(parts, *part)
			names = append(names, part.String())
		}
	}
	if len(parts) == 0 {
		return
	}
	removal, deletions := plan.RemovalOf(parts)
	for _, table := range a.live.Network.RouteTables() {
		routes := maps.Clone(table.Routes)
		if a.live.Network.ByID(table.ID) != nil && routes[plan.DefaultRoute] == parts[0].ID {
			delete(routes, plan.DefaultRoute)
			if dropsRoutes {
				route := guard.PartRef(api.AWSRoute, plan.DefaultRoute, table.ID)
				deletions = append(deletions, api.Deletion{ResourceRef: route})
			}
		}
		if a.Prune && slices.Contains(slices.Collect(maps.Values(routes)), parts[0].ID) {
			a.Findingf(api.SeverityBlocker, checkNetwork, parts[0].String(), "move that route, or keep the gateway",
				"somebody else has added a route to it in %s", table.PartRef)
		}
	}
	change := api.Change{Title: "Delete the NAT gateway in " + zone + ", and release its address", Disruptive: true}
	action := plan.DeleteNATGateways.New(api.Resource{Kind: api.ResourceNetwork, Name: gatewayName(zone)}, removal,
		change)
	a.pruneOrList(strings.Join(names, " and "), plan.WithDeletes(action, plan.NewDeletes(deletions)))
}

// checkEgress adds a blocker for compute that the plan leaves in private subnets with no way out, where it could
// neither join the cluster nor pull images. VPC endpoints also serve, so it can be waived.
func (a *planner) checkEgress(changes plan.ComputeChanges) {
	if a.Spec.Network == nil || spec.NATOf(*a.Spec.Network) != api.NoNAT {
		return
	}
	earlier := len(a.Findings)
	losesGateway := a.HasAction(plan.DeleteNATGateways.Is)
	check := func(kind api.ResourceKind, name string, subnets []string) {
		if slices.ContainsFunc(subnets, a.hasNoEgress) {
			a.Findingf(api.SeverityBlocker, checkEgress, api.Resource{Kind: kind, Name: name}.String(),
				"set network.nat to single, or give it public subnets; waive this if the VPC has endpoints instead",
				"it is in private subnets, and with nat: none they have no route to the cluster or to any registry")
		}
	}
	for _, group := range changes.Created {
		check(api.ResourceNodeGroup, group.Name, group.Subnets)
	}
	for _, profile := range changes.CreatedProfiles {
		check(api.ResourceFargateProfile, profile.Name, profile.Subnets)
	}
	if end := a.finalSettings(); ptr.Deref(end.ComputeConfig.Enabled, false) &&
		(losesGateway || !ptr.Deref(a.live.Cluster.Spec.ComputeConfig.Enabled, false)) {
		check(api.ResourceCluster, a.Spec.Name, end.ResourcesVpcConfig.SubnetIDs)
	}
	if losesGateway {
		for _, group := range a.stayingGroups() {
			check(api.ResourceNodeGroup, group.ID, group.Spec.Subnets)
		}
		for _, profile := range a.stayingProfiles() {
			check(api.ResourceFargateProfile, profile.ID, profile.Spec.Subnets)
		}
		for _, pool := range plan.SortedUnique(a.karpenterPools()) {
			check(api.ResourceNodePool, pool, expandSubnets([]string{api.PrivateSubnets}, a.zones))
		}
	}
	plan.Waive(a.Findings[earlier:], slices.Concat(a.Waive, a.Progress.Waived))
}

// karpenterPools returns the pool of each of Karpenter's nodes, whose subnets are not known.
func (a *planner) karpenterPools() (pools []string) {
	for _, node := range a.live.Nodes {
		if node.Kind == plan.KarpenterNode {
			pools = append(pools, node.Pool)
		}
	}
	return pools
}

// hasNoEgress reports whether a private subnet has no default route once a plan without gateways is carried out.
func (a *planner) hasNoEgress(subnet string) bool {
	kind, zone := a.placeOf(subnet)
	id := a.NetworkIDs[subnetName(kind, zone)]
	tables := a.live.Network.RouteTables()
	return kind == api.PrivateSubnets && !slices.ContainsFunc(tables, func(t plan.NetworkPart) bool {
		target := t.Routes[plan.DefaultRoute]
		return t.Associations[id] != "" && target != "" && (!a.Prune || a.live.Network.ByID(target) == nil)
	})
}

// stayingGroups returns the node groups that the plan does not delete.
func (a *planner) stayingGroups() []plan.Observed[api.NodeGroup] {
	return slices.DeleteFunc(slices.Clone(a.live.NodeGroups), func(g plan.Observed[api.NodeGroup]) bool {
		return slices.Contains(a.leaving, api.Resource{Kind: api.ResourceNodeGroup, Name: g.ID})
	})
}

// stayingProfiles returns the Fargate profiles that the plan does not delete.
func (a *planner) stayingProfiles() []plan.Observed[api.FargateProfile] {
	deleted := a.targetsOf(plan.DeleteFargateProfile.Is)
	return slices.DeleteFunc(slices.Clone(a.live.FargateProfiles), func(p plan.Observed[api.FargateProfile]) bool {
		return !p.IsUsable() || slices.Contains(deleted, p.ID)
	})
}
