package eksctl

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/workflows/api"
)

// defaultCIDR is eksctl's.
const defaultCIDR = "192.168.0.0/16"

const (
	useOwnVPC = "create the VPC yourself, and give its subnets in place of network"
	notInVPC  = "it is in an existing VPC, but the file lists no subnets of one, so eksflow creates a new VPC; " +
		"list them in vpc.subnets, and convert the file again"
	onlyChecked = "eksctl checks it against the subnets, and eksflow goes by their IDs alone; there is nothing to do"
)

func (c *converter) convertNetwork() {
	vpc := c.root.get("vpc")
	c.vpc = readExistingVPC(vpc)
	if c.vpc == nil {
		c.convertNewVPC(vpc)
	} else {
		c.convertExistingVPC(vpc)
	}
	c.convertEndpoints(vpc)
	c.convertPrivateCluster(c.root.get("privateCluster"))
	c.convertKubernetesNetwork(c.root.get("kubernetesNetworkConfig"))

	c.root.dropEach(NotEquivalent, noLocalZones, "localZones")
	vpc.get("controlPlaneEgressMode").acceptOnly("AWS_MANAGED")
	vpc.dropEach(NotEquivalent, "the cluster file cannot route the control plane's traffic through your VPC; "+
		"create the cluster with eksctl", "controlPlaneEgressMode")
	vpc.dropEach(LeftOut, "eksflow adds no rules to security groups; allow these addresses in the cluster's "+
		"security group once it exists", "extraCIDRs", "extraIPv6CIDRs")
	vpc.dropEach(LeftOut, "all nodes share the security group that EKS creates; for another, give each group a "+
		"launchTemplate", "sharedNodeSecurityGroup", "manageSharedNodeSecurityGroupRules")
}

func (c *converter) convertNewVPC(vpc *field) {
	c.out.Network = &api.Network{
		CIDR:  cmp.Or(vpc.get("cidr").text(), defaultCIDR),
		Zones: c.root.get("availabilityZones").texts(),
		NAT:   readNAT(vpc.get("nat").get("gateway")),
		Tags:  c.out.Tags,
	}
	if vpc.get("controlPlaneOnPrivateSubnets").isTrue() {
		c.out.ResourcesVpcConfig.SubnetIDs = []string{api.PrivateSubnets}
	}
	vpc.dropEach(NotEquivalent, notInVPC, "id", "securityGroup", "controlPlaneSecurityGroupIDs")
	vpc.dropEach(LeftOut, "eksflow's network is IPv4 only; for IPv6 addresses, "+useOwnVPC,
		"autoAllocateIPv6", "ipv6Cidr", "ipv6Pool")
	vpc.get("hostnameType").acceptOnly("ip-name")
	vpc.dropEach(LeftOut, "eksflow's subnets name instances by their addresses; to change that, "+useOwnVPC,
		"hostnameType")
}

func readNAT(gateway *field) api.NAT {
	nat, ok := map[string]api.NAT{
		"": api.SingleNAT, "Single": api.SingleNAT, "HighlyAvailable": api.PerZoneNAT, "Disable": api.NoNAT,
	}[gateway.text()]
	if !ok {
		gateway.reject("must be Single, HighlyAvailable or Disable")
	}
	return nat
}

func (c *converter) convertExistingVPC(vpc *field) {
	settings := &c.out.ResourcesVpcConfig
	settings.SubnetIDs = vpc.get("controlPlaneSubnetIDs").texts()
	if onPrivate := vpc.get("controlPlaneOnPrivateSubnets"); settings.SubnetIDs == nil {
		settings.SubnetIDs = c.vpc.ids(true)
		if !onPrivate.isTrue() {
			settings.SubnetIDs = append(c.vpc.ids(false), settings.SubnetIDs...)
		}
	}
	if settings.SubnetIDs == nil {
		vpc.get("subnets").note(NotEquivalent, "no subnet for the control plane has an id, and eksflow looks none "+
			"up; give each its id, and convert the file again")
	}
	settings.SecurityGroupIDs = appendNew(vpc.get("controlPlaneSecurityGroupIDs").texts(),
		vpc.get("securityGroup").text())

	vpc.dropEach(LeftOut, onlyChecked, "id", "cidr", "ipv6Cidr")
	c.root.dropEach(LeftOut, onlyChecked, "availabilityZones")
	const unchanged = "eksflow does not change an existing VPC; check that it is set up this way"
	vpc.get("nat").get("gateway").acceptOnly("Disable")
	vpc.get("nat").dropEach(LeftOut, unchanged, "gateway")
	vpc.dropEach(LeftOut, unchanged, "autoAllocateIPv6", "ipv6Pool", "hostnameType")
}

func (c *converter) convertEndpoints(vpc *field) {
	endpoints, settings := vpc.get("clusterEndpoints"), &c.out.ResourcesVpcConfig
	public := endpoints.get("publicAccess")
	settings.EndpointPublicAccess = cmp.Or(read[*bool](public), new(true))
	settings.EndpointPrivateAccess = cmp.Or(read[*bool](endpoints.get("privateAccess")), new(false))
	settings.PublicAccessCidrs = vpc.get("publicAccessCIDRs").texts()
	if !*settings.EndpointPublicAccess {
		public.note(Changed, privateFromTheStart)
	}
}

const privateFromTheStart = "eksctl keeps the public endpoint until it has finished, and eksflow never turns it on; " +
	"run the worker where it can reach the VPC"

func (c *converter) convertPrivateCluster(private *field) {
	enabled := private.get("enabled")
	if !enabled.isTrue() {
		private.dropEach(LeftOut, "the cluster is not fully private; enable that, or remove this",
			"skipEndpointCreation", "additionalEndpointServices")
		return
	}
	settings := &c.out.ResourcesVpcConfig
	settings.EndpointPublicAccess, settings.EndpointPrivateAccess = new(false), new(true)
	if endpoints := c.root.get("vpc").get("clusterEndpoints"); endpoints.isSet() {
		endpoints.note(LeftOut, "a fully private cluster has only the private endpoint; there is nothing to do")
	}
	switch skip := private.get("skipEndpointCreation").isTrue(); {
	case c.vpc == nil:
		enabled.note(NotEquivalent, "eksflow's network has an internet gateway and no VPC endpoints; "+useOwnVPC)
	case !skip:
		enabled.note(NotEquivalent, "eksflow creates no VPC endpoints, so nodes could not reach AWS; create them "+
			"yourself, set skipEndpointCreation, and convert the file again")
	default:
		enabled.note(Changed, privateFromTheStart)
	}
	private.dropEach(LeftOut, "eksflow creates no VPC endpoints; create them yourself", "additionalEndpointServices")
}

func (c *converter) convertKubernetesNetwork(network *field) {
	settings, family := &c.out.KubernetesNetworkConfig, network.get("ipFamily")
	settings.ServiceIpv4Cidr = network.get("serviceIPv4CIDR").text()
	settings.IPFamily = readEnum[types.IpFamily](family)
	if c.isIPv6() && c.vpc == nil {
		family.note(NotEquivalent, "eksflow's network is IPv4 only; "+useOwnVPC)
	}
	network.dropEach(LeftOut, "EKS chooses the IPv6 block; there is nothing to do", "serviceIPv6CIDR")
}

func (c *converter) isIPv6() bool {
	return c.out.KubernetesNetworkConfig.IPFamily == types.IpFamilyIpv6
}

// subnetsInNewVPC returns a node group's subnets in the network that eksflow creates.
func (c *converter) subnetsInNewVPC(group *field, private bool) []string {
	kind := api.PublicSubnets
	if private {
		kind = api.PrivateSubnets
	}
	zones := group.get("availabilityZones").texts()
	for _, subnet := range group.get("subnets").items() {
		// eksctl names each subnet that it creates after its zone.
		if strings.HasPrefix(peek[string](subnet), c.out.Region) {
			zones = append(zones, subnet.text())
		}
		subnet.drop(NotEquivalent, notInVPC)
	}
	if len(zones) == 0 {
		return []string{kind}
	}
	var subnets []string
	for _, zone := range zones {
		subnets = appendNew(subnets, kind+"/"+zone)
	}
	return subnets
}

// includeGroupZones gives a network with no zones those that its node groups name, since eksflow might choose others.
func (c *converter) includeGroupZones() {
	if c.out.Network == nil || c.out.Network.Zones != nil {
		return
	}
	var zones []string
	for _, group := range c.out.NodeGroups {
		for _, subnet := range group.Subnets {
			_, zone, _ := strings.Cut(subnet, "/")
			zones = appendNew(zones, zone)
		}
	}
	slices.Sort(zones)
	switch at := c.root.get("availabilityZones"); {
	case len(zones) == 1:
		at.note(Changed, "it is not given, but a node group names a zone; set network.zones to that zone and another")
	case len(zones) > 1:
		c.out.Network.Zones = zones
		at.note(Changed, "it is not given, so the network has the zones that the node groups name; "+
			"add any others to network.zones")
	}
}
