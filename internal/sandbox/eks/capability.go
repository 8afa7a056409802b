package eks

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

var capabilityTypes = []string{"ACK", "ARGOCD", "KRO"}

// capabilitySettings are the fields that CreateCapability takes and DescribeCapability returns.
type capabilitySettings struct {
	Name          string            `json:"capabilityName"`
	Type          string            `json:"type"`
	RoleARN       string            `json:"roleArn"`
	DeletePolicy  string            `json:"deletePropagationPolicy"`
	Configuration json.RawMessage   `json:"configuration,omitempty"`
	Tags          map[string]string `json:"tags,omitempty"`
}

type capability struct {
	capabilitySettings
	ARN         string    `json:"arn"`
	ClusterName string    `json:"clusterName"`
	Version     string    `json:"version"`
	CreatedAt   timestamp `json:"createdAt"`
	ModifiedAt  timestamp `json:"modifiedAt"`
	Status      status    `json:"status"`
	Health      health    `json:"health"`
}

func (r *request) capability() (*capability, error) {
	if p := r.cluster.capabilities[r.Resource]; p != nil {
		return p, nil
	}
	return nil, notFound("No capability found for name: %s.", r.Resource)
}

// capabilityOfType returns the capability of a type, or nil. The caller holds the lock.
func (c *cluster) capabilityOfType(kind string) *capability {
	for _, p := range c.capabilities {
		if p.Type == kind {
			return p
		}
	}
	return nil
}

func (s *Service) describeCapability(r *request) (any, error) {
	p, err := r.capability()
	return wrap("capability", p), err
}

func (s *Service) listCapabilities(r *request) (any, error) {
	return page(s, r, "capabilities", slices.Collect(maps.Values(r.cluster.capabilities)),
		func(p *capability) string { return p.Name })
}

func (in capabilitySettings) validate(account string) error {
	switch {
	case !scenario.NamePattern.MatchString(in.Name):
		return invalidParameter("The capability name parameter contains invalid characters.")
	case !slices.Contains(capabilityTypes, in.Type):
		return invalidParameter("type must be one of %v", capabilityTypes)
	case in.DeletePolicy != "RETAIN":
		return invalidParameter("deletePropagationPolicy must be RETAIN")
	}
	_, err := parseRole("roleArn", in.RoleARN, account)
	return err
}

func (s *Service) createCapability(r *request, in capabilitySettings) (any, error) {
	c := r.cluster
	if err := cmp.Or(c.checkWritable("CreateCapability"), in.validate(c.key.account),
		r.checkRoleExists(in.RoleARN)); err != nil {
		return nil, err
	}
	if c.capabilities[in.Name] != nil || c.capabilityOfType(in.Type) != nil {
		return nil, inUse("Cluster %s already has a capability with this name or type", c.key.name)
	}
	p := &capability{
		capabilitySettings: in, ClusterName: c.key.name, Version: "1.0.0", CreatedAt: now(), ModifiedAt: now(),
		Status: creating, Health: healthy(),
		ARN: c.key.arn("capability/" + c.key.name + "/" + strings.ToLower(in.Type) + "/" + in.Name + "/" +
			uuid.NewString()),
	}
	c.capabilities[in.Name] = p
	s.start(r, operation{
		minDuration: r.behavior.Addon.Duration,
		work:        func(context.Context) error { return nil },
		finish: func(problem *issue) {
			p.Status = active
			if problem != nil {
				p.Status, p.Health.Issues = createFailed, []issue{*problem}
			}
		},
	})
	return wrap("capability", p), nil
}

func (s *Service) deleteCapability(r *request) (any, error) {
	c := r.cluster
	p, err := r.capability()
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.checkWritable("DeleteCapability"),
		checkDeletable("Capability", p.Name, p.Status, updateHistory{})); err != nil {
		return nil, err
	}
	p.Status, p.ModifiedAt = deleting, now()
	s.start(r, operation{
		minDuration: r.behavior.Addon.Duration,
		work:        func(context.Context) error { return nil },
		finish: func(problem *issue) {
			if problem == nil {
				delete(c.capabilities, p.Name)
			} else {
				p.Status, p.Health.Issues = deleteFailed, []issue{*problem}
			}
		},
	})
	return wrap("capability", p), nil
}
