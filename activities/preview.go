package activities

import (
	"context"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/network"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/ttl"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// ReadPreview returns what exists under the cluster's name, with the preview that each belongs to. It reads no more
// than the cluster if that is this preview's.
func (a *Activities) ReadPreview(ctx context.Context, call Call, preview string) (ttl.State, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (s ttl.State, err error) {
		if s.Cluster, err = readClusterTag(ctx, attempt); err != nil || s.BelongsTo(preview) {
			return s, err
		}
		s.Others, err = readOtherTags(ctx, attempt, true, true)
		return s, err
	})
}

// planTTL adds a file's ttl to its plan.
func (a *Activities) planTTL(ctx context.Context, attempt *step.Attempt, request apply.Request, p *plan.Plan) error {
	file := request.Spec
	var s ttl.State
	var err error
	if s.Timer, err = readTimer(ctx, attempt.Ref); err != nil {
		return err
	}
	// The plan's own view of the cluster counts, since one may have appeared after it.
	if exists := !p.Cluster.CreatedAt.IsZero(); exists && file.TTL == 0 && s.Timer == nil {
		return nil
	} else if exists {
		if s.Cluster, err = readClusterTag(ctx, attempt); err != nil {
			return err
		}
	}
	if s.Cluster == nil || file.TTL != 0 && !s.HasTimer() {
		if s.Others, err = readOtherTags(ctx, attempt, file.Network != nil, file.IAM != nil); err != nil {
			return err
		}
	}
	ttl.PlanApply(p, file, request.Waive, s)
	if p.HasAction(ttl.Start.Is) && !a.limits.PlanOnly && a.limits.CheckWorkflow(api.TeardownClusterType) != nil {
		p.Findingf(api.SeverityBlocker, "ttl", "the worker",
			"add TeardownCluster to its --allow-workflow, use another task queue, or leave the ttl out",
			"it may not run a teardown, so the ttl could never be carried out")
	}
	if p.HasAction(ttl.Start.Is) {
		checkMayTearDown(ctx, attempt, p, request.Waive)
	}
	return ctx.Err()
}

// checkMayTearDown adds a blocker if IAM's simulator denies the worker the cluster's deletion. A dry run may use a
// role that only reads, so it gets a warning.
func checkMayTearDown(ctx context.Context, attempt *step.Attempt, p *plan.Plan, waivers []string) {
	const action = "eks:DeleteCluster"
	verdicts, err := attempt.AWS.Simulator().Simulate(ctx,
		aws.Permission{Actions: []string{action}, Resource: p.Cluster.ARN})
	if err != nil || verdicts[action] == aws.Unknown {
		p.AddNotChecked(api.NotChecked{
			Check: "ttl", Object: action, Reason: "whether the worker may tear the cluster down when the ttl runs out",
		})
		return
	}
	if verdicts[action] == aws.Denied {
		severity := api.SeverityBlocker
		if attempt.DryRun {
			severity = api.SeverityWarning
		}
		p.Findingf(severity, "permissions", action, "attach deploy/iam/teardown.json, or leave the ttl out",
			"the worker is denied this, and the ttl's teardown needs it")
		plan.Waive(p.Findings[len(p.Findings)-1:], waivers)
	}
}

// planTimerEnd adds the end of the cluster's timer to a teardown's plan, unless the teardown is that timer's.
func planTimerEnd(ctx context.Context, attempt *step.Attempt, options api.TeardownOptions, p *plan.Plan) error {
	if options.Preview != "" {
		return nil
	}
	timer, err := readTimer(ctx, attempt.Ref)
	ttl.PlanTeardown(p, timer)
	return err
}

// readClusterTag returns nil if there is no cluster.
func readClusterTag(ctx context.Context, attempt *step.Attempt) (*ttl.Resource, error) {
	cluster, err := attempt.Describe(ctx)
	if err != nil {
		return nil, aws.IgnoreNotFound(err)
	}
	return &ttl.Resource{
		Kind: api.ResourceCluster, ID: awssdk.ToString(cluster.Arn), Preview: cluster.Tags[api.PreviewTag],
	}, nil
}

// readOtherTags returns the VPCs and the roles that eksflow created for the cluster. A worker that never creates them
// may be denied the lists, and may have no route to IAM.
func readOtherTags(ctx context.Context, attempt *step.Attempt, vpcs, roles bool) (found []ttl.Resource, err error) {
	var live plan.Live
	if vpcs {
		if live.Network, err = network.Read(ctx, attempt.AWS, attempt.Name); err != nil && !aws.IsDenied(err) {
			return nil, err
		}
	}
	for _, vpc := range live.Network.Of(api.AWSVPC) {
		found = append(found, ttl.Resource{Kind: api.ResourceNetwork, ID: vpc.ID, Preview: vpc.Tags[api.PreviewTag]})
	}
	if roles {
		iamCtx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := attempt.ReadIAM(iamCtx, &live, nil, false); err != nil && !aws.IsDenied(err) &&
			(len(found) > 0 || !aws.IsUnanswered(err)) {
			return nil, err
		}
	}
	for _, role := range live.IAM.Roles {
		found = append(found,
			ttl.Resource{Kind: api.ResourceRole, ID: role.RoleName, Preview: role.Tags[api.PreviewTag]})
	}
	return found, ctx.Err()
}

// setPreviewTags gives resources a preview's ID.
func setPreviewTags(ctx context.Context, attempt *step.Attempt, resources []ttl.Resource, preview string) (err error) {
	for _, r := range resources {
		switch r.Kind {
		case api.ResourceCluster:
			err = attempt.AWS.TagEKSResource(ctx, r.ID, map[string]string{api.PreviewTag: preview})
		case api.ResourceNetwork:
			err = attempt.AWS.TagEC2Resource(ctx, r.ID, api.PreviewTag, preview)
		default:
			// The worker's policy allows the call only with the cluster's tag in it.
			_, err = attempt.AWS.IAM().TagRole(ctx, &iam.TagRoleInput{RoleName: &r.ID, Tags: []types.Tag{
				{Key: new(api.PreviewTag), Value: &preview},
				{Key: new(spec.ClusterTag), Value: new(attempt.AWS.ClusterARN(attempt.Name))},
			}})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
