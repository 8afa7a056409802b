package eks

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/sandbox/access"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
)

// entrySettings are the fields that CreateAccessEntry takes and DescribeAccessEntry returns.
type entrySettings struct {
	PrincipalARN string            `json:"principalArn"`
	Type         string            `json:"type"`
	Username     string            `json:"username"`
	Groups       []string          `json:"kubernetesGroups"`
	Tags         map[string]string `json:"tags"`
}

type entryShape struct {
	entrySettings
	ARN         string    `json:"accessEntryArn"`
	ClusterName string    `json:"clusterName"`
	CreatedAt   timestamp `json:"createdAt"`
	ModifiedAt  timestamp `json:"modifiedAt"`
}

func (c *cluster) entryARN(e access.Entry) string {
	p, kind := principal(e.PrincipalARN), "user"
	if p.IsRole {
		kind = "role"
	}
	return c.key.arn(strings.Join([]string{"access-entry", c.key.name, kind, p.Account, p.Name, e.ID}, "/"))
}

// entries refuses a call about access entries that the cluster cannot take now.
func (r *request) entries() error {
	if r.cluster.shape.Access.Mode == access.ConfigMap {
		return invalidRequest("The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP] to perform this operation.")
	}
	if r.Write {
		return r.cluster.acceptWrite(r.Operation)
	}
	return nil
}

func (r *request) entry() (access.Entry, error) {
	e, ok := r.cluster.access.Entry(r.Resource)
	if err := r.entries(); err != nil || ok {
		return e, err
	}
	return e, notFound("The specified principalArn could not be found. You can view your available access entries with 'list-access-entries'.")
}

func (s *Service) describeAccessEntry(r *request) (any, error) {
	e, err := r.entry()
	if err != nil {
		return nil, err
	}
	return wrap("accessEntry", entryShape{
		entrySettings: entrySettings{e.PrincipalARN, e.Type, e.Username, append([]string{}, e.Groups...), edited(e.Tags, nil, nil)},
		ARN:           r.cluster.entryARN(e), ClusterName: r.Cluster, CreatedAt: timestamp{e.Created}, ModifiedAt: timestamp{e.Modified},
	}), nil
}

func (s *Service) listAccessEntries(r *request) (any, error) {
	if err := r.entries(); err != nil {
		return nil, err
	}
	var arns []string
	for _, e := range r.cluster.access.Entries() {
		if policy := r.query.Get("associatedPolicyArn"); policy == "" || policyIndex(e, policy) >= 0 {
			arns = append(arns, e.PrincipalARN)
		}
	}
	return s.pageOfNames(r, "accessEntries", arns)
}

func (s *Service) createAccessEntry(r *request, in entrySettings) (any, error) {
	if err := r.entries(); err != nil {
		return nil, err
	}
	table, kind := r.cluster.access, cmp.Or(in.Type, access.Standard)
	p, valid := iam.ParsePrincipal(in.PrincipalARN)
	switch _, exists := table.Entry(in.PrincipalARN); {
	case !valid:
		return nil, invalid("The principalArn parameter format is not valid")
	case strings.Contains(p.ARN, ":role/aws-service-role/"):
		return nil, invalid("The caller is not allowed to modify access entries with a principalArn value of a Service Linked Role")
	case !access.KnownType(kind):
		return nil, invalid("The type %s is not valid", kind)
	case kind != access.Standard && (!p.IsRole || p.Account != r.cluster.key.account):
		return nil, invalid("An access entry of type %s needs an IAM role in the cluster's account", kind)
	case exists:
		return nil, inUse("The specified access entry resource is already in use on this cluster.")
	case len(table.Entries()) >= 3000:
		return nil, overQuota("You have reached the limit of 3000 access entries in this cluster")
	}
	e := access.NewEntry(p, kind)
	e.Tags = in.Tags
	return s.putEntry(r, e, in)
}

// updateAccessEntry resets an omitted username or groups, which is the strict reading.
func (s *Service) updateAccessEntry(r *request, in entrySettings) (any, error) {
	e, err := r.entry()
	if err != nil {
		return nil, err
	}
	fresh := access.NewEntry(principal(e.PrincipalARN), e.Type)
	e.Username, e.Groups = fresh.Username, fresh.Groups
	return s.putEntry(r, e, in)
}

// putEntry stores an entry that has the generated username and groups, with the request's in their place.
func (s *Service) putEntry(r *request, e access.Entry, in entrySettings) (any, error) {
	reserved := func(name string) bool {
		prefix, _, found := strings.Cut(name, ":")
		return found && slices.Contains([]string{"system", "eks", "aws", "amazon", "iam"}, prefix)
	}
	switch i := slices.IndexFunc(in.Groups, func(group string) bool { return strings.HasPrefix(group, "system:") }); {
	case e.Type != access.Standard && (in.Username != "" || len(in.Groups) > 0):
		return nil, invalid("Setting the username or kubernetesGroups is not allowed for an access entry of type %s", e.Type)
	case i >= 0:
		return nil, invalid("The kubernetes group name %s is invalid, it cannot start with system:", in.Groups[i])
	case reserved(in.Username):
		return nil, invalid("The username must not begin with system:, eks:, aws:, amazon: or iam:")
	case e.Type == access.Standard:
		e.Username, e.Groups = cmp.Or(in.Username, e.Username), in.Groups
	}
	r.cluster.access.Put(e)
	return s.describeAccessEntry(r)
}

func (s *Service) deleteAccessEntry(r *request) (any, error) {
	_, err := r.entry()
	if err == nil {
		r.cluster.access.Delete(r.Resource)
	}
	return struct{}{}, err
}
