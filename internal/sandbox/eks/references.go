package eks

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/eksflow/eksflow/internal/sandbox/iamapi"
	"github.com/eksflow/eksflow/internal/sandbox/network"
)

// references holds the fields of any request that name a role or a subnet.
type references struct {
	RoleArn, NodeRole, PodExecutionRoleArn, ServiceAccountRoleArn, PrincipalArn string

	ComputeConfig           struct{ NodeRoleArn string }
	PodIdentityAssociations []struct{ RoleArn string }
	ResourcesVpcConfig      struct{ SubnetIDs []string }
	Subnets                 []string
}

// fetchReferences looks up the roles and subnets that a write names, for its handler to check.
func (s *Service) fetchReferences(r *request) error {
	if !r.Write {
		return nil
	}
	var in references
	_ = json.Unmarshal(r.Body, &in) // the handler reports a bad body
	arns := []string{
		in.RoleArn, in.NodeRole, in.PodExecutionRoleArn, in.ServiceAccountRoleArn, in.PrincipalArn,
		in.ComputeConfig.NodeRoleArn,
	}
	for _, association := range in.PodIdentityAssociations {
		arns = append(arns, association.RoleArn)
	}
	subnets := slices.Concat(in.ResourcesVpcConfig.SubnetIDs, in.Subnets)
	if r.Operation == "CreateFargateProfile" && len(subnets) == 0 {
		s.mu.Lock()
		if c := s.clusters[r.key()]; c != nil {
			subnets = c.shape.VPC.SubnetIDs
		}
		s.mu.Unlock()
	}
	return cmp.Or(s.fetchRoles(r, arns), s.fetchSubnets(r, subnets))
}

func (s *Service) fetchRoles(r *request, arns []string) error {
	r.roles = map[string]*iamapi.Role{}
	for _, arn := range arns {
		if p := parsePrincipal(arn); p.IsRole && p.Account == r.Caller.Account {
			role, err := s.config.Roles.FindRole(r.HTTP.Context(), r.Scope(), p.Name)
			if err != nil {
				return err
			}
			if role != nil && !role.Propagating {
				r.roles[arn] = role
			}
		}
	}
	return nil
}

func (s *Service) fetchSubnets(r *request, ids []string) error {
	r.subnets = map[string]network.Subnet{}
	var inMoto []string
	for _, id := range ids {
		subnet, isShared := s.FindSubnet(r.Scope(), id)
		if isShared {
			// Its zone depends on its place in the cluster's list, so it differs from any other's.
			r.subnets[id] = network.Subnet{ID: id, VPC: VPCID, ZoneID: id}
		}
		if !subnet.Synthetic {
			inMoto = append(inMoto, id)
		}
	}
	if len(inMoto) == 0 {
		return nil
	}
	found, err := s.config.Networks.FindSubnets(r.HTTP.Context(), r.Scope(), inMoto)
	for _, subnet := range found {
		if subnet.InDefaultVPC {
			subnet.VPC = VPCID
		}
		r.subnets[subnet.ID] = subnet
	}
	return err
}

// checkNewReferences checks the subnets and the role that an update gives a cluster.
func (r *request) checkNewReferences(next clusterSettings) (err error) {
	present := r.cluster.shape
	if !slices.Equal(next.VPC.SubnetIDs, present.VPC.SubnetIDs) {
		err = r.checkClusterSubnets(next.VPC.SubnetIDs, present.VPC.VPCID)
	}
	if next.Compute.NodeRoleARN != present.Compute.NodeRoleARN {
		err = cmp.Or(err, r.checkNodeTrust(next.Compute.NodeRoleARN))
	}
	return err
}
