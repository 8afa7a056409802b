package eks

import (
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/access"
)

type policyInput struct {
	PolicyARN string      `json:"policyArn"`
	Scope     accessScope `json:"accessScope"`
}

type accessScope struct {
	Type       string   `json:"type"`
	Namespaces []string `json:"namespaces"`
}

type policyShape struct {
	policyInput
	AssociatedAt timestamp `json:"associatedAt"`
	ModifiedAt   timestamp `json:"modifiedAt"`
}

func shapeOfPolicy(a access.Association) policyShape {
	scope := accessScope{"cluster", []string{}}
	if len(a.Namespaces) > 0 {
		scope = accessScope{"namespace", a.Namespaces}
	}
	return policyShape{policyInput{a.PolicyARN, scope}, timestamp{a.Created}, timestamp{a.Modified}}
}

func policyIndex(e access.Entry, arn string) int {
	return slices.IndexFunc(e.Policies, func(a access.Association) bool { return a.PolicyARN == arn })
}

// associateAccessPolicy replaces the scope of a policy that is already associated.
func (s *Service) associateAccessPolicy(r *request, in policyInput) (any, error) {
	e, err := r.entry()
	switch {
	case err != nil:
		return nil, err
	case e.Type != access.Standard:
		return nil,
			invalidParameter("This operation can only be performed on Access Entries with a type of \"STANDARD\".")
	case !access.IsKnownPolicy(in.PolicyARN):
		return nil, notFound("The specified policyArn could not be found.")
	case in.Scope.Type != "cluster" && in.Scope.Type != "namespace":
		return nil, invalidParameter("The accessScope type must be cluster or namespace")
	case (in.Scope.Type == "namespace") != (len(in.Scope.Namespaces) > 0):
		return nil, invalidParameter("Namespaces must be given for an accessScope of type namespace, and only then")
	}
	a := access.Association{
		PolicyARN: in.PolicyARN, Namespaces: in.Scope.Namespaces, Created: time.Now(), Modified: time.Now(),
	}
	e.Policies = slices.Clone(e.Policies) // access reviews read the old slice
	if i := policyIndex(e, in.PolicyARN); i >= 0 {
		a.Created = e.Policies[i].Created
		e.Policies[i] = a
	} else {
		e.Policies = append(e.Policies, a)
	}
	r.cluster.access.Put(e)
	return struct {
		ClusterName  string      `json:"clusterName"`
		PrincipalARN string      `json:"principalArn"`
		Policy       policyShape `json:"associatedAccessPolicy"`
	}{r.Cluster, r.Resource, shapeOfPolicy(a)}, nil
}

func (s *Service) disassociateAccessPolicy(r *request) (any, error) {
	e, err := r.entry()
	if err != nil {
		return nil, err
	}
	i := policyIndex(e, r.id)
	if i < 0 {
		return nil, notFound("The specified policyArn is not associated with the access entry.")
	}
	e.Policies = slices.Concat(e.Policies[:i], e.Policies[i+1:])
	r.cluster.access.Put(e)
	return struct{}{}, nil
}

func (s *Service) listAssociatedAccessPolicies(r *request) (any, error) {
	e, err := r.entry()
	if err != nil {
		return nil, err
	}
	var shapes []policyShape
	for _, a := range e.Policies {
		shapes = append(shapes, shapeOfPolicy(a))
	}
	out, err := page(s, r, "associatedAccessPolicies", shapes, func(p policyShape) string { return p.PolicyARN })
	if err == nil {
		out["clusterName"] = r.Cluster
		out["principalArn"] = r.Resource
	}
	return out, err
}
