package nodes

import (
	"cmp"
	"context"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// UpdateTemplate makes an Auto Scaling group launch nodes of the target version from now on. It returns the launch
// template version that does so.
func UpdateTemplate(ctx context.Context, attempt *step.Attempt, update plan.VersionUpdate) (string, error) {
	if _, err := attempt.Describe(ctx); err != nil {
		return "", err
	}
	group, err := attempt.AWS.ScalingGroup(ctx, update.Name)
	if err != nil {
		return "", err
	}
	if group.Template() == nil {
		return "", problem.New(problem.Failed, "%s no longer has one launch template", update.Resource)
	}
	template, image, err := attempt.ReadLaunchSpec(ctx, group)
	version := update.TemplateVersion
	to := api.MinorOf(update.To)
	release := ami.Release{Version: update.Image.Release, ID: cmp.Or(update.Image.IDs...)}
	isCurrent := (image.Version == to || update.From == update.To) && !update.Image.IsMissedBy(image)
	switch {
	case err != nil:
		return "", err
	case version == template.Version, version == "" && isCurrent:
		return template.Version, nil
	case version == "" && image.Parameter == "":
		return "", problem.New(problem.Failed, "%s now has the custom image %s", update.Resource, image.Name)
	case version == "":
		version, err = attempt.AWS.EnsureImageVersion(ctx, template, image, to, release, attempt.RequestToken())
		if err != nil || awssdk.ToString(group.Template().Version) == "$Latest" {
			return version, err
		}
	}
	return version, group.SetTemplateVersion(ctx, version)
}
