package workflows

import (
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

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
	found, err := t.FindCluster(ctx, func(activities.ClusterInfo) error { return nil })
	place := in.Cluster.Region + " of account " + found.Account
	t.SuccessMessage = fmt.Sprintf("There is no cluster %s in %s", in.Cluster.Name, place)
	if found.Identity.ARN != "" {
		t.SuccessMessage = fmt.Sprintf("Cluster %s is gone from %s", in.Cluster.Name, place)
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
	err = s.Call(ctx, run.AWSRead, t.Timeouts.Read, acts.PlanTeardown, &p, t.in.TeardownOptions, t.noKubeAccess)
	return p, err
}

func (t *teardownRun) protect(ctx workflow.Context, s run.Step, protection teardown.ProtectVolumesIntent) error {
	t.protection = &protection
	return t.protectAgain(ctx, s)
}

// protectAgain protects volumes that were created while earlier stages ran.
func (t *teardownRun) protectAgain(ctx workflow.Context, s run.Step) error {
	return s.Write(ctx, run.KubernetesWrite, t.Timeouts.Item, acts.ProtectVolumes, nil, t.protection)
}

func (t *teardownRun) denyRecreation(ctx workflow.Context, s run.Step, kinds []string) error {
	t.denying = true
	return s.Write(ctx, run.KubernetesWrite, t.Timeouts.Item, acts.DenyRecreation, nil, kinds)
}

func (t *teardownRun) deleteKarpenterNodes(ctx workflow.Context, s run.Step, none struct{}) error {
	if err := t.protectAgain(ctx, s); err != nil {
		return err
	}
	return s.Write(ctx, run.KubernetesWrite, t.Timeouts.Cleanup, acts.DeleteKarpenterNodes, nil, none)
}

func (t *teardownRun) removeItem(ctx workflow.Context, s run.Step, removal plan.ItemRemoval) error {
	return s.Write(ctx, run.HelmWrite, t.Timeouts.Cleanup, acts.RemoveItem, nil, removal)
}

func (t *teardownRun) markCleaned(ctx workflow.Context, s run.Step, tagging plan.TagIntent) error {
	if err := t.protectAgain(ctx, s); err != nil {
		return err
	}
	if err := s.Call(ctx, run.KubernetesRead, t.Timeouts.Read, acts.CheckLoadBalancersDeleted, nil); err != nil {
		return err
	}
	return s.Write(ctx, run.AWSWrite, t.Timeouts.Busy, acts.TagResource, nil, tagging)
}

func (t *teardownRun) deleteCluster(ctx workflow.Context, s run.Step, removal plan.DeleteIntent) error {
	err := deleteResource(ctx, s, removal)
	t.clusterGone = err == nil
	return err
}

func (t *teardownRun) sweep(ctx workflow.Context, s run.Step, sweeping teardown.SweepIntent) error {
	var survivors []api.Survivor
	if err := s.Write(ctx, run.AWSWrite, t.Timeouts.Sweep, acts.Sweep, &survivors, sweeping); err != nil {
		return err
	}
	t.Status.Survivors = nil
	t.noteSurvivors(survivors)
	return nil
}

// cleanUpAfterFailure removes the admission policy after a failure or a cancel, and says how to undo the run's other
// changes. Those stay, since they protect data in a half-deleted cluster.
func (t *teardownRun) cleanUpAfterFailure(ctx workflow.Context, planned *api.TeardownPlan) {
	if t.protection == nil || t.clusterGone {
		return
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	s := t.UnlistedStep("Remove the admission policy")
	s.Deletes.Rules = []api.DeleteRule{guard.TeardownPolicy}
	if t.denying && s.Call(ctx, run.FinalRead, t.Timeouts.Connect, acts.AllowRecreation, nil) != nil {
		t.NoteLeftover(
			"an admission policy may still deny new load balancers. To keep the cluster, run\n  " +
				teardown.AllowRecreationCommand + "\nwith an administrator's access")
	}
	t.NoteLeftover(
		"volumes stay Retain and GitOps stays suspended. Each changed object has its old values " +
			"in the annotation " + teardown.RestoreKey + ". To keep the cluster and put them back, run\n  " +
			planned.Restore +
			"\nin a shell. The tag " + teardown.RetainedTag +
			" on a kept disk only stops a later sweep from deleting it")
}
