package scenario

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	subnetFormat   = format{regexp.MustCompile(`^subnet-[0-9a-z]+$`), "a subnet's ID such as subnet-0a1b2c3d"}
	roleNameFormat = format{
		regexp.MustCompile(`^([\w+=,.@-]+/)*[\w+=,.@-]{1,64}$`), "a role's name such as team/deployer",
	}
)

// Existing is what every account but the empty ones has, in each region, before any cluster uses it.
type Existing struct {
	Subnets []string `json:"subnets,omitempty" yaml:"subnets"`
	// Roles holds the names of IAM roles, each prefixed with its path if it has one.
	Roles []string `json:"roles,omitempty" yaml:"roles"`
}

// builtIn holds the subnets and roles that scenario clusters and the example files use.
var builtIn = Existing{
	Subnets: []string{"subnet-a", "subnet-b", "subnet-0a1b2c3d", "subnet-4e5f6a7b"},
	Roles: []string{
		"eks-cluster", "eks-node", "eks-self-managed-node", "eks-fargate", "eks-auto-cluster", "eks-auto-node",
		"shop-cluster", "shop-node", "shop-developer", "shop-autoscaler", "legacy-ci",
	},
}

// AllExisting returns the subnets and roles that the scenario names, and the built-in ones.
func (s Scenario) AllExisting() Existing {
	all := Existing{
		Subnets: slices.Concat(s.Existing.Subnets, builtIn.Subnets),
		Roles:   slices.Concat(s.Existing.Roles, builtIn.Roles),
	}
	for _, role := range s.Roles {
		_, name, _ := strings.Cut(role.ARN, ":role/")
		all.Roles = append(all.Roles, name)
	}
	return all
}

func (e Existing) validate(p *problems) {
	for i, id := range e.Subnets {
		p.match(fmt.Sprintf("existing.subnets[%d]", i), id, subnetFormat)
	}
	for i, name := range e.Roles {
		p.match(fmt.Sprintf("existing.roles[%d]", i), name, roleNameFormat)
	}
}
