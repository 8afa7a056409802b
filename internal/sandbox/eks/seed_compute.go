package eks

import (
	"cmp"
	"context"
	"fmt"

	"github.com/eksflow/eksflow/internal/sandbox/access"
	"github.com/eksflow/eksflow/internal/sandbox/autoscaling"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/images"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// seedNodes launches every kind of node that a scenario's cluster has.
func (s *Service) seedNodes(ctx context.Context, c *cluster, content seed) error {
	for _, g := range content.NodeGroups {
		if err := s.seedNodegroup(ctx, c, g, cmp.Or(g.Version, content.Version)); err != nil {
			return fmt.Errorf("node group %s: %w", g.Name, err)
		}
	}
	for _, g := range content.AutoScalingGroups {
		if err := s.seedAutoScalingGroup(ctx, c, g); err != nil {
			return fmt.Errorf("Auto Scaling group %s: %w", g.Name, err) //nolint:staticcheck // a name
		}
	}
	c.capacity.Set(content.Capacity)
	if content.AutoMode {
		return c.runAutoMode(ctx, seedAutoMode(c.key), content.Version)
	}
	return nil
}

func seedAutoMode(key clusterKey) computeConfig {
	return computeConfig{
		Enabled: true, NodePools: []string{"general-purpose", "system"},
		NodeRoleARN: seedRole(key, "eks-auto-node").ARN,
	}
}

func (s *Service) seedNodegroup(ctx context.Context, c *cluster, spec scenario.NodeGroup, version string) (err error) {
	role := seedRole(c.key, "eks-node")
	settings := nodegroupSettings{
		Name: spec.Name, AMIType: spec.AMIType, NodeRole: role.ARN, Subnets: seedSubnets(c.key, spec.Zones...),
		Scaling:      &scalingConfig{Min: min(1, spec.Size), Max: max(1, spec.Size), Desired: spec.Size},
		UpdateConfig: updateConfig(spec.UpdateConfig),
	}
	var template *ec2api.TemplateVersion
	if spec.AMIType == customAMI || spec.LaunchTemplate || spec.UserData != "" {
		if template, err = s.createTemplate(ctx, c.key, spec, version); err != nil {
			return err
		}
	}
	settings.setDefaults(version, template)
	settings.ReleaseVersion = cmp.Or(settings.ReleaseVersion, spec.ReleaseVersion,
		images.SeedRelease(settings.AMIType, version))
	if err := cmp.Or(settings.validate(), settings.resolveImage(s.config.Images.In(c.key.region))); err != nil {
		return err
	}
	s.mu.Lock()
	s.addScalingGroup(c, &settings)
	s.mu.Unlock()
	if !c.light {
		if err := c.launch(ctx, settings, role); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.addNodegroup(settings).shape.Status = active
	return nil
}

// AddAutoScalingGroup gives a running cluster a self-managed group.
func (s *Service) AddAutoScalingGroup(ctx context.Context, name string, spec scenario.AutoScalingGroup) error {
	s.mu.Lock()
	c, err := s.findCluster(name)
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return s.seedAutoScalingGroup(ctx, c, spec)
}

// SetCapacity replaces the limits on what a cluster's self-managed groups can launch.
func (s *Service) SetCapacity(name string, limits scenario.Capacity) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, err := s.findCluster(name)
	if err == nil {
		c.capacity.Set(limits)
	}
	return err
}

func (s *Service) seedAutoScalingGroup(ctx context.Context, c *cluster, spec scenario.AutoScalingGroup) error {
	role := seedRole(c.key, "eks-self-managed-node")
	if err := c.access.MapNodeRole(ctx, c.plane.Client, role, access.EC2Linux); err != nil {
		return err
	}
	zones := spec.Zones
	if len(zones) == 0 {
		zones = scenario.Zones[:1]
	}
	s.mu.Lock()
	network := c.networkOf(seedSubnets(c.key, zones...))
	s.mu.Unlock()
	group, err := s.config.AutoScaling.Add(ctx, autoscaling.Cluster{
		Name: c.key.name, Scope: c.key.scope(), Client: c.plane.Client,
		Version: s.versionReader(c), NodeTemplate: c.nodeTemplate, Capacity: &c.capacity,
		Behavior:     func() scenario.Behavior { return s.readBehavior(c) },
		IsRoleMapped: func(ctx context.Context) (bool, error) { return c.access.IsNodeRole(ctx, c.plane.Client, role) },
	}, network, spec)
	if err == nil {
		c.tasks.Go(func() { group.Run(c.ctx) })
	}
	return err
}

func (s *Service) seedProfile(ctx context.Context, c *cluster, spec scenario.FargateProfile) error {
	role := seedRole(c.key, "eks-fargate")
	settings := fargateSettings{Name: spec.Name, RoleARN: role.ARN, Subnets: seedSubnets(c.key)}
	for _, namespace := range spec.Namespaces {
		settings.Selectors = append(settings.Selectors, fargateSelector{Namespace: namespace})
	}
	s.mu.Lock()
	c.addProfile(settings).Status = active
	s.mu.Unlock()
	return c.enableFargate(ctx, role)
}
