package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/roles"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// PutRole creates a role, or changes one that eksflow created for the cluster.
func (a *Activities) PutRole(ctx context.Context, call Call, want plan.RoleIntent) (Done, error) {
	return runNoResult(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (err error) {
		var issuer string
		if len(want.Trust.ServiceAccounts) > 0 {
			if issuer, err = readIssuer(ctx, attempt); err != nil {
				return err
			}
		}
		return aws.AwaitIAM(roles.New(attempt.AWS, attempt.Name).Put(ctx, want, issuer), attempt.Elapsed())
	})
}

// PutOIDCProvider creates the cluster's OIDC provider, or adds to its tags.
func (a *Activities) PutOIDCProvider(ctx context.Context, call Call, tags map[string]string) (Done, error) {
	return runNoResult(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		issuer, err := readIssuer(ctx, attempt)
		if err != nil {
			return err
		}
		return aws.AwaitIAM(roles.New(attempt.AWS, attempt.Name).PutProvider(ctx, issuer, tags), attempt.Elapsed())
	})
}

func readIssuer(ctx context.Context, attempt *step.Attempt) (string, error) {
	cluster, err := attempt.Describe(ctx)
	if err != nil {
		return "", err
	}
	if issuer := observe.IssuerOf(cluster); issuer != "" {
		return issuer, nil
	}
	return "", problem.Await("EKS to give the cluster an OIDC issuer")
}

// runDelete is run for an activity that deletes one resource. If that stays, because do says so or because AWS
// refuses, it is returned as a survivor: one resource must not keep the rest from going.
func runDelete(
	ctx context.Context, a *Activities, call Call, kind api.AWSResourceKind, id string,
	do func(context.Context, *step.Attempt) (kept string, err error),
) ([]api.Survivor, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) ([]api.Survivor, error) {
		kept, err := do(ctx, attempt)
		if reason, refused := aws.RefusalReason(err); refused && !aws.IsDenied(err) && !attempt.IsExpired() {
			return nil, step.KeepPolling(problem.Await("AWS to let %s %s go: %s", kind, id, reason))
		} else if refused {
			kept, err = text.Truncate(reason, 300), nil
		}
		if err != nil || kept == "" {
			return nil, err
		}
		return []api.Survivor{{Kind: kind, ID: id, Reason: kept}}, nil
	})
}

// DeleteRole deletes one of eksflow's roles, unless somebody else has begun to rely on it.
func (a *Activities) DeleteRole(ctx context.Context, call Call, arn string) ([]api.Survivor, error) {
	return runDelete(ctx, a, call, api.AWSRole, arn, func(ctx context.Context, attempt *step.Attempt) (string, error) {
		return roles.New(attempt.AWS, attempt.Name).Delete(ctx, arn)
	})
}

// DeleteOIDCProvider deletes one of eksflow's OIDC providers.
func (a *Activities) DeleteOIDCProvider(ctx context.Context, call Call, arn string) ([]api.Survivor, error) {
	return runDelete(ctx, a, call, api.AWSOIDCProvider, arn,
		func(ctx context.Context, attempt *step.Attempt) (string, error) {
			return "", roles.New(attempt.AWS, attempt.Name).DeleteProvider(ctx, arn)
		})
}

// DeleteLaunchTemplate deletes a launch template that eksflow created for the cluster.
func (a *Activities) DeleteLaunchTemplate(ctx context.Context, call Call, id string) ([]api.Survivor, error) {
	return runDelete(ctx, a, call, api.AWSLaunchTemplate, id,
		func(ctx context.Context, attempt *step.Attempt) (string, error) {
			return "", attempt.AWS.DeleteTemplate(ctx, id)
		})
}
