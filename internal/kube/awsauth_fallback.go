package kube

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/workflows/api"
)

// A fallback entry is a copy of a node role's mapping in mapUsers. The authenticator looks there for any ARN that
// mapRoles lacks, and EKS edits only mapRoles. So the role stays mapped when EKS removes its entry along with the last
// managed node group that uses it.

// fallbackRole returns the role mapping that an entry of mapUsers copies, and whether it is a fallback entry.
func fallbackRole(entry api.AwsAuthMapping) (api.AwsAuthMapping, bool) {
	role := api.AwsAuthMapping{RoleARN: entry.UserARN, Username: entry.Username, Groups: entry.Groups}
	return role, strings.Contains(entry.UserARN, ":role/") && slices.Contains(entry.Groups, "system:nodes")
}

// AddFallback copies a node role's mapping to mapUsers. It does nothing for a role that is not for nodes.
func (a *AWSAuth) AddFallback(role api.AwsAuthMapping) error {
	entry := api.AwsAuthMapping{UserARN: spec.MappingARN(role), Username: role.Username, Groups: role.Groups}
	if _, forNodes := fallbackRole(entry); !forNodes {
		return nil
	}
	return a.Set(entry)
}

// RestoreRole puts a role's mapping back into mapRoles if it is missing, and removes its fallback entry.
func (a *AWSAuth) RestoreRole(role api.AwsAuthMapping) error {
	users := a.lists[mapUsers]
	before := len(users.Content)
	users.Content = slices.DeleteFunc(users.Content, func(node *yaml.Node) bool {
		copied, ok := fallbackRole(mappingOf(node))
		return ok && spec.MappingARN(copied) == spec.MappingARN(role)
	})
	a.changed[mapUsers] = a.changed[mapUsers] || len(users.Content) != before
	if slices.ContainsFunc(a.lists[mapRoles].Content, func(node *yaml.Node) bool {
		return spec.MappingARN(mappingOf(node)) == spec.MappingARN(role)
	}) {
		return nil
	}
	return a.Set(role)
}
