package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// ApplyGoal says in words what an apply is for.
func ApplyGoal(in ApplyInput) string {
	return fmt.Sprintf("Bring %s (%s) to its file", in.Spec.Name, in.Spec.Region)
}

// ApplyCluster creates a cluster, or brings one to what its file says.
func ApplyCluster(ctx workflow.Context, in ApplyInput) (*Result, error) {
	return execute(ctx, runbook{
		goal:    ApplyGoal(in),
		reached: fmt.Sprintf("Cluster %s matches its file", in.Spec.Name),
		cluster: in.Spec.Ref(), options: in.RunOptions, validate: in.Validate,
		steps: func(ctx workflow.Context, r *run) error {
			a := &apply{run: r, in: in}
			r.withProfiles = true
			if err := a.look(ctx); err != nil {
				return err
			}
			p, err := r.agree(ctx, planner{make: a.makePlan, order: a.order, steps: actionSteps})
			switch {
			case p == nil:
				return err
			case !p.HasChanges():
				return when(!a.blind, r.gate.finish)(ctx)
			}
			return a.order(p).run(ctx, p.Actions)
		},
	})
}

// apply is one run of ApplyCluster.
type apply struct {
	*run
	in ApplyInput
	// blind is set while the run has no way into Kubernetes.
	blind bool
	// version is the cluster's, where the file gives none.
	version spec.Version
}

// order grants access first and takes it away last, and removes nothing until all that the file has is ready.
func (a *apply) order(p *plan.Plan) stages {
	r, b := a.run, a.bounds
	hops := a.newUpgradeRun(a.in.Manner, (*upgradeRun).upgradeOrder)
	hops.plan, hops.fileAddons = a.planUpgrade, a.in.Spec.Addons
	return stages{
		each(r, plan.CreateCluster, a.createCluster),
		each(r, plan.EnableAccessEntries, a.changeSettings),
		writes(r, plan.PutAccessEntry, awsWrite, b.Busy, act.PutAccessEntry),
		always(when(p.NeedsLogin, a.logIn)),

		always(when(slices.ContainsFunc(p.Actions, plan.MayRemoveNodePool), a.openGate)),
		each(r, plan.ConfigureCluster, a.changeSettings),
		writes(r, plan.MergeMappings, kubernetesWrite, b.Item, act.MergeMappings),
		each(r, plan.DisableAwsAuth, a.turnOffAwsAuth),
		writes(r, plan.PutPodIdentity, awsWrite, b.Busy, act.PutPodIdentity),

		always(when(slices.ContainsFunc(p.Actions, disruptsNodes), a.openGate)),
		a.items(beforeUpgrade),
		hops.hops(p, !preparesUpgrade(p)),

		each(r, plan.DeleteFailed, a.remove),
		each(r, plan.InstallNetworkAddon, a.installAddon),
		writes(r, plan.CreateProfile, awsWrite, b.Fargate, act.CreateFargateProfile),
		together(r, plan.CreateNodeGroup, a.createNodeGroup),
		always(a.recheckNodes(p.NodeChanges.Configure)),
		gated(r, plan.ConfigureNodeGroup, a.configureNodeGroup),
		writes(r, plan.MoveCoreDNS, kubernetesWrite, b.Item, act.MoveCoreDNS),
		each(r, plan.InstallAddon, a.installAddon),
		each(r, plan.ConfigureAddon, a.configureAddon),
		writes(r, plan.TagResource, awsWrite, b.Busy, act.TagResource),
		a.items(afterUpgrade),

		each(r, plan.RemoveItem, a.removeItem),
		always(a.recheckNodes(p.NodeChanges.Remove)),
		gated(r, plan.RetireNodeGroup, a.retireNodeGroup),
		gated(r, plan.DeleteProfile, a.retireProfile),
		each(r, plan.DeleteAddon, a.deleteAddon),
		always(when(!slices.ContainsFunc(p.Actions, plan.CreateCluster.Is), a.closeGate)),
		writes(r, plan.DeletePodIdentity, awsWrite, b.Busy, act.DeletePodIdentity),
		writes(r, plan.RemoveMappings, kubernetesWrite, b.Item, act.RemoveMappings),
		writes(r, plan.DeleteAccessEntry, awsWrite, b.Busy, act.DeleteAccessEntry),

		always(when(retiresAfterUpgrade(p), func(ctx workflow.Context) error { return a.verify(ctx, hops.hop.Expect) })),
		always(a.checkConverged),
		each(r, plan.RestrictEndpoint, a.changeSettings),
	}
}

// retiresAfterUpgrade is true if the last hop's verification saw nodes that have since been retired.
func retiresAfterUpgrade(p *plan.Plan) bool {
	return p.Upgrade != nil && slices.ContainsFunc(p.Actions, func(a plan.Action) bool {
		return plan.RetireNodeGroup.Is(a) || plan.DeleteFailed.Is(a)
	})
}
