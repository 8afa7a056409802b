package eks

import (
	"cmp"
	"context"
)

// checkDeletable rejects the deletion of a resource that is changing. EKS's behaviour here is unconfirmed, so the
// sandbox takes the stricter option.
func checkDeletable(kind, name string, state status, h updateHistory) error {
	if h.running != nil {
		state = updating
	}
	if state == creating || state == updating || state == deleting {
		return inUse("%s %s cannot be deleted as it is currently in %s state", kind, name, state)
	}
	return nil
}

func (s *Service) deleteNodegroup(r *request) (any, error) {
	c := r.cluster
	g, err := r.nodegroup()
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.checkWritable("DeleteNodegroup"),
		checkDeletable("Nodegroup", r.Resource, g.shape.Status, g.history)); err != nil {
		return nil, err
	}
	g.shape.Status, g.shape.ModifiedAt = deleting, now()
	groupNodes := c.nodesOf(g.shape.nodegroupSettings)
	role, profile := g.shape.NodeRole, g.instanceProfile()
	s.start(r, operation{
		minDuration: r.behavior.NodeGroup.Duration,
		work: func(ctx context.Context) error {
			err := groupNodes.Scale(ctx, 0)
			if err == nil {
				err = s.config.Roles.DeleteProfile(ctx, c.key.scope(), profile, parsePrincipal(role).Name)
			}
			if err != nil || s.isRoleInUse(c, role) {
				return err
			}
			return c.access.UnmapNodeRole(ctx, c.plane.Client, parsePrincipal(role))
		},
		finish: func(problem *issue) {
			if problem == nil {
				delete(c.nodegroups, r.Resource)
				g.shape.instances.Remove()
			} else {
				g.shape.Status = deleteFailed
				g.shape.Health.Issues = []issue{*problem}
			}
		},
	})
	return wrap("nodegroup", g.shape), nil
}

// isRoleInUse reports whether another managed node group uses a role. As in EKS, self-managed nodes do not count. The
// caller does not hold the lock.
func (s *Service) isRoleInUse(c *cluster, role string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range c.nodegroups {
		if g.shape.NodeRole == role && g.shape.Status != deleting {
			return true
		}
	}
	return false
}

func (s *Service) deleteAddon(r *request) (any, error) {
	c := r.cluster
	a, err := r.addon()
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.checkWritable("DeleteAddon"),
		checkDeletable("Addon", r.Resource, a.shape.Status, a.history)); err != nil {
		return nil, err
	}
	a.shape.Status, a.shape.ModifiedAt = deleting, now()
	s.start(r, operation{
		minDuration: r.behavior.Addon.Duration,
		work: func(ctx context.Context) error {
			if r.query.Get("preserve") == "true" {
				return nil
			}
			return c.workloads.Uninstall(ctx, r.Resource)
		},
		finish: func(problem *issue) {
			a.finish(problem, deleteFailed)
			if problem == nil {
				c.setAddonIdentities(a, nil)
				delete(c.addons, r.Resource)
			}
		},
	})
	return wrap("addon", a.shape), nil
}

func (s *Service) deleteCluster(r *request) (any, error) {
	c := r.cluster
	if err := c.checkDelete(); err != nil {
		return nil, err
	}
	c.shape.Status = deleting
	s.start(r, operation{
		minDuration: r.behavior.ControlPlane.Duration,
		work:        func(ctx context.Context) error { return s.leaveVPC(ctx, c, r.behavior.ControlPlane.Duration) },
		finish: func(problem *issue) {
			if problem != nil {
				c.shape.Status = failed
				c.shape.Health.Issues = []issue{*problem}
				return
			}
			delete(s.clusters, c.key)
			s.deleted.Go(c.stop) // it waits for this operation
		},
	})
	return wrap("cluster", c.shape), nil
}

func (c *cluster) checkDelete() error {
	updates := c.history.running != nil || now().Before(c.busyUntil)
	for _, a := range c.addons {
		updates = updates || a.history.running != nil
	}
	switch {
	case updates:
		return inUse("Cannot delete because cluster %s currently has an update in progress", c.key.name)
	case c.shape.DeletionProtection && c.shape.Status == active:
		return invalidRequest("Cluster %s cannot be deleted because deletion protection is enabled", c.key.name)
	case len(c.nodegroups) > 0:
		return inUse("Cluster has nodegroups attached")
	case len(c.profiles) > 0:
		return inUse("Cluster has Fargate Profiles in ACTIVE/CREATING state")
	case len(c.capabilities) > 0:
		return inUse("Cluster has capabilities attached")
	}
	return checkDeletable("Cluster", c.key.name, c.shape.Status, c.history)
}
