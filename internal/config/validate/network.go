package validate

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

func checkNetwork(ps *strict.Problems, c api.Cluster) {
	checkClusterSubnets(ps, c)
	for i, group := range c.NodeGroups {
		checkSubnetNames(ps, fmt.Sprintf("nodeGroups[%d].subnets", i), group.Subnets, c)
	}
	for i, profile := range c.FargateProfiles {
		at := fmt.Sprintf("fargateProfiles[%d].subnets", i)
		checkSubnetNames(ps, at, profile.Subnets, c)
		if slices.ContainsFunc(profile.Subnets, func(s string) bool {
			return strings.HasPrefix(s, api.PublicSubnets)
		}) {
			ps.Add(at, "Fargate runs only in private subnets; give private")
		}
	}
	n := c.Network
	if n == nil {
		return
	}
	checkCIDR(ps, c)
	checkCreatedTags(ps, "network.tags", n.Tags)
	if len(n.Zones) == 1 || len(n.Zones) > spec.MaxZones {
		ps.Add("network.zones", "has %d; give 2 to %d, or leave it out", len(n.Zones), spec.MaxZones)
	}
	eachUnique(ps, "network.zones", n.Zones, func(zone string) string { return zone },
		func(ps *strict.Problems, at, zone string) { checkZone(ps, at, zone, c.Region) })
	if c.KubernetesNetworkConfig.IPFamily == types.IpFamilyIpv6 {
		ps.Add("kubernetesNetworkConfig.ipFamily", "ipv6 needs a dual-stack VPC, and network creates only IPv4; "+
			"remove network, and give the subnetIds of a dual-stack VPC")
	}
}

func checkZone(ps *strict.Problems, at, zone, region string) {
	letter, inRegion := strings.CutPrefix(zone, region)
	if region != "" && (!inRegion || len(letter) != 1 || letter < "a" || letter > "z") {
		ps.Add(at, "%.60q is not an availability zone of %s; give one such as %[2]sa", zone, region)
	}
}

// checkCIDR checks the VPC's block. Its parser interns zone names, which does not change the result.
//
//workflowcheck:ignore
func checkCIDR(ps *strict.Problems, c api.Cluster) {
	block, err := netip.ParsePrefix(cmp.Or(c.Network.CIDR, spec.DefaultCIDR))
	services, _ := netip.ParsePrefix(c.KubernetesNetworkConfig.ServiceIpv4Cidr)
	switch {
	case err != nil || !block.Addr().Is4():
		ps.Add("network.cidr", "%.60q is not an IPv4 block, such as 10.0.0.0/16", c.Network.CIDR)
	case block.Bits() < 16 || block.Bits() > spec.MaxCIDRBits:
		ps.Add("network.cidr", "is a /%d; give a block from /16 to /%d", block.Bits(), spec.MaxCIDRBits)
	case block != block.Masked():
		ps.Add("network.cidr", "does not start at the first address of its block; give %s", block.Masked())
	case block.Overlaps(services):
		ps.Add("kubernetesNetworkConfig.serviceIpv4Cidr", "overlaps the VPC's block %s; change one of them", block)
	}
}

func checkClusterSubnets(ps *strict.Problems, c api.Cluster) {
	const at = "resourcesVpcConfig.subnetIds"
	subnets := c.ResourcesVpcConfig.SubnetIDs
	checkSubnetNames(ps, at, subnets, c)
	var places []string
	for _, entry := range subnets {
		switch _, zone, isName := spec.ParseSubnetName(entry); {
		case isName && zone == "":
			return
		case isName && !slices.Contains(places, zone):
			places = append(places, zone)
		case !isName && c.Network != nil:
			ps.Add(at, "has the ID %.60q, but network creates the cluster's subnets; "+
				"remove one of the two, or give public or private", entry)
			return
		case !isName:
			places = append(places, entry)
		}
	}
	if subnets != nil && len(places) < 2 {
		ps.Add(at, "needs at least two subnets, in different zones")
	}
}

func checkSubnetNames(ps *strict.Problems, path string, subnets []string, c api.Cluster) {
	for i, entry := range subnets {
		at := fmt.Sprintf("%s[%d]", path, i)
		switch kind, zone, isName := spec.ParseSubnetName(entry); {
		case !isName && c.Network != nil && !strings.HasPrefix(entry, "subnet-"):
			ps.Add(at, "%.60q is not a subnet; give public, private, or one in a zone, such as private/%sa",
				entry, c.Region)
		case !isName:
		case c.Network == nil:
			ps.Add(at, "%.60q means subnets that eksflow creates; add network: {}, or give subnet IDs", entry)
		case entry == kind:
		case len(c.Network.Zones) > 0 && !slices.Contains(c.Network.Zones, zone):
			ps.Add(at, "zone %.60q is not in network.zones; add it there", zone)
		default:
			checkZone(ps, at, zone, c.Region)
		}
	}
}

// checkCreatedTags checks tags that share AWS's limit of 50 with eksflow's own.
func checkCreatedTags(ps *strict.Problems, at string, tags map[string]string) {
	const most = 40
	checkTags(ps, at, tags)
	if len(tags) > most {
		ps.Add(at, "has %d tags; give at most %d", len(tags), most)
	}
}
