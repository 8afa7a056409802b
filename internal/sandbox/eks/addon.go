package eks

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/eksflow/eksflow/internal/sandbox/catalog"
	"github.com/eksflow/eksflow/internal/sandbox/workloads"
)

var tooFewReplicas = issue{
	Code:    "InsufficientNumberOfReplicas",
	Message: "The add-on is unhealthy because it doesn't have the desired number of replicas.",
}

type addon struct {
	shape   addonShape
	history updateHistory
}

// addonInput is the body of CreateAddon and UpdateAddon.
type addonInput struct {
	Version    string               `json:"addonVersion"`
	RoleARN    string               `json:"serviceAccountRoleArn"`
	Values     *string              `json:"configurationValues"`
	Resolution workloads.Resolution `json:"resolveConflicts"`
	Tags       map[string]string    `json:"tags"`
	// Identities is nil if the request omits it, which keeps the add-on's associations. An empty list deletes them.
	Identities []addonIdentity `json:"podIdentityAssociations"`
}

func (r *request) addon() (*addon, error) {
	if a := r.cluster.addons[r.Resource]; a != nil {
		return a, nil
	}
	return nil, notFound("No addon: %s found in cluster: %s", r.Resource, r.Cluster)
}

func (s *Service) describeAddon(r *request) (any, error) {
	a, err := r.addon()
	if err != nil {
		return nil, err
	}
	return wrap("addon", a.shape), nil
}

func (s *Service) listAddons(r *request) (any, error) {
	return s.pageOfNames(r, "addons", slices.Collect(maps.Keys(r.cluster.addons)))
}

// refreshAddonHealth moves an idle add-on between ACTIVE and DEGRADED. It runs only on DescribeAddon, so it costs
// nothing otherwise.
func (s *Service) refreshAddonHealth(r *request) error {
	idle := func() (*cluster, *addon) {
		if c := s.clusters[r.key()]; c != nil && !c.light && c.plane.IsReady() {
			if a := c.addons[r.Resource]; a != nil &&
				a.history.running == nil && (a.shape.Status == active || a.shape.Status == degraded) {
				return c, a
			}
		}
		return nil, nil
	}
	s.mu.Lock()
	c, before := idle()
	s.mu.Unlock()
	if before == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.HTTP.Context(), 3*time.Second)
	defer cancel()
	isHealthy, err := c.workloads.IsAddonHealthy(ctx, r.Resource)
	s.mu.Lock()
	defer s.mu.Unlock()
	// If the API server is unreachable, keep the previous status.
	if _, a := idle(); err == nil && a == before {
		a.shape.Status, a.shape.Health = active, healthy()
		if !isHealthy {
			a.shape.Status = degraded
			a.shape.Health.Issues = []issue{tooFewReplicas}
		}
	}
	return nil
}

// newAddon returns an add-on in the CREATING state.
func (c *cluster) newAddon(name, version string) *addon {
	return &addon{shape: addonShape{
		Name: name, ClusterName: c.key.name, Version: version, Status: creating, Health: healthy(), CreatedAt: now(),
		ModifiedAt: now(),
		ARN:        c.key.arn("addon/" + c.key.name + "/" + name + "/" + uuid.NewString()),
	}}
}

// with returns the add-on after applying a request. An omitted version or omitted values are kept. An omitted role is
// removed, which is the stricter reading of EKS's documentation.
func (a addonShape) with(in addonInput) addonShape {
	a.Version = cmp.Or(in.Version, a.Version)
	a.RoleARN = in.RoleARN
	if in.Values != nil {
		a.Values = *in.Values
	}
	return a
}

func (a addonShape) workload() (workloads.Addon, error) {
	values, err := workloads.ParseValues(a.Values)
	if err = cmp.Or(a.checkValues(), err); err != nil {
		return workloads.Addon{},
			invalidParameter("ConfigurationValue provided in request is not supported: "+
				"Json schema validation failed with error: %v", err)
	}
	return workloads.Addon{Name: a.Name, Version: a.Version, RoleARN: a.RoleARN, Values: values}, nil
}

// checkAddon validates an add-on's requested state, and returns the workload to install.
func (s *Service) checkAddon(c *cluster, a addonShape, resolution workloads.Resolution) (workloads.Addon, error) {
	var err error
	switch _, known := s.config.Catalog.Addon(a.Name); {
	case !known:
		err = invalidParameter("Addon %s specified is not supported in %s kubernetes version", a.Name, c.shape.Version)
	case !s.catalogOf(c.key.region).IsCompatible(a.Name, a.Version, c.shape.Version):
		err = invalidParameter("Addon version specified is not supported")
	case !slices.Contains([]workloads.Resolution{"", workloads.None, workloads.Overwrite, workloads.Preserve},
		resolution):
		err = invalidParameter("resolveConflicts must be NONE, OVERWRITE or PRESERVE")
	case a.RoleARN != "":
		_, err = parseRole("serviceAccountRoleArn", a.RoleARN, c.key.account)
	}
	if err != nil {
		return workloads.Addon{}, err
	}
	return a.workload()
}

func (s *Service) createAddon(r *request, in addonInput) (any, error) {
	c, name := r.cluster, r.Resource
	if err := c.checkWritable("CreateAddon"); err != nil {
		return nil, err
	}
	if c.addons[name] != nil {
		return nil, inUse("Addon already exists.")
	}
	a := c.newAddon(name, s.config.Catalog.DefaultAddonVersion(name, c.shape.Version))
	a.shape = a.shape.with(in)
	a.shape.Tags = in.Tags
	workload, err := s.checkAddon(c, a.shape, in.Resolution)
	if err = cmp.Or(err, r.checkAddonRoles(a.shape, in)); err != nil {
		return nil, err
	}
	if in.Resolution == workloads.Preserve {
		in.Resolution = workloads.None // as in EKS, there is nothing to preserve yet
	}
	c.addons[name] = a
	c.setAddonIdentities(a, in.Identities)
	s.start(r, operation{
		version: workload.Version, minDuration: r.behavior.Addon.Duration,
		work: func(ctx context.Context) error {
			if err := c.install(ctx, workload, in.Resolution); !errors.Is(err, &tooFewReplicas) {
				return err
			}
			return nil // it is created, and reports DEGRADED
		},
		finish: func(problem *issue) { a.finish(problem, createFailed) },
	})
	return wrap("addon", a.shape), nil
}

func (s *Service) updateAddon(r *request, in addonInput) (any, error) {
	c := r.cluster
	a, err := r.addon()
	if err = cmp.Or(err, c.checkWritable("AddonUpdate")); err != nil {
		return nil, err
	}
	if a.history.running != nil {
		return nil, inUse("Addon %s cannot be updated as it is currently in UPDATING state", r.Resource)
	}
	if slices.Contains([]status{creating, createFailed, deleting, deleteFailed}, a.shape.Status) {
		return nil, inUse("Addon %s cannot be updated as it is currently in %s state", r.Resource, a.shape.Status)
	}
	next := a.shape.with(in)
	workload, err := s.checkAddon(c, next, in.Resolution)
	if err = cmp.Or(err, r.checkAddonRoles(a.shape, in)); err != nil {
		return nil, err
	}
	step := catalog.Minor(next.Version) - catalog.Minor(a.shape.Version)
	if next.Name == "vpc-cni" && *r.behavior.VPCCNIOneMinor && (step > 1 || step < -1) {
		return nil, invalidParameter("Updating VPC-CNI can only go up or down 1 minor version at a time")
	}
	u := newUpdate("AddonUpdate",
		param{"AddonVersion", in.Version}, param{"ServiceAccountRoleArn", in.RoleARN},
		param{"ResolveConflicts", string(in.Resolution)}, param{"ConfigurationValues", *cmp.Or(in.Values, new(""))})
	if in.Identities != nil {
		u.Params = append(u.Params, jsonParam("PodIdentityAssociations", in.Identities))
	}
	s.start(r, operation{
		version: next.Version, minDuration: r.behavior.Addon.Duration,
		update: u, history: &a.history, status: &a.shape.Status,
		work: func(ctx context.Context) error { return c.install(ctx, workload, in.Resolution) },
		finish: func(problem *issue) {
			if problem == nil {
				next.Tags = a.shape.Tags // they may have changed meanwhile
				a.shape = next
				if in.Identities != nil {
					c.setAddonIdentities(a, in.Identities)
				}
			}
			a.finish(problem, updateFailed)
		},
	})
	return wrap("update", u), nil
}

func (a *addon) finish(problem *issue, onFailure status) {
	a.shape.Status = active
	a.shape.Health = healthy()
	a.shape.ModifiedAt = now()
	if problem != nil {
		a.shape.Status = onFailure
		a.shape.Health.Issues = []issue{*problem}
	}
}

func (c *cluster) install(ctx context.Context, workload workloads.Addon, resolution workloads.Resolution) error {
	err := c.workloads.Install(ctx, workload, resolution)
	if conflict, ok := errors.AsType[*workloads.ConflictError](err); ok {
		return &issue{Code: "ConfigurationConflict", Message: conflict.Error()}
	} else if err != nil {
		return &issue{Code: "AdmissionRequestDenied", Message: err.Error()}
	}
	err = c.workloads.WaitForAddon(ctx, workload.Name)
	if errors.Is(err, workloads.ErrUnready) {
		return &tooFewReplicas
	}
	return err
}
