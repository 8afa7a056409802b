package spec

import (
	"regexp"

	"github.com/eksflow/eksflow/workflows/api"
)

// MappingARN returns the principal's ARN without a role path, as aws-auth needs it.
func MappingARN(m api.AwsAuthMapping) string { return WithoutRolePath(m.RoleARN + m.UserARN) }

var rolePath = regexp.MustCompile(`:role/.*/`)

// WithoutRolePath removes the path from a role's ARN, since a login does not show it.
func WithoutRolePath(arn string) string { return rolePath.ReplaceAllString(arn, ":role/") }
