// Package access decides who may log in to a cluster and what access policies allow them.
package access

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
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
	Tags         map[string]string
	// Set by Put.
	ID                string
	Created, Modified time.Time
}

// Association grants an access policy.
type Association struct {
	PolicyARN string
	// Namespaces limits the grant; a name may end in *. Empty is the whole cluster.
	Namespaces        []string
	Created, Modified time.Time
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
	t := &Table{mode: ConfigMap, creator: creator, entries: map[string]Entry{}}
	t.SetMode(mode)
	return t
}

// SetMode changes the mode. On leaving CONFIG_MAP, the creator's hidden mapping becomes an entry.
func (t *Table) SetMode(mode Mode) {
	if creator, ok := iam.ParsePrincipal(t.creator); ok && t.Mode() == ConfigMap && mode != ConfigMap {
		entry := NewEntry(creator, Standard)
		entry.Policies = []Association{{PolicyARN: ClusterAdminPolicy, Created: time.Now(), Modified: time.Now()}}
		t.Put(entry)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mode = mode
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
	entry.Modified = time.Now()
	if entry.ID == "" {
		entry.ID, entry.Created = uuid.NewString(), entry.Modified
	}
	t.entries[entry.PrincipalARN] = entry
}

// Delete removes an access entry.
func (t *Table) Delete(principalARN string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.entries, principalARN)
}

// Entries returns every access entry.
func (t *Table) Entries() []Entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.entries))
}

// Entry returns a principal's access entry.
func (t *Table) Entry(principalARN string) (Entry, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	entry, ok := t.entries[principalARN]
	return entry, ok
}

// User maps an IAM identity to a Kubernetes user. An access entry overrides aws-auth.
func (t *Table) User(ctx context.Context, client kubernetes.Interface, id iam.Identity) (authnv1.UserInfo, error) {
	user := authnv1.UserInfo{
		UID:   "aws-iam-authenticator:" + id.Account + ":" + id.UserID,
		Extra: map[string]authnv1.ExtraValue{"arn": {id.CallerARN()}, "canonicalArn": {arnWithoutPath(id.Principal)}},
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
		// EKS does not show this mapping in aws-auth.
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
