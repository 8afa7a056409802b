package eks

import (
	"context"
	"fmt"

	"github.com/eksflow/eksflow/internal/sandbox/access"
	"github.com/eksflow/eksflow/internal/sandbox/catalog"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// nodeTemplate describes a plain node of that minor.
func (c *cluster) nodeTemplate(version string) nodes.Template {
	return nodes.Template{
		KubeletVersion: "v" + catalog.Patch(version) + catalog.BuildSuffix, Labels: map[string]string{},
		OSImage: "Amazon Linux 2023", Architecture: "amd64", InstanceType: "m5.large", Region: c.key.region,
	}
}

// versionOf returns a reader of the cluster's present minor, for callers that do not hold the lock.
func (s *Service) versionOf(c *cluster) func() string {
	return func() string {
		s.mu.Lock()
		defer s.mu.Unlock()
		return c.shape.Version
	}
}

// principal parses an ARN that has been validated.
func principal(arn string) iam.Principal {
	p, _ := iam.ParsePrincipal(arn)
	return p
}

// prepareCompute sets up what runs the nodes outside managed groups.
func (s *Service) prepareCompute(c *cluster) (err error) {
	c.fleet = &nodes.Fleet{Client: c.plane.Client, Mapped: func(ctx context.Context, role string) (bool, error) {
		return c.access.IsNode(ctx, c.plane.Client, principal(role))
	}}
	c.autoMode = &nodes.AutoMode{Client: c.plane.Client}
	c.fargate = &nodes.Fargate{
		Client: c.plane.Client, CA: c.plane.PKI.CA,
		Template: func() nodes.Template { return c.nodeTemplate(s.versionOf(c)()) },
		Profile: func(namespace string, labels map[string]string) string {
			s.mu.Lock()
			defer s.mu.Unlock()
			return c.profileFor(namespace, labels)
		},
	}
	c.fargate.URL, err = c.plane.ServeAdmission(c.fargate)
	return err
}

// AddSelfManagedNodes adds machines of the cluster's present version, which join once their role is mapped.
func (s *Service) AddSelfManagedNodes(name string, spec scenario.SelfManagedNodes) error {
	if !principal(spec.RoleARN).IsRole {
		return fmt.Errorf("roleArn: %q is not the ARN of an IAM role", spec.RoleARN)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c, err := s.named(name)
	if err == nil && c.light {
		err = fmt.Errorf("cluster %s is light, and has no Kubernetes of its own for nodes to join", name)
	}
	if err == nil {
		c.fleet.AddSelfManaged(c.nodeTemplate(c.shape.Version), spec.RoleARN, spec.Count)
	}
	return err
}

// runAutoMode launches or removes Auto Mode's node.
func (c *cluster) runAutoMode(ctx context.Context, compute computeConfig, version string) error {
	if compute.nodes() > 0 {
		c.access.Ensure(principal(compute.NodeRoleARN), access.AutoMode)
	}
	c.autoMode.Want(c.nodeTemplate(version), compute.nodes())
	_, err := c.autoMode.Step(ctx)
	return err
}

// wantAutoMode makes Auto Mode, if it is on, move its node to that minor in the background.
func (c *cluster) wantAutoMode(compute computeConfig, version string) {
	if compute.nodes() > 0 {
		c.autoMode.Want(c.nodeTemplate(version), compute.nodes())
	}
}

// nodes is one while Auto Mode has node pools, and otherwise none.
func (c computeConfig) nodes() int {
	if c.Enabled && len(c.NodePools) > 0 {
		return 1
	}
	return 0
}
