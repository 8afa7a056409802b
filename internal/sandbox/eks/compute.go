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
		KubeletVersion: "v" + catalog.Patch(version) + "-eks-abcdef0", Labels: map[string]string{},
		OSImage: "Amazon Linux 2023", Architecture: "amd64", InstanceType: "m5.large", Region: c.key.region,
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
	c.fargate = &nodes.Fargate{
		Client: c.plane.Client, CA: c.plane.PKI.CA,
		Template: func() nodes.Template {
			s.mu.Lock()
			defer s.mu.Unlock()
			return c.nodeTemplate(c.shape.Version)
		},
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
	if err == nil {
		c.fleet.AddSelfManaged(c.nodeTemplate(c.shape.Version), spec.RoleARN, spec.Count)
	}
	return err
}

// runAutoMode keeps one node while Auto Mode has node pools, and otherwise none.
func (c *cluster) runAutoMode(ctx context.Context, compute computeConfig, version string) error {
	t, size := c.nodeTemplate(version), 0
	t.OSImage, t.Labels[nodes.ComputeType] = "Bottlerocket (EKS Auto)", "auto"
	if compute.Enabled && len(compute.NodePools) > 0 {
		size = 1
		c.access.Ensure(principal(compute.NodeRoleARN), access.AutoMode)
	}
	return nodes.Group{Client: c.plane.Client, Template: t}.Scale(ctx, size)
}
