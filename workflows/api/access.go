package api

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// AccessEntry lets an IAM principal into the cluster.
type AccessEntry struct {
	PrincipalARN     string          `json:"principalArn" schema:"required"`
	Type             AccessEntryType `json:"type,omitempty"`
	Username         string          `json:"username,omitempty"`
	KubernetesGroups []string        `json:"kubernetesGroups,omitzero"`
	AccessPolicies   []AccessPolicy  `json:"accessPolicies,omitzero" doc:"If given, the entry has these and no others."`
}

// AccessEntryType is an access entry's type.
type AccessEntryType string

// StandardEntry is for users and programs. The other types are for nodes.
const StandardEntry AccessEntryType = "STANDARD"

// Values lists the types.
func (AccessEntryType) Values() []AccessEntryType {
	return []AccessEntryType{
		StandardEntry, "EC2", "EC2_LINUX", "EC2_WINDOWS", "FARGATE_LINUX", "HYBRID_LINUX", "HYPERPOD_LINUX",
	}
}

// ForNodes reports whether the entry is for nodes, which every type but the standard one is.
func (t AccessEntryType) ForNodes() bool { return t != "" && t != StandardEntry }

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
	MapRoles []AwsAuthMapping `json:"mapRoles,omitempty"`
	MapUsers []AwsAuthMapping `json:"mapUsers,omitempty"`
}

// All lists roles, then users.
func (a AwsAuth) All() []AwsAuthMapping { return slices.Concat(a.MapRoles, a.MapUsers) }

// AwsAuthMapping is one entry of aws-auth. It has either a role's ARN or a user's.
type AwsAuthMapping struct {
	RoleARN  string   `json:"rolearn,omitempty"`
	UserARN  string   `json:"userarn,omitempty"`
	Username string   `json:"username,omitempty"`
	Groups   []string `json:"groups,omitzero"`
}

// PodIdentity gives a service account an IAM role.
type PodIdentity struct {
	Namespace      string `json:"namespace" schema:"required"`
	ServiceAccount string `json:"serviceAccount" schema:"required"`
	RoleARN        string `json:"roleArn" schema:"required"`
	TargetRoleARN  string `json:"targetRoleArn,omitempty"`
}

// Key returns NAMESPACE/SERVICEACCOUNT, which is unique in a cluster.
func (p PodIdentity) Key() string { return p.Namespace + "/" + p.ServiceAccount }
