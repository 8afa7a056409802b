package workflows

import (
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// TeardownCluster deletes a cluster, whichever tool created it, and lists what is left in AWS.
func TeardownCluster(ctx workflow.Context, input spec.Input[TeardownInput]) (*Result, error) {
	in := input.Value
	return execute(ctx, runbook{
		goal: in.Goal(), cluster: in.Cluster, options: in.RunOptions, validate: input.Validate,
		steps: func(ctx workflow.Context, r *run) error {
			t := &teardownRun{run: r, in: in}
			r.touchesProfiles = true
			if err := t.checkTarget(ctx); err != nil {
				return err
			}
			p, err := r.planApproveAndLock(ctx, planner{makePlan: t.makePlan, order: t.order, steps: actionSteps})
			if p == nil {
				return err
			}
			r.status.Skipped, r.status.Survivors = p.Teardown.Skipped, slices.Concat(p.Teardown.Kept, p.Teardown.Inputs)
			if err := t.order(p).run(ctx, p.Actions); err != nil {
				r.status.Survivors = nil // Only the sweep knows what is left.
				t.cleanUpAfterFailure(ctx, p.Teardown)
				return err
			}
			return nil
		},
	})
}

// teardownRun is one run of TeardownCluster.
type teardownRun struct {
	*run
	in TeardownInput
	// noKubeAccess is set if the run does not use the Kubernetes API.
	noKubeAccess bool
	// protection is nil until the run has begun to change objects.
	protection *teardown.ProtectVolumesIntent
	// denying is set once the admission policy may exist. clusterGone is set once the cluster is deleted.
	denying, clusterGone bool
}

// order lists a teardown's stages. Nothing is deleted while a later stage, or a controller that it needs, relies on
// it.
func (t *teardownRun) order(*plan.Plan) stages {
	b := t.timeouts
	return stages{
		// Protect data, and stop whatever would undo the rest.
		each(t.run, teardown.ProtectVolumes, t.protect),
		eachActivity(t.run, teardown.TagAllVolumes, AWSWrite, b.Busy, act.TagAllVolumes),
		eachActivity(t.run, teardown.SuspendGitOps, kubernetesWrite, b.Item, act.SuspendGitOps),
		each(t.run, teardown.DenyRecreation, t.denyRecreation),

		// Delete what controllers created in AWS, while they still run. A finalizer may need a workload's volume.
		eachActivity(t.run, teardown.DeleteLoadBalancers, kubernetesWrite, b.Cleanup, act.DeleteLoadBalancers),
		eachActivity(t.run, teardown.AwaitDNS, AWSWait, b.Cleanup, act.AwaitDNS),
		eachActivity(t.run, teardown.DeleteFinalized, kubernetesWrite, b.Cleanup, act.DeleteFinalized),
		eachActivity(t.run, teardown.DeleteVolumes, kubernetesWrite, b.Cleanup, act.DeleteVolumes),

		// Remove items while their hooks still have nodes, then Karpenter's nodes, then the items that those needed.
		each(t.run, plan.RemoveItem, t.removeItem),
		each(t.run, teardown.DeleteKarpenterNodes, t.deleteKarpenterNodes),
		each(t.run, teardown.RemoveItemLast, t.removeItem),
		each(t.run, teardown.MarkCleaned, t.markCleaned),

		// From here on, Kubernetes is not needed.
		each(t.run, plan.DeleteAddon, deleteResource),
		each(t.run, teardown.DeleteCapability, deleteResource),
		parallel(t.run, teardown.DeleteNodeGroup, deleteResource),
		each(t.run, plan.DeleteFargateProfile, deleteResource),

		// Revoke access, eksflow's own last.
		eachActivity(t.run, plan.DeletePodIdentity, AWSWrite, b.Busy, act.DeletePodIdentity),
		eachActivity(t.run, plan.DeleteAccessEntry, AWSWrite, b.Busy, act.DeleteAccessEntry),

		each(t.run, teardown.DeleteCluster, t.deleteCluster),
		each(t.run, teardown.SweepAWS, t.sweep),
	}
}

// checkTarget checks the confirmation, and the access to the cluster. Other guards are findings in the plan.
func (t *teardownRun) checkTarget(ctx workflow.Context) error {
	in := t.in
	switch {
	case in.Confirm != "" && in.Confirm != in.Cluster.Name:
		return problem.New(problem.Refused, "confirm: %.100q is not the cluster's name, %s", in.Confirm, in.Cluster.Name)
	case in.AutoApprove && in.PlanHash == "" && !in.DryRun && in.Cluster.Account == "":
		return problem.New(problem.Refused,
			"a teardown that nobody approves must name its account; give cluster.account (--account)")
	}
	if in.StripFinalizers {
		t.stripFinalizersAfter = t.timeouts.Finalizer.Limit
	}
	found, err := t.findCluster(ctx, func(activities.ClusterInfo) error { return nil })
	t.successMessage = fmt.Sprintf("There is no cluster %s in %s of account %s", in.Cluster.Name, in.Cluster.Region, found.Account)
	if found.Identity.ARN != "" {
		t.successMessage = fmt.Sprintf("Cluster %s is gone from %s of account %s", in.Cluster.Name, in.Cluster.Region, found.Account)
	}
	t.noKubeAccess = true
	if err != nil || in.AWSOnly || found.Status != types.ClusterStatusActive && found.Status != types.ClusterStatusUpdating {
		return err
	}

	// A cluster that an earlier teardown cleaned may have been used since, so its API is read if it answers. If not,
	// the plan checks in AWS that it is unused.
	err = t.checkKubernetesAccess(ctx, found.Busy && !found.Cleaned)
	switch {
	case !hasKind(err, problem.BadInput, problem.TimedOut):
		t.noKubeAccess = false
		return err
	case found.Cleaned:
		return nil
	}
	_, message := describeError(err)
	return problem.New(problem.Refused, "%s\nIf the cluster cannot be reached, --aws-only (awsOnly) deletes it "+
		"without cleaning up inside, and keeps every volume.", message)
}

func (t *teardownRun) makePlan(ctx workflow.Context, s step) (p *plan.Plan, err error) {
	err = s.call(ctx, AWSRead, t.timeouts.Read, act.PlanTeardown, t.in.TeardownOptions, t.noKubeAccess).Get(ctx, &p)
	return p, err
}

func (t *teardownRun) protect(ctx workflow.Context, s step, protection teardown.ProtectVolumesIntent) error {
	t.protection = &protection
	return t.protectAgain(ctx, s)
}

// protectAgain protects volumes that were created while earlier stages ran.
func (t *teardownRun) protectAgain(ctx workflow.Context, s step) error {
	return s.write(ctx, kubernetesWrite, t.timeouts.Item, act.ProtectVolumes, nil, t.protection)
}

func (t *teardownRun) denyRecreation(ctx workflow.Context, s step, kinds []string) error {
	t.denying = true
	return s.write(ctx, kubernetesWrite, t.timeouts.Item, act.DenyRecreation, nil, kinds)
}

func (t *teardownRun) deleteKarpenterNodes(ctx workflow.Context, s step, none struct{}) error {
	if err := t.protectAgain(ctx, s); err != nil {
		return err
	}
	return s.write(ctx, kubernetesWrite, t.timeouts.Cleanup, act.DeleteKarpenterNodes, nil, none)
}

func (t *teardownRun) removeItem(ctx workflow.Context, s step, removal plan.ItemRemoval) error {
	return s.write(ctx, helmWrite, t.timeouts.Cleanup, act.RemoveItem, nil, removal)
}

func (t *teardownRun) markCleaned(ctx workflow.Context, s step, tagging plan.TagIntent) error {
	if err := t.protectAgain(ctx, s); err != nil {
		return err
	}
	if err := s.call(ctx, kubernetesRead, t.timeouts.Read, act.CheckLoadBalancersDeleted).Get(ctx, nil); err != nil {
		return err
	}
	return s.write(ctx, AWSWrite, t.timeouts.Busy, act.TagResource, nil, tagging)
}

func (t *teardownRun) deleteCluster(ctx workflow.Context, s step, removal plan.DeleteIntent) error {
	err := deleteResource(ctx, s, removal)
	t.clusterGone = err == nil
	return err
}

func (t *teardownRun) sweep(ctx workflow.Context, s step, sweeping teardown.SweepIntent) error {
	var survivors []Survivor
	if err := s.write(ctx, AWSWrite, t.timeouts.Sweep, act.Sweep, &survivors, sweeping); err != nil {
		return err
	}
	t.status.Survivors = survivors
	for _, survivor := range survivors {
		if !survivor.Intended {
			t.status.Attention = append(t.status.Attention, "leaked "+survivor.String())
		}
	}
	return nil
}

// cleanUpAfterFailure removes the admission policy after a failure or a cancel, and says how to undo the run's other changes.
// Those stay, since they protect data in a half-deleted cluster.
func (t *teardownRun) cleanUpAfterFailure(ctx workflow.Context, planned *plan.Teardown) {
	if t.protection == nil || t.clusterGone {
		return
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	s := step{run: t.run, Step: &Step{Title: "Remove the admission policy"}}
	s.deletes.Rules = []guard.Rule{guard.TeardownPolicy}
	if t.denying && s.call(ctx, finalRead, t.timeouts.Connect, act.AllowRecreation).Get(ctx, nil) != nil {
		t.leftovers = append(t.leftovers, "an admission policy may still deny new load balancers. To keep the cluster, run\n  "+
			teardown.AllowRecreationCommand+"\nwith an administrator's access")
	}
	t.leftovers = append(t.leftovers, "volumes stay Retain and GitOps stays suspended. Each changed object has its old values "+
		"in the annotation "+teardown.RestoreKey+". To keep the cluster and put them back, run\n  "+planned.Restore+
		"\nin a shell. The tag "+teardown.RetainedTag+" on a kept disk only stops a later sweep from deleting it")
}
