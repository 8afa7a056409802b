package activities

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/planning"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/strict"
)

// ClusterInfo describes the cluster that a request names.
type ClusterInfo struct {
	Account   string `json:"account"`
	Principal string `json:"principal"`
	// Identity is zero if there is no such cluster. Hint then suggests clusters that exist.
	Identity plan.Identity       `json:"identity,omitzero"`
	Hint     string              `json:"hint,omitempty"`
	Status   types.ClusterStatus `json:"status,omitempty"`
	Version  spec.Version        `json:"version,omitempty"`
	// Cleaned is set once a teardown has finished with Kubernetes.
	Cleaned bool `json:"cleaned,omitempty"`
	// Busy is set while the control plane is changing, when its API server may be unavailable.
	Busy bool `json:"busy,omitempty"`
}

// FindCluster checks the credentials and the account, and looks up the cluster.
func (a *Activities) FindCluster(ctx context.Context, call Call) (ClusterInfo, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (ClusterInfo, error) {
		found := ClusterInfo{Account: attempt.AWS.Account, Principal: attempt.Principal()}
		described, err := attempt.Describe(ctx)
		if cloud.IsNotFound(err) {
			// The hint is optional, and needs a permission that nothing else does.
			if names, err := attempt.AWS.ClusterNames(ctx); err == nil && len(names) > 0 {
				found.Hint = strict.Suggest(attempt.Name, names)
			}
			return found, nil
		}
		if err != nil {
			return found, err
		}
		running, err := attempt.ListRunningUpdates(ctx, plan.Resource{Kind: plan.ResourceControlPlane})
		found.Identity = observe.IdentityOf(described)
		found.Status = described.Status
		found.Version = spec.MinorOf(aws.ToString(described.Version))
		found.Cleaned = described.Tags[teardown.CleanedTag] != ""
		found.Busy = len(running) > 0 || described.Status != types.ClusterStatusActive
		return found, err
	})
}

// CheckKubernetesAccess checks that the worker can log in to the cluster.
func (a *Activities) CheckKubernetesAccess(ctx context.Context, call Call) (Done, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (Done, error) {
		client, err := attempt.Kube(ctx)
		if err != nil {
			return Done{}, err
		}
		return Done{}, client.CheckAccess(ctx)
	})
}

// ImportedCluster is a live cluster as a cluster file, with notes on what the file leaves out.
type ImportedCluster struct {
	Spec      spec.Cluster `json:"spec"`
	Attention []string     `json:"attention,omitempty"`
}

// ReadClusterFile returns the cluster as a cluster file.
func (a *Activities) ReadClusterFile(ctx context.Context, call Call) (ImportedCluster, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (ImportedCluster, error) {
		file, attention, err := planning.ClusterFile(ctx, attempt)
		return ImportedCluster{Spec: file, Attention: attention}, err
	})
}

// CreateCluster creates the cluster, and returns its identity once it is ACTIVE.
func (a *Activities) CreateCluster(ctx context.Context, call Call, want plan.CreateClusterIntent) (plan.Identity, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (plan.Identity, error) {
		cluster, err := attempt.Describe(ctx)
		err = ensureCreated("cluster "+attempt.Name, cluster, err, observe.ClusterOf, func() error {
			return attempt.AWS.CreateCluster(ctx, attempt.Name, want.Version, want.Settings, attempt.RequestToken())
		})
		if err != nil {
			return plan.Identity{}, err
		}
		return observe.IdentityOf(cluster), nil
	})
}

// StartControlPlaneUpgrade starts moving the control plane up or back by one minor. It returns nil if the control
// plane is already there.
func (a *Activities) StartControlPlaneUpgrade(ctx context.Context, call Call, move plan.VersionUpdate) (*plan.Operation, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*plan.Operation, error) {
		return startUpdate(ctx, attempt, move.Resource, matchVersion(move), func() (*types.Update, error) {
			cluster, err := attempt.Describe(ctx)
			if err != nil {
				return nil, err
			}
			switch current := aws.ToString(cluster.Version); current {
			case move.To:
				return nil, nil
			case move.From:
				return attempt.AWS.UpdateClusterVersion(ctx, attempt.Name, move.To, move.Force, attempt.RequestToken())
			default:
				return nil, stalePlanError(move, current)
			}
		})
	})
}

// StartClusterUpdate starts changing one kind of cluster setting. It returns nil if the cluster already has it.
func (a *Activities) StartClusterUpdate(ctx context.Context, call Call, want spec.Settings) (*plan.Operation, error) {
	controlPlane := plan.Resource{Kind: plan.ResourceControlPlane}
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*plan.Operation, error) {
		return startUpdate(ctx, attempt, controlPlane, matchType(cloud.SettingsUpdateTypes(want)...), func() (*types.Update, error) {
			cluster, err := attempt.Describe(ctx)
			if err != nil || len(plan.SettingsDiff(want, observe.ClusterOf(*cluster).Spec)) == 0 {
				return nil, err
			}
			return attempt.AWS.UpdateClusterSettings(ctx, attempt.Name, want, attempt.RequestToken())
		})
	})
}
