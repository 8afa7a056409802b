package iamapi

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// existingTrust is the trust policy of the roles that an account begins with, which suit any use.
const existingTrust = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow",` +
	`"Action":["sts:AssumeRole","sts:TagSession"],"Principal":{"Service":["eks.amazonaws.com","ec2.amazonaws.com",` +
	`"eks-fargate-pods.amazonaws.com","pods.eks.amazonaws.com"]}}]}`

// Role is an IAM role, as other services see it.
type Role struct {
	ARN, Boundary string
	Tags          map[string]string
	// Propagating is set while the role is too new for other services to know.
	Propagating bool

	// existing is set for a role that the account began with.
	existing bool
	trust    []trustStatement
	attached []string
}

// FindRole returns a role, or nil if the account has none of that name.
func (s *Service) FindRole(ctx context.Context, scope awsapi.Scope, name string) (*Role, error) {
	key := roleKey{scope.Account, name}
	if role, exists := s.findExisting(key); exists {
		return &Role{ARN: "arn:aws:iam::" + scope.Account + ":role/" + role, existing: true}, nil
	}
	var out struct {
		ARN      string   `xml:"GetRoleResult>Role>Arn"`
		Trust    string   `xml:"GetRoleResult>Role>AssumeRolePolicyDocument"`
		Boundary string   `xml:"GetRoleResult>Role>PermissionsBoundary>PermissionsBoundaryArn"`
		Tags     tagList  `xml:"GetRoleResult>Role>Tags>member"`
		Attached []string `xml:"ListAttachedRolePoliciesResult>AttachedPolicies>member>PolicyArn"`
	}
	for _, action := range []string{"GetRole", "ListAttachedRolePolicies"} {
		if err := s.query(ctx, scope, url.Values{"Action": {action}, "RoleName": {name}}, &out); IsNotFound(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	if decoded, err := url.PathUnescape(out.Trust); err == nil {
		out.Trust = decoded
	}
	trust, err := parseTrust(out.Trust)
	stored, _ := s.createdAt.Load(key)
	createdAt, _ := stored.(time.Time)
	return &Role{
		ARN: out.ARN, Boundary: out.Boundary, Tags: out.Tags.toMap(), trust: trust, attached: out.Attached,
		Propagating: time.Since(createdAt) < s.Accounts.Behavior(scope.Account).RolePropagation.Duration,
	}, err
}

// Trusts reports whether the trust policy allows a service an action. It ignores conditions.
func (r *Role) Trusts(service, action string) bool {
	return r.existing || slices.ContainsFunc(r.trust, func(s trustStatement) bool {
		return s.Effect == "Allow" && slices.Contains(s.Principal.Service, service) &&
			(slices.Contains(s.Action, action) || slices.Contains(s.Action, "sts:*"))
	})
}

// HasAnyPolicy reports whether one of the named AWS-managed policies is attached.
func (r *Role) HasAnyPolicy(names ...string) bool {
	return r.existing || slices.ContainsFunc(r.attached, func(arn string) bool {
		_, name, _ := strings.Cut(arn, ":iam::aws:policy/")
		return slices.Contains(names, name)
	})
}

type trustStatement struct {
	Effect    string
	Action    oneOrMany[string]
	Principal principal
}

type principal struct{ Service oneOrMany[string] }

func (p *principal) UnmarshalJSON(data []byte) error {
	if string(data) == `"*"` {
		return nil
	}
	type plain principal
	return json.Unmarshal(data, (*plain)(p))
}

// oneOrMany is a JSON value or an array of them.
type oneOrMany[T any] []T

func (l *oneOrMany[T]) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]T)(l))
}

func parseTrust(document string) ([]trustStatement, error) {
	var policy struct{ Statement oneOrMany[trustStatement] }
	err := json.Unmarshal([]byte(document), &policy)
	return policy.Statement, err
}
