package apply

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// defaultZones is how many zones a new network has if its file names none.
const defaultZones = 3

// subnetLists returns every list of subnets in a file.
func subnetLists(c *api.Cluster) []*[]string {
	lists := []*[]string{&c.ResourcesVpcConfig.SubnetIDs}
	for i := range c.NodeGroups {
		lists = append(lists, &c.NodeGroups[i].Subnets)
	}
	for i := range c.FargateProfiles {
		lists = append(lists, &c.FargateProfiles[i].Subnets)
	}
	return lists
}

// placeOf returns the kind and the zone of one of the network's subnets, given by its name or its ID.
func (a *planner) placeOf(entry string) (kind, zone string) {
	if part := a.live.Network.ByID(entry); part != nil {
		entry = part.Name
	}
	if kind, zone, isName := spec.ParseSubnetName(entry); isName {
		return kind, zone
	}
	return "", ""
}

// zonesOf returns the zones of the network's subnets in a list, sorted.
func (a *planner) zonesOf(subnets []string) (zones []string) {
	for _, entry := range subnets {
		if _, zone := a.placeOf(entry); zone != "" {
			zones = append(zones, zone)
		}
	}
	return plan.SortedUnique(zones)
}

func (a *planner) hasSubnetOf(kind string, subnets []string) bool {
	return slices.ContainsFunc(subnets, func(entry string) bool {
		of, _ := a.placeOf(entry)
		return of == kind
	})
}

// chooseZones returns the network's zones, sorted, and adds a blocker for one that cannot be added or dropped.
func (a *planner) chooseZones() []string {
	accepted := a.live.Network.Zones
	existing := a.zonesOf(spec.SortedKeys(a.NetworkIDs))
	zones := slices.Clone(a.Spec.Network.Zones)
	if len(zones) == 0 {
		zones = a.impliedZones(existing)
	}
	for _, zone := range existing {
		if !slices.Contains(zones, zone) {
			a.Findingf(api.SeverityBlocker, checkImmutable, "network.zones", fixNewNetwork,
				"dropping %s would delete subnets from under the cluster", zone)
		}
	}
	fix := "give network.zones from these: " + text.JoinFirst(accepted, 10)
	for _, zone := range zones {
		if !slices.Contains(existing, zone) && !slices.Contains(accepted, zone) {
			a.Findingf(api.SeverityBlocker, checkNetwork, "zone "+zone, fix,
				"this account has no such availability zone that EKS accepts")
		}
	}
	if len(zones) < 2 {
		a.Findingf(api.SeverityBlocker, checkNetwork, "network.zones", "choose another region",
			"EKS needs two zones, and this account has %d here that it accepts", len(accepted))
	}
	return plan.SortedUnique(append(zones, existing...))
}

// impliedZones returns the zones for a file that lists none: those that the network has or the file's subnets name,
// and for a new network enough others.
func (a *planner) impliedZones(existing []string) []string {
	zones := slices.Clone(existing)
	for _, list := range subnetLists(&a.Spec) {
		zones = append(zones, a.zonesOf(*list)...)
	}
	if vpc := a.part(plan.VPCName); vpc != nil {
		return plan.SortedUnique(append(zones, strings.Fields(vpc.Tags[zonesTag])...))
	}
	zones = plan.SortedUnique(zones)
	for _, zone := range a.live.Network.Zones {
		if len(zones) < defaultZones && !slices.Contains(zones, zone) {
			zones = append(zones, zone)
		}
	}
	return zones
}

// resolveSubnets fills in the lists of subnets for what is to be created, and replaces each name with an ID. A subnet
// that does not exist yet keeps its name, until the workflow has its ID.
func (a *planner) resolveSubnets() {
	file := &a.Spec
	forNodes := []string{api.PrivateSubnets}
	if spec.NATOf(*file.Network) == api.NoNAT {
		forNodes = []string{api.PublicSubnets}
	}
	if !a.live.Exists {
		a.fillInVpcConfig(forNodes)
	}
	for i, group := range file.NodeGroups {
		if group.Subnets == nil && a.liveGroup(group.Name) == nil {
			file.NodeGroups[i].Subnets = forNodes
		}
	}
	for i, profile := range file.FargateProfiles {
		if profile.Subnets == nil && a.liveProfile(profile.Name) == nil {
			file.FargateProfiles[i].Subnets = []string{api.PrivateSubnets}
		}
	}
	for i, list := range subnetLists(file) {
		zones := a.zones
		if i == 0 && a.live.Exists { // EKS keeps a control plane in the zones that it was created in.
			zones = a.zonesOf(a.live.Cluster.Spec.ResourcesVpcConfig.SubnetIDs)
			if *list != nil && !slices.Equal(a.zonesOf(expandSubnets(*list, zones)), zones) {
				a.Findingf(api.SeverityBlocker, checkImmutable, "resourcesVpcConfig.subnetIds",
					"give subnets in "+strings.Join(zones, ", "), "EKS cannot change the control plane's zones")
			}
		}
		*list = a.NetworkIDs.Resolve(expandSubnets(*list, zones))
	}
}

// fillInVpcConfig gives a new cluster the settings without which nodes could not join it.
func (a *planner) fillInVpcConfig(forNodes []string) {
	config := &a.Spec.ResourcesVpcConfig
	if config.SubnetIDs == nil {
		config.SubnetIDs = []string{api.PublicSubnets, api.PrivateSubnets}
		if ptr.Deref(a.Spec.ComputeConfig.Enabled, false) { // Auto Mode launches nodes in the cluster's subnets.
			config.SubnetIDs = forNodes
		}
	}
	// The file cannot list the nodes' public addresses, which do not exist yet.
	if cidrs := config.PublicAccessCidrs; config.EndpointPrivateAccess == nil && len(cidrs) > 0 &&
		!slices.Contains(cidrs, plan.DefaultRoute) {
		config.EndpointPrivateAccess = new(true)
	}
}

// expandSubnets replaces public and private with the subnet of that kind in each zone.
func expandSubnets(list, zones []string) []string {
	if len(list) == 0 {
		return list
	}
	var expanded []string
	for _, entry := range list {
		kind, zone, isName := spec.ParseSubnetName(entry)
		if !isName || zone != "" {
			expanded = append(expanded, entry)
			continue
		}
		for _, zone := range zones {
			expanded = append(expanded, subnetName(kind, zone))
		}
	}
	return plan.SortedUnique(expanded)
}

// liveGroup returns the newest usable node group with a name in the file, or nil.
func (a *planner) liveGroup(name string) *plan.Observed[api.NodeGroup] {
	named := func(g plan.Observed[api.NodeGroup]) bool {
		entry := a.entryOfGroup(g)
		return entry != nil && entry.Name == name
	}
	return classifyMatches(a.live.NodeGroups, named, named).base
}

// liveProfile is liveGroup for a Fargate profile.
func (a *planner) liveProfile(name string) *plan.Observed[api.FargateProfile] {
	named := func(p plan.Observed[api.FargateProfile]) bool {
		entry := a.entryOfProfile(p)
		return entry != nil && entry.Name == name
	}
	return classifyMatches(a.live.FargateProfiles, named, named).base
}

// blockAllocator hands out subnets' blocks. A private subnet takes one of the first six eighths of the VPC, since pods
// use its addresses. A public one takes an eighth of the last quarter.
type blockAllocator struct {
	vpc   netip.Prefix
	taken []netip.Prefix
}

func newBlockAllocator(cidr string, network plan.Network, vpc string) *blockAllocator {
	b := &blockAllocator{}
	b.vpc, _ = netip.ParsePrefix(cidr) // It was validated, or comes from EC2.
	for _, part := range slices.Concat(network.Parts, network.Foreign) {
		if block, err := netip.ParsePrefix(part.CIDR); err == nil && part.Kind == api.AWSSubnet && part.VPC == vpc {
			b.taken = append(b.taken, block)
		}
	}
	return b
}

// take returns the first free block for a kind of subnet, or "".
func (b *blockAllocator) take(kind string) string {
	bits, first, end := b.vpc.Bits()+3, uint32(0), uint32(spec.MaxZones)
	if kind == api.PublicSubnets {
		bits, first, end = b.vpc.Bits()+5, 24, 32
	}
	for i := first; i < end; i++ {
		address := b.vpc.Addr().As4()
		binary.BigEndian.PutUint32(address[:], binary.BigEndian.Uint32(address[:])+i<<(32-bits))
		if block := netip.PrefixFrom(netip.AddrFrom4(address), bits); !slices.ContainsFunc(b.taken, block.Overlaps) {
			b.taken = append(b.taken, block)
			return block.String()
		}
	}
	return ""
}
