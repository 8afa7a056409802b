package api

// Network is a VPC that eksflow creates for one cluster, with a public and a private subnet in each zone.
type Network struct {
	CIDR  string            `json:"cidr,omitempty" doc:"The VPC's IPv4 block; 192.168.0.0/16 if left out. It cannot change."`
	Zones []string          `json:"zones,omitempty" doc:"At least two zones; up to three that EKS accepts if left out."`
	NAT   NAT               `json:"nat,omitempty" doc:"The NAT gateways for the private subnets; single if left out."`
	Tags  map[string]string `json:"tags,omitempty" doc:"Added to the tags of the VPC and of everything in it."`
}

// NAT says how many NAT gateways a network has.
type NAT string

// The choices.
const (
	NoNAT      NAT = "none"
	SingleNAT  NAT = "single"
	PerZoneNAT NAT = "perZone"
)

// Values lists the choices.
func (NAT) Values() []NAT { return []NAT{NoNAT, SingleNAT, PerZoneNAT} }

// In a file with a network, a list of subnets may have these in place of IDs. Each means the subnets of that kind in
// every zone, or in one if a slash and the zone follow, as in private/us-west-2a.
const (
	PublicSubnets  = "public"
	PrivateSubnets = "private"
)
