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

// nodeTemplate returns the default node of a minor version.
func (c *cluster) nodeTemplate(version string) nodes.Template {
	return nodes.Template{
		KubeletVersion: "v" + catalog.PatchVersion(version) + catalog.BuildSuffix, Labels: map[string]string{},
		OSImage: "Amazon Linux 2023", Architecture: "amd64", InstanceType: "m5.large", Region: c.key.region,
	}
}

// versionReader returns a function that reads the cluster's current minor, for callers that do not hold the lock.
func (s *Service) versionReader(c *cluster) func() string {
	return func() string {
		s.mu.Lock()
		defer s.mu.Unlock()
		return c.shape.Version
	}
}

// parsePrincipal parses an ARN that has been validated.
func parsePrincipal(arn string) iam.Principal {
	p, _ := iam.ParsePrincipal(arn)
	return p
}

// prepareCompute sets up Fargate, Auto Mode and the node controller.
func (s *Service) prepareCompute(c *cluster) (err error) {
	c.nodeController = &nodes.Controller{Client: c.plane.Client,
		IsRoleMapped: func(ctx context.Context, role string) (bool, error) {
			return c.access.IsNodeRole(ctx, c.plane.Client, parsePrincipal(role))
		}}
	c.autoMode = &nodes.AutoMode{Client: c.plane.Client, IsDriftBlocked: c.isDriftBlocked}
	c.fargate = &nodes.Fargate{
		Client: c.plane.Client, CA: c.plane.PKI.CA,
		Template: func() nodes.Template { return c.nodeTemplate(s.versionReader(c)()) },
		Profile: func(namespace string, labels map[string]string) string {
			s.mu.Lock()
			defer s.mu.Unlock()
			return c.profileFor(namespace, labels)
		},
	}
	c.fargate.URL, err = c.plane.ServeAdmission(c.fargate)
	return err
}

// AddSelfManagedNodes adds nodes at the cluster's current version, which join once their role is mapped.
func (s *Service) AddSelfManagedNodes(name string, spec scenario.SelfManagedNodes) error {
	if !parsePrincipal(spec.RoleARN).IsRole {
		return fmt.Errorf("roleArn: %q is not the ARN of an IAM role", spec.RoleARN)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c, err := s.findCluster(name)
	if err == nil && c.light {
		err = fmt.Errorf("cluster %s is light, and has no Kubernetes of its own for nodes to join", name)
	}
	if err == nil {
		c.nodeController.AddSelfManaged(c.nodeTemplate(c.shape.Version), spec.RoleARN, spec.Count)
	}
	return err
}

// runAutoMode launches or removes Auto Mode's node.
func (c *cluster) runAutoMode(ctx context.Context, compute computeConfig, version string) error {
	if compute.nodeCount() > 0 {
		c.access.EnsureEntry(parsePrincipal(compute.NodeRoleARN), access.AutoMode)
	}
	if err := c.syncBuiltInPools(ctx, compute); err != nil {
		return err
	}
	c.autoMode.SetDesired(c.nodeTemplate(version), compute.nodeCount(), compute.poolOfNode())
	_, err := c.autoMode.Reconcile(ctx)
	return err
}

// setAutoModeVersion makes Auto Mode, if it is enabled, move its node to a minor in the background.
func (c *cluster) setAutoModeVersion(compute computeConfig, version string) {
	if compute.nodeCount() > 0 {
		c.autoMode.SetDesired(c.nodeTemplate(version), compute.nodeCount(), compute.poolOfNode())
	}
}

// nodeCount returns 1 if Auto Mode has node pools, and otherwise 0.
func (c computeConfig) nodeCount() int {
	if c.Enabled && len(c.NodePools) > 0 {
		return 1
	}
	return 0
}
