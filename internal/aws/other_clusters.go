package aws

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// OtherCluster is another cluster in the account and region.
type OtherCluster struct {
	Name, VPC string
	// Uses has the ARNs of its own and its nodes' roles, and the IDs of its node groups' launch templates.
	Uses []string
}

// OtherClusters describes the clusters other than one, as far as the worker may. With withGroups, it reads their node
// groups too.
func (s *Session) OtherClusters(ctx context.Context, cluster string, withGroups bool) (all []OtherCluster, _ error) {
	names, err := s.ClusterNames(ctx)
	if err != nil && !IsDenied(err) {
		return nil, err
	}
	for _, name := range names {
		if name == cluster {
			continue
		}
		other, err := s.otherCluster(ctx, name, withGroups)
		if IgnoreNotFound(err) != nil && !IsDenied(err) {
			return nil, err
		}
		all = append(all, other)
	}
	return all, nil
}

func (s *Session) otherCluster(ctx context.Context, name string, withGroups bool) (OtherCluster, error) {
	n := OtherCluster{Name: name}
	described, err := s.Cluster(ctx, name)
	if err != nil {
		return n, err
	}
	n.Uses = []string{aws.ToString(described.RoleArn)}
	if config := described.ResourcesVpcConfig; config != nil {
		n.VPC = aws.ToString(config.VpcId)
	}
	if config := described.ComputeConfig; config != nil {
		n.Uses = append(n.Uses, aws.ToString(config.NodeRoleArn))
	}
	if !withGroups {
		return n, nil
	}
	groups, err := s.NodeGroups(ctx, name)
	for _, group := range groups {
		n.Uses = append(n.Uses, aws.ToString(group.NodeRole))
		if group.LaunchTemplate != nil {
			n.Uses = append(n.Uses, aws.ToString(group.LaunchTemplate.Id))
		}
	}
	return n, err
}

// UserAmong names the first cluster that uses a role or a launch template, or returns "".
func UserAmong(others []OtherCluster, id string) string {
	for _, n := range others {
		if slices.Contains(n.Uses, id) {
			return "cluster " + n.Name
		}
	}
	return ""
}
