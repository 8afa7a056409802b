package activities

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// PutAccessEntry creates an access entry, or updates an existing one, whoever created it.
func (a *Activities) PutAccessEntry(ctx context.Context, call Call, want api.AccessEntry) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		entry, err := attempt.AWS.AccessEntry(ctx, attempt.Name, want.PrincipalARN)
		if aws.IsNotFound(err) {
			if err := attempt.AWS.CreateAccessEntry(ctx, attempt.Name, want, attempt.RequestToken()); err != nil &&
				!aws.IsAlreadyExists(err) {
				return err
			}
			return problem.Await("EKS to show the access entry")
		}
		if err != nil {
			return err
		}
		return updateAccessEntry(ctx, attempt, want, observe.AccessEntryOf(*entry).Spec)
	})
}

// updateAccessEntry grants before it revokes, so that the principal is never without access in between.
func updateAccessEntry(ctx context.Context, attempt *step.Attempt, want, have api.AccessEntry) error {
	for _, policy := range want.AccessPolicies {
		if slices.ContainsFunc(have.AccessPolicies, func(p api.AccessPolicy) bool {
			return len(plan.Diff(policy, p)) == 0
		}) {
			continue
		}
		if err := attempt.AWS.AssociateAccessPolicy(ctx, attempt.Name, want.PrincipalARN, policy); err != nil {
			return err
		}
	}
	if len(plan.Diff(api.AccessEntry{Username: want.Username, KubernetesGroups: want.KubernetesGroups}, have)) > 0 {
		err := attempt.AWS.UpdateAccessEntry(ctx, attempt.Name, plan.Overlay(have, want),
			attempt.RequestToken("update"))
		if err != nil {
			return err
		}
	}
	for _, policy := range have.AccessPolicies {
		if want.AccessPolicies == nil || slices.ContainsFunc(want.AccessPolicies, func(p api.AccessPolicy) bool {
			return p.PolicyARN == policy.PolicyARN
		}) {
			continue
		}
		err := attempt.AWS.DisassociateAccessPolicy(ctx, attempt.Name, want.PrincipalARN, policy.PolicyARN)
		if err != nil {
			return err
		}
	}
	return nil
}

// DeleteAccessEntry deletes an access entry, and waits for it to be gone.
func (a *Activities) DeleteAccessEntry(ctx context.Context, call Call, principal string) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		if err := attempt.AWS.DeleteAccessEntry(ctx, attempt.Name, principal); err != nil {
			return aws.IgnoreNotFound(err)
		}
		return problem.Await("the access entry to be gone")
	})
}

// PutPodIdentity creates a pod identity association, or updates an existing one.
func (a *Activities) PutPodIdentity(ctx context.Context, call Call, want api.PodIdentity) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		found, err := attempt.AWS.PodIdentities(ctx, eks.ListPodIdentityAssociationsInput{
			ClusterName: &attempt.Name, Namespace: &want.Namespace, ServiceAccount: &want.ServiceAccount,
		})
		if err != nil {
			return err
		}
		if len(found) == 0 {
			err := attempt.AWS.CreatePodIdentity(ctx, attempt.Name, want, attempt.RequestToken())
			if aws.IsAlreadyExists(err) {
				return problem.Await("EKS to show the pod identity")
			}
			return err
		}
		have := observe.PodIdentityOf(found[0])
		if len(plan.Diff(want, have.Spec)) == 0 {
			return nil
		}
		return attempt.AWS.UpdatePodIdentity(ctx, attempt.Name, have.ID, want, attempt.RequestToken("update"))
	})
}

// DeletePodIdentity deletes a pod identity association, and waits for it to be gone.
func (a *Activities) DeletePodIdentity(ctx context.Context, call Call, id string) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		if err := attempt.AWS.DeletePodIdentity(ctx, attempt.Name, id); err != nil {
			return aws.IgnoreNotFound(err)
		}
		return problem.Await("the pod identity to be gone")
	})
}
