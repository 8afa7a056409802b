package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/plan/ttl"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// TeardownCluster deletes a cluster, whichever tool created it, and lists what is left in AWS.
func TeardownCluster(ctx workflow.Context, input validate.Input[api.TeardownInput]) (*api.Result, error) {
	in := input.Value
	t := &teardownRun{in: in}
	return run.Execute(ctx, run.Runbook{
		Goal:            in.Goal(),
		Cluster:         in.Cluster,
		Options:         in.RunOptions,
		Validate:        input.Validate,
		Steps:           t.planAndRun,
		TouchesProfiles: true,
		StripFinalizers: in.StripFinalizers,
	})
}

// teardownRun is one run of TeardownCluster.
type teardownRun struct {
	*run.Run
	in api.TeardownInput
	// noKubeAccess is set if the run does not use the Kubernetes API.
	noKubeAccess bool
	// protection is nil until the run has begun to change objects.
	protection *teardown.ProtectVolumesIntent
	// denying is set once the admission policy may exist. clusterGone is set once the cluster is deleted.
	denying, clusterGone bool
	// networkHeldBy names the first part of the network that could not be deleted.
	networkHeldBy string
}

func (t *teardownRun) planAndRun(ctx workflow.Context, r *run.Run) error {
	t.Run = r
	if proceed, err := t.checkPreview(ctx); !proceed {
		return err
	}
	if err := t.checkTarget(ctx); err != nil {
		return err
	}
	planner := run.Planner{MakePlan: t.planForPreview, Order: t.order, Steps: run.PendingSteps}
	p, err := r.PlanApproveAndLock(ctx, planner)
	if p == nil {
		return err
	}
	r.Status.Skipped = p.Teardown.Skipped
	r.Status.Survivors = slices.Concat(p.Teardown.Kept, p.Teardown.Inputs)
	if err := t.order(p).Run(ctx, p.Actions); err != nil {
		r.Status.Survivors = nil // Only the sweep knows what is left.
		t.cleanUpAfterFailure(ctx, p.Teardown)
		return err
	}
	return nil
}

// order lists a teardown's stages. Nothing is deleted while a later stage, or a controller that it needs, relies on
// it.
func (t *teardownRun) order(*plan.Plan) run.Stages {
	r := t.Run
	timeouts := t.Timeouts
	return run.Stages{
		// Protect data, and stop whatever would undo the rest.
		run.Each(r, teardown.ProtectVolumes, t.protect),
		run.EachActivity(r, teardown.TagAllVolumes, run.AWSWrite, timeouts.Busy, acts.TagAllVolumes),
		run.EachActivity(r, teardown.SuspendGitOps, run.KubernetesWrite, timeouts.Item, acts.SuspendGitOps),
		run.Each(r, teardown.DenyRecreation, t.denyRecreation),

		// Delete what controllers created in AWS, while they still run. A finalizer may need a workload's volume.
		run.EachActivity(r, teardown.DeleteLoadBalancers, run.KubernetesWrite, timeouts.Cleanup,
			acts.DeleteLoadBalancers),
		run.EachActivity(r, teardown.AwaitDNS, run.AWSWait, timeouts.Cleanup, acts.AwaitDNS),
		run.EachActivity(r, teardown.DeleteFinalized, run.KubernetesWrite, timeouts.Cleanup, acts.DeleteFinalized),
		run.EachActivity(r, teardown.DeleteVolumes, run.KubernetesWrite, timeouts.Cleanup, acts.DeleteVolumes),

		// Remove items while their hooks still have nodes, then Karpenter's nodes, then the items that those needed.
		run.Each(r, plan.RemoveItem, t.removeItem),
		run.Each(r, teardown.DeleteKarpenterNodes, t.deleteKarpenterNodes),
		run.Each(r, teardown.RemoveItemLast, t.removeItem),
		run.Each(r, teardown.MarkCleaned, t.markCleaned),

		// From here on, Kubernetes is not needed.
		run.Each(r, plan.DeleteAddon, deleteResource),
		run.Each(r, teardown.DeleteCapability, deleteResource),
		run.Parallel(r, teardown.DeleteNodeGroup, deleteResource),
		run.Each(r, plan.DeleteFargateProfile, deleteResource),

		// Revoke access, eksflow's own last.
		run.EachActivity(r, plan.DeletePodIdentity, run.AWSWrite, timeouts.Busy, acts.DeletePodIdentity),
		run.EachActivity(r, plan.DeleteAccessEntry, run.AWSWrite, timeouts.Busy, acts.DeleteAccessEntry),

		run.Each(r, teardown.DeleteCluster, t.deleteCluster),
		run.Each(r, teardown.SweepAWS, t.sweep),

		// Delete what eksflow created around the cluster, now that nothing of the cluster's is left in it.
		run.Each(r, plan.DeleteRole, t.deleteWith(acts.DeleteRole)),
		run.Each(r, plan.DeleteOIDCProvider, t.deleteWith(acts.DeleteOIDCProvider)),
		run.Each(r, teardown.DeleteLaunchTemplate, t.deleteWith(acts.DeleteLaunchTemplate)),
		run.Each(r, plan.DeleteNATGateways, t.deleteNetworkParts),
		run.Each(r, teardown.DeleteSubnets, t.deleteNetworkParts),
		run.Each(r, teardown.DeleteVPC, t.deleteNetworkParts),

		// A teardown that stops before here leaves the timer to finish it.
		run.EachActivity(r, ttl.End, run.AWSWrite, timeouts.Busy, acts.EndTimer),
	}
}
