package scenario

import "regexp"

var accountFormat = format{regexp.MustCompile(`^\d{12}$`), `an account's ID of 12 digits, such as "111122223333"`}

// Account is an AWS account that begins with no VPC, subnets or roles.
type Account struct {
	ID string `json:"id" yaml:"id"`
	// Behavior may set the fields that concern an account, not a cluster.
	Behavior Behavior `json:"behavior,omitzero" yaml:"behavior"`
}

// Validate reports every bad value.
func (a Account) Validate() error { return check(a.validate) }

func (a Account) validate(p *problems, at string) {
	p.match(at+"id", a.ID, accountFormat)
	a.Behavior.validate(p, at+"behavior.")
	others := a.Behavior
	others.NATGateway, others.RolePropagation, others.EC2Propagation = nil, nil, nil
	p.require(others == Behavior{}, at+"behavior", "a cluster's field",
		"only natGateway, rolePropagation and ec2Propagation")
}
