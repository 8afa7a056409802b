// Package accounts knows which AWS accounts are empty, and how each behaves.
package accounts

import (
	"context"
	"fmt"
	"net/url"
	"sync"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// Registry holds the empty accounts. Every other account has a default VPC, and the scenario's subnets and roles.
type Registry struct {
	Moto awsapi.Moto
	// DefaultBehavior returns the sandbox's behaviour, with every field set.
	DefaultBehavior func() scenario.Behavior

	// empty maps an account's ID to its scenario.Behavior, and defaultVPCs an awsapi.Scope to an ID.
	empty, defaultVPCs sync.Map
}

// AddEmpty marks an account as empty, or replaces the behaviour of one that is.
func (r *Registry) AddEmpty(account scenario.Account) { r.empty.Store(account.ID, account.Behavior) }

// IsEmpty reports whether an account began with no VPC, subnets or roles.
func (r *Registry) IsEmpty(account string) bool {
	_, empty := r.empty.Load(account)
	return empty
}

// Behavior returns an account's behaviour, with every field set.
func (r *Registry) Behavior(account string) scenario.Behavior {
	stored, _ := r.empty.Load(account)
	own, _ := stored.(scenario.Behavior)
	return r.DefaultBehavior().Merge(own)
}

// DefaultVPC returns the ID of the VPC that moto gives every account and region, even an empty one.
func (r *Registry) DefaultVPC(ctx context.Context, scope awsapi.Scope) (string, error) {
	if id, known := r.defaultVPCs.Load(scope); known {
		return id.(string), nil
	}
	var out struct {
		ID string `xml:"vpcSet>item>vpcId"`
	}
	form := url.Values{"Action": {"DescribeVpcs"}, "Filter.1.Name": {"is-default"}, "Filter.1.Value.1": {"true"}}
	if err := r.Moto.EC2(ctx, scope, form, &out); err != nil {
		return "", fmt.Errorf("find the default VPC: %w", err)
	}
	r.defaultVPCs.Store(scope, out.ID)
	return out.ID, nil
}
