package plan

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/secrets/redact"
	"github.com/eksflow/eksflow/workflows/api"
)

// The kinds of action on a cluster's roles.
const (
	// PutRole creates a role, or adds to what it may do. PutIRSARole is the same for one that needs the cluster.
	PutRole     KindOf[RoleIntent] = "role.put"
	PutIRSARole KindOf[RoleIntent] = "role.put-irsa"
	// NarrowRole takes away what a role no longer needs, once the rest of the plan has stopped relying on it.
	NarrowRole KindOf[RoleIntent] = "role.narrow"
	// DeleteRole has as its intent the role's ARN.
	DeleteRole KindOf[string] = "role.delete"
	// PutOIDCProvider has as its intent the provider's tags, and DeleteOIDCProvider its ARN.
	PutOIDCProvider    KindOf[map[string]string] = "oidc-provider.put"
	DeleteOIDCProvider KindOf[string]            = "oidc-provider.delete"
)

// The inline policies that eksflow writes: the file's, and the one that the VPC CNI needs for IPv6.
const (
	FilePolicy    = "eksflow"
	CNIIPv6Policy = "eksflow-cni-ipv6"
)

// PoliciesTag on a role records the managed policies that eksflow attached, which tells them from other people's.
const PoliciesTag = spec.TagPrefix + "policies"

// PolicyRecord returns the value of PoliciesTag. It has digests, since the ARNs would not fit.
func PolicyRecord(arns []string) string {
	var digests []string
	for _, arn := range arns {
		digests = append(digests, Digest(arn)[:5])
	}
	return strings.Join(SortedUnique(digests), " ")
}

// RoleIntent describes a role to create or change.
type RoleIntent struct {
	ARN      string `json:"arn"`
	Boundary string `json:"permissionsBoundary,omitempty"`
	Trust    Trust  `json:"trust"`
	// Attach and Inline are what the role must have. Detach and DropInline are what it loses.
	Attach     []string                   `json:"attach,omitempty"`
	Inline     map[string]json.RawMessage `json:"inline,omitempty"`
	Detach     []string                   `json:"detach,omitempty"`
	DropInline []string                   `json:"dropInline,omitempty"`
	Tags       map[string]string          `json:"tags"`
}

// SplitRoleARN returns a role's path and name.
func SplitRoleARN(arn string) (path, name string) {
	_, rest, _ := strings.Cut(arn, ":role")
	at := strings.LastIndex(rest, "/") + 1
	return rest[:at], rest[at:]
}

// Role is an observed IAM role. Of one that eksflow did not create for the cluster, only the first fields are read.
type Role struct {
	ARN, RoleName string
	Tags          map[string]string
	Owned         bool

	Boundary string
	Trust    Trust
	// Issuer is the one that its service accounts are trusted through.
	Issuer string
	// ForeignTrust is set if somebody else has changed its trust policy.
	ForeignTrust bool
	Attached     []string
	// Inline has eksflow's inline policies, and ForeignInline the names of any others.
	Inline        map[string]json.RawMessage
	ForeignInline []string

	// Profiles and ForeignUser are read only for a role that may be deleted.
	Profiles []InstanceProfile
	// ForeignUser says how something outside the cluster uses the role, if anything does.
	ForeignUser string
}

// InstanceProfile is an instance profile that EKS or Karpenter made for the cluster's nodes.
type InstanceProfile struct {
	Name string
	// OfNodePool is set unless it is a managed node group's.
	OfNodePool bool
	// Untagged is set if only its name shows that EKS made it, for a node group of any cluster in any region.
	Untagged bool
}

// OwnPolicies returns the attached policies that eksflow attached.
func (r Role) OwnPolicies() []string {
	record := strings.Fields(r.Tags[PoliciesTag])
	return slices.DeleteFunc(slices.Clone(r.Attached), func(arn string) bool {
		return !slices.Contains(record, PolicyRecord([]string{arn}))
	})
}

// ReasonToKeep says how somebody else relies on the role, or is empty. A managed policy that they attached is no
// reason, since it outlives the role.
func (r Role) ReasonToKeep() string {
	switch {
	case r.ForeignUser != "":
		return r.ForeignUser
	case r.ForeignTrust:
		return "somebody else has changed its trust policy, and may be using it"
	case len(r.ForeignInline) > 0:
		return "somebody else has given it the inline policy " + r.ForeignInline[0] + ", which would be lost"
	}
	return ""
}

// Deletions returns the role, and all that must be taken off it first.
func (r Role) Deletions() []api.Deletion {
	role := guard.AWSRef(api.AWSRole, r.RoleName)
	deletions := append([]api.Deletion{{ResourceRef: role}},
		PolicyDeletions(r.RoleName, r.Attached, spec.SortedKeys(r.Inline))...)
	for _, profile := range r.Profiles {
		deletions = append(deletions, api.Deletion{ResourceRef: guard.AWSRef(api.AWSInstanceProfile, profile.Name)})
	}
	return deletions
}

// Removal returns the action that deletes the role.
func (r Role) Removal() api.Action {
	target := api.Resource{Kind: api.ResourceRole, Name: r.RoleName}
	return WithDeletes(DeleteRole.New(target, r.ARN, api.Change{Title: "Delete " + target.String(), OneWay: true}),
		NewDeletes(r.Deletions()))
}

// PolicyDeletions returns the deletions of some of a role's attachments and inline policies.
func PolicyDeletions(role string, attached, inline []string) (deletions []api.Deletion) {
	for _, arn := range attached {
		deletions = append(deletions, api.Deletion{ResourceRef: guard.PartRef(api.AWSAttachment, arn, role)})
	}
	for _, name := range inline {
		deletions = append(deletions, api.Deletion{ResourceRef: guard.PartRef(api.AWSRolePolicy, name, role)})
	}
	return deletions
}

// PolicyDiff lists the differences between two policy documents, either of which may be missing.
func PolicyDiff(path string, from, to json.RawMessage) []api.FieldChange {
	return DiffValues(path, DiffSide{toTree(from), redact.FromAWS}, DiffSide{toTree(to), redact.FromAWS})
}

// OIDCProvider is an observed OIDC provider.
type OIDCProvider struct {
	ARN   string
	Tags  map[string]string
	Owned bool
	// TrustedBy has the ARN of each role whose trust policy names it.
	TrustedBy []string
}

// Removal returns the action that deletes the provider.
func (p OIDCProvider) Removal() api.Action {
	_, issuer, _ := strings.Cut(p.ARN, ":oidc-provider/")
	target := api.Resource{Kind: api.ResourceOIDCProvider, Name: issuer}
	change := api.Change{Title: "Delete " + target.String(), OneWay: true}
	return WithDeletes(DeleteOIDCProvider.New(target, p.ARN, change),
		NewDeletes([]api.Deletion{{ResourceRef: guard.AWSRef(api.AWSOIDCProvider, p.ARN)}}))
}

// IAM is what eksflow created in IAM for one cluster, and anything else that has a name which the file needs.
type IAM struct {
	Roles     []Role
	Providers []OIDCProvider
	// Annotated has the service accounts that are annotated with each role's ARN. It is read only for a prune.
	Annotated map[string][]api.ResourceRef
}

// Role returns the role that has an ARN's name, whatever its path and case, or nil.
func (i IAM) Role(arn string) *Role {
	_, name := SplitRoleARN(arn)
	if at := slices.IndexFunc(i.Roles, func(r Role) bool { return strings.EqualFold(r.RoleName, name) }); at >= 0 {
		return &i.Roles[at]
	}
	return nil
}

// Provider returns the provider for an issuer, or nil.
func (i IAM) Provider(issuer string) *OIDCProvider {
	for at, provider := range i.Providers {
		if strings.HasSuffix(provider.ARN, ":oidc-provider/"+issuer) {
			return &i.Providers[at]
		}
	}
	return nil
}
