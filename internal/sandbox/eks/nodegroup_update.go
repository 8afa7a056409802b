package eks

import (
	"cmp"
	"context"
	"errors"
	"regexp"

	"github.com/eksflow/eksflow/internal/sandbox/catalog"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

type updateNodegroupVersionInput struct {
	Version        string `json:"version"`
	ReleaseVersion string `json:"releaseVersion"`
	Force          bool   `json:"force"`
}

func (s *Service) updateNodegroupVersion(r *request, in updateNodegroupVersionInput) (any, error) {
	c := r.cluster
	g, err := r.nodegroup()
	if err = cmp.Or(err, c.checkWritable("UpdateNodegroupVersion")); err != nil {
		return nil, err
	}
	if g.history.running != nil || g.shape.Status != active {
		return nil, inUse("Nodegroup cannot be updated as it is currently not in Active State")
	}
	next := g.shape.nodegroupSettings
	if err := next.checkTemplateUpdate(r.template, in); err != nil {
		return nil, err
	}
	next.setImage(cmp.Or(in.Version, c.shape.Version), in.ReleaseVersion, r.template)
	if err := checkNodeVersion(r, g.shape.Version, next); err != nil {
		return nil, err
	}
	if err := next.resolveImage(s.config.Images.In(c.key.region)); err != nil {
		return nil, err
	}

	params := []param{{"Version", next.Version}, {"ReleaseVersion", next.ReleaseVersion}}
	if next.AMIType == customAMI {
		params = nil
	}
	if t := r.template; t != nil {
		params = append(params, param{"LaunchTemplateName", t.Name}, param{"LaunchTemplateVersion", t.Number})
	}
	u := newUpdate("VersionUpdate", params...)
	options := next.rollOptions(r.behavior)
	options.Force = in.Force
	s.start(r, operation{
		version: next.Version, minDuration: r.behavior.NodeGroup.Duration,
		update: u, history: &g.history, status: &g.shape.Status,
		work: func(ctx context.Context) error { return c.roll(ctx, next, options) },
		finish: func(problem *issue) {
			g.shape.ModifiedAt = now()
			if problem == nil {
				next.Tags = g.shape.Tags // they may have changed meanwhile
				g.shape.nodegroupSettings = next
			}
		},
	})
	return wrap("update", u), nil
}

// rollOptions returns how EKS rolls the group. How it rounds a percentage is not documented, so this assumes the
// slower way.
func (g *nodegroupSettings) rollOptions(b scenario.Behavior) nodes.RollOptions {
	config := g.UpdateConfig
	options := nodes.RollOptions{
		Batch: min(100, max(1, config.MaxUnavailable, config.Percentage*g.Scaling.Desired/100)),
		Boot:  b.NodeBoot.Duration, DrainTimeout: b.DrainTimeout.Duration,
		TerminationDelay: b.TerminationDelay.Duration, ScaleDownStep: b.ScaleDownStep.Duration,
	}
	if config.Strategy != "MINIMAL" {
		options.Surge = max(2*len(g.instances.Zones()), options.Batch)
	}
	return options
}

func (g *nodegroupSettings) checkTemplateUpdate(t *ec2api.TemplateVersion, in updateNodegroupVersionInput) error {
	custom := g.AMIType == customAMI
	switch {
	case t == nil && custom:
		return invalidParameter("Launch template details can't be null for Custom ami type node group")
	case t == nil:
	case g.LaunchTemplate == nil:
		return invalidParameter("A launch template cannot be added to a nodegroup that was created without one.")
	case g.LaunchTemplate.ID != t.ID:
		return invalidParameter("The launch template %s is not the one that the nodegroup was created with.", t.ID)
	case custom && t.ImageID == "":
		return invalidParameter(
			"You must specify an image id within the launch template, as the nodegroup's AMI Type is CUSTOM.")
	case custom:
		return checkNoVersionWithCustomAMI(in.Version, in.ReleaseVersion)
	case t.ImageID != "":
		return invalidParameter(
			"You cannot specify an image id within the launch template, as the nodegroup uses an EKS optimized AMI.")
	}
	return nil
}

func checkNodeVersion(r *request, from string, next nodegroupSettings) error {
	clusterVersion, to := r.cluster.shape.Version, next.Version
	switch step := catalog.Minor(to) - catalog.Minor(from); {
	case step < 0 && minorPattern.MatchString(to) && (step < -1 || !*r.behavior.NodeGroupsGoBack):
		return invalidParameter("Unsupported Kubernetes minor version update from %s to %s", from, to)
	case next.AMIType == customAMI:
		// EKS cannot tell what is in the image.
	case !minorPattern.MatchString(to):
		return invalidParameter("unsupported Kubernetes version %s", to)
	case catalog.Minor(to) > catalog.Minor(clusterVersion):
		return invalidParameter("Requested Nodegroup Kubernetes version %s is greater than the cluster's version %s",
			to, clusterVersion)
	case step > 1 && !*r.behavior.NodeGroupsSkipMinors, step < 0 && catalog.Minor(clusterVersion)-catalog.Minor(to) > 3:
		return invalidParameter("Unsupported Kubernetes minor version update from %s to %s", from, to)
	}
	return nil
}

var minorPattern = regexp.MustCompile(`^1\.\d+$`)

func (c *cluster) roll(ctx context.Context, g nodegroupSettings, options nodes.RollOptions) error {
	// The controllers may still be starting after a control plane update, which must not use up a short drain timeout.
	err := c.workloads.WaitForControllerManager(ctx)
	if err == nil {
		err = c.nodesOf(g).Roll(ctx, options)
		c.waitForSystemPods(ctx)
	}
	if stuck, ok := errors.AsType[*nodes.EvictionError](err); ok {
		return &issue{
			Code:        "PodEvictionFailure",
			Message:     "Reached max retries while trying to evict pods from nodes in node group " + g.Name,
			ResourceIDs: []string{stuck.Node},
		}
	}
	return err
}
