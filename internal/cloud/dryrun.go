package cloud

import (
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

type dryRunKey struct{}

// asDryRun lets a call that has DryRun set past the fence.
func asDryRun(ctx context.Context) context.Context { return context.WithValue(ctx, dryRunKey{}, true) }

func isDryRun(ctx context.Context) bool { return ctx.Value(dryRunKey{}) != nil }

// dryRunError is nil if EC2 says that the call would have succeeded.
func dryRunError(err error) error {
	if _, allowed := refusal(err, "DryRunOperation"); allowed {
		return nil
	}
	return err
}

// Launch is a launch template, and what its group adds to it.
type Launch struct {
	Template             spec.LaunchTemplate
	InstanceType, Subnet string
	// Version and ARM choose the image that stands in for EKS's, if the template has none.
	Version spec.Version
	ARM     bool
}

// TryLaunch makes the dry run of RunInstances that EKS and Auto Scaling make for whoever uses a launch template.
// It takes in the template's tags and its instance profile, which it returns.
func (s *Session) TryLaunch(ctx context.Context, launch Launch) (profile string, err error) {
	template := &types.LaunchTemplateSpecification{Version: new("$Default"), LaunchTemplateName: &launch.Template.Name}
	if launch.Template.ID != "" {
		template.LaunchTemplateId, template.LaunchTemplateName = &launch.Template.ID, nil
	}
	if launch.Template.Version != "" {
		template.Version = &launch.Template.Version
	}
	data, err := s.templateData(ctx, template)
	if err != nil {
		return "", notTried(err)
	}
	if p := data.IamInstanceProfile; p != nil {
		profile = aws.ToString(p.Arn) + aws.ToString(p.Name)
	}
	in := &ec2.RunInstancesInput{DryRun: new(true), LaunchTemplate: template, MinCount: new(int32(1)), MaxCount: new(int32(1))}
	if data.InstanceType == "" {
		in.InstanceType = types.InstanceType(launch.InstanceType)
	}
	if aws.ToString(data.ImageId) == "" {
		if in.ImageId, err = s.standInImage(ctx, launch); err != nil {
			return profile, notTried(err)
		}
	}
	// EC2 would otherwise look for a default VPC. It takes the subnet on the interface if the template has one.
	switch {
	case launch.Subnet == "":
	case len(data.NetworkInterfaces) > 0:
		first := data.NetworkInterfaces[0]
		in.NetworkInterfaces = []types.InstanceNetworkInterfaceSpecification{{
			DeviceIndex: new(int32(0)), SubnetId: &launch.Subnet, Groups: first.Groups, AssociatePublicIpAddress: first.AssociatePublicIpAddress,
		}}
	default:
		in.SubnetId = &launch.Subnet
	}
	_, err = s.ec2().RunInstances(asDryRun(ctx), in)
	return profile, dryRunError(err)
}

// notTried keeps the denial of a read from passing for the denial of the dry run that needed it.
func notTried(err error) error {
	if message, denied := refusal(err, "AccessDenied", "UnauthorizedOperation"); denied {
		return fmt.Errorf("a read was denied: %s", message)
	}
	return err
}

func (s *Session) templateData(ctx context.Context, t *types.LaunchTemplateSpecification) (*types.ResponseLaunchTemplateData, error) {
	out, err := s.ec2().DescribeLaunchTemplateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{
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

func (s *Session) standInImage(ctx context.Context, launch Launch) (*string, error) {
	name := fmt.Sprintf("/aws/service/eks/optimized-ami/%s/amazon-linux-2023/x86_64/standard/recommended/image_id", launch.Version)
	if launch.ARM {
		name = strings.Replace(name, "x86_64", "arm64", 1)
	}
	return s.imageIn(ctx, name)
}

// TryNewImage reads the parameter that names an image's successor for a minor, unless EC2 is left to resolve it.
func (s *Session) TryNewImage(ctx context.Context, image plan.Image, to spec.Version) error {
	if image.Parameter == "" || strings.HasPrefix(image.Name, imageAlias) {
		return nil
	}
	_, err := s.imageIn(ctx, fmt.Sprintf(image.Parameter, to))
	return err
}

func (s *Session) imageIn(ctx context.Context, name string) (*string, error) {
	out, err := ssm.NewFromConfig(s.config).GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
	if err != nil {
		return nil, err
	}
	return out.Parameter.Value, nil
}

// TryNewTemplate makes a dry run of creating a launch template with eksflow's tag.
func (s *Session) TryNewTemplate(ctx context.Context) error {
	_, err := s.ec2().CreateLaunchTemplate(asDryRun(ctx), &ec2.CreateLaunchTemplateInput{
		DryRun: new(true), LaunchTemplateName: new("eksflow-dry-run"), LaunchTemplateData: trialData(),
		TagSpecifications: []types.TagSpecification{{
			ResourceType: types.ResourceTypeLaunchTemplate, Tags: []types.Tag{{Key: new(plan.OwnedTag), Value: new("true")}},
		}},
	})
	return dryRunError(err)
}

// trialData has one harmless setting, since EC2 refuses a template with none.
func trialData() *types.RequestLaunchTemplateData {
	metadata := &types.LaunchTemplateInstanceMetadataOptionsRequest{HttpTokens: types.LaunchTemplateHttpTokensStateRequired}
	return &types.RequestLaunchTemplateData{MetadataOptions: metadata}
}

// TryTemplateVersion makes a dry run of adding a version to a launch template.
func (s *Session) TryTemplateVersion(ctx context.Context, template spec.LaunchTemplate) error {
	in := &ec2.CreateLaunchTemplateVersionInput{DryRun: new(true), LaunchTemplateName: &template.Name, LaunchTemplateData: trialData()}
	if template.ID != "" {
		in.LaunchTemplateId, in.LaunchTemplateName = &template.ID, nil
	}
	_, err := s.ec2().CreateLaunchTemplateVersion(asDryRun(ctx), in)
	return dryRunError(err)
}
