package iamapi

import (
	"context"
	"fmt"
	"net/url"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// CreateProfile puts a role in a new instance profile, as EKS does for a managed node group. It skips a role that the
// account began with, which moto may not have.
func (s *Service) CreateProfile(ctx context.Context, scope awsapi.Scope, profile, role string) error {
	return s.editProfile(ctx, scope, profile, role, "CreateInstanceProfile", "AddRoleToInstanceProfile")
}

// DeleteProfile undoes CreateProfile, or whatever is left of it.
func (s *Service) DeleteProfile(ctx context.Context, scope awsapi.Scope, profile, role string) error {
	return s.editProfile(ctx, scope, profile, role, "RemoveRoleFromInstanceProfile", "DeleteInstanceProfile")
}

func (s *Service) editProfile(ctx context.Context, scope awsapi.Scope, profile, role string, actions ...string) error {
	if _, existing := s.findExisting(roleKey{scope.Account, role}); existing {
		return nil
	}
	for _, action := range actions {
		form := url.Values{"Action": {action}, "InstanceProfileName": {profile}, "RoleName": {role}}
		if err := s.query(ctx, scope, form, &struct{}{}); err != nil && !IsNotFound(err) {
			return fmt.Errorf("%s: %w", action, err)
		}
	}
	return nil
}
