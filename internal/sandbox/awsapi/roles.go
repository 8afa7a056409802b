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
	// Roles has their names, each after its path if it has one.
	Roles []string

	mu sync.Mutex
	// made has each account and role that has been put into moto. A role that is deleted then stays gone.
	made map[[2]string]bool
}

// Route implements Service. A role is made when a call first names it, since moto takes seconds to load IAM.
func (i *IAM) Route(call *Call) func() (Reply, error) {
	forward, name := i.Moto.Route(call), call.Form().Get("RoleName")
	return func() (Reply, error) {
		if at := slices.IndexFunc(i.Roles, func(role string) bool { return path.Base(role) == name }); at >= 0 {
			if err := i.ensure(call.HTTP.Context(), call.Scope(), i.Roles[at]); err != nil {
				return Reply{}, err
			}
		}
		return forward()
	}
}

func (i *IAM) ensure(ctx context.Context, scope Scope, role string) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	key := [2]string{scope.Account, role}
	if i.made[key] {
		return nil
	}
	folder, name := path.Split("/" + role)
	form := url.Values{
		"Action": {"CreateRole"}, "Version": {"2010-05-08"}, "RoleName": {name}, "Path": {folder},
		"AssumeRolePolicyDocument": {`{"Version":"2012-10-17","Statement":[]}`},
	}
	// moto would finish the call of a caller who has hung up, and then refuse the next.
	err := i.Moto.Query(context.WithoutCancel(ctx), scope, "iam", form, &struct{}{})
	if i.made == nil {
		i.made = map[[2]string]bool{}
	}
	i.made[key] = err == nil
	return err
}
