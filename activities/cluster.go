package activities

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

var owned = labels.Set{plan.OwnedTag: "true"}

// PlanApply observes the cluster, if there is one, and plans.
func (a *Activities) PlanApply(ctx context.Context, call Call, request plan.ApplyRequest, blind bool) (*plan.Plan, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (*plan.Plan, error) {
		var addons []string
		for _, addon := range request.Spec.Addons {
			addons = append(addons, addon.Name)
		}
		live, err := t.live(ctx, blind, addons...)
		if moves := request.Spec.Version > cmp.Or(request.Progress.Began, live.Version); err == nil && moves && live.Exists && !live.Blind {
			err = t.ReadCompute(ctx, &live.State, spec.UpgradeOptions{Manner: request.Manner})
		}
		if err == nil && request.Prune && request.Progress.Began == 0 {
			err = t.planRemovals(ctx, live.Records, request.Items)
		}
		if err != nil {
			return nil, err
		}
		p, err := t.planWithCascades(ctx, request, live)
		if err != nil {
			return nil, err
		}
		waivers := slices.Concat(request.Waive, request.Progress.Waived)
		if err := t.checkReferences(ctx, p, waivers); err != nil {
			return nil, err
		}
		if err := t.checkActions(ctx, p, live.State, request.Spec.Addons, waivers); err != nil {
			return nil, err
		}
		return p, t.checkPermissions(ctx, p, live.State, request.Manner, request.Progress)
	})
}

// checkReferences adds a finding for each role, subnet, security group and launch template that the plan needs and AWS lacks.
func (t *attempt) checkReferences(ctx context.Context, p *plan.Plan, waivers []string) error {
	for _, ref := range p.References() {
		switch exists, action, err := t.AWS.Exists(ctx, ref); {
		case cloud.IsDenied(err):
			p.NoteUnchecked(ref, action)
		case err != nil:
			return err
		case !exists:
			p.NoteMissing(ref, waivers)
		}
	}
	return nil
}

func (t *attempt) live(ctx context.Context, blind bool, addons ...string) (plan.Live, error) {
	live, err := t.Live(ctx, blind)
	if err != nil {
		return live, err
	}
	live.Principal = t.principal()
	if !live.Exists {
		live.Identity.ARN = t.clusterARN()
	}
	err = t.ReadOffers(ctx, &live.State, addons...)
	return live, err
}

// clusterARN is for a cluster that does not exist.
func (t *attempt) clusterARN() string {
	caller, _ := arn.Parse(t.AWS.Principal) // It comes from STS.
	return arn.ARN{Partition: caller.Partition, Service: "eks", Region: t.call.Cluster.Region, AccountID: t.AWS.Account, Resource: "cluster/" + t.Name}.String()
}

// Imported is a live cluster as a file.
type Imported struct {
	Spec      spec.Cluster `json:"spec"`
	Attention []string     `json:"attention,omitempty"`
}

// DescribeAsFile only reads.
func (a *Activities) DescribeAsFile(ctx context.Context, call Call) (Imported, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Imported, error) {
		live, err := t.live(ctx, false)
		if err != nil {
			return Imported{}, err
		}
		imported := Imported{Spec: plan.File(call.Cluster, live)}
		imported.Attention = plan.WithoutCredentials(&imported.Spec)
		if live.MappingsError != "" {
			imported.Attention = append(imported.Attention, "awsAuth is left out: "+live.MappingsError)
		}
		return imported, nil
	})
}

// create sends a creation unless the thing exists, and returns when it is
// ACTIVE. What exists is taken up only if its tag shows that eksflow made it.
func create[Described, Spec any](what string, read func() (*Described, error), as func(Described) plan.Held[Spec], send func() error) (*Described, error) {
	described, err := read()
	if cloud.IsNotFound(err) {
		if err := send(); err != nil && !cloud.IsAlreadyThere(err) {
			return nil, err
		}
		return nil, problem.Await("EKS to create %s", what)
	}
	if err != nil {
		return nil, err
	}
	switch held := as(*described); {
	case held.Status == "ACTIVE" && held.Ours():
		return described, nil
	case held.Status == "DELETING":
		return nil, problem.Await("the earlier %s to be gone", what)
	case !held.Ours():
		return nil, problem.New(problem.Refused, "%s has been made by something else since the plan; run again to plan from there", what)
	case !held.Usable() || held.Status == "FAILED":
		return nil, problem.New(problem.Failed, "%s is %s: %s. Mend that and run again; nothing was deleted", what, held.Status, text.Some(held.Issues, 5))
	case len(held.Issues) > 0:
		return nil, problem.Await("%s to be ACTIVE, not %s (%s)", what, held.Status, text.Some(held.Issues, 3))
	}
	return nil, problem.Await("EKS to create %s", what)
}

// CreateCluster returns the identity of the new cluster once it is ACTIVE.
func (a *Activities) CreateCluster(ctx context.Context, call Call, want plan.NewCluster) (plan.Identity, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (plan.Identity, error) {
		cluster, err := create("cluster "+t.Name, func() (*types.Cluster, error) { return t.Describe(ctx) }, observe.ClusterOf, func() error {
			in := spec.Reshape[eks.CreateClusterInput](want)
			in.Name, in.Tags, in.ClientRequestToken = &t.Name, labels.Merge(want.Tags, owned), requestToken(ctx)
			_, err := t.AWS.EKS.CreateCluster(ctx, &in)
			return err
		})
		if err != nil {
			return plan.Identity{}, err
		}
		return observe.IdentityOf(cluster), nil
	})
}

// StartClusterUpdate sends one kind of change, and returns nil if the cluster has it.
func (a *Activities) StartClusterUpdate(ctx context.Context, call Call, want spec.Settings) (*plan.Operation, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (*plan.Operation, error) {
		return t.startUpdate(ctx, plan.Resource{Part: plan.ControlPlanePart}, oursOfType(updateTypes(want)...), func() (*types.Update, error) {
			described, err := t.Describe(ctx)
			if err != nil || len(plan.SettingsDiff(want, observe.ClusterOf(*described).Spec)) == 0 {
				return nil, err
			}
			if len(want.EncryptionConfig) > 0 {
				in := spec.Reshape[eks.AssociateEncryptionConfigInput](want)
				in.ClusterName, in.ClientRequestToken = &t.Name, requestToken(ctx)
				out, err := t.AWS.EKS.AssociateEncryptionConfig(ctx, &in)
				if err != nil {
					return nil, err
				}
				return out.Update, nil
			}
			in := spec.Reshape[eks.UpdateClusterConfigInput](want)
			in.Name, in.ClientRequestToken = &t.Name, requestToken(ctx)
			out, err := t.AWS.EKS.UpdateClusterConfig(ctx, &in)
			if cloud.IsNoChange(err) {
				return nil, nil // The description lags the update, or words the setting another way.
			}
			if err != nil {
				return nil, err
			}
			return out.Update, nil
		})
	})
}

func updateTypes(s spec.Settings) []types.UpdateType {
	switch {
	case len(s.EncryptionConfig) > 0:
		return []types.UpdateType{types.UpdateTypeAssociateEncryptionConfig}
	case len(s.Logging.ClusterLogging) > 0:
		return []types.UpdateType{types.UpdateTypeLoggingUpdate}
	case s.DeletionProtection != nil:
		return []types.UpdateType{types.UpdateTypeDeletionProtectionUpdate}
	case s.UpgradePolicy.SupportType != "":
		return []types.UpdateType{types.UpdateTypeUpgradePolicyUpdate}
	case s.AccessConfig.AuthenticationMode != "":
		return []types.UpdateType{types.UpdateTypeAccessConfigUpdate}
	case s.ComputeConfig.Enabled != nil:
		return []types.UpdateType{types.UpdateTypeAutoModeUpdate}
	}
	return []types.UpdateType{types.UpdateTypeVpcConfigUpdate, types.UpdateTypeEndpointAccessUpdate}
}

// oursOfType knows a change of configuration only by its type and its time,
// since its parameters do not say all that it does.
func oursOfType(kinds ...types.UpdateType) func(plan.Operation, bool) bool {
	return func(op plan.Operation, ours bool) bool {
		return ours && slices.Contains(kinds, types.UpdateType(op.Type))
	}
}

// TagResource adds tags. Repeating it changes nothing.
func (a *Activities) TagResource(ctx context.Context, call Call, tagging plan.Tagging) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		_, err := t.AWS.EKS.TagResource(ctx, &eks.TagResourceInput{ResourceArn: aws.String(tagging.ARN), Tags: tagging.Tags})
		return err
	})
}
