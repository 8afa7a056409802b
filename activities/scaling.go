package activities

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// PointScalingGroup has a group launch nodes of the new version from now on, and returns its launch template version.
func (a *Activities) PointScalingGroup(ctx context.Context, call Call, move plan.Move) (string, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (string, error) {
		if _, err := t.Describe(ctx); err != nil {
			return "", err
		}
		group, err := t.AWS.ScalingGroup(ctx, move.Name)
		if err != nil {
			return "", err
		}
		if group.Template() == nil {
			return "", problem.New(problem.Failed, "%s no longer has one launch template", move.Resource)
		}
		template, image, err := t.Launches(ctx, group)
		version, to := move.TemplateVersion, spec.MinorOf(move.To)
		switch {
		case err != nil:
			return "", err
		case version == template.Version, version == "" && (image.Version == to || move.From == move.To):
			return template.Version, nil
		case version == "" && image.Parameter == "":
			return "", problem.New(problem.Failed, "%s now has the custom image %s", move.Resource, image.Name)
		case version == "":
			version, err = t.AWS.DeriveTemplate(ctx, template, image, to, requestToken(ctx))
			if err != nil || aws.ToString(group.Template().Version) == "$Latest" {
				return version, err
			}
		}
		return version, group.SetTemplateVersion(ctx, version)
	})
}

// outOfStep is true of a node that a move has yet to replace.
func outOfStep(node plan.Node, move plan.Move) bool {
	return node.Kubelet != 0 && node.Kubelet != spec.MinorOf(move.To)
}
