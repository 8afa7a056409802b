package workflows

import (
	"fmt"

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
		cluster: in.Spec.Ref(), options: in.RunOptions, invalid: in.Validate(),
		steps: func(ctx workflow.Context, r *run) error {
			a := &apply{run: r, in: in}
			if err := a.look(ctx); err != nil {
				return err
			}
			p, err := r.agree(ctx, planner{make: a.makePlan, titles: changeTitles})
			if p == nil || !p.HasChanges() {
				return err
			}
			return a.converge(ctx, p.Apply, p.Upgrade)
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

// converge is the order. Access is granted first and taken away last, and
// nothing is removed until all that the file has is ready.
func (a *apply) converge(ctx workflow.Context, work *plan.Apply, upgrade *plan.Upgrade) error {
	b, course := a.bounds, a.newCourse(a.in.Manner, (*course).upgradeOrder)
	course.plan = a.planUpgrade
	return inOrder(ctx,
		each(a.run, work.Create, a.createCluster),
		each(a.run, work.EnableEntries, a.changeSettings),
		writes(a.run, work.Entries, awsWrite, b.Busy, act.PutAccessEntry),
		when(work.Login, func(ctx workflow.Context) error { return a.checkKubernetesAccess(ctx, true) }),

		each(a.run, work.Settings, a.changeSettings),
		writes(a.run, work.Mappings, kubernetesWrite, b.Item, act.MergeMappings),
		each(a.run, work.APIOnly, a.turnOffAwsAuth),
		writes(a.run, work.PodIdentities, awsWrite, b.Busy, act.PutPodIdentity),

		a.items(work.Before),
		when(upgrade != nil, func(ctx workflow.Context) error { return course.follow(ctx, upgrade, !preparesUpgrade(work)) }),

		each(a.run, work.Discard, a.remove),
		writes(a.run, work.NetworkAddons, awsWrite, b.Addon, act.CreateAddon),
		writes(a.run, work.Profiles, awsWrite, b.Fargate, act.CreateFargateProfile),
		together(a.run, work.NewGroups, a.createNodeGroup),
		each(a.run, work.Groups, a.configureNodeGroup),
		writes(a.run, work.CoreDNS, kubernetesWrite, b.Item, act.MoveCoreDNS),
		writes(a.run, work.Addons, awsWrite, b.Addon, act.CreateAddon),
		func(ctx workflow.Context) error { return inParallel(ctx, 1, work.Configure, a.configureAddon) },
		writes(a.run, work.Tags, awsWrite, b.Busy, act.TagResource),
		a.items(work.Items),

		each(a.run, work.RemoveItems, a.removeItem),
		each(a.run, work.Retire, a.retire),
		each(a.run, work.Remove, a.remove),
		writes(a.run, work.RemovePodIdentities, awsWrite, b.Busy, act.DeletePodIdentity),
		writes(a.run, work.RemoveMappings, kubernetesWrite, b.Item, act.RemoveMappings),
		writes(a.run, work.RemoveEntries, awsWrite, b.Busy, act.DeleteAccessEntry),
		// The last hop's verification saw nodes that have since been retired.
		when(upgrade != nil && len(work.Retire)+len(work.Discard) > 0,
			func(ctx workflow.Context) error { return a.verify(ctx, course.expect) }),
		each(a.run, work.Last, a.changeSettings),
	)
}
