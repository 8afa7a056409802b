package eks

import (
	"cmp"
	"crypto/rand"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// identitySummary is what ListPodIdentityAssociations returns. It omits the role.
type identitySummary struct {
	ID             string `json:"associationId"`
	ARN            string `json:"associationArn"`
	ClusterName    string `json:"clusterName"`
	Namespace      string `json:"namespace"`
	ServiceAccount string `json:"serviceAccount"`
	// OwnerARN is set if an add-on owns the association.
	OwnerARN string `json:"ownerArn,omitempty"`
}

type podIdentity struct {
	identitySummary
	RoleARN            string            `json:"roleArn"`
	TargetRoleARN      string            `json:"targetRoleArn,omitempty"`
	ExternalID         string            `json:"externalId,omitempty"`
	Policy             string            `json:"policy,omitempty"`
	DisableSessionTags bool              `json:"disableSessionTags"`
	Tags               map[string]string `json:"tags,omitempty"`
	CreatedAt          timestamp         `json:"createdAt"`
	ModifiedAt         timestamp         `json:"modifiedAt"`
}

// identityInput is the body of a create or update. An update keeps what it omits.
type identityInput struct {
	Namespace          string  `json:"namespace"`
	ServiceAccount     string  `json:"serviceAccount"`
	RoleARN            string  `json:"roleArn"`
	TargetRoleARN      *string `json:"targetRoleArn"`
	Policy             *string `json:"policy"`
	DisableSessionTags *bool   `json:"disableSessionTags"`
}

func (r *request) identity() (*podIdentity, error) {
	p := r.cluster.identities[r.Resource]
	switch {
	case p == nil:
		return nil, notFound("No pod identity association found for ID: %s", r.Resource)
	case r.Write && p.OwnerARN != "":
		return nil, invalidRequest("Association %s is owned by the add-on %s, and changes only through it", p.ID,
			p.OwnerARN)
	case r.Write:
		return p, r.cluster.checkWritable(r.Operation)
	}
	return p, nil
}

func (s *Service) describePodIdentityAssociation(r *request) (any, error) {
	p, err := r.identity()
	return wrap("association", p), err
}

// listIdentities returns the associations of a namespace and service account. An empty argument matches all.
func (c *cluster) listIdentities(namespace, account string) (found []identitySummary) {
	for _, p := range c.identities {
		if cmp.Or(namespace, p.Namespace) == p.Namespace && cmp.Or(account, p.ServiceAccount) == p.ServiceAccount {
			found = append(found, p.identitySummary)
		}
	}
	return found
}

func (s *Service) listPodIdentityAssociations(r *request) (any, error) {
	found := r.cluster.listIdentities(r.query.Get("namespace"), r.query.Get("serviceAccount"))
	return page(s, r, "associations", found, func(p identitySummary) string { return p.ID })
}

func (s *Service) createPodIdentityAssociation(r *request, in identityInput) (any, error) {
	c := r.cluster
	switch err, same := c.checkWritable(r.Operation), c.listIdentities(in.Namespace, in.ServiceAccount); {
	case err != nil:
		return nil, err
	case validation.IsDNS1123Label(in.Namespace) != nil || validation.IsDNS1123Subdomain(in.ServiceAccount) != nil:
		return nil, invalidParameter("The namespace or serviceAccount is not a valid Kubernetes name")
	case len(same) > 0:
		return nil, inUse("Association already exists: %s", same[0].ID)
	case len(c.identities) >= 5000:
		return nil, limitExceeded("You have reached the limit of 5000 pod identity associations in this cluster")
	}
	p := c.newIdentity(in.Namespace, in.ServiceAccount)
	p.Tags = r.tags
	return r.putIdentity(p, in)
}

func (c *cluster) newIdentity(namespace, account string) podIdentity {
	id := "a-" + strings.ToLower(rand.Text()[:17])
	return podIdentity{CreatedAt: now(), identitySummary: identitySummary{
		ID: id, ARN: c.key.arn("podidentityassociation/" + c.key.name + "/" + id), ClusterName: c.key.name,
		Namespace: namespace, ServiceAccount: account,
	}}
}

func (s *Service) updatePodIdentityAssociation(r *request, in identityInput) (any, error) {
	p, err := r.identity()
	if err != nil {
		return nil, err
	}
	return r.putIdentity(*p, in)
}

func (r *request) putIdentity(p podIdentity, in identityInput) (any, error) {
	c := r.cluster
	p.RoleARN = cmp.Or(in.RoleARN, p.RoleARN)
	p.TargetRoleARN = *cmp.Or(in.TargetRoleARN, &p.TargetRoleARN)
	p.Policy = *cmp.Or(in.Policy, &p.Policy)
	p.DisableSessionTags = *cmp.Or(in.DisableSessionTags, &p.DisableSessionTags)
	p.ModifiedAt, p.ExternalID = now(), ""
	if _, err := parseRole("roleArn", p.RoleARN, c.key.account); err != nil {
		return nil, err
	}
	if in.RoleARN != "" {
		if err := r.checkPodRole(in.RoleARN); err != nil {
			return nil, err
		}
	}
	if p.TargetRoleARN != "" {
		if !parsePrincipal(p.TargetRoleARN).IsRole {
			return nil, invalidParameter("The targetRoleArn %q is not the ARN of an IAM role", p.TargetRoleARN)
		}
		p.ExternalID = strings.Join([]string{c.key.region, c.key.account, c.key.name, p.Namespace, p.ServiceAccount},
			"/")
	}
	c.identities[p.ID] = &p
	return wrap("association", p), nil
}

func (s *Service) deletePodIdentityAssociation(r *request) (any, error) {
	p, err := r.identity()
	if err == nil {
		delete(r.cluster.identities, p.ID)
	}
	return wrap("association", p), err
}
