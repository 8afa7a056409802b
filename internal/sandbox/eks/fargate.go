package eks

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/eksflow/eksflow/internal/sandbox/access"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// fargateSettings are the fields that CreateFargateProfile takes and DescribeFargateProfile returns.
type fargateSettings struct {
	Name      string            `json:"fargateProfileName"`
	RoleARN   string            `json:"podExecutionRoleArn"`
	Subnets   []string          `json:"subnets"`
	Selectors []fargateSelector `json:"selectors"`
	Tags      map[string]string `json:"tags,omitempty"`
}

type fargateSelector struct {
	Namespace string            `json:"namespace"`
	Labels    map[string]string `json:"labels,omitempty"`
}

type fargateProfile struct {
	fargateSettings
	ARN         string    `json:"fargateProfileArn"`
	ClusterName string    `json:"clusterName"`
	CreatedAt   timestamp `json:"createdAt"`
	Status      status    `json:"status"`
	Health      health    `json:"health"`
}

func (r *request) profile() (*fargateProfile, error) {
	if p := r.cluster.profiles[r.Resource]; p != nil {
		return p, nil
	}
	return nil, notFound("No Fargate Profile found with name: %s.", r.Resource)
}

func (s *Service) describeFargateProfile(r *request) (any, error) {
	p, err := r.profile()
	return wrap("fargateProfile", p), err
}

func (s *Service) listFargateProfiles(r *request) (any, error) {
	return s.pageOfNames(r, "fargateProfileNames", slices.Collect(maps.Keys(r.cluster.profiles)))
}

// checkProfilesIdle returns an error while a profile is being created or deleted. Only one may change at a time.
func (c *cluster) checkProfilesIdle(verb, name string) error {
	for _, p := range c.profiles {
		if p.Status == creating || p.Status == deleting {
			return inUse("Cannot %s Fargate Profile %s because cluster %s currently has Fargate profile %s "+
				"in status %s", verb, name, c.key.name, p.Name, p.Status)
		}
	}
	return nil
}

func (in fargateSettings) validate() error {
	switch {
	case !scenario.NamePattern.MatchString(in.Name):
		return invalidParameter("The Fargate profile name parameter contains invalid characters.")
	case len(in.Selectors) == 0, slices.ContainsFunc(in.Selectors, func(s fargateSelector) bool {
		return s.Namespace == ""
	}):
		return invalidParameter("A Fargate profile needs at least one selector, and each selector a namespace")
	case len(in.Selectors) > 5, slices.ContainsFunc(in.Selectors, func(s fargateSelector) bool {
		return len(s.Labels) > 5
	}):
		return invalidParameter("A Fargate profile can have at most 5 selectors, each with at most 5 labels")
	}
	return nil
}

func (s *Service) createFargateProfile(r *request, in fargateSettings) (any, error) {
	c := r.cluster
	role, err := parseRole("podExecutionRoleArn", in.RoleARN, c.key.account)
	if err = cmp.Or(c.checkWritable("CreateFargateProfile"), err, in.validate()); err != nil {
		return nil, err
	}
	if c.profiles[in.Name] != nil {
		return nil, inUse("A Fargate Profile already exists with this name in this cluster.")
	}
	if err := c.checkProfilesIdle("create", in.Name); err != nil {
		return nil, err
	}
	if len(c.profiles) >= 10 {
		return nil, limitExceeded("You have reached the limit of 10 Fargate profiles in this cluster")
	}
	if len(in.Subnets) == 0 {
		in.Subnets = c.shape.VPC.SubnetIDs
	}
	if err := cmp.Or(r.checkFargateRole(in.RoleARN), r.checkFargateSubnets(in.Subnets)); err != nil {
		return nil, err
	}
	p := c.addProfile(in)
	s.start(r, operation{
		minDuration: r.behavior.Fargate.Duration,
		work:        func(ctx context.Context) error { return c.enableFargate(ctx, role) },
		finish: func(problem *issue) {
			p.Status = active
			if problem != nil {
				p.Status, p.Health.Issues = createFailed, []issue{*problem}
			}
		},
	})
	return wrap("fargateProfile", p), nil
}

// addProfile records a profile as CREATING. The caller holds the lock.
func (c *cluster) addProfile(settings fargateSettings) *fargateProfile {
	p := &fargateProfile{
		fargateSettings: settings, ClusterName: c.key.name, CreatedAt: now(), Status: creating, Health: healthy(),
		ARN: c.key.arn("fargateprofile/" + c.key.name + "/" + settings.Name + "/" + uuid.NewString()),
	}
	c.profiles[settings.Name] = p
	return p
}

func (c *cluster) enableFargate(ctx context.Context, role iam.Principal) error {
	if err := c.access.MapNodeRole(ctx, c.plane.Client, role, access.FargateLinux); err != nil {
		return err
	}
	return c.fargate.Enable(ctx)
}

func (s *Service) deleteFargateProfile(r *request) (any, error) {
	c := r.cluster
	p, err := r.profile()
	if err = cmp.Or(err, c.checkWritable("DeleteFargateProfile"),
		c.checkProfilesIdle("delete", r.Resource)); err != nil {
		return nil, err
	}
	p.Status = deleting
	s.start(r, operation{
		minDuration: r.behavior.Fargate.Duration,
		work:        func(ctx context.Context) error { return c.fargate.DeletePods(ctx, r.Resource) },
		finish: func(problem *issue) {
			if problem == nil {
				delete(c.profiles, r.Resource)
			} else {
				p.Status, p.Health.Issues = deleteFailed, []issue{*problem}
			}
		},
	})
	return wrap("fargateProfile", p), nil
}

// profileFor returns the first ACTIVE profile, by name, that selects a pod. The caller holds the lock.
func (c *cluster) profileFor(namespace string, labels map[string]string) string {
	for _, name := range slices.Sorted(maps.Keys(c.profiles)) {
		p := c.profiles[name]
		if p.Status == active && slices.ContainsFunc(p.Selectors, func(s fargateSelector) bool {
			return s.selects(namespace, labels)
		}) {
			return name
		}
	}
	return ""
}

func (s fargateSelector) selects(namespace string, labels map[string]string) bool {
	for key, value := range s.Labels {
		found := false
		for k, v := range labels {
			found = found || matchesWildcard(key, k) && matchesWildcard(value, v)
		}
		if !found {
			return false
		}
	}
	return matchesWildcard(s.Namespace, namespace)
}

// matchesWildcard reports whether text matches a pattern with * and ?. Unlike in path.Match, both also match a slash.
func matchesWildcard(pattern, text string) bool {
	expression := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
	matched, err := regexp.MatchString("^"+expression+"$", text)
	return err == nil && matched
}
