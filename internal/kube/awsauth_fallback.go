package kube

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eksflow/eksflow/internal/spec"
)

// A fallback entry is a copy of a node role's mapping in mapUsers. The authenticator looks there for any ARN that
// mapRoles lacks, and EKS edits only mapRoles. So the role stays mapped when EKS removes its entry along with the last
// managed node group that uses it.

// fallbackRole returns the role mapping that an entry of mapUsers copies, and whether it is a fallback entry.
func fallbackRole(entry spec.Mapping) (spec.Mapping, bool) {
	role := spec.Mapping{RoleARN: entry.UserARN, Username: entry.Username, Groups: entry.Groups}
	return role, strings.Contains(entry.UserARN, ":role/") && slices.Contains(entry.Groups, "system:nodes")
}

// AddFallback copies a node role's mapping to mapUsers. It does nothing for a role that is not for nodes.
func (a *AWSAuth) AddFallback(role spec.Mapping) error {
	entry := spec.Mapping{UserARN: role.ARN(), Username: role.Username, Groups: role.Groups}
	if _, forNodes := fallbackRole(entry); !forNodes {
		return nil
	}
	return a.Set(entry)
}

// RestoreRole puts a role's mapping back into mapRoles if it is missing, and removes its fallback entry.
func (a *AWSAuth) RestoreRole(role spec.Mapping) error {
	users := a.lists[mapUsers]
	before := len(users.Content)
	users.Content = slices.DeleteFunc(users.Content, func(node *yaml.Node) bool {
		copied, ok := fallbackRole(mappingOf(node))
		return ok && copied.ARN() == role.ARN()
	})
	a.changed[mapUsers] = a.changed[mapUsers] || len(users.Content) != before
	if slices.ContainsFunc(a.lists[mapRoles].Content, func(node *yaml.Node) bool { return mappingOf(node).ARN() == role.ARN() }) {
		return nil
	}
	return a.Set(role)
}
