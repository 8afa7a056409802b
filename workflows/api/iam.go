package api

import "encoding/json"

// IAM has eksflow create a cluster's roles. A field that takes a role's ARN may then have a role's name instead: one
// of Roles, or a built-in one. A role's trust policy and base permissions follow from the fields that name it.
type IAM struct {
	Path                string            `json:"path,omitempty" doc:"The path of every role, such as /platform/. It cannot change."`
	PermissionsBoundary string            `json:"permissionsBoundary,omitempty" doc:"The ARN of a policy that limits every role."`
	OIDCProvider        *bool             `json:"oidcProvider,omitempty" doc:"Create the cluster's OIDC provider. It is implied by a role with serviceAccounts."`
	Roles               []Role            `json:"roles,omitempty" doc:"Roles to create, and additions to the built-in ones."`
	Tags                map[string]string `json:"tags,omitempty" doc:"Added to the tags of the roles and the provider."`
}

// The built-in roles. In a file with iam, each is created if a field needs a role of its kind and names none.
const (
	ClusterRole  = "cluster"
	NodeRole     = "node"
	FargateRole  = "fargate"
	AutoModeRole = "auto-mode"
)

// Role is an IAM role that eksflow creates for one cluster.
type Role struct {
	Name            string          `json:"name" schema:"required" doc:"Its name in this file."`
	RoleName        string          `json:"roleName,omitempty" doc:"Its name in IAM; made from the cluster's name and region if left out."`
	PolicyARNs      []string        `json:"policyArns,omitempty" doc:"Managed policies to attach."`
	Policy          json.RawMessage `json:"policy,omitempty" doc:"An inline policy document."`
	ServiceAccounts []string        `json:"serviceAccounts,omitempty" doc:"The service accounts that may assume it through IRSA, each as NAMESPACE/NAME."`
}
