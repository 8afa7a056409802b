package activities

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/cleanup"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// PlanTeardown observes what there is of the cluster, and plans.
func (a *Activities) PlanTeardown(ctx context.Context, call Call, options spec.TeardownOptions, blind bool) (*plan.Plan, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (*plan.Plan, error) {
		remains, err := t.Remains(ctx, blind)
		switch {
		case err != nil:
			return nil, err
		case !remains.Exists:
			remains.Identity.ARN = t.clusterARN()
		case call.Identity.ARN == "":
			return nil, t.namesake()
		}
		if err := t.planRemovals(ctx, remains.Records, nil); err != nil {
			return nil, err
		}
		remains.Principal = t.principal()
		return plan.ForTeardown(options, remains), nil
	})
}

func (t *attempt) namesake() error {
	return problem.New(problem.Refused, "a cluster named %s has been made since this run began, and its things cannot be told from the old one's; start a new run if you mean the new one", t.Name)
}

// clean repeats one pass of a Cleaner until it is done.
func (a *Activities) clean(ctx context.Context, call Call, pass func(context.Context, *attempt, *cleanup.Cleaner) error) (Done, error) {
	var cleaner *cleanup.Cleaner
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		client, err := t.Kube(ctx)
		if err != nil {
			return err
		}
		if cleaner == nil {
			cleaner = cleanup.New(client, time.Duration(call.StripAfter))
		}
		return pass(ctx, t, cleaner)
	})
}

// ProtectVolumes returns when every volume that stays has been read back as Retain, and as tagged in AWS.
func (a *Activities) ProtectVolumes(ctx context.Context, call Call, protection plan.Protection) (Done, error) {
	return a.clean(ctx, call, func(ctx context.Context, t *attempt, c *cleanup.Cleaner) error {
		if protection.Volumes == spec.KeepVolumes {
			if err := c.RetainAll(ctx); err != nil {
				return err
			}
		}
		volumes, err := c.Volumes(ctx)
		if err != nil {
			return err
		}
		var ids []string
		for _, volume := range volumes {
			if volume.Retain && volume.EBS != "" {
				ids = append(ids, volume.EBS)
			}
		}
		assets, err := t.AWS.Volumes(ctx, ids)
		if err != nil {
			return err
		}
		return t.tagAsKept(ctx, assets)
	})
}

// TagAllVolumes is ProtectVolumes for a cluster that cannot be asked which should stay.
func (a *Activities) TagAllVolumes(ctx context.Context, call Call, _ struct{}) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		assets, err := t.AWS.Assets(ctx, t.Name)
		if err != nil {
			return err
		}
		// Only those that a sweep could ever delete.
		doomed, _ := plan.Sweep(t.Name, true, slices.DeleteFunc(assets, func(a plan.Asset) bool { return a.Kind != plan.Volume }))
		return t.tagAsKept(ctx, doomed)
	})
}

func (t *attempt) tagAsKept(ctx context.Context, volumes []plan.Asset) (outcome error) {
	for _, volume := range volumes {
		if volume.Tags[plan.RetainedTag] != t.Name {
			if err := t.AWS.Tag(ctx, volume.ID, plan.RetainedTag, t.Name); err != nil {
				return err
			}
			outcome = problem.Await("the volumes' tags to read back")
		}
	}
	return outcome
}

// SuspendGitOps returns when nothing in the cluster would recreate what is deleted, or delete what is elsewhere.
func (a *Activities) SuspendGitOps(ctx context.Context, call Call, _ struct{}) (Done, error) {
	return a.clean(ctx, call, func(ctx context.Context, _ *attempt, c *cleanup.Cleaner) error { return c.Suspend(ctx) })
}

// DeleteLoadBalancers returns when the objects are gone, and so are the load balancers behind the host names.
func (a *Activities) DeleteLoadBalancers(ctx context.Context, call Call, hosts []string) (Done, error) {
	return a.clean(ctx, call, func(ctx context.Context, t *attempt, c *cleanup.Cleaner) error {
		// Once finalizers are stripped, no controller will delete them, and the sweep must.
		if err := c.Unexpose(ctx); err != nil || len(hosts) == 0 || call.StripAfter > 0 {
			return err
		}
		balancers, err := t.AWS.LoadBalancers(ctx)
		doomed, _ := plan.Sweep(t.Name, false, balancers)
		for _, balancer := range doomed {
			if slices.ContainsFunc(hosts, func(host string) bool { return strings.EqualFold(host, balancer.Name) }) {
				return problem.Await("its controller to delete %s", balancer)
			}
		}
		return err
	})
}

// DeleteVolumes returns when the CSI driver has deleted every volume whose policy is Delete.
func (a *Activities) DeleteVolumes(ctx context.Context, call Call, _ struct{}) (Done, error) {
	return a.clean(ctx, call, func(ctx context.Context, _ *attempt, c *cleanup.Cleaner) error { return c.DeleteVolumes(ctx) })
}

// DeleteKarpenterNodes returns when Karpenter has terminated its instances.
func (a *Activities) DeleteKarpenterNodes(ctx context.Context, call Call, _ struct{}) (Done, error) {
	return a.clean(ctx, call, func(ctx context.Context, _ *attempt, c *cleanup.Cleaner) error { return c.DeleteKarpenterNodes(ctx) })
}

// DeleteFinalized returns when none of eksflow's objects still needs a controller.
func (a *Activities) DeleteFinalized(ctx context.Context, call Call, _ struct{}) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		w, err := t.work(ctx, false)
		if err != nil {
			return err
		}
		return w.RemoveFinalized(ctx)
	})
}

// CheckClean is the last look into Kubernetes.
func (a *Activities) CheckClean(ctx context.Context, call Call) (Done, error) {
	return a.clean(ctx, call, func(ctx context.Context, _ *attempt, c *cleanup.Cleaner) error { return c.CheckUnexposed(ctx) })
}
