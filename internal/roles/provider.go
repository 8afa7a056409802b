package roles

import (
	"context"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

// Provider returns an OIDC provider, or nil if there is none.
func (c Client) Provider(ctx context.Context, arn string) (*plan.OIDCProvider, error) {
	out, err := c.iam.GetOpenIDConnectProvider(ctx, &iam.GetOpenIDConnectProviderInput{OpenIDConnectProviderArn: &arn})
	if err != nil {
		return nil, aws.IgnoreAnyNotFound(err)
	}
	tags := tagMap(out.Tags)
	return &plan.OIDCProvider{ARN: arn, Tags: tags, Owned: plan.IsCreatedFor(c.clusterARN, tags)}, nil
}

// OwnProviders returns the providers that eksflow created for the cluster, or for an earlier one of its name.
func (c Client) OwnProviders(ctx context.Context) (own []plan.OIDCProvider, _ error) {
	out, err := c.iam.ListOpenIDConnectProviders(ctx, &iam.ListOpenIDConnectProvidersInput{})
	if err != nil {
		return nil, err
	}
	for _, listed := range out.OpenIDConnectProviderList {
		arn := awssdk.ToString(listed.Arn)
		if !strings.Contains(arn, c.session.Region()) { // An issuer's host has its region.
			continue
		}
		provider, err := c.Provider(ctx, arn)
		if err != nil {
			return nil, err
		}
		if provider != nil && provider.Owned {
			own = append(own, *provider)
		}
	}
	return own, nil
}

// PutProvider creates the provider for an issuer, or tags eksflow's. IAM finds the issuer's certificate itself.
func (c Client) PutProvider(ctx context.Context, issuer string, tags map[string]string) error {
	have, err := c.Provider(ctx, plan.ProviderARN(c.clusterARN, issuer))
	switch {
	case err != nil:
	case have == nil:
		_, err = c.iam.CreateOpenIDConnectProvider(ctx, &iam.CreateOpenIDConnectProviderInput{
			Url: new("https://" + issuer), ClientIDList: []string{"sts.amazonaws.com"}, Tags: tagList(tags),
		})
	case !have.Owned:
		err = problem.New(problem.Refused,
			"%s has been made by something else since the plan; run again to plan from there", have.ARN)
	case len(plan.DiffTags(tags, have.Tags)) > 0:
		_, err = c.iam.TagOpenIDConnectProvider(ctx,
			&iam.TagOpenIDConnectProviderInput{OpenIDConnectProviderArn: &have.ARN, Tags: tagList(tags)})
	}
	return err
}

// DeleteProvider deletes a provider, if it is eksflow's.
func (c Client) DeleteProvider(ctx context.Context, arn string) error {
	have, err := c.Provider(ctx, arn)
	if err == nil && have != nil && have.Owned {
		_, err = c.iam.DeleteOpenIDConnectProvider(ctx,
			&iam.DeleteOpenIDConnectProviderInput{OpenIDConnectProviderArn: &arn})
	}
	return aws.IgnoreAnyNotFound(err)
}
