package aws

import (
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/workflows/api"
)

type dryRunKey struct{}

// asDryRun lets a call that has DryRun set pass the fence.
func asDryRun(ctx context.Context) context.Context { return context.WithValue(ctx, dryRunKey{}, true) }

func isDryRun(ctx context.Context) bool { return ctx.Value(dryRunKey{}) != nil }

// LaunchRequest is a launch template, and the settings that its group adds to it.
type LaunchRequest struct {
	Template             api.LaunchTemplate
	InstanceType, Subnet string
	// Version and ARM select the image to try if the template has none.
	Version api.Version
	ARM     bool
}

// DryRunLaunch makes the same dry run of RunInstances that EKS and Auto Scaling make for the user of a launch template.
// That also checks the template's tags and instance profile. It returns the instance profile.
func (s *Session) DryRunLaunch(ctx context.Context, launch LaunchRequest) (profile string, err error) {
	template := &types.LaunchTemplateSpecification{Version: new("$Default"), LaunchTemplateName: &launch.Template.Name}
	if launch.Template.ID != "" {
		template.LaunchTemplateId = &launch.Template.ID
		template.LaunchTemplateName = nil
	}
	if launch.Template.Version != "" {
		template.Version = &launch.Template.Version
	}
	data, err := s.templateData(ctx, template)
	if err != nil {
		return "", wrapDeniedRead(err)
	}
	if p := data.IamInstanceProfile; p != nil {
		profile = aws.ToString(p.Arn) + aws.ToString(p.Name)
	}
	in := &ec2.RunInstancesInput{
		DryRun: new(true), LaunchTemplate: template, MinCount: new(int32(1)), MaxCount: new(int32(1)),
	}
	if data.InstanceType == "" {
		in.InstanceType = types.InstanceType(launch.InstanceType)
	}
	if aws.ToString(data.ImageId) == "" {
		in.ImageId, err = s.defaultImage(ctx, launch)
		if err != nil {
			return profile, wrapDeniedRead(err)
		}
	}
	// Without a subnet, EC2 looks for a default VPC. If the template has an interface, the subnet goes there.
	switch {
	case launch.Subnet == "":
	case len(data.NetworkInterfaces) > 0:
		first := data.NetworkInterfaces[0]
		in.NetworkInterfaces = []types.InstanceNetworkInterfaceSpecification{{
			DeviceIndex: new(int32(0)), SubnetId: &launch.Subnet, Groups: first.Groups,
			AssociatePublicIpAddress: first.AssociatePublicIpAddress,
		}}
	default:
		in.SubnetId = &launch.Subnet
	}
	_, err = s.EC2().RunInstances(asDryRun(ctx), in)
	return profile, dryRunError(err)
}

func (s *Session) templateData(
	ctx context.Context, t *types.LaunchTemplateSpecification,
) (*types.ResponseLaunchTemplateData, error) {
	out, err := s.EC2().DescribeLaunchTemplateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{
		LaunchTemplateId: t.LaunchTemplateId, LaunchTemplateName: t.LaunchTemplateName, Versions: []string{*t.Version},
	})
	if err != nil {
		return nil, err
	}
	if len(out.LaunchTemplateVersions) == 0 || out.LaunchTemplateVersions[0].LaunchTemplateData == nil {
		return nil, fmt.Errorf("the launch template has no version %s", *t.Version)
	}
	return out.LaunchTemplateVersions[0].LaunchTemplateData, nil
}

func (s *Session) defaultImage(ctx context.Context, launch LaunchRequest) (*string, error) {
	name := fmt.Sprintf("/aws/service/eks/optimized-ami/%s/amazon-linux-2023/x86_64/standard/recommended/image_id",
		launch.Version)
	if launch.ARM {
		name = strings.Replace(name, "x86_64", "arm64", 1)
	}
	return s.readImageParameter(ctx, name)
}

// CheckImageParameter checks that the worker can read the SSM parameter for an image's newer version. It does nothing
// for a custom image, or for one that EC2 resolves at launch.
func (s *Session) CheckImageParameter(ctx context.Context, image ami.Image, to api.Version) error {
	if image.Parameter == "" || strings.HasPrefix(image.Name, ssmImagePrefix) {
		return nil
	}
	_, err := s.readImageParameter(ctx, fmt.Sprintf(image.Parameter, to))
	return err
}

// DryRunCreateTemplate makes a dry run of creating a launch template with eksflow's tag.
func (s *Session) DryRunCreateTemplate(ctx context.Context) error {
	_, err := s.EC2().CreateLaunchTemplate(asDryRun(ctx), &ec2.CreateLaunchTemplateInput{
		DryRun: new(true), LaunchTemplateName: new("eksflow-dry-run"), LaunchTemplateData: dryRunTemplateData(),
		TagSpecifications: []types.TagSpecification{{
			ResourceType: types.ResourceTypeLaunchTemplate,
			Tags:         []types.Tag{{Key: new(spec.OwnedTag), Value: new("true")}},
		}},
	})
	return dryRunError(err)
}

// dryRunTemplateData returns one harmless setting, because EC2 rejects an empty template.
func dryRunTemplateData() *types.RequestLaunchTemplateData {
	metadata := &types.LaunchTemplateInstanceMetadataOptionsRequest{
		HttpTokens: types.LaunchTemplateHttpTokensStateRequired,
	}
	return &types.RequestLaunchTemplateData{MetadataOptions: metadata}
}

// DryRunCreateTemplateVersion makes a dry run of adding a version to a launch template.
func (s *Session) DryRunCreateTemplateVersion(ctx context.Context, template api.LaunchTemplate) error {
	in := &ec2.CreateLaunchTemplateVersionInput{
		DryRun: new(true), LaunchTemplateName: &template.Name, LaunchTemplateData: dryRunTemplateData(),
	}
	if template.ID != "" {
		in.LaunchTemplateId = &template.ID
		in.LaunchTemplateName = nil
	}
	_, err := s.EC2().CreateLaunchTemplateVersion(asDryRun(ctx), in)
	return dryRunError(err)
}
