package activities

import (
	"context"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/observe/planning"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// ClusterInfo describes the cluster that a request names.
type ClusterInfo struct {
	Account   string `json:"account"`
	Principal string `json:"principal"`
	// Identity is zero if there is no such cluster. Hint then suggests clusters that exist.
	Identity api.ClusterIdentity `json:"identity,omitzero"`
	Hint     string              `json:"hint,omitempty"`
	Status   types.ClusterStatus `json:"status,omitempty"`
	Version  api.Version         `json:"version,omitempty"`
	// Cleaned is set once a teardown has finished with Kubernetes.
	Cleaned bool `json:"cleaned,omitempty"`
	// FromCreate is set if eksflow created the cluster, from the file of eksflow create.
	FromCreate bool `json:"fromCreate,omitempty"`
	// Busy is set while the control plane is changing, when its API server may be unavailable.
	Busy bool `json:"busy,omitempty"`
}

// FindCluster checks the credentials and the account, and looks up the cluster.
func (a *Activities) FindCluster(ctx context.Context, call Call) (ClusterInfo, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (ClusterInfo, error) {
		found := ClusterInfo{Account: attempt.AWS.Account, Principal: attempt.Principal()}
		described, err := attempt.Describe(ctx)
		if aws.IsNotFound(err) {
			// The hint is optional, and needs a permission that nothing else does.
			if names, err := attempt.AWS.ClusterNames(ctx); err == nil && len(names) > 0 {
				found.Hint = strict.Suggest(attempt.Name, names)
			}
			return found, nil
		}
		if err != nil {
			return found, err
		}
		running, err := attempt.ListRunningUpdates(ctx, api.Resource{Kind: api.ResourceControlPlane})
		found.Identity = observe.IdentityOf(described)
		found.Status = described.Status
		found.Version = api.MinorOf(awssdk.ToString(described.Version))
		found.Cleaned = described.Tags[teardown.CleanedTag] != ""
		found.FromCreate = observe.ClusterOf(*described).IsOwned() && described.Tags[api.CreateTag] != ""
		found.Busy = len(running) > 0 || described.Status != types.ClusterStatusActive
		return found, err
	})
}

// ReadDefaultVersion returns the version that EKS gives a new cluster.
func (a *Activities) ReadDefaultVersion(ctx context.Context, call Call) (api.Version, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (api.Version, error) {
		var state plan.State
		err := attempt.ReadAvailableVersions(ctx, &state)
		return state.Default, err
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
	Spec      api.Cluster `json:"spec"`
	Attention []string    `json:"attention,omitempty"`
}

// ReadClusterFile returns the cluster as a cluster file.
func (a *Activities) ReadClusterFile(ctx context.Context, call Call) (ImportedCluster, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (ImportedCluster, error) {
		file, attention, err := planning.ClusterFile(ctx, attempt)
		return ImportedCluster{Spec: file, Attention: attention}, err
	})
}

// CreateCluster creates the cluster, and returns its identity once it is ACTIVE.
func (a *Activities) CreateCluster(
	ctx context.Context, call Call, want plan.CreateClusterIntent,
) (api.ClusterIdentity, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (api.ClusterIdentity, error) {
		cluster, err := attempt.Describe(ctx)
		err = ensureCreated("cluster "+attempt.Name, cluster, err, observe.ClusterOf, func() error {
			return attempt.AWS.CreateCluster(ctx, attempt.Name, want.Version, want.ClusterSettings,
				attempt.RequestToken())
		})
		if err != nil {
			return api.ClusterIdentity{}, err
		}
		return observe.IdentityOf(cluster), nil
	})
}

// StartControlPlaneUpgrade starts moving the control plane up or back by one minor. It returns nil if the control
// plane is already there.
func (a *Activities) StartControlPlaneUpgrade(
	ctx context.Context, call Call, update plan.VersionUpdate,
) (*api.Operation, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*api.Operation, error) {
		return startUpdate(ctx, attempt, update.Resource, matchVersion(update), func() (*types.Update, error) {
			cluster, err := attempt.Describe(ctx)
			if err != nil {
				return nil, err
			}
			switch current := awssdk.ToString(cluster.Version); current {
			case update.To:
				return nil, nil
			case update.From:
				return attempt.AWS.UpdateClusterVersion(ctx, attempt.Name, update.To, update.Force,
					attempt.RequestToken())
			default:
				return nil, stalePlanError(update, current)
			}
		})
	})
}

// StartClusterUpdate starts changing one kind of cluster setting. It returns nil if the cluster already has it.
func (a *Activities) StartClusterUpdate(
	ctx context.Context, call Call, want api.ClusterSettings,
) (*api.Operation, error) {
	controlPlane := api.Resource{Kind: api.ResourceControlPlane}
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*api.Operation, error) {
		return startUpdate(ctx, attempt, controlPlane, matchType(aws.SettingsUpdateTypes(want)...),
			func() (*types.Update, error) {
				cluster, err := attempt.Describe(ctx)
				if err != nil || len(plan.SettingsDiff(want, observe.ClusterOf(*cluster).Spec)) == 0 {
					return nil, err
				}
				return attempt.AWS.UpdateClusterSettings(ctx, attempt.Name, want, attempt.RequestToken())
			})
	})
}
