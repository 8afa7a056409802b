package ec2api

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

const (
	createTemplate = "CreateLaunchTemplate"
	createVersion  = "CreateLaunchTemplateVersion"
	dataPrefix     = "LaunchTemplateData."
)

type versionKey struct{ template, number string }

type tokenKey struct {
	scope         awsapi.Scope
	action, token string
}

type idempotentCall struct {
	request string
	reply   awsapi.Reply
}

// write creates a template or a version. It implements ClientToken and SourceVersion, which moto ignores.
func (t *Templates) write(ctx context.Context, scope awsapi.Scope, form url.Values) (awsapi.Reply, error) {
	// Record what moto creates even if the caller disconnects.
	ctx = context.WithoutCancel(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	token := tokenKey{scope, form.Get("Action"), form.Get("ClientToken")}
	request := form.Encode()
	switch first, repeated := t.replies[token]; {
	case len(token.token) > 128:
		return awsapi.Reply{}, badRequest("InvalidParameterValue",
			"The client token must not be longer than 128 characters.")
	case form.Has("LaunchTemplateId") && form.Has("LaunchTemplateName"):
		return awsapi.Reply{}, badRequest("InvalidParameterCombination",
			"Either provide launch template ID or launch template name.")
	case repeated && first.request != request:
		return awsapi.Reply{}, badRequest("IdempotentParameterMismatch",
			"The client token has already been used with different parameters.")
	case repeated:
		return first.reply, nil
	}
	if err := t.inheritSourceVersion(ctx, scope, form); err != nil {
		return awsapi.Reply{}, err
	}
	reply, err := t.Moto.SendEC2(ctx, scope, form)
	if err != nil || reply.Status != http.StatusOK {
		return reply, err
	}
	var out struct {
		Template  string `xml:"launchTemplate>launchTemplateId"`
		VersionOf string `xml:"launchTemplateVersion>launchTemplateId"`
		Number    string `xml:"launchTemplateVersion>versionNumber"`
	}
	if err := xml.Unmarshal(reply.Body, &out); err != nil {
		return awsapi.Reply{}, err
	}
	if t.data == nil {
		t.data = map[versionKey]url.Values{}
		t.replies = map[tokenKey]idempotentCall{}
	}
	maps.DeleteFunc(form, func(key string, _ []string) bool { return !strings.HasPrefix(key, dataPrefix) })
	t.data[versionKey{cmp.Or(out.Template, out.VersionOf), cmp.Or(out.Number, "1")}] = form
	if token.token != "" {
		t.replies[token] = idempotentCall{request, reply}
	}
	return reply, nil
}

// inheritSourceVersion adds to the form each top-level field of the source version that the request omits.
func (t *Templates) inheritSourceVersion(ctx context.Context, scope awsapi.Scope, form url.Values) error {
	ref := TemplateRef{
		ID: form.Get("LaunchTemplateId"), Name: form.Get("LaunchTemplateName"), Version: form.Get("SourceVersion"),
	}
	if ref.Version == "" {
		return nil
	}
	source, err := t.Describe(ctx, scope, ref)
	if errors.Is(err, ErrNoTemplate) {
		return badRequest("InvalidLaunchTemplateId.VersionNotFound",
			"Could not find launch template version "+ref.Version+" of "+ref.ID+ref.Name)
	} else if err != nil {
		return err
	}
	given := map[string]bool{}
	for key := range form {
		if strings.HasPrefix(key, dataPrefix) {
			given[topField(key)] = true
		}
	}
	for key, value := range t.data[versionKey{source.ID, source.Number}] {
		if !given[topField(key)] {
			form[key] = value
		}
	}
	return nil
}

func topField(key string) string {
	field, _, _ := strings.Cut(strings.TrimPrefix(key, dataPrefix), ".")
	return field
}

func badRequest(code, message string) error {
	return &awsapi.Error{Status: http.StatusBadRequest, Code: code, Message: message}
}
