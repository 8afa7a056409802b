package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/deploy/awsauth"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// ReadMapping returns a role's mapping in aws-auth, or nil.
func (a *Activities) ReadMapping(ctx context.Context, call Call, role string) (*api.AwsAuthMapping, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*api.AwsAuthMapping, error) {
		client, err := attempt.Kube(ctx)
		if err != nil {
			return nil, err
		}
		return awsauth.Find(ctx, client, role)
	})
}

// MergeMappings adds mappings to aws-auth, and waits until it has read them back.
func (a *Activities) MergeMappings(ctx context.Context, call Call, mappings []api.AwsAuthMapping) (Done, error) {
	return runOnKube(ctx, a, call, func(ctx context.Context, _ *step.Attempt, client *kube.Client) error {
		return awsauth.Merge(ctx, client, mappings)
	})
}

// RemoveMappings removes mappings from aws-auth, and waits until it has read it back without them.
func (a *Activities) RemoveMappings(ctx context.Context, call Call, arns []string) (Done, error) {
	return runOnKube(ctx, a, call, func(ctx context.Context, _ *step.Attempt, client *kube.Client) error {
		return awsauth.Remove(ctx, client, arns)
	})
}

// CheckMigration is the last check before aws-auth is turned off, which cannot be undone. It fails if a principal
// would lose access.
func (a *Activities) CheckMigration(ctx context.Context, call Call, migration plan.DisableAwsAuthIntent) (Done, error) {
	return runOnKube(ctx, a, call, func(ctx context.Context, attempt *step.Attempt, client *kube.Client) error {
		principals, err := attempt.AWS.AccessEntryPrincipals(ctx, attempt.Name)
		if err != nil {
			return err
		}
		return awsauth.CheckMigration(ctx, client, migration, principals)
	})
}
