package workflows

import (
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// TeardownCluster deletes a cluster, whichever tool created it, and lists what is left in AWS.
func TeardownCluster(ctx workflow.Context, input validate.Input[api.TeardownInput]) (*api.Result, error) {
	in := input.Value
	return run.Execute(ctx, run.Runbook{
		Goal: in.Goal(), Cluster: in.Cluster, Options: in.RunOptions, Validate: input.Validate,
		Steps: func(ctx workflow.Context, r *run.Run) error {
			t := &teardownRun{Run: r, in: in}
			r.TouchesProfiles = true
			if err := t.checkTarget(ctx); err != nil {
				return err
			}
			p, err := r.PlanApproveAndLock(ctx, run.Planner{
				MakePlan: t.makePlan, Order: t.order, Steps: run.ActionSteps,
			})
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
		},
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
}

// order lists a teardown's stages. Nothing is deleted while a later stage, or a controller that it needs, relies on
// it.
func (t *teardownRun) order(*plan.Plan) run.Stages {
	b := t.Timeouts
	return run.Stages{
		// Protect data, and stop whatever would undo the rest.
		run.Each(t.Run, teardown.ProtectVolumes, t.protect),
		run.EachActivity(t.Run, teardown.TagAllVolumes, run.AWSWrite, b.Busy, run.Act.TagAllVolumes),
		run.EachActivity(t.Run, teardown.SuspendGitOps, run.KubernetesWrite, b.Item, run.Act.SuspendGitOps),
		run.Each(t.Run, teardown.DenyRecreation, t.denyRecreation),

		// Delete what controllers created in AWS, while they still run. A finalizer may need a workload's volume.
		run.EachActivity(t.Run, teardown.DeleteLoadBalancers, run.KubernetesWrite, b.Cleanup,
			run.Act.DeleteLoadBalancers),
		run.EachActivity(t.Run, teardown.AwaitDNS, run.AWSWait, b.Cleanup, run.Act.AwaitDNS),
		run.EachActivity(t.Run, teardown.DeleteFinalized, run.KubernetesWrite, b.Cleanup, run.Act.DeleteFinalized),
		run.EachActivity(t.Run, teardown.DeleteVolumes, run.KubernetesWrite, b.Cleanup, run.Act.DeleteVolumes),

		// Remove items while their hooks still have nodes, then Karpenter's nodes, then the items that those needed.
		run.Each(t.Run, plan.RemoveItem, t.removeItem),
		run.Each(t.Run, teardown.DeleteKarpenterNodes, t.deleteKarpenterNodes),
		run.Each(t.Run, teardown.RemoveItemLast, t.removeItem),
		run.Each(t.Run, teardown.MarkCleaned, t.markCleaned),

		// From here on, Kubernetes is not needed.
		run.Each(t.Run, plan.DeleteAddon, deleteResource),
		run.Each(t.Run, teardown.DeleteCapability, deleteResource),
		run.Parallel(t.Run, teardown.DeleteNodeGroup, deleteResource),
		run.Each(t.Run, plan.DeleteFargateProfile, deleteResource),

		// Revoke access, eksflow's own last.
		run.EachActivity(t.Run, plan.DeletePodIdentity, run.AWSWrite, b.Busy, run.Act.DeletePodIdentity),
		run.EachActivity(t.Run, plan.DeleteAccessEntry, run.AWSWrite, b.Busy, run.Act.DeleteAccessEntry),

		run.Each(t.Run, teardown.DeleteCluster, t.deleteCluster),
		run.Each(t.Run, teardown.SweepAWS, t.sweep),
	}
}

// checkTarget checks the confirmation, and the access to the cluster. Other guards are findings in the plan.
func (t *teardownRun) checkTarget(ctx workflow.Context) error {
	in := t.in
	switch {
	case in.Confirm != "" && in.Confirm != in.Cluster.Name:
		return problem.New(problem.Refused,
			"confirm: %.100q is not the cluster's name, %s", in.Confirm, in.Cluster.Name)
	case in.AutoApprove && in.PlanHash == "" && !in.DryRun && in.Cluster.Account == "":
		return problem.New(problem.Refused,
			"a teardown that nobody approves must name its account; give cluster.account (--account)")
	}
	if in.StripFinalizers {
		t.StripFinalizersAfter = t.Timeouts.Finalizer.Limit
	}
	found, err := t.FindCluster(ctx, func(activities.ClusterInfo) error { return nil })
	t.SuccessMessage = fmt.Sprintf("There is no cluster %s in %s of account %s", in.Cluster.Name, in.Cluster.Region,
		found.Account)
	if found.Identity.ARN != "" {
		t.SuccessMessage = fmt.Sprintf("Cluster %s is gone from %s of account %s", in.Cluster.Name, in.Cluster.Region,
			found.Account)
	}
	t.noKubeAccess = true
	if err != nil || in.AWSOnly ||
		found.Status != types.ClusterStatusActive && found.Status != types.ClusterStatusUpdating {
		return err
	}

	// A cluster that an earlier teardown cleaned may have been used since, so its API is read if it answers. If not,
	// the plan checks in AWS that it is unused.
	err = t.CheckKubernetesAccess(ctx, found.Busy && !found.Cleaned)
	switch {
	case !run.HasKind(err, problem.BadInput, problem.TimedOut):
		t.noKubeAccess = false
		return err
	case found.Cleaned:
		return nil
	}
	_, message := run.DescribeError(err)
	return problem.New(problem.Refused, "%s\nIf the cluster cannot be reached, --aws-only (awsOnly) deletes it "+
		"without cleaning up inside, and keeps every volume.", message)
}

func (t *teardownRun) makePlan(ctx workflow.Context, s run.Step) (p *plan.Plan, err error) {
	err = s.Call(ctx, run.AWSRead, t.Timeouts.Read, run.Act.PlanTeardown, t.in.TeardownOptions,
		t.noKubeAccess).Get(ctx, &p)
	return p, err
}

func (t *teardownRun) protect(ctx workflow.Context, s run.Step, protection teardown.ProtectVolumesIntent) error {
	t.protection = &protection
	return t.protectAgain(ctx, s)
}

// protectAgain protects volumes that were created while earlier stages ran.
func (t *teardownRun) protectAgain(ctx workflow.Context, s run.Step) error {
	return s.Write(ctx, run.KubernetesWrite, t.Timeouts.Item, run.Act.ProtectVolumes, nil, t.protection)
}

func (t *teardownRun) denyRecreation(ctx workflow.Context, s run.Step, kinds []string) error {
	t.denying = true
	return s.Write(ctx, run.KubernetesWrite, t.Timeouts.Item, run.Act.DenyRecreation, nil, kinds)
}

func (t *teardownRun) deleteKarpenterNodes(ctx workflow.Context, s run.Step, none struct{}) error {
	if err := t.protectAgain(ctx, s); err != nil {
		return err
	}
	return s.Write(ctx, run.KubernetesWrite, t.Timeouts.Cleanup, run.Act.DeleteKarpenterNodes, nil, none)
}

func (t *teardownRun) removeItem(ctx workflow.Context, s run.Step, removal plan.ItemRemoval) error {
	return s.Write(ctx, run.HelmWrite, t.Timeouts.Cleanup, run.Act.RemoveItem, nil, removal)
}

func (t *teardownRun) markCleaned(ctx workflow.Context, s run.Step, tagging plan.TagIntent) error {
	if err := t.protectAgain(ctx, s); err != nil {
		return err
	}
	if err := s.Call(ctx, run.KubernetesRead, t.Timeouts.Read, run.Act.CheckLoadBalancersDeleted).
		Get(ctx, nil); err != nil {
		return err
	}
	return s.Write(ctx, run.AWSWrite, t.Timeouts.Busy, run.Act.TagResource, nil, tagging)
}

func (t *teardownRun) deleteCluster(ctx workflow.Context, s run.Step, removal plan.DeleteIntent) error {
	err := deleteResource(ctx, s, removal)
	t.clusterGone = err == nil
	return err
}

func (t *teardownRun) sweep(ctx workflow.Context, s run.Step, sweeping teardown.SweepIntent) error {
	var survivors []api.Survivor
	if err := s.Write(ctx, run.AWSWrite, t.Timeouts.Sweep, run.Act.Sweep, &survivors, sweeping); err != nil {
		return err
	}
	t.Status.Survivors = survivors
	for _, survivor := range survivors {
		if !survivor.Intended {
			t.Status.Attention = append(t.Status.Attention, "leaked "+survivor.String())
		}
	}
	return nil
}

// cleanUpAfterFailure removes the admission policy after a failure or a cancel, and says how to undo the run's other
// changes. Those stay, since they protect data in a half-deleted cluster.
func (t *teardownRun) cleanUpAfterFailure(ctx workflow.Context, planned *api.TeardownPlan) {
	if t.protection == nil || t.clusterGone {
		return
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	s := run.Step{Run: t.Run, Step: &api.Step{Title: "Remove the admission policy"}}
	s.Deletes.Rules = []api.DeleteRule{guard.TeardownPolicy}
	if t.denying && s.Call(ctx, run.FinalRead, t.Timeouts.Connect, run.Act.AllowRecreation).Get(ctx, nil) != nil {
		t.Leftovers = append(t.Leftovers,
			"an admission policy may still deny new load balancers. To keep the cluster, run\n  "+
				teardown.AllowRecreationCommand+"\nwith an administrator's access")
	}
	t.Leftovers = append(t.Leftovers,
		"volumes stay Retain and GitOps stays suspended. Each changed object has its old values "+
			"in the annotation "+teardown.RestoreKey+". To keep the cluster and put them back, run\n  "+planned.Restore+
			"\nin a shell. The tag "+teardown.RetainedTag+" on a kept disk only stops a later sweep from deleting it")
}
