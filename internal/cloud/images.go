package cloud

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// Template is one version of a launch template.
type Template struct {
	ID, Version, Description string
	ImageID                  string
	UserData                 bool
	Metadata                 types.LaunchTemplateInstanceMetadataOptions
}

// HopLimit is how far a reply of the metadata service may travel. It is zero if the template does not say.
func (t Template) HopLimit() int32 { return aws.ToInt32(t.Metadata.HttpPutResponseHopLimit) }

// Template describes a version, which may be $Latest or $Default, of the template with an ID or a name.
func (s *Session) Template(ctx context.Context, id, version string) (Template, error) {
	in := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateName: &id, Versions: []string{version}}
	if templateID.MatchString(id) {
		in.LaunchTemplateId, in.LaunchTemplateName = &id, nil
	}
	out, err := s.ec2().DescribeLaunchTemplateVersions(ctx, in)
	if err != nil {
		return Template{}, err
	}
	if len(out.LaunchTemplateVersions) == 0 || out.LaunchTemplateVersions[0].LaunchTemplateData == nil {
		return Template{}, problem.New(problem.BadInput, "launch template %s has no version %s; give one that it has", id, version)
	}
	return templateOf(out.LaunchTemplateVersions[0]), nil
}

func templateOf(v types.LaunchTemplateVersion) Template {
	t := Template{ID: aws.ToString(v.LaunchTemplateId), Version: strconv.FormatInt(aws.ToInt64(v.VersionNumber), 10), Description: aws.ToString(v.VersionDescription)}
	if data := v.LaunchTemplateData; data != nil {
		t.ImageID, t.UserData = aws.ToString(data.ImageId), aws.ToString(data.UserData) != ""
		if data.MetadataOptions != nil {
			t.Metadata = *data.MetadataOptions
		}
	}
	return t
}

// DeriveTemplate returns a version that is source with the newest image of its kind for a minor, and makes it if need be.
func (s *Session) DeriveTemplate(ctx context.Context, source Template, image plan.Image, to spec.Version, token *string) (string, error) {
	description := fmt.Sprintf("eksflow: version %s with an image for Kubernetes %s", source.Version, to)
	latest, err := s.Template(ctx, source.ID, "$Latest")
	if err != nil || latest.Description == description {
		return latest.Version, err
	}
	parameter := fmt.Sprintf(image.Parameter, to)
	imageID := imageAlias + parameter
	if !strings.HasPrefix(source.ImageID, imageAlias) {
		out, err := ssm.NewFromConfig(s.config).GetParameter(ctx, &ssm.GetParameterInput{Name: &parameter})
		if err != nil {
			return "", err
		}
		imageID = aws.ToString(out.Parameter.Value)
	}
	out, err := s.ec2().CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateId: &source.ID, SourceVersion: &source.Version, VersionDescription: &description, ClientToken: token,
		LaunchTemplateData: &types.RequestLaunchTemplateData{ImageId: &imageID},
	})
	if err != nil {
		return "", err
	}
	return templateOf(*out.LaunchTemplateVersion).Version, nil
}

// imageAlias begins an image ID that EC2 looks up at each launch.
const imageAlias = "resolve:ssm:"

const optimized = "/aws/service/eks/optimized-ami/%s/"

// imageKinds tell, from the name or the alias of an image that AWS builds, where its successors are published.
var imageKinds = []struct {
	name      *regexp.Regexp
	parameter string
}{
	{regexp.MustCompile(`^amazon-eks-node-al2023-(x86_64|arm64)-(standard|nvidia|neuron)-(?P<minor>1\.\d+)-v\d+$`), optimized + "amazon-linux-2023/$1/$2/recommended/image_id"},
	{regexp.MustCompile(`^amazon-eks(-arm64|-gpu)?-node-(?P<minor>1\.\d+)-v\d+$`), optimized + "amazon-linux-2${1}/recommended/image_id"},
	{regexp.MustCompile(`^bottlerocket-aws-k8s-(?P<minor>1\.\d+)(-nvidia|-fips)?-x86_64-v`), "/aws/service/bottlerocket/aws-k8s-%s${2}/x86_64/latest/image_id"},
	{regexp.MustCompile(`^bottlerocket-aws-k8s-(?P<minor>1\.\d+)(-nvidia|-fips)?-aarch64-v`), "/aws/service/bottlerocket/aws-k8s-%s${2}/arm64/latest/image_id"},
	{regexp.MustCompile(`^resolve:ssm:(/aws/service/(?:eks/optimized-ami/|bottlerocket/aws-k8s-))(?P<minor>1\.\d+)([\w/-]+/(?:recommended|latest)/image_id)$`), "${1}%s${3}"},
}

// Image says what a launch template's image is.
func (s *Session) Image(ctx context.Context, id string) (plan.Image, error) {
	if id == "" || strings.HasPrefix(id, imageAlias) {
		return imageNamed(id), nil
	}
	out, err := s.ec2().DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{id}})
	if IsGone(err) || err == nil && len(out.Images) == 0 {
		return plan.Image{Name: id}, nil
	}
	if err != nil {
		return plan.Image{}, err
	}
	// A private copy may keep the name, and hold anything.
	if image := out.Images[0]; !aws.ToBool(image.Public) {
		return plan.Image{Name: aws.ToString(image.Name)}, nil
	}
	return imageNamed(aws.ToString(out.Images[0].Name)), nil
}

func imageNamed(name string) plan.Image {
	for _, kind := range imageKinds {
		if match := kind.name.FindStringSubmatchIndex(name); match != nil {
			expand := func(pattern string) string { return string(kind.name.ExpandString(nil, pattern, name, match)) }
			return plan.Image{Name: name, Parameter: expand(kind.parameter), Version: spec.MinorOf(expand("$minor"))}
		}
	}
	return plan.Image{Name: name}
}
