package eksctl

import (
	"cmp"
	"slices"
	"strings"
)

// existingVPC has the subnets that the file lists with an ID.
type existingVPC struct {
	subnets []subnet
}

type subnet struct {
	// name is its key in the file: its zone, or any name.
	name, id string
	private  bool
	zone     *field
}

// readExistingVPC returns nil if the file names no subnets, in which case eksctl creates a VPC.
func readExistingVPC(vpc *field) *existingVPC {
	var existing existingVPC
	named := vpc.get("controlPlaneSubnetIDs").isSet()
	if !named {
		vpc.get("controlPlaneSubnetIDs").accept()
	}
	for _, kind := range []string{"public", "private"} {
		for _, entry := range vpc.get("subnets").get(kind).entries() {
			named = true
			id := entry.get("id").text()
			if id == "" {
				entry.note(LeftOut, "it has no id, and eksflow does not look subnets up; give it one, and convert "+
					"the file again")
				entry.accept()
				continue
			}
			entry.dropEach(LeftOut, onlyChecked, "cidr")
			existing.subnets = append(existing.subnets, subnet{entry.key, id, kind == "private", entry.get("az")})
		}
	}
	if !named {
		return nil
	}
	// The order of an object's fields must not matter.
	slices.SortStableFunc(existing.subnets, func(a, b subnet) int { return cmp.Compare(a.name, b.name) })
	return &existing
}

// ids returns the IDs of the private subnets, or of the public ones.
func (v *existingVPC) ids(private bool) (ids []string) {
	for _, s := range v.subnets {
		if s.private == private {
			ids = append(ids, s.id)
		}
	}
	return ids
}

// subnetsOf returns a node group's subnets, or nil if the file does not say which they are.
func (v *existingVPC) subnetsOf(group *field, private bool) []string {
	zones, names := group.get("availabilityZones").items(), group.get("subnets").items()
	var ids []string
	if len(zones)+len(names) == 0 {
		ids = v.ids(private)
	}
	for _, zone := range zones {
		found := v.inZone(zone.text(), private)
		if found == nil {
			zone.note(LeftOut, "the file lists no subnet for this group with an id and this zone; add its ID to "+
				"the group's subnets")
		}
		ids = appendNew(ids, found...)
	}
	for _, name := range names {
		id := v.idOf(name.text(), private)
		if id == "" {
			name.note(LeftOut, "the file lists no subnet with an id under this name; add its ID to the group's subnets")
		}
		ids = appendNew(ids, id)
	}
	switch {
	case ids != nil:
	case private || len(zones)+len(names) > 0:
		group.note(NotEquivalent, "the file does not give the IDs of this group's subnets, so it would use the "+
			"cluster's, which may be public; set its subnets")
	default:
		group.note(Changed, "the file lists no public subnets, so this group uses the cluster's; check those")
	}
	return ids
}

func (v *existingVPC) inZone(zone string, private bool) (ids []string) {
	for _, s := range v.subnets {
		if s.private == private && cmp.Or(peek[string](s.zone), s.name) == zone {
			s.zone.accept()
			ids = append(ids, s.id)
		}
	}
	return ids
}

// idOf returns the ID of the subnet that a group names, or "". A public and a private subnet may share a name.
func (v *existingVPC) idOf(name string, private bool) string {
	for _, kind := range []bool{private, !private} {
		for _, s := range v.subnets {
			if s.name == name && s.private == kind {
				return s.id
			}
		}
	}
	if strings.HasPrefix(name, "subnet-") {
		return name
	}
	return ""
}

// dropUnusedZones lists the zones that selected no subnet for a node group.
func (v *existingVPC) dropUnusedZones() {
	for _, s := range v.subnets {
		s.zone.drop(LeftOut, onlyChecked)
	}
}
