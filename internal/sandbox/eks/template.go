package eks

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/images"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// fetchTemplate looks up the launch template that a request names, if any.
func (s *Service) fetchTemplate(r *request) (err error) {
	var body struct {
		Template *ec2api.TemplateRef `json:"launchTemplate"`
	}
	_ = json.Unmarshal(r.Body, &body) // the handler reports a bad body
	ref := body.Template
	if ref == nil {
		return nil
	}
	if (ref.ID == "") == (ref.Name == "") {
		return invalidParameter("Either provide launch template ID or launch template name in the request.")
	}
	r.template, err = s.config.Templates.Describe(r.HTTP.Context(), r.Scope(), *ref)
	if errors.Is(err, ec2api.ErrNoTemplate) {
		return invalidParameter("Launch template %s version %s could not be found", ref.ID+ref.Name, ref.Version)
	}
	return err
}

// createTemplate makes a scenario's launch template, with versions 1 and 2, and returns the first.
func (s *Service) createTemplate(
	ctx context.Context, key clusterKey, group scenario.NodeGroup, version string,
) (*ec2api.TemplateVersion, error) {
	first := ec2api.TemplateContent{UserData: group.UserData}
	second := ec2api.TemplateContent{UserData: group.UserData}
	if group.AMIType == customAMI {
		first.Description = "Kubernetes " + version
		first.ImageID = images.Unversioned(1).ID
		second.ImageID = images.Unversioned(2).ID
	}
	name, err := s.config.Templates.Create(ctx, key.scope(), key.name+"-"+group.Name, first, second)
	if err != nil {
		return nil, err
	}
	return s.config.Templates.Describe(ctx, key.scope(), ec2api.TemplateRef{Name: name, Version: "1"})
}
