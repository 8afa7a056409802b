package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

func (r *run) createNodeGroup(ctx workflow.Context, s step, want plan.NewGroup) error {
	return s.write(ctx, awsWrite, r.bounds.NodeGroup, act.CreateNodeGroup, nil, want)
}

// retire deletes a group only once its successor is Ready and it is empty.
func (r *run) retire(ctx workflow.Context, s step, old plan.Retirement) error {
	if old.Successor != "" {
		if err := s.call(ctx, kubernetesRead, r.bounds.Verify, act.AwaitNodes, old.Successor).Get(ctx, nil); err != nil {
			return err
		}
	}
	var keep *spec.Mapping
	if old.KeepRole != "" {
		if err := s.call(ctx, kubernetesRead, r.bounds.Read, act.ReadMapping, old.KeepRole).Get(ctx, &keep); err != nil {
			return err
		}
	}
	r.cordoned = true
	if err := s.write(ctx, drainWrite, r.bounds.NodeGroup, act.Drain, nil, old); err != nil {
		return err
	}
	return s.write(ctx, awsWrite, r.bounds.NodeGroup, act.Delete, nil, plan.Removal{Resource: plan.Resource{Part: plan.NodeGroupPart, Name: old.Name}}, keep)
}

func (r *run) remove(ctx workflow.Context, s step, removal plan.Removal) error {
	b := r.bounds
	bound := map[plan.Part]spec.Bound{
		plan.ClusterPart: b.ControlPlane, plan.NodeGroupPart: b.NodeGroup, plan.FargatePart: b.Fargate,
		plan.AddonPart: b.Addon, plan.CapabilityPart: b.Addon,
	}[removal.Part]
	return s.write(ctx, awsWrite, bound, act.Delete, nil, removal, (*spec.Mapping)(nil))
}
