package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// ApplyCluster creates a cluster, or changes an existing one to match its file.
func ApplyCluster(ctx workflow.Context, input validate.Input[api.ApplyInput]) (*api.Result, error) {
	in := input.Value
	return run.Execute(ctx, run.Runbook{
		Goal:           in.Goal(),
		SuccessMessage: fmt.Sprintf("Cluster %s matches its file", in.Spec.Name),
		Cluster:        in.Spec.Ref(), Options: in.RunOptions, Validate: input.Validate,
		Steps: func(ctx workflow.Context, r *run.Run) error {
			a := &applyRun{Run: r, in: in, encrypted: input.Encrypted}
			r.TouchesProfiles = true
			if err := a.findAndLogIn(ctx); err != nil {
				return err
			}
			p, err := r.PlanApproveAndLock(ctx, run.Planner{
				MakePlan: a.makePlan, Order: a.order, Steps: run.ActionSteps,
			})
			switch {
			case p == nil:
				return err
			case !p.HasChanges():
				return run.When(!a.noKubeAccess, r.Gate.Finish)(ctx)
			}
			return a.order(p).Run(ctx, p.Actions)
		},
	})
}

// applyRun is one run of ApplyCluster.
type applyRun struct {
	*run.Run
	in api.ApplyInput
	// encrypted is set if the request arrived encrypted, so that items may hold literal secrets.
	encrypted bool
	// noKubeAccess is set while the run has no access to the Kubernetes API.
	noKubeAccess bool
	// version is the cluster's present version, for a file that gives none.
	version api.Version
}

// order lists an apply's stages. Access is granted first and revoked last, and nothing is removed until everything in
// the file is ready.
func (a *applyRun) order(p *plan.Plan) run.Stages {
	r, b := a.Run, a.Timeouts
	hops := newUpgradeRun(r, a.in.UpgradeStrategy, (*upgradeRun).upgradeOrder)
	hops.replan, hops.fileAddons = a.planUpgrade, a.in.Spec.Addons
	return run.Stages{
		run.Each(r, plan.CreateCluster, a.createCluster),
		run.Each(r, plan.EnableAccessEntries, a.changeSettings),
		run.EachActivity(r, plan.PutAccessEntry, run.AWSWrite, b.Busy, run.Act.PutAccessEntry),
		run.Always(run.When(p.NeedsLogin, a.logIn)),

		run.Always(run.When(slices.ContainsFunc(p.Actions, plan.MayRemoveNodePool), a.openGate)),
		run.Each(r, plan.ConfigureCluster, a.changeSettings),
		run.EachActivity(r, plan.MergeMappings, run.KubernetesWrite, b.Item, run.Act.MergeMappings),
		run.Each(r, plan.DisableAwsAuth, a.disableAwsAuth),
		run.EachActivity(r, plan.PutPodIdentity, run.AWSWrite, b.Busy, run.Act.PutPodIdentity),

		run.Always(run.When(slices.ContainsFunc(p.Actions, plan.DisruptsNodes), a.openGate)),
		a.items(beforeUpgrade),
		hops.hops(p, !hasStepsBeforeHops(p)),

		run.Each(r, plan.DeleteFailed, deleteResource),
		run.Each(r, plan.InstallNetworkAddon, a.installAddon),
		run.EachActivity(r, plan.CreateFargateProfile, run.AWSWrite, b.Fargate, run.Act.CreateFargateProfile),
		run.Parallel(r, plan.CreateNodeGroup, createNodeGroup),
		run.Always(a.recheckNodes(p.NodeChanges.Configure)),
		run.Gated(r, plan.ConfigureNodeGroup, a.configureNodeGroup),
		run.EachActivity(r, plan.MoveCoreDNS, run.KubernetesWrite, b.Item, run.Act.RestartCoreDNS),
		run.Each(r, plan.InstallAddon, a.installAddon),
		run.Each(r, plan.ConfigureAddon, a.configureAddon),
		run.EachActivity(r, plan.TagResource, run.AWSWrite, b.Busy, run.Act.TagResource),
		a.items(afterUpgrade),

		run.Each(r, plan.RemoveItem, a.removeItem),
		run.Always(a.recheckNodes(p.NodeChanges.Remove)),
		run.Gated(r, plan.RetireNodeGroup, a.retireNodeGroup),
		run.Gated(r, plan.DeleteFargateProfile, drainAndDeleteProfile),
		run.Each(r, plan.DeleteAddon, a.deleteAddon),
		run.Always(run.When(!slices.ContainsFunc(p.Actions, plan.CreateCluster.Is), a.closeGate)),
		run.EachActivity(r, plan.DeletePodIdentity, run.AWSWrite, b.Busy, run.Act.DeletePodIdentity),
		run.EachActivity(r, plan.RemoveMappings, run.KubernetesWrite, b.Item, run.Act.RemoveMappings),
		run.EachActivity(r, plan.DeleteAccessEntry, run.AWSWrite, b.Busy, run.Act.DeleteAccessEntry),

		run.Always(run.When(retiresAfterUpgrade(p), func(ctx workflow.Context) error {
			return verifyCluster(ctx, a.Run, hops.hop.Expect)
		})),
		run.Always(a.checkConverged),
		run.Each(r, plan.RestrictEndpoint, a.changeSettings),
	}
}

// retiresAfterUpgrade reports whether node groups are deleted after the last hop, whose verification is then out of
// date.
func retiresAfterUpgrade(p *plan.Plan) bool {
	return p.Upgrade != nil && slices.ContainsFunc(p.Actions, func(a api.Action) bool {
		return plan.RetireNodeGroup.Is(a) || plan.DeleteFailed.Is(a)
	})
}
