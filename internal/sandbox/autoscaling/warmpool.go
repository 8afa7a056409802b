package autoscaling

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
)

// warmPool is the configuration of a group's pool of stopped instances.
type warmPool struct {
	MinSize                  int
	MaxGroupPreparedCapacity *int
	PoolState                string
	// ReuseOnScaleIn is only recorded.
	ReuseOnScaleIn bool `xml:"InstanceReusePolicy>ReuseOnScaleIn"`
}

// warmTarget returns how many instances the pool should have. The caller holds the lock.
func (g *Group) warmTarget() int {
	if g.pool == nil {
		return 0
	}
	return max(g.pool.MinSize, *cmp.Or(g.pool.MaxGroupPreparedCapacity, &g.size.max)-g.size.desired)
}

// takeWarmInstance moves a warm instance into the group, preferring the given zone, and reports whether there was one.
// The instance keeps the image that it was launched with. The caller holds the lock.
func (g *Group) takeWarmInstance(zone string) bool {
	if g.pool == nil || len(g.warm) == 0 {
		return false
	}
	at := max(0, slices.IndexFunc(g.warm, func(i *instance) bool { return i.zone == zone }))
	g.warm[at].state = pending
	g.instances = append(g.instances, g.warm[at])
	g.warm = slices.Delete(g.warm, at, at+1)
	return true
}

// reconcileWarmPool launches or terminates one warm instance if the pool is not at its target size.
func (g *Group) reconcileWarmPool(ctx context.Context) error {
	g.service.mu.Lock()
	warm := slices.Clone(g.warm)
	target := g.warmTarget()
	zone := g.emptiestZone(g.warm)
	mayLaunch := !g.suspended[launchProcess]
	g.service.mu.Unlock()
	switch {
	case len(warm) > target:
		return g.terminate(ctx, warm[len(warm)-1])
	case len(warm) < target && mayLaunch:
		granted, _ := g.reserve(zone, 1)
		_, err := g.launchCurrent(ctx, zone, warmed, granted)
		return err
	}
	return nil
}

func (s *Service) describeWarmPool(r request) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, err := s.findGroup(r.Scope(), r.form.Get("AutoScalingGroupName"))
	if err != nil {
		return nil, err
	}
	var found []instanceShape
	for _, i := range g.warm {
		found = append(found, i.shape())
	}
	found, next, err := page(r, found, 50, func(i instanceShape) string { return i.ID })
	return struct {
		WarmPoolConfiguration *warmPool
		Instances             []instanceShape `xml:"Instances>member"`
		NextToken             string          `xml:",omitempty"`
	}{g.pool, found, next}, err
}

func (s *Service) putWarmPool(r request) (any, error) {
	minSize, minSizeErr := strconv.Atoi(cmp.Or(r.form.Get("MinSize"), "0"))
	prepared, preparedErr := strconv.Atoi(cmp.Or(r.form.Get("MaxGroupPreparedCapacity"), "-1"))
	if errors.Join(minSizeErr, preparedErr) != nil || minSize < 0 || prepared < -1 {
		return nil, validationError("MinSize must be 0 or more, and MaxGroupPreparedCapacity -1 or more")
	}
	pool := &warmPool{MinSize: minSize, PoolState: cmp.Or(r.form.Get("PoolState"), "Stopped")}
	pool.ReuseOnScaleIn = r.form.Get("InstanceReusePolicy.ReuseOnScaleIn") == "true"
	if prepared >= 0 {
		pool.MaxGroupPreparedCapacity = &prepared
	}
	return struct{}{}, s.editSelfManaged(r, func(g *Group) error {
		g.pool = pool
		return nil
	})
}

func (s *Service) deleteWarmPool(r request) (any, error) {
	return struct{}{}, s.editSelfManaged(r, func(g *Group) error {
		if g.pool == nil {
			return validationError("No warm pool found for Auto Scaling group %s", g.name)
		}
		g.pool = nil
		return nil
	})
}
