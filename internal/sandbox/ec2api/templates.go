package ec2api

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"sync"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/images"
)

// ErrNoTemplate means that a launch template, or a version of one, does not exist.
var ErrNoTemplate = errors.New("no such launch template version")

var minorPattern = regexp.MustCompile(`\b1\.\d\d\b`)

// Templates are the launch templates, which live in moto.
type Templates struct {
	Moto awsapi.Moto

	mu sync.Mutex
	// data holds the request parameters of each version. moto's replies use different names for them.
	data    map[versionKey]url.Values
	replies map[tokenKey]idempotentCall
}

// TemplateRef names a version of a launch template, by ID or by name.
type TemplateRef struct {
	ID      string `json:"id,omitempty" xml:"LaunchTemplateId"`
	Name    string `json:"name,omitempty" xml:"LaunchTemplateName"`
	Version string `json:"version,omitempty"`
}

// TemplateVersion is one version of a launch template.
type TemplateVersion struct {
	ID           string `xml:"launchTemplateId"`
	Name         string `xml:"launchTemplateName"`
	Number       string `xml:"versionNumber"`
	Description  string `xml:"versionDescription"`
	ImageID      string `xml:"launchTemplateData>imageId"`
	InstanceType string `xml:"launchTemplateData>instanceType"`
}

// Ref returns a reference to the version by number.
func (v *TemplateVersion) Ref() *TemplateRef {
	return &TemplateRef{ID: v.ID, Name: v.Name, Version: v.Number}
}

// KubernetesVersion returns the minor of the version's image. If the image does not reveal one, it returns the minor
// in the version's description, or else the cluster's.
func (v *TemplateVersion) KubernetesVersion(clusterVersion string) string {
	image, _ := images.Find(v.ImageID)
	return cmp.Or(image.Kubernetes, minorPattern.FindString(v.Description), clusterVersion)
}

// Describe returns a launch template version. If ref names no version, it returns the default one.
func (t *Templates) Describe(ctx context.Context, scope awsapi.Scope, ref TemplateRef) (*TemplateVersion, error) {
	form := url.Values{
		"Action": {"DescribeLaunchTemplateVersions"}, "LaunchTemplateVersion.1": {cmp.Or(ref.Version, "$Default")},
	}
	if ref.ID != "" {
		form.Set("LaunchTemplateId", ref.ID)
	} else {
		form.Set("LaunchTemplateName", ref.Name)
	}
	var out struct {
		Versions []TemplateVersion `xml:"launchTemplateVersionSet>item"`
	}
	err := t.Moto.EC2(ctx, scope, form, &out)
	// moto answers 500 for some versions that do not exist.
	if _, refused := errors.AsType[*awsapi.Error](err); refused || err == nil &&
		(len(out.Versions) != 1 || ref.Version == "0") {
		return nil, ErrNoTemplate
	} else if err != nil {
		return nil, err
	}
	return &out.Versions[0], nil
}

// TemplateContent is one version of a scenario's launch template.
type TemplateContent struct {
	Description, ImageID, UserData string
}

// Create makes a scenario's launch template, whose default is its first version, and returns its name.
func (t *Templates) Create(
	ctx context.Context, scope awsapi.Scope, prefix string, versions ...TemplateContent,
) (string, error) {
	// The suffix lets a cluster be removed and added again.
	name := fmt.Sprintf("%.80s-%s", prefix, rand.Text()[:6])
	action := createTemplate
	for _, content := range versions {
		form := url.Values{"Action": {action}, "LaunchTemplateName": {name}, dataPrefix + "InstanceType": {"m5.large"}}
		for key, value := range map[string]string{
			"VersionDescription":    content.Description,
			dataPrefix + "ImageId":  content.ImageID,
			dataPrefix + "UserData": base64.StdEncoding.EncodeToString([]byte(content.UserData)),
		} {
			if value != "" {
				form.Set(key, value)
			}
		}
		reply, err := t.write(ctx, scope, form)
		if err = cmp.Or(err, reply.Err()); err != nil {
			return "", fmt.Errorf("%s: %w", action, err)
		}
		action = createVersion
	}
	return name, nil
}
