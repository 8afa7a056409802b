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
	id := "a-" + strings.ToLower(rand.Text()[:17])
	arn := c.key.arn("podidentityassociation/" + c.key.name + "/" + id)
	return c.putIdentity(podIdentity{
		identitySummary: identitySummary{id, arn, c.key.name, in.Namespace, in.ServiceAccount}, Tags: r.tags,
		CreatedAt: now(),
	}, in)
}

func (s *Service) updatePodIdentityAssociation(r *request, in identityInput) (any, error) {
	p, err := r.identity()
	if err != nil {
		return nil, err
	}
	return r.cluster.putIdentity(*p, in)
}

func (c *cluster) putIdentity(p podIdentity, in identityInput) (any, error) {
	p.RoleARN = cmp.Or(in.RoleARN, p.RoleARN)
	p.TargetRoleARN = *cmp.Or(in.TargetRoleARN, &p.TargetRoleARN)
	p.Policy = *cmp.Or(in.Policy, &p.Policy)
	p.DisableSessionTags = *cmp.Or(in.DisableSessionTags, &p.DisableSessionTags)
	p.ModifiedAt, p.ExternalID = now(), ""
	if _, err := parseRole("roleArn", p.RoleARN, c.key.account); err != nil {
		return nil, err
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
