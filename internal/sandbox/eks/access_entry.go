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
	p, kind := parsePrincipal(e.PrincipalARN), "user"
	if p.IsRole {
		kind = "role"
	}
	return c.key.arn(strings.Join([]string{"access-entry", c.key.name, kind, p.Account, p.Name, e.ID}, "/"))
}

// checkAccessEntriesAllowed returns an error if the cluster cannot accept this access entry call now.
func (r *request) checkAccessEntriesAllowed() error {
	if r.cluster.shape.Access.Mode == access.ConfigMap {
		return invalidRequest("The cluster's authentication mode must be set to one of [API, " +
			"API_AND_CONFIG_MAP] to perform this operation.")
	}
	if r.Write {
		return r.cluster.checkWritable(r.Operation)
	}
	return nil
}

func (r *request) entry() (access.Entry, error) {
	e, ok := r.cluster.access.Entry(r.Resource)
	if err := r.checkAccessEntriesAllowed(); err != nil || ok {
		return e, err
	}
	return e, notFound("The specified principalArn could not be found. You can view your available access entries " +
		"with 'list-access-entries'.")
}

func (s *Service) describeAccessEntry(r *request) (any, error) {
	e, err := r.entry()
	if err != nil {
		return nil, err
	}
	return wrap("accessEntry", entryShape{
		entrySettings: entrySettings{
			e.PrincipalARN, e.Type, e.Username, append([]string{}, e.Groups...), editedCopy(e.Tags, nil, nil),
		},
		ARN: r.cluster.entryARN(e), ClusterName: r.Cluster, CreatedAt: timestamp{e.Created},
		ModifiedAt: timestamp{e.Modified},
	}), nil
}

func (s *Service) listAccessEntries(r *request) (any, error) {
	if err := r.checkAccessEntriesAllowed(); err != nil {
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
	if err := r.checkAccessEntriesAllowed(); err != nil {
		return nil, err
	}
	table := r.cluster.access
	kind := cmp.Or(in.Type, access.Standard)
	p, valid := iam.ParsePrincipal(in.PrincipalARN)
	switch _, exists := table.Entry(in.PrincipalARN); {
	case !valid:
		return nil, invalidParameter("The principalArn parameter format is not valid")
	case strings.Contains(p.ARN, ":role/aws-service-role/"):
		return nil, invalidParameter(
			"The caller is not allowed to modify access entries with a principalArn value of a Service Linked Role")
	case !access.IsKnownType(kind):
		return nil, invalidParameter("The type %s is not valid", kind)
	case kind != access.Standard && (!p.IsRole || p.Account != r.cluster.key.account):
		return nil, invalidParameter("An access entry of type %s needs an IAM role in the cluster's account", kind)
	case !exists && p.IsRole && p.Account == r.cluster.key.account && r.roles[p.ARN] == nil:
		return nil, invalidParameter("The specified principalArn is invalid: invalid principal.")
	case exists:
		return nil, inUse("The specified access entry resource is already in use on this cluster.")
	case len(table.Entries()) >= 3000:
		return nil, limitExceeded("You have reached the limit of 3000 access entries in this cluster")
	}
	e := access.NewEntry(p, kind)
	e.Tags = in.Tags
	return s.putEntry(r, e, in)
}

// updateAccessEntry resets an omitted username or groups. That is the stricter reading of EKS's documentation.
func (s *Service) updateAccessEntry(r *request, in entrySettings) (any, error) {
	e, err := r.entry()
	if err != nil {
		return nil, err
	}
	fresh := access.NewEntry(parsePrincipal(e.PrincipalARN), e.Type)
	e.Username, e.Groups = fresh.Username, fresh.Groups
	return s.putEntry(r, e, in)
}

// putEntry validates and stores an entry. The request's username and groups replace the generated ones in e.
func (s *Service) putEntry(r *request, e access.Entry, in entrySettings) (any, error) {
	reserved := func(name string) bool {
		prefix, _, found := strings.Cut(name, ":")
		return found && slices.Contains([]string{"system", "eks", "aws", "amazon", "iam"}, prefix)
	}
	switch i := slices.IndexFunc(in.Groups, func(group string) bool { return strings.HasPrefix(group, "system:") }); {
	case e.Type != access.Standard && (in.Username != "" || len(in.Groups) > 0):
		return nil, invalidParameter(
			"Setting the username or kubernetesGroups is not allowed for an access entry of type %s", e.Type)
	case i >= 0:
		return nil, invalidParameter("The kubernetes group name %s is invalid, it cannot start with system:",
			in.Groups[i])
	case reserved(in.Username):
		return nil, invalidParameter("The username must not begin with system:, eks:, aws:, amazon: or iam:")
	case e.Type == access.Standard:
		e.Username = cmp.Or(in.Username, e.Username)
		e.Groups = in.Groups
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
