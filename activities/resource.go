package activities

import (
	"context"
	"strings"
	"time"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/deploy/awsauth"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// ensureCreated takes the result of describing a resource, and calls create if it does not exist. It returns a
// problem.NotYet until the resource is ACTIVE. It adopts an existing resource only if that has eksflow's tag.
func ensureCreated[Described, Spec any](
	what string, described *Described, describeErr error, convert func(Described) plan.Observed[Spec],
	create func() error,
) error {
	if aws.IsNotFound(describeErr) {
		if err := create(); err != nil && !aws.IsAlreadyExists(err) {
			return err
		}
		return problem.Await("EKS to create %s", what)
	}
	if describeErr != nil {
		return describeErr
	}
	switch observed := convert(*described); {
	case observed.Status == "ACTIVE" && observed.IsOwned():
		return nil
	case observed.Status == "DELETING":
		return problem.Await("the earlier %s to be gone", what)
	case !observed.IsOwned():
		return problem.New(problem.Refused,
			"%s has been made by something else since the plan; run again to plan from there", what)
	case !observed.IsUsable() || observed.Status == "FAILED":
		return problem.New(problem.Failed, "%s is %s: %s. Fix that and run again; nothing was deleted", what,
			observed.Status, text.JoinFirst(observed.Issues, 5))
	case len(observed.Issues) > 0:
		return problem.Await("%s to be ACTIVE, not %s (%s)", what, observed.Status, text.JoinFirst(observed.Issues, 3))
	}
	return problem.Await("EKS to create %s", what)
}

// TagResource adds tags to an EKS resource.
func (a *Activities) TagResource(ctx context.Context, call Call, tagging plan.TagIntent) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return attempt.AWS.TagEKSResource(ctx, tagging.ARN, tagging.Tags)
	})
}

// statusLag is how long EKS may show the old status after it has accepted a delete.
const statusLag = 10 * time.Second

// DeleteResource deletes an EKS resource, and waits for it to be gone. EKS removes a node group's role from aws-auth as
// it deletes the group. If other nodes need that mapping, pass it as keep: a placeholder covers it until the group is
// gone, and it is then restored.
func (a *Activities) DeleteResource(
	ctx context.Context, call Call, removal plan.DeleteIntent, keep *api.AwsAuthMapping,
) (Done, error) {
	var sentAt time.Time
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		status, issues, err := readStatus(ctx, attempt, removal.Resource)
		switch {
		case aws.IgnoreNotFound(err) != nil:
			return err
		case err != nil:
			return editMapping(ctx, attempt, keep, (*kube.AWSAuth).RestoreRole)
		case strings.HasSuffix(status, "FAILED") && !sentAt.IsZero() && time.Since(sentAt) > statusLag:
			return problem.New(problem.Failed,
				"EKS could not delete %s: %s. Fix that, and run again", removal.Resource, text.JoinFirst(issues, 5))
		}
		if err := editMapping(ctx, attempt, keep, (*kube.AWSAuth).AddFallback); err != nil {
			return err
		}
		if status != "DELETING" && time.Since(sentAt) > statusLag {
			if err := attempt.AWS.DeleteResource(ctx, attempt.Name, removal.Resource,
				removal.Preserve); aws.IgnoreNotFound(err) != nil {
				return err
			}
			sentAt = time.Now()
		}
		return problem.Await("EKS to delete %s", removal.Resource)
	})
}

// editMapping applies an edit to aws-auth, unless mapping is nil.
func editMapping(
	ctx context.Context, attempt *step.Attempt, mapping *api.AwsAuthMapping, edit func(*kube.AWSAuth,
		api.AwsAuthMapping) error,
) error {
	if mapping == nil {
		return nil
	}
	client, err := attempt.Kube(ctx)
	if err != nil {
		return err
	}
	return awsauth.Edit(ctx, client, *mapping, edit)
}

// readStatus returns a resource's status and health issues.
func readStatus(ctx context.Context, attempt *step.Attempt, resource api.Resource) (string, []string, error) {
	switch resource.Kind {
	case api.ResourceCluster:
		cluster, err := attempt.Describe(ctx)
		return statusAndIssues(cluster, observe.ClusterOf, err)
	case api.ResourceCapability:
		status, err := attempt.AWS.CapabilityStatus(ctx, attempt.Name, resource.Name)
		return status, nil, err
	case api.ResourceNodeGroup:
		group, err := attempt.AWS.NodeGroup(ctx, attempt.Name, resource.Name)
		return statusAndIssues(group, observe.NodeGroupOf, err)
	case api.ResourceFargateProfile:
		profile, err := attempt.AWS.FargateProfile(ctx, attempt.Name, resource.Name)
		return statusAndIssues(profile, observe.FargateProfileOf, err)
	case api.ResourceAddon:
		addon, err := attempt.AWS.Addon(ctx, attempt.Name, resource.Name)
		return statusAndIssues(addon, observe.AddonOf, err)
	default:
		return "", nil, problem.New(problem.Failed, "eksflow cannot delete %s", resource)
	}
}

func statusAndIssues[Described, Spec any](
	described *Described, convert func(Described) plan.Observed[Spec], err error,
) (string, []string, error) {
	if err != nil {
		return "", nil, err
	}
	observed := convert(*described)
	return observed.Status, observed.Issues, nil
}
