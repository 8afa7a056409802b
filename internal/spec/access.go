package spec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/strict"
)

// AccessEntry lets an IAM principal into the cluster.
type AccessEntry struct {
	PrincipalARN     string         `json:"principalArn" schema:"required"`
	Type             EntryType      `json:"type,omitempty"`
	Username         string         `json:"username,omitempty"`
	KubernetesGroups []string       `json:"kubernetesGroups,omitzero"`
	AccessPolicies   []AccessPolicy `json:"accessPolicies,omitzero" doc:"If given, the entry has these and no others."`
}

// EntryType is an access entry's type.
type EntryType string

// StandardEntry is for users and programs. The other types are for nodes.
const StandardEntry EntryType = "STANDARD"

// Values lists the types.
func (EntryType) Values() []EntryType {
	return []EntryType{StandardEntry, "EC2", "EC2_LINUX", "EC2_WINDOWS", "FARGATE_LINUX", "HYBRID_LINUX", "HYPERPOD_LINUX"}
}

// ForNodes reports whether the entry is for nodes, which every type but the standard one is.
func (t EntryType) ForNodes() bool { return t != "" && t != StandardEntry }

// AccessPolicy is an EKS access policy and its scope.
type AccessPolicy struct {
	PolicyARN   string      `json:"policyArn" schema:"required"`
	AccessScope AccessScope `json:"accessScope" schema:"required"`
}

// AccessScope is the whole cluster, or some namespaces.
type AccessScope struct {
	Type       types.AccessScopeType `json:"type" schema:"required"`
	Namespaces []string              `json:"namespaces,omitempty"`
}

// AwsAuth is the part of the aws-auth ConfigMap that a file manages.
type AwsAuth struct {
	MapRoles []Mapping `json:"mapRoles,omitempty"`
	MapUsers []Mapping `json:"mapUsers,omitempty"`
}

// All lists roles, then users.
func (a AwsAuth) All() []Mapping { return slices.Concat(a.MapRoles, a.MapUsers) }

// Mapping is one entry of aws-auth. It has either a role's ARN or a user's.
type Mapping struct {
	RoleARN  string   `json:"rolearn,omitempty"`
	UserARN  string   `json:"userarn,omitempty"`
	Username string   `json:"username,omitempty"`
	Groups   []string `json:"groups,omitzero"`
}

// ARN returns the principal's ARN without a role path, as aws-auth needs it.
func (m Mapping) ARN() string { return WithoutRolePath(m.RoleARN + m.UserARN) }

var rolePath = regexp.MustCompile(`:role/.*/`)

// WithoutRolePath removes the path from a role's ARN, since a login does not show it.
func WithoutRolePath(arn string) string { return rolePath.ReplaceAllString(arn, ":role/") }

// PodIdentity gives a service account an IAM role.
type PodIdentity struct {
	Namespace      string `json:"namespace" schema:"required"`
	ServiceAccount string `json:"serviceAccount" schema:"required"`
	RoleARN        string `json:"roleArn" schema:"required"`
	TargetRoleARN  string `json:"targetRoleArn,omitempty"`
}

// Key returns NAMESPACE/SERVICEACCOUNT, which is unique in a cluster.
func (p PodIdentity) Key() string { return p.Namespace + "/" + p.ServiceAccount }

var (
	principalARN = regexp.MustCompile(`^arn:aws[a-z-]*:iam::[0-9]{12}:(root|(role|user)/[\w+=,.@/-]{1,576})$`)
	policyARN    = regexp.MustCompile(`^arn:aws[a-z-]*:eks::aws:cluster-access-policy/\w+$`)
)

const aPrincipal = "the ARN of an IAM role or user"

func (c Cluster) checkAccess(ps *strict.Problems) {
	eachUnique(ps, "accessEntries", c.AccessEntries, func(e AccessEntry) string { return e.PrincipalARN }, checkEntry)
	eachUnique(ps, "awsAuth.mapRoles", c.AwsAuth.MapRoles, Mapping.ARN, func(ps *strict.Problems, at string, m Mapping) {
		required(ps, at+".rolearn", m.RoleARN, roleARN, aRole)
		if m.UserARN != "" {
			ps.Add(at+".userarn", "belongs under mapUsers")
		}
	})
	eachUnique(ps, "awsAuth.mapUsers", c.AwsAuth.MapUsers, Mapping.ARN, func(ps *strict.Problems, at string, m Mapping) {
		required(ps, at+".userarn", m.UserARN, principalARN, aPrincipal)
		if m.RoleARN != "" {
			ps.Add(at+".rolearn", "belongs under mapRoles")
		}
	})
	eachUnique(ps, "podIdentities", c.PodIdentities, PodIdentity.Key, func(ps *strict.Problems, at string, p PodIdentity) {
		required(ps, at+".namespace", p.Namespace, dnsLabel, aLabel)
		required(ps, at+".serviceAccount", p.ServiceAccount, dnsName, "a service account's name")
		required(ps, at+".roleArn", p.RoleARN, roleARN, aRole)
		optional(ps, at+".targetRoleArn", p.TargetRoleARN, roleARN, aRole)
	})
	switch mode := c.AccessConfig.AuthenticationMode; {
	case mode == types.AuthenticationModeConfigMap && len(c.AccessEntries) > 0:
		ps.Add("accessEntries", "do nothing in authentication mode CONFIG_MAP; use API_AND_CONFIG_MAP")
	case mode == types.AuthenticationModeApi && len(c.AwsAuth.All()) > 0:
		ps.Add("awsAuth", "does nothing in authentication mode API; turn its mappings into accessEntries")
	}
}

func checkEntry(ps *strict.Problems, at string, e AccessEntry) {
	required(ps, at+".principalArn", e.PrincipalARN, principalARN, aPrincipal)
	if e.Type.ForNodes() && (e.Username != "" || len(e.KubernetesGroups) > 0 || len(e.AccessPolicies) > 0 && e.Type != "EC2") {
		ps.Add(at+".type", "an entry of type %s takes no username, groups or policies; remove them", e.Type)
	}
	for i, group := range e.KubernetesGroups {
		if strings.HasPrefix(group, "system:") {
			ps.Add(fmt.Sprintf("%s.kubernetesGroups[%d]", at, i), "EKS refuses groups that begin with system:; use an access policy, or a node type")
		}
	}
	eachUnique(ps, at+".accessPolicies", e.AccessPolicies, func(p AccessPolicy) string { return p.PolicyARN }, func(ps *strict.Problems, at string, p AccessPolicy) {
		required(ps, at+".policyArn", p.PolicyARN, policyARN, "an access policy, such as arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy")
		switch scope := p.AccessScope; {
		case scope.Type == "":
			ps.Add(at+".accessScope.type", "is missing; give cluster or namespace")
		case (scope.Type == types.AccessScopeTypeNamespace) != (len(scope.Namespaces) > 0):
			ps.Add(at+".accessScope.namespaces", "must be given with type namespace, and only then")
		}
	})
}
