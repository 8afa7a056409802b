package autoscaling

import (
	"context"
	"errors"
	"slices"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// maxPerAttach is how many load balancers or target groups one call may attach.
const maxPerAttach = 10

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// attachLoadBalancers records the names of classic load balancers. It has no other effect.
func (s *Service) attachLoadBalancers(r request) (any, error) {
	names := awsapi.List(r.form, "LoadBalancerNames.member")
	if len(names) > maxPerAttach {
		return nil, validationError("A call may attach at most %d load balancers", maxPerAttach)
	}
	return struct{}{}, s.edit(r, func(g *Group) error {
		g.balancers = union(g.balancers, names)
		return nil
	})
}

func (s *Service) attachTargetGroups(r request) (any, error) {
	arns := awsapi.List(r.form, "TargetGroupARNs.member")
	if len(arns) > maxPerAttach {
		return nil, validationError("A call may attach at most %d target groups", maxPerAttach)
	}
	for _, arn := range arns {
		if fits, err := s.Targets.IsInstanceType(r.HTTP.Context(), r.Scope(), arn); err != nil || !fits {
			return nil, validationError("Target group %s must exist and have the target type instance", arn)
		}
	}
	return struct{}{}, s.edit(r, func(g *Group) error {
		g.targetGroups = union(g.targetGroups, arns)
		for _, i := range g.instances {
			if i.state == inService {
				g.addToTargetGroups(i)
			}
		}
		return nil
	})
}

func (s *Service) detachTargetGroups(r request) (any, error) {
	arns := awsapi.List(r.form, "TargetGroupARNs.member")
	var ids []string
	err := s.edit(r, func(g *Group) error {
		g.targetGroups = slices.DeleteFunc(slices.Clone(g.targetGroups), func(arn string) bool {
			return slices.Contains(arns, arn)
		})
		for _, i := range g.instances {
			ids = append(ids, i.id)
		}
		return nil
	})
	for _, arn := range arns {
		err = errors.Join(err, s.Targets.Deregister(r.HTTP.Context(), r.Scope(), arn, ids...))
	}
	return struct{}{}, err
}

// addToTargetGroups registers an instance with the attached target groups. The caller holds the lock.
func (g *Group) addToTargetGroups(i *instance) {
	if g.suspended[registerProcess] {
		return
	}
	for _, arn := range g.targetGroups {
		g.service.Targets.Register(arn, i.id)
	}
}

// leaveTargetGroups deregisters an instance from the attached target groups, and reports whether it has drained. Auto
// Scaling waits only for attached groups, not for those that a controller manages.
func (g *Group) leaveTargetGroups(ctx context.Context, i *instance) (drained bool, err error) {
	g.service.mu.Lock()
	attached := g.targetGroups
	g.service.mu.Unlock()
	for _, arn := range attached {
		err = errors.Join(err, g.service.Targets.Deregister(ctx, g.cluster.Scope, arn, i.id))
	}
	draining := slices.ContainsFunc(g.service.Targets.GroupsOf(i.id), func(arn string) bool {
		return slices.Contains(attached, arn)
	})
	return err == nil && !draining, err
}
