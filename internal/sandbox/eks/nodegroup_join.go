package eks

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// checkNodesCanJoin returns the issue with which a new group fails because of its subnets or its role. EKS accepts
// such a group, and reports this later. The caller does not hold the lock.
func (s *Service) checkNodesCanJoin(ctx context.Context, r *request, g nodegroupSettings) error {
	unaddressed := slices.DeleteFunc(slices.Clone(g.Subnets), func(id string) bool {
		return !r.subnets[id].Public || r.subnets[id].AssignsPublicIPs
	})
	switch {
	case len(unaddressed) > 0:
		return &issue{
			Code: "Ec2SubnetInvalidConfiguration", ResourceIDs: unaddressed,
			Message: fmt.Sprintf("One or more Amazon EC2 Subnets of %v for node group %s does not automatically "+
				"assign public IP addresses to instances launched into it.", unaddressed, g.Name),
		}
	case g.Scaling.Desired == 0:
		return nil
	case slices.ContainsFunc(g.Subnets, func(id string) bool { return r.subnets[id].Isolated }):
		return &issue{Code: "NodeCreationFailure", Message: "Instances failed to join the kubernetes cluster"}
	case r.roles[g.NodeRole].HasAnyPolicy("AmazonEKS_CNI_Policy"):
		return nil
	}
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, r.behavior.DrainTimeout.Duration, true,
		func(context.Context) (bool, error) { return s.canCNIWorkAlone(r.cluster), nil })
	if err != nil {
		return &issue{Code: "NodeCreationFailure", Message: "Unhealthy nodes in the kubernetes cluster"}
	}
	return nil
}

// canCNIWorkAlone reports whether the VPC CNI does without AmazonEKS_CNI_Policy on the node's role: it has a role of
// its own, or the cluster uses IPv6, for which there is no managed policy.
func (s *Service) canCNIWorkAlone(c *cluster) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	cni := c.addons["vpc-cni"]
	return c.shape.Network.IPFamily == "ipv6" || cni != nil && cni.shape.RoleARN != "" ||
		len(c.listIdentities(metav1.NamespaceSystem, "aws-node")) > 0 && c.addons["eks-pod-identity-agent"] != nil
}
