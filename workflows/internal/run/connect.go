package run

import (
	"cmp"
	"errors"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// FindCluster looks the cluster up, and pins its account and identity for the rest of the run. It fails if accept
// does, or if another run holds the lock and this one would not queue.
func (r *Run) FindCluster(
	ctx workflow.Context, accept func(activities.ClusterInfo) error,
) (found activities.ClusterInfo, err error) {
	err = r.Step(ctx, "Find the cluster", func(s Step) error {
		if err := s.Call(ctx, firstContact, r.Timeouts.Connect, acts.FindCluster, &found); err != nil {
			return err
		}
		r.Status.Cluster.Account = found.Account
		r.Identity = found.Identity
		r.SetPhase(ctx, api.PhasePlanning)
		if err := accept(found); err != nil {
			return err
		}
		return r.checkUnlocked(ctx, s)
	})
	return found, err
}

// CheckChangeable refuses a cluster that has failed or is being deleted.
func (r *Run) CheckChangeable(found activities.ClusterInfo) error {
	if found.Status == types.ClusterStatusFailed || found.Status == types.ClusterStatusDeleting {
		return problem.New(problem.Refused,
			"cluster %s is %s, and EKS will not change it; finish with: eksflow teardown",
			r.Status.Cluster.Name, found.Status)
	}
	return nil
}

// Connect checks that the cluster exists, and that the worker can call both EKS and its Kubernetes API.
func (r *Run) Connect(ctx workflow.Context) error {
	found, err := r.FindCluster(ctx, func(found activities.ClusterInfo) error {
		if cluster := r.Status.Cluster; found.Identity.ARN == "" {
			return problem.New(problem.BadInput, "cluster.name: there is no EKS cluster %q in %s of account %s; %s",
				cluster.Name, cluster.Region, cluster.Account,
				cmp.Or(found.Hint, "check the name, the region and the account"))
		}
		return r.CheckChangeable(found)
	})
	if err != nil {
		return err
	}
	return r.CheckKubernetesAccess(ctx, found.Busy)
}

// CheckKubernetesAccess logs in to the API server. It retries for the read timeout during a control plane update, and
// otherwise fails fast.
func (r *Run) CheckKubernetesAccess(ctx workflow.Context, updating bool) error {
	return r.Step(ctx, "Log in to Kubernetes", func(s Step) error {
		if updating {
			return s.Call(ctx, KubernetesRead, r.Timeouts.Read, acts.CheckKubernetesAccess, nil)
		}
		err := s.Call(ctx, firstContact, r.Timeouts.Connect, acts.CheckKubernetesAccess, nil)
		if HasKind(err, problem.TimedOut) {
			_, message := DescribeError(err)
			return unreachableError{problem.New(problem.BadInput,
				"%s\nRun the worker where it can reach the cluster's endpoint, or allow its address there.", message)}
		}
		return err
	})
}

// unreachableError marks a login that got no answer at all.
type unreachableError struct{ error }

func (e unreachableError) Unwrap() error { return e.error }

// IsLoginRefused reports whether CheckKubernetesAccess reached the API server, and was refused.
func IsLoginRefused(err error) bool {
	_, unreachable := errors.AsType[unreachableError](err)
	return HasKind(err, problem.BadInput) && !unreachable
}
