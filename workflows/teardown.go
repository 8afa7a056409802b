package workflows

import (
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

// TeardownGoal says in words what a teardown is for.
func TeardownGoal(in TeardownInput) string {
	return fmt.Sprintf("Tear down %s (%s)", in.Cluster.Name, in.Cluster.Region)
}

// TeardownCluster removes a cluster, whoever made it, and says what is left.
func TeardownCluster(ctx workflow.Context, in TeardownInput) (*Result, error) {
	return execute(ctx, runbook{
		goal: TeardownGoal(in), cluster: in.Cluster, options: in.RunOptions, validate: in.Validate,
		steps: func(ctx workflow.Context, r *run) error {
			t := &teardown{run: r, in: in}
			r.withProfiles = true
			if err := t.checkTarget(ctx); err != nil {
				return err
			}
			p, err := r.agree(ctx, planner{make: t.makePlan, order: t.order, steps: actionSteps})
			if p == nil {
				return err
			}
			r.status.Skipped, r.status.Survivors = p.Teardown.Skipped, slices.Concat(p.Teardown.Staying, p.Teardown.Inputs)
			if err := t.order(p).run(ctx, p.Actions); err != nil {
				r.status.Survivors = nil // Only a sweep can say.
				t.endEarly(ctx, p.Teardown)
				return err
			}
			return nil
		},
	})
}

// teardown is one run of TeardownCluster.
type teardown struct {
	*run
	in TeardownInput
	// blind is set if the run does without Kubernetes.
	blind bool
	// protection is nil until the run has begun to change objects.
	protection *plan.Protection
	// denying is set once the admission policy may exist, and clusterGone once nothing inside matters.
	denying, clusterGone bool
}

// order deletes nothing while a later stage, or a controller that one needs, relies on it.
func (t *teardown) order(*plan.Plan) stages {
	b := t.bounds
	return stages{
		// Protect data, and stop whatever would undo the rest.
		each(t.run, plan.ProtectVolumes, t.protect),
		writes(t.run, plan.TagAllVolumes, awsWrite, b.Busy, act.TagAllVolumes),
		writes(t.run, plan.SuspendGitOps, kubernetesWrite, b.Item, act.SuspendGitOps),
		each(t.run, plan.DenyRecreation, t.denyRecreation),

		// What controllers made outside, while they still run. A finalizer may need a workload's volume.
		writes(t.run, plan.DeleteLoadBalancers, kubernetesWrite, b.Cleanup, act.DeleteLoadBalancers),
		writes(t.run, plan.AwaitDNS, awsWait, b.Cleanup, act.AwaitDNS),
		writes(t.run, plan.DeleteFinalized, kubernetesWrite, b.Cleanup, act.DeleteFinalized),
		writes(t.run, plan.DeleteVolumes, kubernetesWrite, b.Cleanup, act.DeleteVolumes),

		// eksflow's own items while their hooks have nodes, then the nodes, then the items that those needed.
		each(t.run, plan.RemoveItem, t.removeItem),
		each(t.run, plan.DeleteKarpenterNodes, t.deleteKarpenterNodes),
		each(t.run, plan.RemoveItemLast, t.removeItem),
		each(t.run, plan.MarkCleaned, t.markCleaned),

		// From here on, Kubernetes is not needed.
		each(t.run, plan.DeleteAddon, t.remove),
		each(t.run, plan.DeleteCapability, t.remove),
		together(t.run, plan.DeleteNodeGroup, t.remove),
		each(t.run, plan.DeleteProfile, t.remove),

		// Access, with eksflow's own at the end of the list.
		writes(t.run, plan.DeletePodIdentity, awsWrite, b.Busy, act.DeletePodIdentity),
		writes(t.run, plan.DeleteAccessEntry, awsWrite, b.Busy, act.DeleteAccessEntry),

		each(t.run, plan.DeleteCluster, t.deleteCluster),
		each(t.run, plan.SweepAWS, t.sweep),
	}
}

// checkTarget checks what needs no plan. Deletion protection and the worker's whereabouts are findings in it.
func (t *teardown) checkTarget(ctx workflow.Context) error {
	in := t.in
	switch {
	case in.Confirm != "" && in.Confirm != in.Cluster.Name:
		return problem.New(problem.Refused, "confirm: %.100q is not the cluster's name, %s", in.Confirm, in.Cluster.Name)
	case in.AutoApprove && in.PlanHash == "" && !in.DryRun && in.Cluster.Account == "":
		return problem.New(problem.Refused,
			"a teardown that nobody approves must name its account; give cluster.account (--account)")
	}
	if in.StripFinalizers {
		t.stripAfter = t.bounds.Finalizer.Limit
	}
	found, err := t.findCluster(ctx, func(activities.Found) error { return nil })
	t.reached = fmt.Sprintf("There is no cluster %s in %s of account %s", in.Cluster.Name, in.Cluster.Region, found.Account)
	if found.Identity.ARN != "" {
		t.reached = fmt.Sprintf("Cluster %s is gone from %s of account %s", in.Cluster.Name, in.Cluster.Region, found.Account)
	}
	t.blind = true
	if err != nil || in.AWSOnly || found.Status != types.ClusterStatusActive && found.Status != types.ClusterStatusUpdating {
		return err
	}

	// A cluster that was cleaned may have been used since, so it is looked into for as long as it can be.
	// If it cannot be, the plan checks in AWS that it was not.
	err = t.checkKubernetesAccess(ctx, found.Busy && !found.Cleaned)
	switch {
	case !is(err, problem.BadInput, problem.TimedOut):
		t.blind = false
		return err
	case found.Cleaned:
		return nil
	}
	_, message := explain(err)
	return problem.New(problem.Refused, "%s\nIf the cluster is beyond reach, --aws-only (awsOnly) deletes it "+
		"without cleaning up inside, and keeps every volume.", message)
}

func (t *teardown) makePlan(ctx workflow.Context, s step) (p *plan.Plan, err error) {
	err = s.call(ctx, awsRead, t.bounds.Read, act.PlanTeardown, t.in.TeardownOptions, t.blind).Get(ctx, &p)
	return p, err
}

func (t *teardown) protect(ctx workflow.Context, s step, protection plan.Protection) error {
	t.protection = &protection
	return t.protectAgain(ctx, s)
}

// protectAgain covers volumes that were made while the stages before ran.
func (t *teardown) protectAgain(ctx workflow.Context, s step) error {
	return s.write(ctx, kubernetesWrite, t.bounds.Item, act.ProtectVolumes, nil, t.protection)
}

func (t *teardown) denyRecreation(ctx workflow.Context, s step, kinds []string) error {
	t.denying = true
	return s.write(ctx, kubernetesWrite, t.bounds.Item, act.DenyRecreation, nil, kinds)
}

func (t *teardown) deleteKarpenterNodes(ctx workflow.Context, s step, none struct{}) error {
	if err := t.protectAgain(ctx, s); err != nil {
		return err
	}
	return s.write(ctx, kubernetesWrite, t.bounds.Cleanup, act.DeleteKarpenterNodes, nil, none)
}

func (t *teardown) removeItem(ctx workflow.Context, s step, removal plan.ItemRemoval) error {
	return s.write(ctx, helmWrite, t.bounds.Cleanup, act.RemoveItem, nil, removal)
}

func (t *teardown) markCleaned(ctx workflow.Context, s step, tagging plan.Tagging) error {
	if err := t.protectAgain(ctx, s); err != nil {
		return err
	}
	if err := s.call(ctx, kubernetesRead, t.bounds.Read, act.CheckClean).Get(ctx, nil); err != nil {
		return err
	}
	return s.write(ctx, awsWrite, t.bounds.Busy, act.TagResource, nil, tagging)
}

func (t *teardown) deleteCluster(ctx workflow.Context, s step, removal plan.Removal) error {
	err := t.remove(ctx, s, removal)
	t.clusterGone = err == nil
	return err
}

func (t *teardown) sweep(ctx workflow.Context, s step, sweeping plan.Sweeping) error {
	var survivors []Survivor
	if err := s.write(ctx, awsWrite, t.bounds.Sweep, act.Sweep, &survivors, sweeping); err != nil {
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

// endEarly lifts the admission policy, and says how to put back what else the run has changed. That stays
// as it is, since it protects data from a cluster that is half gone.
func (t *teardown) endEarly(ctx workflow.Context, planned *plan.Teardown) {
	if t.protection == nil || t.clusterGone {
		return
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	s := step{run: t.run, Step: &Step{Title: "Lift the admission policy"}}
	s.deletes.Rules = []guard.Rule{guard.TeardownPolicy}
	if t.denying && s.call(ctx, lastLook, t.bounds.Connect, act.AllowRecreation).Get(ctx, nil) != nil {
		t.leftOver = append(t.leftOver, "an admission policy may still deny new load balancers. To keep the cluster, run\n  "+
			plan.AllowRecreationCommand+"\nwith an administrator's access")
	}
	t.leftOver = append(t.leftOver, "volumes stay Retain and GitOps stays suspended. Each changed object has its old values "+
		"in the annotation "+plan.RestoreMark+". To keep the cluster and put them back, run\n  "+planned.Restore+
		"\nin a shell. The tag "+plan.RetainedTag+" on a kept disk only stops a later sweep from deleting it")
}
