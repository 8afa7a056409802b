// Package iamapi is the sandbox's IAM API. It forwards to moto, adds the roles that accounts begin with, and refuses
// what IAM refuses and moto accepts.
package iamapi

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/accounts"
	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
)

// Service implements awsapi.Service.
type Service struct {
	Moto      awsapi.Moto
	Accounts  *accounts.Registry
	Directory *iam.Directory
	// Existing holds the roles that every account but the empty ones has, each prefixed with its path if it has one.
	Existing []string

	// copyMu is held while an existing role is copied to moto.
	copyMu sync.Mutex
	// copied and deleted hold the roleKey of each existing role that moto has been given, and that is gone.
	copied, deleted sync.Map
	// createdAt maps the roleKey of each role that a caller created to the time.
	createdAt sync.Map
}

type roleKey struct{ account, name string }

// Route implements awsapi.Service.
func (s *Service) Route(call *awsapi.Call) func() (awsapi.Reply, error) {
	s.Moto.Route(call)
	return func() (awsapi.Reply, error) {
		call := call.Detached()
		ctx, form := call.HTTP.Context(), call.Form()
		key := roleKey{call.Caller.Account, form.Get("RoleName")}
		if err := errors.Join(s.copyExisting(ctx, call.Scope(), key), s.check(ctx, call.Scope(), form)); err != nil {
			return awsapi.Reply{}, err
		}
		reply, err := s.Moto.Route(call)()
		if err == nil && reply.Status == http.StatusOK {
			s.record(key, form)
			reply.Body = encodeDocuments(reply.Body)
			reply.Header.Del("Content-Length")
		}
		return reply, err
	}
}

// record notes a successful call's effect on what the sandbox itself keeps of a role.
func (s *Service) record(key roleKey, form url.Values) {
	principal := "arn:aws:iam::" + key.account + ":role/" + key.name
	switch form.Get("Action") {
	case "CreateRole":
		s.createdAt.Store(key, time.Now())
	case "DeleteRole":
		s.deleted.Store(key, true)
	case "PutRolePolicy":
		policy, err := iam.ParsePolicy(form.Get("PolicyDocument"))
		if err != nil {
			policy = iam.Policy{} // A valid policy that the sandbox cannot evaluate allows nothing.
		}
		s.Directory.PutPolicy(principal, form.Get("PolicyName"), policy)
	case "DeleteRolePolicy":
		s.Directory.DeletePolicy(principal, form.Get("PolicyName"))
	}
}

// findExisting returns the path and name of a role that the account began with and still has.
func (s *Service) findExisting(key roleKey) (string, bool) {
	at := slices.IndexFunc(s.Existing, func(role string) bool { return path.Base(role) == key.name })
	if _, deleted := s.deleted.Load(key); at < 0 || deleted || s.Accounts.IsEmpty(key.account) {
		return "", false
	}
	return s.Existing[at], true
}

// copyExisting creates an existing role in moto when a call first names it, because moto takes seconds to load IAM.
func (s *Service) copyExisting(ctx context.Context, scope awsapi.Scope, key roleKey) error {
	role, exists := s.findExisting(key)
	if !exists {
		return nil
	}
	s.copyMu.Lock()
	defer s.copyMu.Unlock()
	if _, done := s.copied.Load(key); done {
		return nil
	}
	folder, name := path.Split("/" + role)
	err := s.query(ctx, scope, url.Values{
		"Action": {"CreateRole"}, "RoleName": {name}, "Path": {folder}, "AssumeRolePolicyDocument": {existingTrust},
	}, &struct{}{})
	if err == nil {
		s.copied.Store(key, true)
	}
	return err
}

func (s *Service) query(ctx context.Context, scope awsapi.Scope, form url.Values, out any) error {
	form.Set("Version", "2010-05-08")
	return s.Moto.Query(ctx, scope, "iam", form, out)
}

// formats are IAM's constraints on parameters, from its API reference.
var formats = map[string]*regexp.Regexp{
	"RoleName":    regexp.MustCompile(`^[\w+=,.@-]{1,64}$`),
	"PolicyName":  regexp.MustCompile(`^[\w+=,.@-]{1,128}$`),
	"Path":        regexp.MustCompile(`^/([!-~]{1,510}/)?$`),
	"Description": regexp.MustCompile(`^[\t\n\r -~\x{A1}-\x{FF}]{0,1000}$`),
}

var tagValueFormat = regexp.MustCompile(`^[\p{L}\p{Z}\p{N}_.:/=+@-]{0,256}$`)

// check rejects the calls that IAM rejects but moto would execute.
func (s *Service) check(ctx context.Context, scope awsapi.Scope, form url.Values) error {
	const mismatch = "Value at '%s' failed to satisfy constraint: Member must satisfy regular expression pattern: %s"
	for name, format := range formats {
		if form.Has(name) && !format.MatchString(form.Get(name)) {
			return awsapi.Errorf(http.StatusBadRequest, "ValidationError", mismatch, name, format)
		}
	}
	for _, value := range awsapi.Tags(form, "Tags.member") {
		if !tagValueFormat.MatchString(value) {
			return awsapi.Errorf(http.StatusBadRequest, "ValidationError", mismatch, "tags", tagValueFormat)
		}
	}
	if form.Get("Action") == "CreateRole" {
		if _, err := parseTrust(form.Get("AssumeRolePolicyDocument")); err != nil {
			return awsapi.Errorf(http.StatusBadRequest, "MalformedPolicyDocument", "%v", err)
		}
	}
	switch {
	case form.Has("PermissionsBoundary"):
		return s.query(ctx, scope,
			url.Values{"Action": {"GetPolicy"}, "PolicyArn": {form.Get("PermissionsBoundary")}}, &struct{}{})
	case form.Get("Action") == "DeleteOpenIDConnectProvider":
		_, err := s.ProviderTags(ctx, scope, form.Get("OpenIDConnectProviderArn"))
		return err
	}
	return nil
}

// ProviderTags returns the tags of an OIDC provider, or IAM's error if there is no such provider.
func (s *Service) ProviderTags(ctx context.Context, scope awsapi.Scope, arn string) (map[string]string, error) {
	var out struct {
		Tags tagList `xml:"ListOpenIDConnectProviderTagsResult>Tags>member"`
	}
	err := s.query(ctx, scope,
		url.Values{"Action": {"ListOpenIDConnectProviderTags"}, "OpenIDConnectProviderArn": {arn}}, &out)
	return out.Tags.toMap(), err
}

type tagList []struct{ Key, Value string }

func (l tagList) toMap() map[string]string {
	tags := map[string]string{}
	for _, tag := range l {
		tags[tag.Key] = tag.Value
	}
	return tags
}

// IsNotFound reports whether an error is IAM's for something that does not exist.
func IsNotFound(err error) bool {
	apiErr, ok := errors.AsType[*awsapi.Error](err)
	return ok && apiErr.Code == "NoSuchEntity"
}
