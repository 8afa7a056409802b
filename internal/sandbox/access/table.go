// Package access decides who may log in to a cluster and what access policies allow them.
package access

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	authnv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/eksflow/eksflow/internal/sandbox/iam"
)

// Mode is a cluster's authentication mode.
type Mode string

// The modes, in the only order in which a cluster may pass through them.
const (
	ConfigMap       Mode = "CONFIG_MAP"
	APIAndConfigMap Mode = "API_AND_CONFIG_MAP"
	API             Mode = "API"
)

// entryKey marks a user who logged in through an access entry, and holds its principal.
const entryKey = "eks.amazonaws.com/access-entry"

// Entry is an access entry.
type Entry struct {
	PrincipalARN string
	Type         string
	Username     string
	Groups       []string
	Policies     []Association
}

// Association grants an access policy.
type Association struct {
	PolicyARN string
	// Namespaces limits the grant; a name may end in *. Empty is the whole cluster.
	Namespaces []string
}

// Table is one cluster's access configuration.
type Table struct {
	mu      sync.Mutex
	mode    Mode
	creator string
	entries map[string]Entry
}

// NewTable returns a table in which creator, unless empty, is the administrator.
func NewTable(mode Mode, creator string) *Table {
	t := &Table{mode: mode, creator: creator, entries: map[string]Entry{}}
	if creator != "" && mode != ConfigMap {
		t.Put(Entry{PrincipalARN: creator, Type: "STANDARD", Policies: []Association{{PolicyARN: ClusterAdminPolicy}}})
	}
	return t
}

// Mode returns the authentication mode.
func (t *Table) Mode() Mode {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mode
}

// Put adds or replaces an access entry.
func (t *Table) Put(entry Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries[entry.PrincipalARN] = entry
}

// Entry returns a principal's access entry.
func (t *Table) Entry(principalARN string) (Entry, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	entry, ok := t.entries[principalARN]
	return entry, ok
}

// AdmitNodeRole does for a managed node group's role what EKS does.
func (t *Table) AdmitNodeRole(ctx context.Context, client kubernetes.Interface, role iam.Principal) error {
	mode := t.Mode()
	if _, exists := t.Entry(role.ARN); !exists && mode != ConfigMap {
		t.Put(Entry{PrincipalARN: role.ARN, Type: "EC2_LINUX", Username: nodeUsername, Groups: []string{"system:nodes"}})
	}
	if mode == API {
		return nil
	}
	return mapNodeRole(ctx, client, role)
}

// User maps an IAM identity to a Kubernetes user. An access entry overrides aws-auth.
func (t *Table) User(ctx context.Context, client kubernetes.Interface, id iam.Identity) (authnv1.UserInfo, error) {
	user := authnv1.UserInfo{
		UID:   "aws-iam-authenticator:" + id.Account + ":" + id.UserID,
		Extra: map[string]authnv1.ExtraValue{"arn": {id.CallerARN()}, "canonicalArn": {withoutPath(id.Principal)}},
	}
	var found mapping
	mode := t.Mode()
	switch entry, ok := t.Entry(id.ARN); {
	case ok:
		found = mapping{Username: entry.Username, Groups: entry.Groups}
		user.Extra[entryKey] = authnv1.ExtraValue{id.ARN}
	case mode == API:
		return user, fmt.Errorf("%s has no access entry", id.ARN)
	case mode == ConfigMap && id.ARN == t.creator:
		// EKS keeps this mapping out of sight.
		found = mapping{Username: "kubernetes-admin", Groups: []string{"system:masters"}}
	default:
		var err error
		if found, err = findMapping(ctx, client, id.Principal); err != nil {
			return user, err
		}
	}
	user.Groups = found.Groups
	user.Username = strings.NewReplacer(
		"{{AccountID}}", id.Account,
		"{{SessionName}}", strings.ReplaceAll(id.Session, "@", "-"),
		"{{SessionNameRaw}}", id.Session,
		"{{EC2PrivateDNSName}}", id.Session,
	).Replace(cmp.Or(found.Username, id.CallerARN()))
	return user, nil
}
