package activities

import (
	"context"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/cleanup"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// clean repeats one pass of a Cleaner until it is done.
func (a *Activities) clean(
	ctx context.Context, call Call, pass func(context.Context, *attempt, *cleanup.Cleaner) error,
) (Done, error) {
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
		staying, err := c.Retain(ctx, protection.Going)
		if err != nil {
			return err
		}
		volumes, err := t.AWS.Volumes(ctx, plan.EBSOf(staying))
		if err != nil {
			return err
		}
		return t.tagAsKept(ctx, volumes, protection.Waived)
	})
}

// TagAllVolumes is ProtectVolumes for a cluster that cannot be asked which should stay.
func (a *Activities) TagAllVolumes(ctx context.Context, call Call, waived []string) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		volumes, err := t.AWS.TaggedVolumes(ctx, t.Name)
		if err != nil {
			return err
		}
		// Only those that a sweep could ever delete.
		volumes = slices.DeleteFunc(volumes, func(a plan.Asset) bool { return !a.ByController(t.Name) })
		return t.tagAsKept(ctx, volumes, waived)
	})
}

func (t *attempt) tagAsKept(ctx context.Context, volumes []plan.Asset, except []string) (outcome error) {
	for _, volume := range volumes {
		if volume.Tags[plan.RetainedTag] == t.Name || volume.Managed || slices.Contains(except, volume.ID) {
			continue
		}
		if err := t.AWS.Tag(ctx, volume.ID, plan.RetainedTag, t.Name); err != nil {
			return err
		}
		outcome = problem.Await("the volumes' tags to read back")
	}
	return outcome
}

// SuspendGitOps returns when no GitOps controller would recreate what is deleted, or delete what is elsewhere.
func (a *Activities) SuspendGitOps(ctx context.Context, call Call, _ struct{}) (Done, error) {
	return a.clean(ctx, call, func(ctx context.Context, _ *attempt, c *cleanup.Cleaner) error { return c.Suspend(ctx) })
}

// DenyRecreation returns when the API server refuses new objects of the kinds that the teardown deletes.
func (a *Activities) DenyRecreation(ctx context.Context, call Call, kinds []string) (Done, error) {
	return a.clean(ctx, call, func(ctx context.Context, _ *attempt, c *cleanup.Cleaner) error {
		return c.DenyRecreation(ctx, kinds)
	})
}

// AllowRecreation undoes DenyRecreation, for a teardown that ends early.
func (a *Activities) AllowRecreation(ctx context.Context, call Call) (Done, error) {
	return a.clean(ctx, call, func(ctx context.Context, _ *attempt, c *cleanup.Cleaner) error { return c.AllowRecreation(ctx) })
}

// DeleteLoadBalancers returns when the objects are gone, and so are their load balancers.
func (a *Activities) DeleteLoadBalancers(ctx context.Context, call Call, ids plan.Balancers) (Done, error) {
	var balancers []plan.Asset
	for _, id := range ids {
		balancers = append(balancers, plan.Asset{Kind: plan.LoadBalancer, ID: id})
	}
	return a.clean(ctx, call, func(ctx context.Context, t *attempt, c *cleanup.Cleaner) error {
		// Once finalizers are stripped, no controller will delete them, and the sweep must.
		if err := c.DeleteExposed(ctx); err != nil || call.StripAfter > 0 {
			return err
		}
		left, err := t.AWS.Refresh(ctx, balancers)
		if err != nil || len(left) == 0 {
			return err
		}
		balancers = left
		return problem.Await("its controller to delete %s", left[0])
	})
}

// AwaitDNS returns when Route 53 has no record that points at a deleted load balancer, or when external-dns has had
// its interval. What is left then is named at the end.
func (a *Activities) AwaitDNS(ctx context.Context, call Call, dns plan.DNS) (Done, error) {
	// A sync that has just begun must end, and the next one too.
	interval := time.Duration(dns.Interval())
	wait := interval + max(interval/4, 3*time.Second)
	var left []string
	var nextRead time.Time
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		if time.Since(t.began) > wait || time.Now().After(t.deadline) {
			return nil
		}
		if time.Now().After(nextRead) {
			left = nil
			for _, record := range t.AWS.DNSRecords(ctx, dns) {
				left = append(left, record.ID)
			}
			nextRead = time.Now().Add(interval / 6) // Route 53 allows a whole account five calls a second.
		}
		if len(left) == 0 {
			return nil
		}
		return errLookAgain{problem.Await("external-dns to delete %s", text.Some(left, 3))}
	})
}

// DeleteFinalized returns when the custom resources' controllers have finished with them.
func (a *Activities) DeleteFinalized(ctx context.Context, call Call, waves [][]guard.Ref) (Done, error) {
	return a.clean(ctx, call, func(ctx context.Context, _ *attempt, c *cleanup.Cleaner) error {
		return c.DeleteFinalized(ctx, waves)
	})
}

// DeleteVolumes returns when the CSI driver has deleted the approved volumes.
func (a *Activities) DeleteVolumes(ctx context.Context, call Call, going plan.VolumeDeletion) (Done, error) {
	return a.clean(ctx, call, func(ctx context.Context, _ *attempt, c *cleanup.Cleaner) error {
		return c.DeleteVolumes(ctx, going)
	})
}

// DeleteKarpenterNodes returns when Karpenter has terminated its instances.
func (a *Activities) DeleteKarpenterNodes(ctx context.Context, call Call, _ struct{}) (Done, error) {
	return a.clean(ctx, call, func(ctx context.Context, _ *attempt, c *cleanup.Cleaner) error {
		return c.DeleteKarpenterNodes(ctx)
	})
}

// CheckClean is the last look into Kubernetes.
func (a *Activities) CheckClean(ctx context.Context, call Call) (Done, error) {
	return a.clean(ctx, call, func(ctx context.Context, _ *attempt, c *cleanup.Cleaner) error { return c.CheckUnexposed(ctx) })
}
