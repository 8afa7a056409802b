// Package iam holds the sandbox's identities, verifies their signatures and evaluates their policies.
package iam

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"sync"
	"time"
)

// DefaultAccount is the account of the identity in a sandbox's env file.
const DefaultAccount = "123456789012"

var principalPattern = regexp.MustCompile(`^arn:aws[\w-]*:iam::(\d{12}):(user|role)/(?:\S+/)?([\w+=,.@-]{1,64})$`)

// Principal is an IAM user or role.
type Principal struct {
	ARN     string
	Account string
	Name    string
	IsRole  bool
}

// ParsePrincipal reads the ARN of a user or role.
func ParsePrincipal(arn string) (Principal, bool) {
	m := principalPattern.FindStringSubmatch(arn)
	if m == nil {
		return Principal{}, false
	}
	return Principal{ARN: arn, Account: m[1], Name: m[3], IsRole: m[2] == "role"}, true
}

// Identity is a user, or one session of a role, with its credentials.
type Identity struct {
	Principal
	UserID          string
	Session         string
	AccessKeyID     string
	SecretAccessKey string
	SessionToken    string
	Expires         time.Time
}

// CallerARN returns the ARN that GetCallerIdentity reports.
func (i Identity) CallerARN() string {
	if i.IsRole {
		return fmt.Sprintf("arn:aws:sts::%s:assumed-role/%s/%s", i.Account, i.Name, i.Session)
	}
	return i.ARN
}

// Directory holds identities by access key. The zero value is empty and ready.
type Directory struct {
	byKey        sync.Map
	roleSettings sync.Map

	mu sync.Mutex
	// policies is keyed by principal, then by policy name.
	policies map[string]map[string]Policy
}

// RoleSettings restricts how a role is assumed. The zero value has no restrictions.
type RoleSettings struct {
	ExternalID string
	// Lifetime is the maximum session duration.
	Lifetime time.Duration
}

// SetRoleSettings stores a role's settings. They apply to later sessions.
func (d *Directory) SetRoleSettings(roleARN string, settings RoleSettings) {
	d.roleSettings.Store(roleARN, settings)
}

// AddUser issues a new access key for a user of an account.
func (d *Directory) AddUser(account, name string) (Identity, error) {
	user, ok := ParsePrincipal("arn:aws:iam::" + account + ":user/" + name)
	if !ok {
		return Identity{}, fmt.Errorf("user %q of account %q: want 1 to 64 letters, digits or any of _+=,.@-, "+
			"and 12 digits", name, account)
	}
	return d.issueAccessKey(Identity{Principal: user, UserID: "AIDA" + rand.Text()[:17]}), nil
}

// RoleSettings returns a role's settings, or the zero value if it has none.
func (d *Directory) RoleSettings(roleARN string) RoleSettings {
	value, _ := d.roleSettings.Load(roleARN)
	settings, _ := value.(RoleSettings)
	return settings
}

// Assume starts a session of a role.
func (d *Directory) Assume(role Principal, session string, lifetime time.Duration) Identity {
	return d.issueAccessKey(Identity{
		Principal:    role,
		UserID:       "AROA" + rand.Text()[:17] + ":" + session,
		Session:      session,
		SessionToken: rand.Text() + rand.Text(),
		Expires:      time.Now().Add(lifetime),
	})
}

func (d *Directory) issueAccessKey(identity Identity) Identity {
	// Not AKIA or ASIA, so that nobody takes it for a real key.
	identity.AccessKeyID = "SBOX" + rand.Text()[:16]
	identity.SecretAccessKey = (rand.Text() + rand.Text())[:40]
	d.byKey.Store(identity.AccessKeyID, identity)
	return identity
}

func (d *Directory) lookup(key string) (Identity, bool) {
	value, _ := d.byKey.Load(key)
	identity, ok := value.(Identity)
	return identity, ok
}
