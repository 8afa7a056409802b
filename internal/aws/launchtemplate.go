package aws

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// LaunchTemplate is one version of a launch template.
type LaunchTemplate struct {
	ID, Version, Description string
	ImageID                  string
	UserData                 bool
	Metadata                 types.LaunchTemplateInstanceMetadataOptions
}

// HopLimit returns the instance metadata hop limit, or zero if the template does not set one.
func (t LaunchTemplate) HopLimit() int32 { return aws.ToInt32(t.Metadata.HttpPutResponseHopLimit) }

var templateIDPattern = regexp.MustCompile(`^lt-[0-9a-f]{17}$`)

func (s *Session) templateVersions(
	ctx context.Context, idOrName, version string,
) ([]types.LaunchTemplateVersion, error) {
	in := &ec2.DescribeLaunchTemplateVersionsInput{Versions: []string{version}}
	if templateIDPattern.MatchString(idOrName) {
		in.LaunchTemplateId = &idOrName
	} else {
		in.LaunchTemplateName = &idOrName
	}
	out, err := s.EC2().DescribeLaunchTemplateVersions(ctx, in)
	if err != nil {
		return nil, err
	}
	return out.LaunchTemplateVersions, nil
}

// LaunchTemplate describes a version of a launch template. The version may be $Latest or $Default.
func (s *Session) LaunchTemplate(ctx context.Context, idOrName, version string) (LaunchTemplate, error) {
	versions, err := s.templateVersions(ctx, idOrName, version)
	if err != nil {
		return LaunchTemplate{}, err
	}
	if len(versions) == 0 || versions[0].LaunchTemplateData == nil {
		return LaunchTemplate{}, problem.New(problem.BadInput,
			"launch template %s has no version %s; give one that it has", idOrName, version)
	}
	return templateFromVersion(versions[0]), nil
}

// NodeGroupTemplate describes the launch template that a node group names. It returns the zero value if the group
// names none.
func (s *Session) NodeGroupTemplate(ctx context.Context, ref api.LaunchTemplate) (LaunchTemplate, error) {
	if ref == (api.LaunchTemplate{}) {
		return LaunchTemplate{}, nil
	}
	return s.LaunchTemplate(ctx, cmp.Or(ref.ID, ref.Name), cmp.Or(ref.Version, "$Default"))
}

// TemplateExists reports whether a version of a launch template exists. An empty version means the default one.
func (s *Session) TemplateExists(ctx context.Context, idOrName, version string) (bool, error) {
	versions, err := s.templateVersions(ctx, idOrName, cmp.Or(version, "$Default"))
	if IsAnyNotFound(err) {
		return false, nil
	}
	return len(versions) > 0, err
}

func templateFromVersion(v types.LaunchTemplateVersion) LaunchTemplate {
	t := LaunchTemplate{
		ID: aws.ToString(v.LaunchTemplateId), Version: strconv.FormatInt(aws.ToInt64(v.VersionNumber), 10),
		Description: aws.ToString(v.VersionDescription),
	}
	if data := v.LaunchTemplateData; data != nil {
		t.ImageID = aws.ToString(data.ImageId)
		t.UserData = aws.ToString(data.UserData) != ""
		if data.MetadataOptions != nil {
			t.Metadata = *data.MetadataOptions
		}
	}
	return t
}

// EnsureImageVersion returns a version of source that has a release of the same kind of image for a Kubernetes minor,
// or the newest if the release is zero. It creates the version unless an earlier attempt did.
func (s *Session) EnsureImageVersion(
	ctx context.Context, source LaunchTemplate, image ami.Image, to api.Version, release ami.Release, token *string,
) (string, error) {
	description := fmt.Sprintf("eksflow: version %s with an image for Kubernetes %s", source.Version, to)
	if release.ID != "" {
		description += ", release " + release.Version
	}
	latest, err := s.LaunchTemplate(ctx, source.ID, "$Latest")
	if err != nil || latest.Description == description {
		return latest.Version, err
	}
	parameter := fmt.Sprintf(image.Parameter, to)
	imageID := ssmImagePrefix + parameter
	switch {
	case strings.HasPrefix(source.ImageID, ssmImagePrefix):
	case release.ID != "":
		imageID = release.ID
	default:
		resolved, err := s.readImageParameter(ctx, parameter)
		if err != nil {
			return "", err
		}
		imageID = aws.ToString(resolved)
	}
	out, err := s.EC2().CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateId: &source.ID, SourceVersion: &source.Version, VersionDescription: &description,
		ClientToken:        token,
		LaunchTemplateData: &types.RequestLaunchTemplateData{ImageId: &imageID},
	})
	if err != nil {
		return "", err
	}
	return templateFromVersion(*out.LaunchTemplateVersion).Version, nil
}

// EnsureHopLimitTemplate returns a launch template that sets only a hop limit and a disk size. If there is none, it
// creates one and returns a problem.NotYet. The name is deterministic, so a cluster's groups share the template and a
// retry finds it.
func (s *Session) EnsureHopLimitTemplate(
	ctx context.Context, cluster string, hopLimit, diskSize int32, token *string,
) (LaunchTemplate, error) {
	name := fmt.Sprintf("eksflow-%s-%dgib", cluster, diskSize)
	description := fmt.Sprintf("eksflow: metadata hop limit %d, %d GiB", hopLimit, diskSize)
	switch found, err := s.LaunchTemplate(ctx, name, "1"); {
	case err == nil && found.Description != description:
		return found, problem.New(problem.Refused,
			"launch template %s exists, and eksflow did not make it; delete it, and run again", name)
	case !IsAnyNotFound(err):
		return found, err
	}
	_, err := s.EC2().CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: &name, VersionDescription: &description, ClientToken: token,
		TagSpecifications: []types.TagSpecification{{
			ResourceType: types.ResourceTypeLaunchTemplate,
			Tags:         EC2Tags(withOwnedTag(map[string]string{spec.ClusterTag: s.ClusterARN(cluster)})),
		}},
		LaunchTemplateData: &types.RequestLaunchTemplateData{
			MetadataOptions: &types.LaunchTemplateInstanceMetadataOptionsRequest{
				HttpPutResponseHopLimit: &hopLimit, HttpTokens: types.LaunchTemplateHttpTokensStateRequired,
			},
			BlockDeviceMappings: []types.LaunchTemplateBlockDeviceMappingRequest{{
				DeviceName: new("/dev/xvda"),
				Ebs: &types.LaunchTemplateEbsBlockDeviceRequest{
					VolumeSize: &diskSize, VolumeType: types.VolumeTypeGp3, DeleteOnTermination: new(true),
				},
			}},
		},
	})
	if err != nil && !isTemplateNameTaken(err) {
		return LaunchTemplate{}, err
	}
	return LaunchTemplate{}, problem.Await("EC2 to list launch template %s", name)
}

// EnsureHopLimitVersion returns a version of source that sets a hop limit. It creates the version unless an earlier
// attempt did.
func (s *Session) EnsureHopLimitVersion(
	ctx context.Context, source LaunchTemplate, hopLimit int32, token *string,
) (LaunchTemplate, error) {
	description := fmt.Sprintf("eksflow: version %s with metadata hop limit %d", source.Version, hopLimit)
	latest, err := s.LaunchTemplate(ctx, source.ID, "$Latest")
	if err != nil || latest.Description == description {
		return latest, err
	}
	options := types.LaunchTemplateInstanceMetadataOptionsRequest{
		HttpPutResponseHopLimit: &hopLimit,
		HttpEndpoint:            source.Metadata.HttpEndpoint,
		HttpProtocolIpv6:        source.Metadata.HttpProtocolIpv6,
		HttpTokens:              source.Metadata.HttpTokens,
		InstanceMetadataTags:    source.Metadata.InstanceMetadataTags,
	}
	out, err := s.EC2().CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateId: &source.ID, SourceVersion: &source.Version, VersionDescription: &description,
		ClientToken:        token,
		LaunchTemplateData: &types.RequestLaunchTemplateData{MetadataOptions: &options},
	})
	if err != nil {
		return LaunchTemplate{}, err
	}
	return templateFromVersion(*out.LaunchTemplateVersion), nil
}

// CreatedTemplates returns the IDs of the launch templates that eksflow created and tagged for a cluster.
func (s *Session) CreatedTemplates(ctx context.Context, cluster string) ([]string, error) {
	clusterARN := s.ClusterARN(cluster)
	pages := ec2.NewDescribeLaunchTemplatesPaginator(s.EC2(),
		&ec2.DescribeLaunchTemplatesInput{Filters: Filter("tag:"+spec.ClusterTag, clusterARN)})
	return AllPages(ctx, pages, func(page *ec2.DescribeLaunchTemplatesOutput) (ids []string) {
		for _, template := range page.LaunchTemplates {
			if tags := TagMap(template.Tags); tags[spec.OwnedTag] == "true" && tags[spec.ClusterTag] == clusterARN {
				ids = append(ids, aws.ToString(template.LaunchTemplateId))
			}
		}
		return ids
	})
}

// DeleteTemplate deletes a launch template, if it exists.
func (s *Session) DeleteTemplate(ctx context.Context, id string) error {
	_, err := s.EC2().DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: &id})
	if IsAnyNotFound(err) {
		return nil
	}
	return err
}
