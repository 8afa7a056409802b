package access

import (
	"context"
	"errors"
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/eksflow/eksflow/internal/sandbox/iam"
)

// The types of access entry that the sandbox gives a meaning.
const (
	Standard     = "STANDARD"
	EC2Linux     = "EC2_LINUX"
	FargateLinux = "FARGATE_LINUX"
	AutoMode     = "EC2"
)

const nodeGroup = "system:nodes"

// machines is who each type of entry but STANDARD logs in as.
var machines = map[string]mapping{
	EC2Linux:       {Username: "system:node:{{EC2PrivateDNSName}}", Groups: []string{"system:bootstrappers", nodeGroup}},
	"EC2_WINDOWS":  {Username: "system:node:{{EC2PrivateDNSName}}", Groups: []string{"system:bootstrappers", nodeGroup, "eks:kube-proxy-windows"}},
	FargateLinux:   {Username: "system:node:{{SessionName}}", Groups: []string{"system:bootstrappers", nodeGroup, "system:node-proxier"}},
	AutoMode:       {Username: "system:node:{{SessionName}}", Groups: []string{nodeGroup}},
	"HYBRID_LINUX": {Username: "system:node:{{SessionName}}", Groups: []string{"system:bootstrappers", nodeGroup}},
}

// KnownType says whether a type of access entry exists.
func KnownType(kind string) bool { return kind == Standard || machines[kind].Username != "" }

// NewEntry returns an entry with the username and groups that EKS generates.
func NewEntry(p iam.Principal, kind string) Entry {
	entry := Entry{PrincipalARN: p.ARN, Type: kind, Username: p.ARN}
	switch {
	case kind == EC2Linux:
		entry.Username, entry.Groups = machines[kind].Username, []string{nodeGroup}
	case kind != Standard:
		entry.Username, entry.Groups = machines[kind].Username, machines[kind].Groups
	case p.IsRole:
		entry.Username = iam.Identity{Principal: p, Session: "{{SessionName}}"}.CallerARN()
	}
	return entry
}

// Ensure gives a role an entry of that type, if the mode has entries and the role has none.
func (t *Table) Ensure(role iam.Principal, kind string) {
	if _, exists := t.Entry(role.ARN); !exists && t.Mode() != ConfigMap {
		t.Put(NewEntry(role, kind))
	}
}

// Admit does what EKS does for the role of a managed node group or Fargate profile.
func (t *Table) Admit(ctx context.Context, client kubernetes.Interface, role iam.Principal, kind string) error {
	if t.Ensure(role, kind); t.Mode() == API {
		return nil
	}
	item := machines[kind]
	item.RoleARN = withoutPath(role)
	return editRoles(ctx, client, func(items []mapping) []mapping {
		if slices.ContainsFunc(items, func(m mapping) bool { return m.RoleARN == item.RoleARN }) {
			return items
		}
		return append(items, item)
	})
}

// Dismiss drops a role from aws-auth, whoever else relies on it. Its access entry stays.
func (t *Table) Dismiss(ctx context.Context, client kubernetes.Interface, role iam.Principal) error {
	if t.Mode() == API {
		return nil
	}
	return editRoles(ctx, client, func(items []mapping) []mapping {
		return slices.DeleteFunc(items, func(m mapping) bool { return m.RoleARN == withoutPath(role) })
	})
}

// IsNode says whether an EC2 instance with that role can log in as a node.
func (t *Table) IsNode(ctx context.Context, client kubernetes.Interface, role iam.Principal) (bool, error) {
	if entry, ok := t.Entry(role.ARN); ok || t.Mode() == API {
		return entry.Type == EC2Linux, nil
	}
	found, err := findMapping(ctx, client, role)
	if errors.Is(err, errUnmapped) {
		return false, nil
	}
	return slices.Contains(found.Groups, nodeGroup), err
}
