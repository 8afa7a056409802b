package scenario

import (
	"maps"
	"slices"
)

// Capacity limits what a cluster's self-managed groups can launch from now on. The zero value limits nothing.
type Capacity struct {
	// Group restricts the limits to one group. Without it, the cluster's groups share them.
	Group string `json:"group,omitempty" yaml:"group"`
	// Zones holds how many more instances EC2 has in zone a, b or c. A termination does not add to that.
	Zones map[string]int `json:"zones,omitempty" yaml:"zones"`
	// Quota is how many more instances the vCPU quota allows. Each termination adds one.
	Quota *int `json:"quota,omitempty" yaml:"quota"`
}

// Validate reports every bad value.
func (c Capacity) Validate() error { return check(c.validate) }

func (c Capacity) validate(p *problems, at string) {
	p.matchIfSet(at+"group", c.Group, labelFormat)
	for _, zone := range slices.Sorted(maps.Keys(c.Zones)) {
		oneOf(p, at+"zones", zone, Zones)
		p.require(c.Zones[zone] >= 0, at+"zones."+zone, c.Zones[zone], "0 or more")
	}
	if c.Quota != nil {
		p.require(*c.Quota >= 0, at+"quota", *c.Quota, "0 or more")
	}
}
