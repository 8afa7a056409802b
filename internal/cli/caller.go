package cli

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/workflows/api"
)

var errNoCredentials = errors.New("this terminal has no AWS credentials")

// resolveCaller puts this terminal's IAM user or role in the access entry that names api.Caller. It drops the entry if
// there is nobody to let in, or if the file has another for the same principal.
func (a *app) resolveCaller(ctx context.Context, file *api.Cluster) error {
	indexOf := func(principal string) int {
		return slices.IndexFunc(file.AccessEntries, func(e api.AccessEntry) bool { return e.PrincipalARN == principal })
	}
	i := indexOf(api.Caller)
	if i < 0 {
		return nil
	}
	const fix = "name your IAM user or role by its ARN, with --admin or in accessEntries"
	principal, err := identifyPrincipal(ctx, file.Region)
	switch {
	case errors.Is(err, errNoCredentials):
		a.progress("You get no access entry, since %v. To get one, %s.", err, fix)
	case err != nil:
		return fmt.Errorf("cannot tell who you are, to let you into the cluster: %w\nLog in to AWS, or %s", err, fix)
	case indexOf(principal) < 0:
		file.AccessEntries[i].PrincipalARN = principal
		return nil
	}
	file.AccessEntries = slices.Delete(file.AccessEntries, i, i+1)
	return nil
}

// identifyPrincipal returns the ARN of this terminal's IAM user or role, as an access entry needs it.
func identifyPrincipal(ctx context.Context, region string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(region))
	if err != nil {
		return "", err
	}
	if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		// The instance's role is the SDK's last resort, so nothing else is configured.
		if awssdk.IsCredentialsProvider(settings.Credentials, (*ec2rolecreds.Provider)(nil)) {
			return "", errNoCredentials
		}
		return "", err
	}
	identity, err := sts.NewFromConfig(settings).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", err
	}
	session := awssdk.ToString(identity.Arn)
	switch principal := aws.IAMPrincipal(session); {
	case principal != session:
		return withRolePath(ctx, iam.NewFromConfig(settings), principal)
	case strings.Contains(session, ":sts:"):
		return "", fmt.Errorf("%s is neither an IAM user nor a role", session)
	}
	return session, nil
}

// withRolePath returns a role's ARN with its path, which a session's ARN omits and EKS requires. If IAM will not say,
// it assumes that there is none, except for a role of IAM Identity Center, which always has one.
func withRolePath(ctx context.Context, client *iam.Client, role string) (string, error) {
	name := path.Base(role)
	found, err := client.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
	switch {
	case err == nil:
		return awssdk.ToString(found.Role.Arn), nil
	case !aws.IsDenied(err):
		return "", err
	}
	// PowerUserAccess allows the list, though not GetRole.
	for pages := iam.NewListRolesPaginator(client, &iam.ListRolesInput{}); pages.HasMorePages(); {
		page, listErr := pages.NextPage(ctx)
		if listErr != nil {
			break
		}
		for _, listed := range page.Roles {
			if awssdk.ToString(listed.RoleName) == name {
				return awssdk.ToString(listed.Arn), nil
			}
		}
	}
	if strings.HasPrefix(name, "AWSReservedSSO_") {
		return "", fmt.Errorf("read the path of role %s: %w", name, err)
	}
	return role, nil
}
