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
	history history
}

// addonInput is the body of CreateAddon and UpdateAddon.
type addonInput struct {
	Version    string               `json:"addonVersion"`
	RoleARN    string               `json:"serviceAccountRoleArn"`
	Values     *string              `json:"configurationValues"`
	Resolution workloads.Resolution `json:"resolveConflicts"`
	Tags       map[string]string    `json:"tags"`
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

// checkAddonHealth moves an idle add-on between ACTIVE and DEGRADED. Looking
// only when asked costs nothing while nobody does.
func (s *Service) checkAddonHealth(r *request) error {
	idle := func() (*cluster, *addon) {
		if c := s.clusters[r.key()]; c != nil && !c.light && c.plane.Ready() {
			if a := c.addons[r.Resource]; a != nil && a.history.running == nil && (a.shape.Status == active || a.shape.Status == degraded) {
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
	well, err := c.workloads.Healthy(ctx, r.Resource)
	s.mu.Lock()
	defer s.mu.Unlock()
	// If the API server cannot say, the last reading stands.
	if _, a := idle(); err == nil && a == before {
		a.shape.Status, a.shape.Health = active, healthy()
		if !well {
			a.shape.Status, a.shape.Health.Issues = degraded, []issue{tooFewReplicas}
		}
	}
	return nil
}

// newAddon describes an add-on that is about to be created.
func (c *cluster) newAddon(name, version string) *addon {
	return &addon{shape: addonShape{
		Name: name, ClusterName: c.key.name, Version: version, Status: creating, Health: healthy(), CreatedAt: now(), ModifiedAt: now(),
		ARN: c.key.arn("addon/" + c.key.name + "/" + name + "/" + uuid.NewString()),
	}}
}

// with returns the add-on as a request leaves it. An omitted version and
// omitted values stay; an omitted role goes, which is the strict reading.
func (a addonShape) with(in addonInput) addonShape {
	a.Version, a.RoleARN = cmp.Or(in.Version, a.Version), in.RoleARN
	if in.Values != nil {
		a.Values = *in.Values
	}
	return a
}

func (a addonShape) workload() (workloads.Addon, error) {
	values, err := workloads.ParseValues(a.Values)
	if err = cmp.Or(a.checkValues(), err); err != nil {
		return workloads.Addon{}, invalid("ConfigurationValue provided in request is not supported: Json schema validation failed with error: %v", err)
	}
	return workloads.Addon{Name: a.Name, Version: a.Version, RoleARN: a.RoleARN, Values: values}, nil
}

// checkAddon validates an add-on as it would be, and returns what to install.
func (s *Service) checkAddon(c *cluster, a addonShape, resolution workloads.Resolution) (workloads.Addon, error) {
	var err error
	switch _, known := s.config.Catalog.Addon(a.Name); {
	case !known:
		err = invalid("Addon %s specified is not supported in %s kubernetes version", a.Name, c.shape.Version)
	case !s.config.Catalog.Compatible(a.Name, a.Version, c.shape.Version):
		err = invalid("Addon version specified is not supported")
	case !slices.Contains([]workloads.Resolution{"", workloads.None, workloads.Overwrite, workloads.Preserve}, resolution):
		err = invalid("resolveConflicts must be NONE, OVERWRITE or PRESERVE")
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
	if err := c.acceptWrite("CreateAddon"); err != nil {
		return nil, err
	}
	if c.addons[name] != nil {
		return nil, inUse("Addon already exists.")
	}
	a := c.newAddon(name, s.config.Catalog.DefaultBuild(name, c.shape.Version))
	a.shape = a.shape.with(in)
	a.shape.Tags = in.Tags
	workload, err := s.checkAddon(c, a.shape, in.Resolution)
	if err != nil {
		return nil, err
	}
	if in.Resolution == workloads.Preserve {
		in.Resolution = workloads.None // as in EKS, there is nothing to preserve yet
	}
	c.addons[name] = a
	s.start(r, operation{
		version: workload.Version, minimum: r.behavior.Addon.Duration,
		work: func(ctx context.Context) error {
			if err := c.install(ctx, workload, in.Resolution); !errors.Is(err, &tooFewReplicas) {
				return err
			}
			return nil // it exists, and reads DEGRADED
		},
		finish: func(problem *issue) { a.finish(problem, createFailed) },
	})
	return wrap("addon", a.shape), nil
}

func (s *Service) updateAddon(r *request, in addonInput) (any, error) {
	c := r.cluster
	a, err := r.addon()
	if err = cmp.Or(err, c.acceptWrite("AddonUpdate")); err != nil {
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
	if err != nil {
		return nil, err
	}
	step := catalog.Minor(next.Version) - catalog.Minor(a.shape.Version)
	if next.Name == "vpc-cni" && *r.behavior.VPCCNIOneMinor && (step > 1 || step < -1) {
		return nil, invalid("Updating VPC-CNI can only go up or down 1 minor version at a time")
	}
	u := newUpdate("AddonUpdate",
		param{"AddonVersion", in.Version}, param{"ServiceAccountRoleArn", in.RoleARN},
		param{"ResolveConflicts", string(in.Resolution)}, param{"ConfigurationValues", *cmp.Or(in.Values, new(""))})
	s.start(r, operation{
		version: next.Version, minimum: r.behavior.Addon.Duration,
		update: u, history: &a.history, status: &a.shape.Status,
		work: func(ctx context.Context) error { return c.install(ctx, workload, in.Resolution) },
		finish: func(problem *issue) {
			if problem == nil {
				next.Tags = a.shape.Tags // they may have changed meanwhile
				a.shape = next
			}
			a.finish(problem, updateFailed)
		},
	})
	return wrap("update", u), nil
}

func (a *addon) finish(problem *issue, onFailure status) {
	a.shape.Status, a.shape.Health, a.shape.ModifiedAt = active, healthy(), now()
	if problem != nil {
		a.shape.Status, a.shape.Health.Issues = onFailure, []issue{*problem}
	}
}

func (c *cluster) install(ctx context.Context, workload workloads.Addon, resolution workloads.Resolution) error {
	err := c.workloads.Install(ctx, workload, resolution)
	if conflict, ok := errors.AsType[*workloads.ConflictError](err); ok {
		return &issue{Code: "ConfigurationConflict", Message: conflict.Error()}
	} else if err != nil {
		return &issue{Code: "AdmissionRequestDenied", Message: err.Error()}
	}
	if err = c.workloads.AwaitAddon(ctx, workload.Name); errors.Is(err, workloads.ErrUnready) {
		return &tooFewReplicas
	}
	return err
}
