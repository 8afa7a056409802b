package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/ttl"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// ApplyCluster creates a cluster, or changes an existing one to match its file.
func ApplyCluster(ctx workflow.Context, input validate.Input[api.ApplyInput]) (*api.Result, error) {
	in := input.Value
	a := &applyRun{in: in, encrypted: input.Encrypted}
	return run.Execute(ctx, run.Runbook{
		Goal:            in.Goal(),
		SuccessMessage:  fmt.Sprintf("Cluster %s matches its file", in.Spec.Name),
		Cluster:         in.Spec.Ref(),
		Options:         in.RunOptions,
		Validate:        input.Validate,
		Steps:           a.planAndRun,
		TouchesProfiles: true,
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
	// version is the cluster's present version, or EKS's default for a new one, for a file that gives none.
	version api.Version
	// networkIDs has the parts of the file's network that exist so far.
	networkIDs plan.NetworkIDs
}

func (a *applyRun) planAndRun(ctx workflow.Context, r *run.Run) error {
	a.Run = r
	if err := a.findAndLogIn(ctx); err != nil {
		return err
	}
	p, err := r.PlanApproveAndLock(ctx, run.Planner{MakePlan: a.makePlan, Order: a.order, Steps: run.PendingSteps})
	switch {
	case p == nil:
		return err
	case !p.HasChanges():
		return run.When(!a.noKubeAccess, r.Gate.Finish)(ctx)
	}
	a.networkIDs = p.NetworkIDs
	return a.order(p).Run(ctx, withPreviewTag(ctx, p.Actions))
}

// order lists an apply's stages. Access is granted first and revoked last, and nothing is removed until everything in
// the file is ready.
func (a *applyRun) order(p *plan.Plan) run.Stages {
	r := a.Run
	timeouts := a.Timeouts
	upgrade := newUpgradeRun(r, a.in.UpgradeStrategy, (*upgradeRun).upgradeOrder)
	upgrade.replan = a.planUpgrade
	upgrade.releases = a.in.Spec.Releases
	upgrade.fileAddons = a.in.Spec.Addons
	return run.Stages{
		run.Each(r, ttl.Start, a.startTTL),
		run.EachActivity(r, ttl.End, run.AWSWrite, timeouts.Busy, acts.EndTimer),
		restoreUpdateConfigs(r),
		// Roles go first, so that IAM spreads them while the network is built.
		run.EachActivity(r, plan.PutRole, run.AWSWrite, timeouts.Busy, acts.PutRole),
		run.Each(r, plan.PutVPC, a.putNetworkPart),
		run.Each(r, plan.PutInternetGateway, a.putNetworkPart),
		run.Parallel(r, plan.PutSubnet, a.putNetworkPart),
		run.Each(r, plan.PutAddress, a.putNetworkPart),
		run.Parallel(r, plan.PutNATGateway, a.putNetworkPart),
		run.Parallel(r, plan.PutRouteTable, a.putNetworkPart),

		run.Each(r, plan.CreateCluster, a.createCluster),
		run.EachActivity(r, plan.PutOIDCProvider, run.AWSWrite, timeouts.Busy, acts.PutOIDCProvider),
		run.EachActivity(r, plan.PutIRSARole, run.AWSWrite, timeouts.Busy, acts.PutRole),
		run.Each(r, plan.EnableAccessEntries, a.changeSettings),
		run.EachActivity(r, plan.PutAccessEntry, run.AWSWrite, timeouts.Busy, acts.PutAccessEntry),
		run.Always(run.When(p.NeedsLogin, a.logIn)),

		run.Always(run.When(p.HasAction(plan.MayRemoveNodePool), a.openGate)),
		run.Each(r, plan.ConfigureCluster, a.changeSettings),
		run.EachActivity(r, plan.MergeMappings, run.KubernetesWrite, timeouts.Item, acts.MergeMappings),
		run.Each(r, plan.DisableAwsAuth, a.disableAwsAuth),
		run.EachActivity(r, plan.PutPodIdentity, run.AWSWrite, timeouts.Busy, acts.PutPodIdentity),

		run.Always(run.When(p.HasAction(plan.DisruptsNodes), a.openGate)),
		a.items(beforeUpgrade),
		upgrade.hops(p, !hasStepsBeforeHops(p)),

		run.Each(r, plan.DeleteFailed, deleteResource),
		run.Each(r, plan.InstallNetworkAddon, a.installAddon),
		a.configureAddons(givesCNIARole),
		run.Each(r, plan.CreateFargateProfile, a.createFargateProfile),
		run.Parallel(r, plan.CreateNodeGroup, a.createNodeGroup),
		run.Always(a.recheckNodes(p.NodeChanges.Configure)),
		run.Gated(r, plan.ConfigureNodeGroup, a.configureNodeGroup),
		run.EachActivity(r, plan.MoveCoreDNS, run.KubernetesWrite, timeouts.Item, acts.RestartCoreDNS),
		run.Each(r, plan.InstallAddon, a.installAddon),
		a.configureAddons(func(action api.Action) bool { return !givesCNIARole(action) }),
		run.EachActivity(r, plan.TagResource, run.AWSWrite, timeouts.Busy, acts.TagResource),
		a.items(afterUpgrade),

		run.Each(r, plan.RemoveItem, a.removeItem),
		run.Always(a.recheckNodes(p.NodeChanges.Remove)),
		run.Gated(r, plan.RetireNodeGroup, a.retireNodeGroup),
		run.Gated(r, plan.DeleteFargateProfile, a.drainAndDeleteProfile),
		run.Each(r, plan.DeleteAddon, a.deleteAddon),
		run.Always(run.When(!p.HasAction(plan.CreateCluster.Is), a.closeGate)),
		run.EachActivity(r, plan.DeletePodIdentity, run.AWSWrite, timeouts.Busy, acts.DeletePodIdentity),
		run.EachActivity(r, plan.RemoveMappings, run.KubernetesWrite, timeouts.Item, acts.RemoveMappings),
		run.EachActivity(r, plan.DeleteAccessEntry, run.AWSWrite, timeouts.Busy, acts.DeleteAccessEntry),
		run.EachActivity(r, plan.NarrowRole, run.AWSWrite, timeouts.Busy, acts.PutRole),
		run.Each(r, plan.DeleteRole, pruneWith[string](a, acts.DeleteRole)),
		run.Each(r, plan.DeleteOIDCProvider, pruneWith[string](a, acts.DeleteOIDCProvider)),
		run.Parallel(r, plan.DeleteNATGateways, pruneWith[plan.NetworkRemoval](a, acts.PruneNATGateway)),
		run.Each(r, plan.DeleteDuplicates, a.deleteDuplicates),

		run.Always(run.When(retiresAfterUpgrade(p), upgrade.verifyAgain)),
		run.Always(a.checkConverged),
		run.Each(r, plan.RestrictEndpoint, a.changeSettings),
	}
}

// retiresAfterUpgrade reports whether node groups are deleted after the last hop, whose verification is then out of
// date.
func retiresAfterUpgrade(p *plan.Plan) bool {
	return p.Upgrade != nil && p.HasAction(plan.RetireNodeGroup.Is, plan.DeleteFailed.Is)
}
