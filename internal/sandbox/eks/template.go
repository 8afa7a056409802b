package eks

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

var describedMinor = regexp.MustCompile(`\b1\.\d\d\b`)

// templateVersion is one version of an EC2 launch template, which lives in moto.
type templateVersion struct {
	ID           string `xml:"launchTemplateId"`
	Name         string `xml:"launchTemplateName"`
	Number       string `xml:"versionNumber"`
	Description  string `xml:"versionDescription"`
	ImageID      string `xml:"launchTemplateData>imageId"`
	InstanceType string `xml:"launchTemplateData>instanceType"`
}

func (t *templateVersion) ref() *templateRef {
	return &templateRef{ID: t.ID, Name: t.Name, Version: t.Number}
}

// kubernetes is the minor in a custom AMI. There is no image to look into, so
// it is the one that the version's description names, or else the cluster's.
func (t *templateVersion) kubernetes(clusterVersion string) string {
	return cmp.Or(describedMinor.FindString(t.Description), clusterVersion)
}

// fetchTemplate looks up the launch template that a request names, if any.
func (s *Service) fetchTemplate(r *request) (err error) {
	var body struct {
		Template *templateRef `json:"launchTemplate"`
	}
	_ = json.Unmarshal(r.Body, &body) // the handler reports a bad body
	if body.Template == nil {
		return nil
	}
	if (body.Template.ID == "") == (body.Template.Name == "") {
		return invalid("Either provide launch template ID or launch template name in the request.")
	}
	r.template, err = s.describeTemplate(r.HTTP.Context(), r.key(), *body.Template)
	return err
}

func (s *Service) describeTemplate(ctx context.Context, key clusterKey, ref templateRef) (*templateVersion, error) {
	form := url.Values{"Action": {"DescribeLaunchTemplateVersions"}, "LaunchTemplateVersion.1": {cmp.Or(ref.Version, "$Default")}}
	if ref.ID != "" {
		form.Set("LaunchTemplateId", ref.ID)
	} else {
		form.Set("LaunchTemplateName", ref.Name)
	}
	var out struct {
		Versions []templateVersion `xml:"launchTemplateVersionSet>item"`
	}
	err := s.config.Moto.EC2(ctx, key.account, key.region, form, &out)
	// moto answers 500 for some versions that do not exist.
	if _, refused := errors.AsType[*awsapi.Error](err); refused || err == nil && (len(out.Versions) != 1 || ref.Version == "0") {
		return nil, invalid("Launch template %s version %s could not be found", ref.ID+ref.Name, ref.Version)
	} else if err != nil {
		return nil, err
	}
	return &out.Versions[0], nil
}

// createTemplate makes a scenario's launch template, with versions 1 and 2, and returns the first.
func (s *Service) createTemplate(ctx context.Context, key clusterKey, group, version string, custom bool) (*templateVersion, error) {
	// The suffix lets a cluster be removed and added again.
	name := fmt.Sprintf("%.80s-%s", key.name+"-"+group, rand.Text()[:6])
	for i, action := range []string{"CreateLaunchTemplate", "CreateLaunchTemplateVersion"} {
		form := url.Values{"Action": {action}, "LaunchTemplateName": {name}, "LaunchTemplateData.InstanceType": {"m5.large"}}
		if custom {
			form.Set("LaunchTemplateData.ImageId", fmt.Sprintf("ami-%017x", 0xc0570+i))
			if i == 0 {
				form.Set("VersionDescription", "Kubernetes "+version)
			}
		}
		if err := s.config.Moto.EC2(ctx, key.account, key.region, form, &struct{}{}); err != nil {
			return nil, fmt.Errorf("%s: %w", action, err)
		}
	}
	return s.describeTemplate(ctx, key, templateRef{Name: name, Version: "1"})
}
