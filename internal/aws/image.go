package aws

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/eksflow/eksflow/workflows/api"
)

// Image is the AMI of a launch template.
type Image struct {
	Name string
	// Parameter is the SSM parameter for the newest image of the same kind, with %s for the Kubernetes minor.
	// It is empty for a custom image.
	Parameter string
	Version   api.Version
}

// ssmImagePrefix is the prefix of an image ID that EC2 resolves through SSM at each launch.
const ssmImagePrefix = "resolve:ssm:"

const optimizedImagePath = "/aws/service/eks/optimized-ami/%s/"

// imageKinds map the name or SSM reference of an AWS-built image to the parameter that publishes newer ones.
var imageKinds = []struct {
	name      *regexp.Regexp
	parameter string
}{
	{
		regexp.MustCompile(`^amazon-eks-node-al2023-(x86_64|arm64)-(standard|nvidia|neuron)-(?P<minor>1\.\d+)-v\d+$`),
		optimizedImagePath + "amazon-linux-2023/$1/$2/recommended/image_id",
	},
	{
		regexp.MustCompile(`^amazon-eks(-arm64|-gpu)?-node-(?P<minor>1\.\d+)-v\d+$`),
		optimizedImagePath + "amazon-linux-2${1}/recommended/image_id",
	},
	{
		regexp.MustCompile(`^bottlerocket-aws-k8s-(?P<minor>1\.\d+)(-nvidia|-fips)?-x86_64-v`),
		"/aws/service/bottlerocket/aws-k8s-%s${2}/x86_64/latest/image_id",
	},
	{
		regexp.MustCompile(`^bottlerocket-aws-k8s-(?P<minor>1\.\d+)(-nvidia|-fips)?-aarch64-v`),
		"/aws/service/bottlerocket/aws-k8s-%s${2}/arm64/latest/image_id",
	},
	{
		regexp.MustCompile(`^resolve:ssm:(/aws/service/(?:eks/optimized-ami/|` +
			`bottlerocket/aws-k8s-))(?P<minor>1\.\d+)([\w/-]+/(?:recommended|latest)/image_id)$`), "${1}%s${3}",
	},
}

// Image describes the image that a launch template names.
func (s *Session) Image(ctx context.Context, id string) (Image, error) {
	if id == "" || strings.HasPrefix(id, ssmImagePrefix) {
		return parseImageName(id), nil
	}
	out, err := s.EC2().DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{id}})
	if IsAnyNotFound(err) || err == nil && len(out.Images) == 0 {
		return Image{Name: id}, nil
	}
	if err != nil {
		return Image{}, err
	}
	// A private copy can have an official name and any content, so it counts as custom.
	if image := out.Images[0]; !aws.ToBool(image.Public) {
		return Image{Name: aws.ToString(image.Name)}, nil
	}
	return parseImageName(aws.ToString(out.Images[0].Name)), nil
}

func parseImageName(name string) Image {
	for _, kind := range imageKinds {
		if match := kind.name.FindStringSubmatchIndex(name); match != nil {
			expand := func(pattern string) string { return string(kind.name.ExpandString(nil, pattern, name, match)) }
			return Image{Name: name, Parameter: expand(kind.parameter), Version: api.MinorOf(expand("$minor"))}
		}
	}
	return Image{Name: name}
}

func (s *Session) readImageParameter(ctx context.Context, name string) (*string, error) {
	out, err := ssm.NewFromConfig(s.config).GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
	if err != nil {
		return nil, err
	}
	return out.Parameter.Value, nil
}

// AMIAlias is an image alias in a Karpenter EC2NodeClass: FAMILY@latest, or FAMILY@RELEASE.
type AMIAlias string

var knownAlias = regexp.MustCompile(`^(al2|al2023|bottlerocket|windows20\d\d)@([\w.-]+)$`)

// IsKnown reports whether eksflow can look up the alias's images.
func (a AMIAlias) IsKnown() bool { return knownAlias.MatchString(string(a)) }

// Family returns the part before the @.
func (a AMIAlias) Family() string {
	family, _, _ := strings.Cut(string(a), "@")
	return family
}

// parameters returns the SSM parameters in which Karpenter looks for the alias's images, the most common first.
func (a AMIAlias) parameters(minor api.Version) (names []string) {
	family, release, _ := strings.Cut(string(a), "@")
	eksImage := func(folder, name string) string {
		name = fmt.Sprintf("%s-%s-%s", name, minor, release)
		if release == "latest" {
			name = "recommended"
		}
		return fmt.Sprintf(optimizedImagePath+"%s/%s/image_id", minor, folder, name)
	}
	switch family {
	case "al2":
		for _, variant := range []string{"", "-arm64", "-gpu"} {
			names = append(names, eksImage("amazon-linux-2"+variant, "amazon-eks"+variant+"-node"))
		}
	case "al2023":
		for _, variant := range []string{
			"x86_64/standard", "arm64/standard", "x86_64/nvidia", "x86_64/neuron", "arm64/nvidia",
		} {
			names = append(names,
				eksImage("amazon-linux-2023/"+variant, "amazon-eks-node-al2023-"+strings.ReplaceAll(variant, "/", "-")))
		}
	case "bottlerocket":
		for _, variant := range []string{"/x86_64", "/arm64", "-nvidia/x86_64", "-nvidia/arm64"} {
			names = append(names,
				fmt.Sprintf("/aws/service/bottlerocket/aws-k8s-%s%s/%s/image_id", minor, variant,
					strings.TrimLeft(release, "v")))
		}
	default:
		year := strings.TrimPrefix(family, "windows")
		names = append(names,
			fmt.Sprintf("/aws/service/ami-windows-latest/Windows_Server-%s-English-Core-EKS_Optimized-%s/image_id",
				year, minor))
	}
	return names
}

// HasImage reports whether a known alias resolves for a Kubernetes minor. As in Karpenter, an image for one
// architecture is enough.
func (s *Session) HasImage(ctx context.Context, alias AMIAlias, minor api.Version) (bool, error) {
	client := ssm.NewFromConfig(s.config)
	for _, name := range alias.parameters(minor) {
		if _, err := client.GetParameter(ctx, &ssm.GetParameterInput{Name: &name}); !IsAnyNotFound(err) {
			return err == nil, err
		}
	}
	return false, nil
}
