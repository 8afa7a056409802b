package spec

import (
	"cmp"
	"strings"

	"github.com/eksflow/eksflow/workflows/api"
)

// The default and the limits of a network.
const (
	DefaultCIDR = "192.168.0.0/16"
	// MaxZones is how many zones a VPC's block has room for.
	MaxZones = 6
	// MaxCIDRBits leaves each public subnet a /27, the least that a load balancer takes.
	MaxCIDRBits = 22
)

// NATOf returns a network's choice of NAT gateways, or the default.
func NATOf(n api.Network) api.NAT { return cmp.Or(n.NAT, api.SingleNAT) }

// ParseSubnetName splits an entry of a list of subnets, such as private or private/us-west-2a. It reports false for
// an ID.
func ParseSubnetName(entry string) (kind, zone string, isName bool) {
	kind, zone, _ = strings.Cut(entry, "/")
	return kind, zone, kind == api.PublicSubnets || kind == api.PrivateSubnets
}
