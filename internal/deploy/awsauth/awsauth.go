// Package awsauth edits the mappings in a cluster's aws-auth ConfigMap, and records which of them eksflow added.
package awsauth

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Find returns a role's mapping, or nil.
func Find(ctx context.Context, client *kube.Client, role string) (*api.AwsAuthMapping, error) {
	auth, err := client.GetAWSAuth(ctx)
	if err != nil {
		return nil, err
	}
	return auth.Find(role), nil
}

// Merge adds or updates mappings. It records the new ones in the inventory first, so that a prune can find them. It
// returns a problem.NotYet until it has read them back.
func Merge(ctx context.Context, client *kube.Client, mappings []api.AwsAuthMapping) error {
	store := inventory.NewStore(client)
	record, err := store.Get(ctx, inventory.AWSAuthID)
	if err != nil {
		return err
	}
	auth, err := client.GetAWSAuth(ctx)
	if err != nil {
		return err
	}
	recorded := len(record.Mappings)
	for _, mapping := range mappings {
		if auth.Find(spec.MappingARN(mapping)) == nil && !slices.Contains(record.Mappings, spec.MappingARN(mapping)) {
			record.Mappings = append(record.Mappings, spec.MappingARN(mapping))
		}
		if err := auth.Set(mapping); err != nil {
			return err
		}
	}
	if len(record.Mappings) > recorded {
		if err := store.Put(ctx, record); err != nil {
			return err
		}
	}
	return auth.Save(ctx)
}

// Remove removes the mappings for some ARNs. It returns a problem.NotYet until it has read aws-auth back without them.
func Remove(ctx context.Context, client *kube.Client, arns []string) error {
	store := inventory.NewStore(client)
	record, err := store.Get(ctx, inventory.AWSAuthID)
	if err != nil {
		return err
	}
	auth, err := client.GetAWSAuth(ctx)
	if err != nil {
		return err
	}
	for _, arn := range arns {
		auth.Remove(arn)
	}
	if err := auth.Save(ctx); err != nil {
		return err
	}
	record.Mappings = slices.DeleteFunc(record.Mappings, func(arn string) bool { return slices.Contains(arns, arn) })
	return store.Put(ctx, record)
}

// Edit applies an edit for one mapping. It returns a problem.NotYet until it has read the result back.
func Edit(
	ctx context.Context, client *kube.Client, mapping api.AwsAuthMapping, edit func(*kube.AWSAuth,
		api.AwsAuthMapping) error,
) error {
	auth, err := client.GetAWSAuth(ctx)
	if err != nil {
		return err
	}
	if err := edit(auth, mapping); err != nil {
		return err
	}
	return auth.Save(ctx)
}

// CheckMigration returns an error if turning aws-auth off would lock out a mapped principal that has no access entry
// and that the plan does not remove.
func CheckMigration(
	ctx context.Context, client *kube.Client, migration plan.DisableAwsAuthIntent, principals []string,
) error {
	auth, err := client.GetAWSAuth(ctx)
	if err != nil {
		return err
	}
	var lockedOut []string
	for _, mapping := range auth.Mappings() {
		hasEntry := slices.ContainsFunc(principals, func(principal string) bool {
			return plan.SamePrincipal(principal, spec.MappingARN(mapping))
		})
		if !hasEntry && !slices.Contains(migration.Leaving, spec.MappingARN(mapping)) {
			lockedOut = append(lockedOut, spec.MappingARN(mapping))
		}
	}
	if len(lockedOut) > 0 {
		return problem.New(problem.Refused,
			"mode %s would end the access of %s; give each an access entry, and run again", types.AuthenticationModeApi,
			text.JoinFirst(lockedOut, 50))
	}
	return nil
}
