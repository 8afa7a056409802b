package observe

import (
	"cmp"
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// SurgeTag is on an Auto Scaling group while one of its nodes is being replaced.
const SurgeTag = spec.TagPrefix + "replacing"

func (c *Cluster) scalingGroups(ctx context.Context, nodes []plan.Node) ([]plan.ScalingGroup, error) {
	var instances []string
	for _, node := range nodes {
		if node.Kind == plan.SelfManagedNode && node.Instance != "" {
			instances = append(instances, node.Instance)
		}
	}
	names, err := c.AWS.ScalingGroupNames(ctx, instances)
	if err != nil {
		return nil, err
	}
	var groups []plan.ScalingGroup
	for _, name := range names {
		described, err := c.AWS.ScalingGroup(ctx, name)
		if err != nil {
			return nil, err
		}
		group := plan.ScalingGroup{Name: name, Instances: described.Serving(), Surged: described.Tag(SurgeTag) != ""}
		if described.Template() == nil {
			group.Unfit = "it has a launch configuration, or several launch templates"
		} else {
			var template cloud.Template
			if template, group.Image, err = c.Launches(ctx, described); err != nil {
				return nil, err
			}
			group.TemplateVersion = template.Version
		}
		groups = append(groups, group)
	}
	return groups, nil
}

// Launches says what the next instance of a group with one launch template would be.
func (c *Cluster) Launches(ctx context.Context, group *cloud.ScalingGroup) (cloud.Template, plan.Image, error) {
	named := group.Template()
	template, err := c.AWS.Template(ctx, aws.ToString(named.LaunchTemplateId), cmp.Or(aws.ToString(named.Version), "$Default"))
	if err != nil {
		return template, plan.Image{}, err
	}
	image, err := c.AWS.Image(ctx, template.ImageID)
	return template, image, err
}
