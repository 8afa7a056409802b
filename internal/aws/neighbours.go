package aws

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// Neighbour is another cluster in the account and region.
type Neighbour struct {
	Name, VPC string
	// Uses has the ARNs of its own and its nodes' roles, and the IDs of its node groups' launch templates.
	Uses []string
}

// Neighbours describes the clusters other than one, as far as the worker may. With withGroups, it reads their node
// groups too.
func (s *Session) Neighbours(ctx context.Context, cluster string, withGroups bool) (all []Neighbour, _ error) {
	names, err := s.ClusterNames(ctx)
	if err != nil && !IsDenied(err) {
		return nil, err
	}
	for _, name := range names {
		if name == cluster {
			continue
		}
		neighbour, err := s.neighbour(ctx, name, withGroups)
		if IgnoreNotFound(err) != nil && !IsDenied(err) {
			return nil, err
		}
		all = append(all, neighbour)
	}
	return all, nil
}

func (s *Session) neighbour(ctx context.Context, name string, withGroups bool) (Neighbour, error) {
	n := Neighbour{Name: name}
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

// UserAmong names the first neighbour that uses a role or a launch template, or returns "".
func UserAmong(neighbours []Neighbour, id string) string {
	for _, n := range neighbours {
		for _, used := range n.Uses {
			if used == id {
				return "cluster " + n.Name
			}
		}
	}
	return ""
}
