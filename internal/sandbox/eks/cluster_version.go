package eks

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/catalog"
)

type updateClusterVersionInput struct {
	Version  string `json:"version"`
	Force    bool   `json:"force"`
	Rollback struct {
		TimeoutMinutes *int `json:"timeoutMinutes"`
	} `json:"rollbackConfig"`
}

func (s *Service) updateClusterVersion(r *request, in updateClusterVersionInput) (any, error) {
	c, from := r.cluster, r.cluster.shape.Version
	if err := cmp.Or(c.checkWritable("VersionUpdate"), c.checkResourcesIdle("VersionUpdate")); err != nil {
		return nil, err
	}
	switch in.Version {
	case catalog.AddMinors(from, 1):
		return s.upgrade(r, in)
	case catalog.AddMinors(from, -1):
		return s.rollBack(r, in)
	}
	return nil, invalidParameter("Unsupported Kubernetes minor version update from %s to %s", from, in.Version)
}

func (s *Service) upgrade(r *request, in updateClusterVersionInput) (any, error) {
	c, from := r.cluster, r.cluster.shape.Version
	if err := s.checkVersion(in.Version, c.shape.UpgradePolicy); err != nil {
		return nil, err
	}
	if behind := c.nodegroupNamesWhere(func(minor int) bool {
		return catalog.Minor(in.Version)-minor > *r.behavior.MaxNodeSkew
	}); behind != "" {
		return nil, invalidParameter(
			"Nodegroups %s must be updated to match cluster version %s before updating cluster version", behind, from)
	}
	if *r.behavior.InsightsBlockUpgrade && !in.Force {
		err := checkInsights(c.insights.current, func(i insight) bool {
			return i.Category == upgradeReadiness && i.State.Status == insightError &&
				catalog.Minor(i.Version) <= catalog.Minor(in.Version)
		})
		if err != nil {
			return nil, err
		}
	}
	return s.changeVersion(r, "VersionUpdate", in.Version, func(ctx context.Context) error {
		return c.restart(ctx, from, in.Version)
	})
}

func (s *Service) rollBack(r *request, in updateClusterVersionInput) (any, error) {
	c := r.cluster
	from := r.cluster.shape.Version
	compute := r.cluster.shape.Compute
	minutes := *cmp.Or(in.Rollback.TimeoutMinutes, new(720))
	if minutes < 120 || minutes > 10080 {
		return nil, invalidParameter("rollbackConfig.timeoutMinutes must be between 120 and 10080")
	}
	if err := cmp.Or(s.checkRollbackWindow(c), s.checkVersion(in.Version, c.shape.UpgradePolicy)); err != nil {
		return nil, err
	}
	if ahead := c.nodegroupNamesWhere(func(minor int) bool { return minor > catalog.Minor(in.Version) }); ahead != "" {
		return nil, invalidParameter("Nodegroups %s must be rolled back to version %s before rolling back the "+
			"cluster version", ahead, in.Version)
	}
	if !in.Force {
		// It is unconfirmed whether EKS evaluates insights again here, so both the last refresh and the current state
		// count.
		err := checkInsights(slices.Concat(c.insights.current, s.rollbackInsights(c, r.nodes)), func(i insight) bool {
			return i.Category == rollbackReadiness &&
				(i.State.Status == insightError || i.State.Status == insightUnknown)
		})
		if err != nil {
			return nil, err
		}
	}
	return s.changeVersion(r, "VersionRollback", in.Version, func(ctx context.Context) error {
		c.setAutoModeVersion(compute, in.Version)
		if err := c.autoMode.WaitForDesired(ctx, time.Duration(minutes)*time.Minute); err != nil {
			return &issue{Code: "PodEvictionFailure", Message: "The nodes of Auto Mode were not rolled back in time"}
		}
		return c.restart(ctx, from, in.Version)
	})
}

// checkRollbackWindow returns an error unless the last version change was a recent upgrade. The caller holds the lock.
func (s *Service) checkRollbackWindow(c *cluster) error {
	const text = "Unsupported Kubernetes minor version update from %s to %s: %s"
	from := c.shape.Version
	to := catalog.AddMinors(c.shape.Version, -1)
	switch {
	case c.upgradedAt.IsZero():
		return invalidParameter(text, from, to, "only an in-place upgrade can be rolled back, and only once")
	case time.Since(c.upgradedAt) > s.behavior(c.key.name).RollbackWindow.Duration:
		return invalidParameter(text, from, to, "the rollback window has ended")
	}
	return nil
}

// changeVersion starts an update whose work restarts the control plane.
func (s *Service) changeVersion(r *request, kind, to string, work func(context.Context) error) (any, error) {
	c := r.cluster
	isUpgrade := catalog.Minor(to) > catalog.Minor(r.cluster.shape.Version)
	u := newUpdate(kind, param{"Version", to}, param{"PlatformVersion", platformVersion(to)})
	s.start(r, operation{
		version: to, minDuration: r.behavior.ControlPlane.Duration,
		update: u, history: &c.history, status: &c.shape.Status, work: work,
		finish: func(problem *issue) {
			if problem == nil {
				c.shape.Version = to
				c.shape.PlatformVersion = platformVersion(to)
				c.busyUntil = time.Now().Add(s.behavior(c.key.name).BusyAfterUpdate.Duration)
				c.upgradedAt = time.Time{}
				if isUpgrade {
					c.upgradedAt = time.Now()
				}
			}
			c.setAutoModeVersion(c.shape.Compute, c.shape.Version)
		},
	})
	return wrap("update", u), nil
}

// restart runs the control plane at another minor. If that fails, it restores the previous one.
func (c *cluster) restart(ctx context.Context, from, to string) error {
	if err := c.plane.Run(ctx, to); err != nil {
		return errors.Join(err, c.plane.Run(ctx, from))
	}
	return nil
}

// nodegroupNamesWhere returns the comma-separated names of the managed node groups whose minor matches.
func (c *cluster) nodegroupNamesWhere(selects func(minor int) bool) string {
	return strings.Join(slices.DeleteFunc(slices.Sorted(maps.Keys(c.nodegroups)), func(name string) bool {
		return !selects(catalog.Minor(c.nodegroups[name].shape.Version))
	}), ", ")
}

func checkInsights(insights []insight, blocks func(insight) bool) error {
	var names []string
	for _, i := range insights {
		if blocks(i) && !slices.Contains(names, i.Name) {
			names = append(names, i.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return awsapi.Errorf(http.StatusBadRequest, "InvalidStateException",
		"The cluster has insights that block this update: %s. Resolve them and refresh the insights, or use force.",
		strings.Join(names, ", "))
}
