package access

import (
	"context"
	"errors"
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/eksflow/eksflow/internal/sandbox/iam"
)

// The access entry types that affect the sandbox's behaviour.
const (
	Standard     = "STANDARD"
	EC2Linux     = "EC2_LINUX"
	FargateLinux = "FARGATE_LINUX"
	AutoMode     = "EC2"
)

const nodesGroup = "system:nodes"

// nodeMappings holds the username and groups of each entry type except STANDARD.
var nodeMappings = map[string]mapping{
	EC2Linux: {
		Username: "system:node:{{EC2PrivateDNSName}}", Groups: []string{"system:bootstrappers", nodesGroup},
	},
	"EC2_WINDOWS": {
		Username: "system:node:{{EC2PrivateDNSName}}",
		Groups:   []string{"system:bootstrappers", nodesGroup, "eks:kube-proxy-windows"},
	},
	FargateLinux: {
		Username: "system:node:{{SessionName}}",
		Groups:   []string{"system:bootstrappers", nodesGroup, "system:node-proxier"},
	},
	AutoMode:       {Username: "system:node:{{SessionName}}", Groups: []string{nodesGroup}},
	"HYBRID_LINUX": {Username: "system:node:{{SessionName}}", Groups: []string{"system:bootstrappers", nodesGroup}},
}

// IsKnownType reports whether an access entry type exists.
func IsKnownType(kind string) bool { return kind == Standard || nodeMappings[kind].Username != "" }

// NewEntry returns an entry with the username and groups that EKS generates.
func NewEntry(p iam.Principal, kind string) Entry {
	entry := Entry{PrincipalARN: p.ARN, Type: kind, Username: p.ARN}
	switch {
	case kind == EC2Linux:
		entry.Username = nodeMappings[kind].Username
		entry.Groups = []string{nodesGroup}
	case kind != Standard:
		entry.Username = nodeMappings[kind].Username
		entry.Groups = nodeMappings[kind].Groups
	case p.IsRole:
		entry.Username = iam.Identity{Principal: p, Session: "{{SessionName}}"}.CallerARN()
	}
	return entry
}

// EnsureEntry creates an entry of the given type for a role that has none, unless the mode is CONFIG_MAP.
func (t *Table) EnsureEntry(role iam.Principal, kind string) {
	if _, exists := t.Entry(role.ARN); !exists && t.Mode() != ConfigMap {
		t.Put(NewEntry(role, kind))
	}
}

// MapNodeRole lets the role of a managed node group or Fargate profile log in as a node, as EKS does: through an
// access entry, aws-auth or both, depending on the mode.
func (t *Table) MapNodeRole(ctx context.Context, client kubernetes.Interface, role iam.Principal, kind string) error {
	t.EnsureEntry(role, kind)
	if t.Mode() == API {
		return nil
	}
	item := nodeMappings[kind]
	item.RoleARN = arnWithoutPath(role)
	return editMapRoles(ctx, client, func(items []mapping) []mapping {
		if slices.ContainsFunc(items, func(m mapping) bool { return m.RoleARN == item.RoleARN }) {
			return items
		}
		return append(items, item)
	})
}

// UnmapNodeRole removes a role from aws-auth, even if other nodes still use it. Its access entry stays.
func (t *Table) UnmapNodeRole(ctx context.Context, client kubernetes.Interface, role iam.Principal) error {
	if t.Mode() == API {
		return nil
	}
	return editMapRoles(ctx, client, func(items []mapping) []mapping {
		return slices.DeleteFunc(items, func(m mapping) bool { return m.RoleARN == arnWithoutPath(role) })
	})
}

// IsNodeRole reports whether an EC2 instance with the given role can log in as a node.
func (t *Table) IsNodeRole(ctx context.Context, client kubernetes.Interface, role iam.Principal) (bool, error) {
	if entry, ok := t.Entry(role.ARN); ok || t.Mode() == API {
		return entry.Type == EC2Linux, nil
	}
	found, err := findMapping(ctx, client, role)
	if errors.Is(err, errUnmapped) {
		return false, nil
	}
	return slices.Contains(found.Groups, nodesGroup), err
}
