package activities

import (
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// ReadMapping returns a role's line in aws-auth, or nil.
func (a *Activities) ReadMapping(ctx context.Context, call Call, role string) (*spec.Mapping, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (*spec.Mapping, error) {
		auth, _, _, err := t.awsAuth(ctx)
		if err != nil {
			return nil, err
		}
		return auth.Find(role), nil
	})
}

// statusLag is how long EKS may show the old status after it has accepted a delete.
const statusLag = 10 * time.Second

// Delete returns when the thing is gone. EKS takes a group's role out of aws-auth on the way,
// so keep has a stand-in from before the request until the group has gone.
func (a *Activities) Delete(ctx context.Context, call Call, removal plan.Removal, keep *spec.Mapping) (Done, error) {
	var sent time.Time
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		status, issues, err := t.statusOf(ctx, removal.Resource)
		switch {
		case unlessAbsent(err) != nil:
			return err
		case err != nil:
			return t.editMapping(ctx, keep, (*kube.AwsAuth).RestoreRole)
		case strings.HasSuffix(status, "FAILED") && !sent.IsZero() && time.Since(sent) > statusLag:
			return problem.New(problem.Failed, "EKS could not delete %s: %s. Fix that, and run again", removal.Resource, text.Some(issues, 5))
		}
		if err := t.editMapping(ctx, keep, (*kube.AwsAuth).AddStandIn); err != nil {
			return err
		}
		if status != "DELETING" && time.Since(sent) > statusLag {
			if err := t.sendDelete(ctx, removal); unlessAbsent(err) != nil {
				return err
			}
			sent = time.Now()
		}
		return problem.Await("EKS to delete %s", removal.Resource)
	})
}

// editMapping is nil once aws-auth reads back with the edit, or if there is no mapping.
func (t *attempt) editMapping(ctx context.Context, mapping *spec.Mapping, edit func(*kube.AwsAuth, spec.Mapping) error) error {
	if mapping == nil {
		return nil
	}
	auth, _, _, err := t.awsAuth(ctx)
	if err != nil {
		return err
	}
	if err := edit(auth, *mapping); err != nil {
		return err
	}
	return auth.Save(ctx)
}

func (t *attempt) statusOf(ctx context.Context, resource plan.Resource) (string, []string, error) {
	switch resource.Part {
	case plan.ClusterPart:
		cluster, err := t.Describe(ctx)
		return statusOf(cluster, observe.ClusterOf, err)
	case plan.CapabilityPart:
		out, err := t.AWS.EKS.DescribeCapability(ctx, &eks.DescribeCapabilityInput{ClusterName: &t.Name, CapabilityName: &resource.Name})
		if err != nil {
			return "", nil, err
		}
		return string(out.Capability.Status), nil, nil
	case plan.NodeGroupPart:
		group, err := t.AWS.NodeGroup(ctx, t.Name, resource.Name)
		return statusOf(group, observe.GroupOf, err)
	case plan.FargatePart:
		profile, err := t.AWS.Profile(ctx, t.Name, resource.Name)
		return statusOf(profile, observe.ProfileOf, err)
	case plan.AddonPart:
		addon, err := t.AWS.Addon(ctx, t.Name, resource.Name)
		return statusOf(addon, observe.AddonOf, err)
	}
	return "", nil, problem.New(problem.Failed, "eksflow cannot delete %s", resource)
}

func statusOf[Described, Spec any](described *Described, as func(Described) plan.Held[Spec], err error) (string, []string, error) {
	if err != nil {
		return "", nil, err
	}
	held := as(*described)
	return held.Status, held.Issues, nil
}

func (t *attempt) sendDelete(ctx context.Context, removal plan.Removal) (err error) {
	switch removal.Part {
	case plan.ClusterPart:
		_, err = t.AWS.EKS.DeleteCluster(ctx, &eks.DeleteClusterInput{Name: &t.Name})
	case plan.CapabilityPart:
		_, err = t.AWS.EKS.DeleteCapability(ctx, &eks.DeleteCapabilityInput{ClusterName: &t.Name, CapabilityName: &removal.Name})
	case plan.NodeGroupPart:
		_, err = t.AWS.EKS.DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: &t.Name, NodegroupName: &removal.Name})
	case plan.FargatePart:
		_, err = t.AWS.EKS.DeleteFargateProfile(ctx, &eks.DeleteFargateProfileInput{ClusterName: &t.Name, FargateProfileName: &removal.Name})
	case plan.AddonPart:
		_, err = t.AWS.EKS.DeleteAddon(ctx, &eks.DeleteAddonInput{ClusterName: &t.Name, AddonName: &removal.Name, Preserve: removal.Preserve})
	}
	return err
}
