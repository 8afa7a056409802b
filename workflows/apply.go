package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// ApplyCluster creates a cluster, or changes an existing one to match its file.
func ApplyCluster(ctx workflow.Context, input spec.Input[ApplyInput]) (*Result, error) {
	in := input.Value
	return execute(ctx, runbook{
		goal:           in.Goal(),
		successMessage: fmt.Sprintf("Cluster %s matches its file", in.Spec.Name),
		cluster:        in.Spec.Ref(), options: in.RunOptions, validate: input.Validate,
		steps: func(ctx workflow.Context, r *run) error {
			a := &applyRun{run: r, in: in, encrypted: input.Encrypted}
			r.touchesProfiles = true
			if err := a.findAndLogIn(ctx); err != nil {
				return err
			}
			p, err := r.planApproveAndLock(ctx, planner{makePlan: a.makePlan, order: a.order, steps: actionSteps})
			switch {
			case p == nil:
				return err
			case !p.HasChanges():
				return when(!a.noKubeAccess, r.gate.finish)(ctx)
			}
			return a.order(p).run(ctx, p.Actions)
		},
	})
}

// applyRun is one run of ApplyCluster.
type applyRun struct {
	*run
	in ApplyInput
	// encrypted is set if the request arrived encrypted, so that items may hold literal secrets.
	encrypted bool
	// noKubeAccess is set while the run has no access to the Kubernetes API.
	noKubeAccess bool
	// version is the cluster's present version, for a file that gives none.
	version spec.Version
}

// order lists an apply's stages. Access is granted first and revoked last, and nothing is removed until everything in
// the file is ready.
func (a *applyRun) order(p *plan.Plan) stages {
	r, b := a.run, a.timeouts
	hops := newUpgradeRun(r, a.in.Manner, (*upgradeRun).upgradeOrder)
	hops.replan, hops.fileAddons = a.planUpgrade, a.in.Spec.Addons
	return stages{
		each(r, plan.CreateCluster, a.createCluster),
		each(r, plan.EnableAccessEntries, a.changeSettings),
		eachActivity(r, plan.PutAccessEntry, AWSWrite, b.Busy, act.PutAccessEntry),
		always(when(p.NeedsLogin, a.logIn)),

		always(when(slices.ContainsFunc(p.Actions, plan.MayRemoveNodePool), a.openGate)),
		each(r, plan.ConfigureCluster, a.changeSettings),
		eachActivity(r, plan.MergeMappings, kubernetesWrite, b.Item, act.MergeMappings),
		each(r, plan.DisableAwsAuth, a.disableAwsAuth),
		eachActivity(r, plan.PutPodIdentity, AWSWrite, b.Busy, act.PutPodIdentity),

		always(when(slices.ContainsFunc(p.Actions, plan.DisruptsNodes), a.openGate)),
		a.items(beforeUpgrade),
		hops.hops(p, !hasStepsBeforeHops(p)),

		each(r, plan.DeleteFailed, deleteResource),
		each(r, plan.InstallNetworkAddon, a.installAddon),
		eachActivity(r, plan.CreateFargateProfile, AWSWrite, b.Fargate, act.CreateFargateProfile),
		parallel(r, plan.CreateNodeGroup, createNodeGroup),
		always(a.recheckNodes(p.NodeChanges.Configure)),
		gated(r, plan.ConfigureNodeGroup, a.configureNodeGroup),
		eachActivity(r, plan.MoveCoreDNS, kubernetesWrite, b.Item, act.RestartCoreDNS),
		each(r, plan.InstallAddon, a.installAddon),
		each(r, plan.ConfigureAddon, a.configureAddon),
		eachActivity(r, plan.TagResource, AWSWrite, b.Busy, act.TagResource),
		a.items(afterUpgrade),

		each(r, plan.RemoveItem, a.removeItem),
		always(a.recheckNodes(p.NodeChanges.Remove)),
		gated(r, plan.RetireNodeGroup, a.retireNodeGroup),
		gated(r, plan.DeleteFargateProfile, drainAndDeleteProfile),
		each(r, plan.DeleteAddon, a.deleteAddon),
		always(when(!slices.ContainsFunc(p.Actions, plan.CreateCluster.Is), a.closeGate)),
		eachActivity(r, plan.DeletePodIdentity, AWSWrite, b.Busy, act.DeletePodIdentity),
		eachActivity(r, plan.RemoveMappings, kubernetesWrite, b.Item, act.RemoveMappings),
		eachActivity(r, plan.DeleteAccessEntry, AWSWrite, b.Busy, act.DeleteAccessEntry),

		always(when(retiresAfterUpgrade(p), func(ctx workflow.Context) error { return verifyCluster(ctx, a.run, hops.hop.Expect) })),
		always(a.checkConverged),
		each(r, plan.RestrictEndpoint, a.changeSettings),
	}
}

// retiresAfterUpgrade reports whether node groups are deleted after the last hop, whose verification is then out of
// date.
func retiresAfterUpgrade(p *plan.Plan) bool {
	return p.Upgrade != nil && slices.ContainsFunc(p.Actions, func(a plan.Action) bool {
		return plan.RetireNodeGroup.Is(a) || plan.DeleteFailed.Is(a)
	})
}
