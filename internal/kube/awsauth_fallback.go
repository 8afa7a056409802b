package kube

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/eksflow/eksflow/internal/spec"
)

// A stand-in is a node role's mapping, repeated in mapUsers. The authenticator looks there for any ARN that mapRoles
// lacks, and EKS edits only mapRoles. So the role stays mapped when EKS drops its line with the last managed group.

// standsInFor returns the role's mapping that a line of mapUsers repeats, and whether it is such a line.
func standsInFor(line spec.Mapping) (spec.Mapping, bool) {
	role := spec.Mapping{RoleARN: line.UserARN, Username: line.Username, Groups: line.Groups}
	return role, strings.Contains(line.UserARN, ":role/") && slices.Contains(line.Groups, "system:nodes")
}

// AddStandIn repeats a node role's mapping in mapUsers.
func (a *AwsAuth) AddStandIn(role spec.Mapping) error {
	line := spec.Mapping{UserARN: role.ARN(), Username: role.Username, Groups: role.Groups}
	if _, forNodes := standsInFor(line); !forNodes {
		return nil
	}
	return a.Set(line)
}

// RestoreRole puts a role's mapping back into mapRoles if it is not there, and takes its stand-in out.
func (a *AwsAuth) RestoreRole(role spec.Mapping) error {
	users := a.lists[mapUsers]
	before := len(users.Content)
	users.Content = slices.DeleteFunc(users.Content, func(node *yaml.Node) bool {
		repeated, ok := standsInFor(mappingOf(node))
		return ok && repeated.ARN() == role.ARN()
	})
	a.changed[mapUsers] = a.changed[mapUsers] || len(users.Content) != before
	if slices.ContainsFunc(a.lists[mapRoles].Content, func(node *yaml.Node) bool { return mappingOf(node).ARN() == role.ARN() }) {
		return nil
	}
	return a.Set(role)
}
