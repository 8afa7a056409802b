package awsapi

import (
	"context"
	"net/url"
	"path"
	"slices"
	"sync"
)

// IAM is moto's IAM, with roles that every account has from the start.
type IAM struct {
	Moto Moto
	// Roles holds their names, each prefixed with its path if it has one.
	Roles []string

	mu sync.Mutex
	// created holds each account and role that was created in moto, so that a deleted role stays deleted.
	created map[[2]string]bool
}

// Route implements Service. It creates a role only when a call first names it, because moto takes seconds to load IAM.
func (i *IAM) Route(call *Call) func() (Reply, error) {
	forward := i.Moto.Route(call)
	name := call.Form().Get("RoleName")
	return func() (Reply, error) {
		if at := slices.IndexFunc(i.Roles, func(role string) bool { return path.Base(role) == name }); at >= 0 {
			if err := i.ensureRole(call.HTTP.Context(), call.Scope(), i.Roles[at]); err != nil {
				return Reply{}, err
			}
		}
		return forward()
	}
}

func (i *IAM) ensureRole(ctx context.Context, scope Scope, role string) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	key := [2]string{scope.Account, role}
	if i.created[key] {
		return nil
	}
	folder, name := path.Split("/" + role)
	form := url.Values{
		"Action": {"CreateRole"}, "Version": {"2010-05-08"}, "RoleName": {name}, "Path": {folder},
		"AssumeRolePolicyDocument": {`{"Version":"2012-10-17","Statement":[]}`},
	}
	// If the caller disconnects, moto still creates the role and would reject a second attempt.
	err := i.Moto.Query(context.WithoutCancel(ctx), scope, "iam", form, &struct{}{})
	if i.created == nil {
		i.created = map[[2]string]bool{}
	}
	i.created[key] = err == nil
	return err
}
