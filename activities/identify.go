package activities

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
)

// Found is the cluster that a request names.
type Found struct {
	Account   string `json:"account"`
	Principal string `json:"principal"`
	// Identity is zero if there is no such cluster, and Hint then names those that there are.
	Identity plan.Identity       `json:"identity,omitzero"`
	Hint     string              `json:"hint,omitempty"`
	Status   types.ClusterStatus `json:"status,omitempty"`
	Version  spec.Version        `json:"version,omitempty"`
	// Cleaned is set once a teardown has finished with Kubernetes.
	Cleaned bool `json:"cleaned,omitempty"`
	// Busy is set while the control plane is changing, when its API may come and go.
	Busy bool `json:"busy,omitempty"`
}

// FindCluster proves the credentials and the account, and looks the cluster up.
func (a *Activities) FindCluster(ctx context.Context, call Call) (Found, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Found, error) {
		found := Found{Account: t.AWS.Account, Principal: t.principal()}
		described, err := t.Describe(ctx)
		if cloud.IsNotFound(err) {
			// The hint is a courtesy, and needs a permission that nothing else does.
			if names, err := t.AWS.ClusterNames(ctx); err == nil && len(names) > 0 {
				found.Hint = strict.Suggest(t.Name, names)
			}
			return found, nil
		}
		if err != nil {
			return found, err
		}
		running, err := t.RunningOn(ctx, plan.Resource{Part: plan.ControlPlanePart})
		found.Identity, found.Status = observe.IdentityOf(described), described.Status
		found.Version = spec.MinorOf(aws.ToString(described.Version))
		found.Cleaned = described.Tags[plan.CleanedTag] != ""
		found.Busy = len(running) > 0 || described.Status != types.ClusterStatusActive
		return found, err
	})
}

// CheckKubernetesAccess proves that the worker can log in to the cluster.
func (a *Activities) CheckKubernetesAccess(ctx context.Context, call Call) (Done, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Done, error) {
		client, err := t.Kube(ctx)
		if err != nil {
			return Done{}, err
		}
		return Done{}, client.CheckAccess(ctx)
	})
}

// Done is the result of an activity that has nothing else to say.
type Done struct{}

// Holder is the run that holds a cluster.
type Holder struct {
	WorkflowID string `json:"workflowId"`
	RunID      string `json:"runId,omitempty"`
	Type       string `json:"type,omitempty"`
}

// FindLockHolder returns nil if the lock is free.
func (a *Activities) FindLockHolder(ctx context.Context, call Call, lockID string) (*Holder, error) {
	return perform(ctx, a, call, func(ctx context.Context, _ *attempt) (*Holder, error) {
		return lockHolder(ctx, lockID)
	})
}

// AwaitLockRelease returns when the lock is free, which is not to say that the caller will get it.
func (a *Activities) AwaitLockRelease(ctx context.Context, call Call, lockID string) (Done, error) {
	return perform(ctx, a, call, func(ctx context.Context, _ *attempt) (Done, error) {
		holder, err := lockHolder(ctx, lockID)
		if holder != nil {
			err = problem.Await("run %s to release the cluster", holder.WorkflowID)
		}
		return Done{}, err
	})
}

func lockHolder(ctx context.Context, lockID string) (*Holder, error) {
	client := activity.GetClient(ctx)
	lock, err := client.DescribeWorkflow(ctx, lockID, "")
	if _, absent := errors.AsType[*serviceerror.NotFound](err); absent {
		return nil, nil
	}
	if err != nil || lock.Status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return nil, err
	}
	parent := lock.ParentWorkflowExecution
	if parent == nil {
		return &Holder{WorkflowID: lockID}, nil // Somebody started the lock by hand, to keep runs out.
	}
	run, err := client.DescribeWorkflow(ctx, parent.ID, parent.RunID)
	if err != nil {
		return nil, err
	}
	if run.Status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return nil, problem.Await("Temporal to end the lock of %s, which has closed", parent.ID)
	}
	return &Holder{WorkflowID: parent.ID, RunID: parent.RunID, Type: run.WorkflowType.Name}, nil
}
