// Package spec holds what users ask for: the types, their decoding and their validation.
package spec

import (
	"cmp"
	"regexp"
	"time"

	"github.com/eksflow/eksflow/internal/redact"
	"github.com/eksflow/eksflow/internal/strict"
)

var (
	clusterName = regexp.MustCompile(`^[0-9A-Za-z][A-Za-z0-9_-]{0,99}$`)
	regionName  = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]{1,20}){1,2}-[0-9]{1,2}$`)
	accountID   = regexp.MustCompile(`^[0-9]{12}$`)
	roleARN     = regexp.MustCompile(`^arn:aws[a-z-]*:iam::[0-9]{12}:role/[\w+=,.@/-]{1,576}$`)
	externalID  = regexp.MustCompile(`^[\w+=,.@:/-]{2,}$`)
	planHash    = regexp.MustCompile(`^[0-9a-f]{16}$`)
)

// ClusterRef names a cluster and says how to reach its account.
type ClusterRef struct {
	Name   string `json:"name"`
	Region string `json:"region"`
	// Account is a guard: the run stops if the credentials belong to another.
	Account    string      `json:"account,omitempty"`
	AssumeRole *AssumeRole `json:"assumeRole,omitempty"`
}

// AssumeRole is a role that the worker assumes for one cluster.
type AssumeRole struct {
	RoleARN    string `json:"roleArn"`
	ExternalID string `json:"externalId,omitempty"`
}

// check reports problems under prefix, which is empty or ends in a dot.
func (c ClusterRef) check(ps *strict.Problems, prefix string) {
	required(ps, prefix+"name", c.Name, clusterName, "a cluster name: up to 100 letters, digits, hyphens and underscores")
	required(ps, prefix+"region", c.Region, regionName, "an AWS region, such as us-west-2")
	optional(ps, prefix+"account", c.Account, accountID, "an AWS account ID of 12 digits")
	if role := c.AssumeRole; role != nil {
		required(ps, prefix+"assumeRole.roleArn", role.RoleARN, roleARN, aRole)
		optional(ps, prefix+"assumeRole.externalId", role.ExternalID, externalID, "an external ID: letters, digits and +=,.@:/_-")
	}
}

const (
	aRole     = "a role's ARN, such as arn:aws:iam::123456789012:role/NAME"
	aPlanHash = "a plan hash: the 16 characters that a dry run prints"
)

func required(ps *strict.Problems, path, value string, pattern *regexp.Regexp, want string) {
	if value == "" {
		ps.Add(path, "is missing; give %s", want)
	}
	optional(ps, path, value, pattern, want)
}

func optional(ps *strict.Problems, path, value string, pattern *regexp.Regexp, want string) {
	if value != "" && !pattern.MatchString(value) {
		ps.Add(path, "%.120q is not %s", redact.URLs(value), want)
	}
}

// RunOptions are the fields that every workflow takes.
type RunOptions struct {
	// DryRun returns the plan, writes nothing and takes no lock.
	DryRun      bool `json:"dryRun,omitempty"`
	AutoApprove bool `json:"autoApprove,omitempty"`
	// PlanHash approves that plan and no other, even with AutoApprove.
	PlanHash        string   `json:"planHash,omitempty"`
	ApprovalTimeout Duration `json:"approvalTimeout,omitempty"`
	// LockTimeout is how long to queue for a cluster that another run holds.
	LockTimeout Duration `json:"lockTimeout,omitempty"`
	Timeouts    Timeouts `json:"timeouts,omitzero"`
}

// ApprovalLimit returns how long a run waits for approval.
func (o RunOptions) ApprovalLimit() Duration {
	return cmp.Or(o.ApprovalTimeout, Duration(24*time.Hour))
}

func (o RunOptions) check(ps *strict.Problems) {
	optional(ps, "planHash", o.PlanHash, planHash, aPlanHash)
}
