package cloud

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// OwnTemplate returns a launch template that sets only a hop limit and a disk's size, and makes it if need be.
// Its name follows from those, so a cluster's groups share it, and a repeat finds it.
func (s *Session) OwnTemplate(ctx context.Context, cluster string, hopLimit, diskSize int32, token *string) (Template, error) {
	name := fmt.Sprintf("eksflow-%s-%dgib", cluster, diskSize)
	description := fmt.Sprintf("eksflow: metadata hop limit %d, %d GiB", hopLimit, diskSize)
	switch found, err := s.Template(ctx, name, "1"); {
	case err == nil && found.Description != description:
		return found, problem.New(problem.Refused, "launch template %s exists, and eksflow did not make it; delete it, and run again", name)
	case !IsGone(err):
		return found, err
	}
	_, err := s.ec2().CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: &name, VersionDescription: &description, ClientToken: token,
		TagSpecifications: []types.TagSpecification{{
			ResourceType: types.ResourceTypeLaunchTemplate, Tags: []types.Tag{{Key: new(plan.OwnedTag), Value: new("true")}},
		}},
		LaunchTemplateData: &types.RequestLaunchTemplateData{
			MetadataOptions: &types.LaunchTemplateInstanceMetadataOptionsRequest{
				HttpPutResponseHopLimit: &hopLimit, HttpTokens: types.LaunchTemplateHttpTokensStateRequired,
			},
			BlockDeviceMappings: []types.LaunchTemplateBlockDeviceMappingRequest{{
				DeviceName: new("/dev/xvda"),
				Ebs:        &types.LaunchTemplateEbsBlockDeviceRequest{VolumeSize: &diskSize, VolumeType: types.VolumeTypeGp3, DeleteOnTermination: new(true)},
			}},
		},
	})
	if _, taken := refusal(err, "InvalidLaunchTemplateName.AlreadyExists"); err != nil && !taken {
		return Template{}, err
	}
	return Template{}, problem.Await("EC2 to list launch template %s", name)
}

// WithHopLimit returns a version that is source with a hop limit, and makes it if need be.
func (s *Session) WithHopLimit(ctx context.Context, source Template, hopLimit int32, token *string) (Template, error) {
	description := fmt.Sprintf("eksflow: version %s with metadata hop limit %d", source.Version, hopLimit)
	latest, err := s.Template(ctx, source.ID, "$Latest")
	if err != nil || latest.Description == description {
		return latest, err
	}
	options := spec.Reshape[types.LaunchTemplateInstanceMetadataOptionsRequest](source.Metadata)
	options.HttpPutResponseHopLimit = &hopLimit
	out, err := s.ec2().CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateId: &source.ID, SourceVersion: &source.Version, VersionDescription: &description, ClientToken: token,
		LaunchTemplateData: &types.RequestLaunchTemplateData{MetadataOptions: &options},
	})
	if err != nil {
		return Template{}, err
	}
	return templateOf(*out.LaunchTemplateVersion), nil
}

func (s *Session) lookUpTemplate(ctx context.Context, recorded plan.Survivor) ([]plan.Survivor, error) {
	_, err := s.Template(ctx, recorded.ID, "$Default")
	return []plan.Survivor{recorded}, err
}
