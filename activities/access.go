package activities

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// PutAccessEntry creates an entry, or changes one in place, whoever made it.
func (a *Activities) PutAccessEntry(ctx context.Context, call Call, want spec.AccessEntry) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		described, err := t.AWS.Entry(ctx, t.Name, want.PrincipalARN)
		if cloud.IsNotFound(err) {
			in := spec.Reshape[eks.CreateAccessEntryInput](want)
			in.ClusterName, in.Tags, in.ClientRequestToken = &t.Name, owned, requestToken(ctx)
			if _, err := t.AWS.EKS.CreateAccessEntry(ctx, &in); err != nil && !cloud.IsAlreadyThere(err) {
				return err
			}
			return problem.Await("EKS to show the access entry")
		}
		if err != nil {
			return err
		}
		have := observe.EntryOf(*described).Spec
		// Grants go before revocations, so that the principal is never without access in between.
		if err := t.associatePolicies(ctx, want, have); err != nil {
			return err
		}
		if len(plan.Diff(spec.AccessEntry{Username: want.Username, KubernetesGroups: want.KubernetesGroups}, have)) > 0 {
			in := spec.Reshape[eks.UpdateAccessEntryInput](plan.Overlay(have, want))
			in.ClusterName, in.ClientRequestToken = &t.Name, requestToken(ctx, "update")
			if _, err := t.AWS.EKS.UpdateAccessEntry(ctx, &in); err != nil {
				return err
			}
		}
		for _, policy := range have.AccessPolicies {
			if want.AccessPolicies != nil && !slices.ContainsFunc(want.AccessPolicies, func(p spec.AccessPolicy) bool { return p.PolicyARN == policy.PolicyARN }) {
				_, err := t.AWS.EKS.DisassociateAccessPolicy(ctx, &eks.DisassociateAccessPolicyInput{ClusterName: &t.Name, PrincipalArn: &want.PrincipalARN, PolicyArn: &policy.PolicyARN})
				if err := unlessAbsent(err); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (t *attempt) associatePolicies(ctx context.Context, want, have spec.AccessEntry) error {
	for _, policy := range want.AccessPolicies {
		if slices.ContainsFunc(have.AccessPolicies, func(p spec.AccessPolicy) bool { return len(plan.Diff(policy, p)) == 0 }) {
			continue
		}
		in := spec.Reshape[eks.AssociateAccessPolicyInput](policy)
		in.ClusterName, in.PrincipalArn = &t.Name, &want.PrincipalARN
		if _, err := t.AWS.EKS.AssociateAccessPolicy(ctx, &in); err != nil {
			return err
		}
	}
	return nil
}

func unlessAbsent(err error) error {
	if cloud.IsNotFound(err) {
		return nil
	}
	return err
}

// DeleteAccessEntry returns when the entry is gone.
func (a *Activities) DeleteAccessEntry(ctx context.Context, call Call, principal string) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		if _, err := t.AWS.EKS.DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: &t.Name, PrincipalArn: &principal}); err != nil {
			return unlessAbsent(err)
		}
		_, err := t.AWS.EKS.DeleteAccessEntry(ctx, &eks.DeleteAccessEntryInput{ClusterName: &t.Name, PrincipalArn: &principal})
		return cmp.Or(unlessAbsent(err), problem.Await("the access entry to be gone"))
	})
}

// PutPodIdentity creates an association, or changes one in place.
func (a *Activities) PutPodIdentity(ctx context.Context, call Call, want spec.PodIdentity) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		found, err := t.AWS.PodIdentities(ctx, eks.ListPodIdentityAssociationsInput{ClusterName: &t.Name, Namespace: &want.Namespace, ServiceAccount: &want.ServiceAccount})
		switch {
		case err != nil:
		case len(found) == 0:
			in := spec.Reshape[eks.CreatePodIdentityAssociationInput](want)
			in.ClusterName, in.Tags, in.ClientRequestToken = &t.Name, owned, requestToken(ctx)
			if _, err = t.AWS.EKS.CreatePodIdentityAssociation(ctx, &in); cloud.IsAlreadyThere(err) {
				return problem.Await("EKS to show the pod identity")
			}
		case len(plan.Diff(want, observe.PodIdentityOf(found[0]).Spec)) > 0:
			in := spec.Reshape[eks.UpdatePodIdentityAssociationInput](want)
			in.ClusterName, in.AssociationId, in.ClientRequestToken = &t.Name, found[0].AssociationId, requestToken(ctx, "update")
			_, err = t.AWS.EKS.UpdatePodIdentityAssociation(ctx, &in)
		}
		return err
	})
}

// DeletePodIdentity returns when the association is gone.
func (a *Activities) DeletePodIdentity(ctx context.Context, call Call, id string) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		if _, err := t.AWS.EKS.DescribePodIdentityAssociation(ctx, &eks.DescribePodIdentityAssociationInput{ClusterName: &t.Name, AssociationId: &id}); err != nil {
			return unlessAbsent(err)
		}
		_, err := t.AWS.EKS.DeletePodIdentityAssociation(ctx, &eks.DeletePodIdentityAssociationInput{ClusterName: &t.Name, AssociationId: &id})
		return cmp.Or(unlessAbsent(err), problem.Await("the pod identity to be gone"))
	})
}

// MergeMappings returns when aws-auth has been read back with the mappings in it.
func (a *Activities) MergeMappings(ctx context.Context, call Call, mappings []spec.Mapping) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		auth, store, record, err := t.awsAuth(ctx)
		if err != nil {
			return err
		}
		recorded := len(record.Mappings)
		for _, mapping := range mappings {
			if auth.Find(mapping.ARN()) == nil && !slices.Contains(record.Mappings, mapping.ARN()) {
				record.Mappings = append(record.Mappings, mapping.ARN())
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
	})
}

// RemoveMappings returns when aws-auth has been read back without the ARNs.
func (a *Activities) RemoveMappings(ctx context.Context, call Call, arns []string) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		auth, store, record, err := t.awsAuth(ctx)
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
	})
}

func (t *attempt) awsAuth(ctx context.Context) (auth *kube.AwsAuth, store inventory.Store, record inventory.Record, err error) {
	client, err := t.Kube(ctx)
	if err != nil {
		return nil, store, record, err
	}
	store = inventory.In(client)
	if record, err = store.Get(ctx, inventory.AwsAuthID); err == nil {
		auth, err = client.AwsAuth(ctx)
	}
	return auth, store, record, err
}

// CheckMigration is the last look before aws-auth is turned off for good.
func (a *Activities) CheckMigration(ctx context.Context, call Call, migration plan.Migration) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		auth, _, _, err := t.awsAuth(ctx)
		if err != nil {
			return err
		}
		principals, err := t.AWS.EntryPrincipals(ctx, t.Name)
		if err != nil {
			return err
		}
		var stranded []string
		for _, mapping := range auth.Mappings() {
			if arn := mapping.ARN(); !slices.Contains(migration.Leaving, arn) && !slices.ContainsFunc(principals, func(p string) bool { return plan.SamePrincipal(p, arn) }) {
				stranded = append(stranded, arn)
			}
		}
		if len(stranded) > 0 {
			return problem.New(problem.Refused, "mode %s would end the access of %s; give each an access entry, and run again", types.AuthenticationModeApi, text.Some(stranded, 50))
		}
		return nil
	})
}
