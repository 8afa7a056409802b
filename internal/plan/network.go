package plan

import (
	"cmp"
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/workflows/api"
)

// The kinds of action on a cluster's network. Each of the first six creates a part, or finishes one that exists.
const (
	PutVPC             KindOf[NetworkIntent] = "vpc.put"
	PutInternetGateway KindOf[NetworkIntent] = "internet-gateway.put"
	PutSubnet          KindOf[NetworkIntent] = "subnet.put"
	PutAddress         KindOf[NetworkIntent] = "address.put"
	PutNATGateway      KindOf[NetworkIntent] = "nat-gateway.put"
	PutRouteTable      KindOf[NetworkIntent] = "route-table.put"
	// DeleteNATGateways also releases their addresses.
	DeleteNATGateways KindOf[NetworkRemoval] = "nat-gateways.delete"
	// DeleteDuplicates deletes the unused copies that EC2 made of a part after a lost reply.
	DeleteDuplicates KindOf[struct{}] = "network.delete-duplicates"
)

// The names of the parts of which a network has one. Every part has its name in NameTag.
const (
	VPCName             = "vpc"
	InternetGatewayName = "internet-gateway"
)

// DefaultRoute is the destination of the one route that eksflow adds to a route table.
const DefaultRoute = "0.0.0.0/0"

// NetworkIntent describes one part of a network. It refers to others by name, since they may have no ID yet.
type NetworkIntent struct {
	Kind api.AWSResourceKind `json:"kind"`
	Name string              `json:"name"`
	CIDR string              `json:"cidr,omitempty"`
	Zone string              `json:"zone,omitempty"`
	// PublicIPs gives the instances of a subnet a public address.
	PublicIPs bool `json:"publicIps,omitempty"`
	// Subnets are a route table's, or the one that a NAT gateway is in.
	Subnets []string `json:"subnets,omitempty"`
	// Address is a NAT gateway's. Gateway is the target of a route table's default route, if it has one.
	Address string `json:"address,omitempty"`
	Gateway string `json:"gateway,omitempty"`
	// Tags are all those of a new part, or those to add to an existing one.
	Tags map[string]string `json:"tags,omitempty"`
}

// NetworkIDs has the IDs of a network's parts, by name.
type NetworkIDs map[string]string

// Resolve replaces names with IDs. An entry that names no part stays as it is.
func (ids NetworkIDs) Resolve(entries []string) []string {
	resolved := slices.Clone(entries)
	for i, entry := range entries {
		resolved[i] = cmp.Or(ids[entry], entry)
	}
	return resolved
}

// PartRef identifies a part of a network.
type PartRef struct {
	Kind api.AWSResourceKind `json:"kind"`
	ID   string              `json:"id"`
}

func (r PartRef) String() string { return string(r.Kind) + " " + r.ID }

// NetworkRemoval is the intent of an action that deletes parts of a network.
type NetworkRemoval struct {
	Parts []PartRef `json:"parts"`
}

// NetworkPart is an observed VPC, or something in or around one.
type NetworkPart struct {
	PartRef
	Name string
	// VPC is the one that the part is in, is attached to or serves. A VPC has its own ID here.
	VPC        string
	Tags       map[string]string
	CIDR, Zone string
	// Pending is set until EC2 has made the part available, and Deleting once it is deleting it.
	Pending, Deleting bool
	// DNSOff is set on a VPC that lacks DNS support or host names. It is read only for an apply.
	DNSOff    bool
	PublicIPs bool
	// User is the NAT gateway of eksflow's that has an address. ForeignUser is anything else that has it.
	User, ForeignUser string
	// Routes has a route table's targets by destination, and Associations has its association with each subnet.
	Routes, Associations map[string]string
}

// Network is what eksflow created in EC2 for one cluster.
type Network struct {
	Parts []NetworkPart
	// Foreign has the subnets, route tables and NAT gateways that others have put in its VPCs.
	Foreign []NetworkPart
	// GatewayInterfaces are the network interfaces of those VPCs' NAT gateways.
	GatewayInterfaces []string
	// Zones are the region's zones that EKS accepts. They are read only for an apply.
	Zones []string
}

// Of returns eksflow's parts of some kinds.
func (n Network) Of(kinds ...api.AWSResourceKind) []NetworkPart {
	return slices.DeleteFunc(slices.Clone(n.Parts), func(p NetworkPart) bool { return !slices.Contains(kinds, p.Kind) })
}

// ByID returns eksflow's part with an ID, or nil.
func (n Network) ByID(id string) *NetworkPart {
	if i := slices.IndexFunc(n.Parts, func(p NetworkPart) bool { return p.ID == id }); i >= 0 {
		return &n.Parts[i]
	}
	return nil
}

// RouteTables returns every route table in the VPCs, whoever created it, but for the main ones.
func (n Network) RouteTables() []NetworkPart {
	return slices.DeleteFunc(slices.Concat(n.Parts, n.Foreign), func(p NetworkPart) bool {
		return p.Kind != api.AWSRouteTable
	})
}

// HasRouteTable reports whether a subnet is associated with a route table, whoever did that.
func (n Network) HasRouteTable(subnet string) bool {
	return slices.ContainsFunc(n.RouteTables(), func(t NetworkPart) bool { return t.Associations[subnet] != "" })
}

// dependents counts what relies on a part. It is zero only for a part that can go without harm.
func (n Network) dependents(part NetworkPart) (count int) {
	switch part.Kind {
	case api.AWSVPC:
		for _, other := range slices.Concat(n.Parts, n.Foreign) {
			if other.VPC == part.ID && other.ID != part.ID {
				count++
			}
		}
		return count
	case api.AWSRouteTable:
		return len(part.Associations)
	case api.AWSInternetGateway, api.AWSAddress:
		if part.VPC+part.User+part.ForeignUser == "" {
			return 0
		}
	default:
	}
	return 1
}

// IDs returns the part that counts for each name: the one in use, or else the one with the lowest ID.
func (n Network) IDs() NetworkIDs {
	parts := slices.SortedFunc(slices.Values(n.Parts), func(a, b NetworkPart) int {
		return cmp.Or(n.dependents(b)-n.dependents(a), cmp.Compare(a.ID, b.ID))
	})
	ids := NetworkIDs{}
	if i := slices.IndexFunc(parts, func(p NetworkPart) bool { return p.Kind == api.AWSVPC }); i >= 0 {
		ids[VPCName] = parts[i].ID
	}
	for _, part := range parts {
		if ids[part.Name] == "" && !part.Deleting && (part.VPC == "" || part.VPC == ids[VPCName]) {
			ids[part.Name] = part.ID
		}
	}
	return ids
}

// Duplicates returns the unused parts whose name belongs to another one in ids.
func (n Network) Duplicates(ids NetworkIDs) []NetworkPart {
	return slices.DeleteFunc(slices.Clone(n.Parts), func(p NetworkPart) bool {
		return ids[p.Name] == "" || ids[p.Name] == p.ID || n.dependents(p) > 0
	})
}

// RemovalOf returns the intent and the deletions of an action that deletes some parts.
func RemovalOf(parts []NetworkPart) (removal NetworkRemoval, deletions []api.Deletion) {
	for _, part := range parts {
		removal.Parts = append(removal.Parts, part.PartRef)
		deletions = append(deletions, api.Deletion{ResourceRef: guard.AWSRef(part.Kind, part.ID)})
		var associations []string
		for _, id := range part.Associations {
			associations = append(associations, id)
		}
		for _, id := range SortedUnique(associations) {
			deletions = append(deletions,
				api.Deletion{ResourceRef: guard.AWSRef(guard.RouteAssociation, id), Via: part.String()})
		}
	}
	return removal, deletions
}
