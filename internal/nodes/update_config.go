package nodes

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// restorePatience is how long a restore waits for EKS. It may hold up a cancel, and the next run can finish it.
const restorePatience = 5 * time.Minute

// liveUpdateConfig returns a group's updateConfig as EKS has it, with any override.
func liveUpdateConfig(group *types.Nodegroup) api.UpdateConfig {
	return spec.Reshape[api.UpdateConfig](group.UpdateConfig)
}

// RecordOverride tags a managed node group with the override that a surge needs, and returns it. It returns nil if the
// group needs none.
func RecordOverride(ctx context.Context, attempt *step.Attempt, name string, surge api.Surge) (*plan.Override, error) {
	described, err := attempt.AWS.NodeGroup(ctx, attempt.Name, name)
	if err != nil {
		return nil, err
	}
	group := observe.NodeGroupOf(*described)
	override, needed := plan.OverrideFor(group, surge)
	// A second record would lose the group's own setting, if the run stopped before the change.
	if live := plan.SurgeOf(liveUpdateConfig(described)); live != override.Own {
		return nil, problem.New(problem.Failed,
			"node group %s still has the %s of an earlier roll, which could not be restored. Set %s, and %s",
			name, plan.UpdateConfigText(live), plan.UpdateConfigText(override.Own), attempt.RetryHint())
	}
	if !needed {
		return nil, nil
	}
	return &override, tagOverride(ctx, attempt, group.ARN, override)
}

func tagOverride(ctx context.Context, attempt *step.Attempt, arn string, override plan.Override) error {
	return attempt.AWS.TagEKSResource(ctx, arn, map[string]string{plan.UpdateConfigTag: override.TagValue()})
}

// RestoreRequest names a managed node group whose override is to be undone.
type RestoreRequest struct {
	Group string `json:"group"`
	// Override, if set, is this run's. It stands in for the tag, which Terraform removes as drift.
	Override *plan.Override `json:"override,omitempty"`
	// Started are the updates that the run has not seen end. EKS may not list them yet.
	Started []api.Operation `json:"started,omitempty"`
}

// Restorer undoes one override, over several polls.
type Restorer struct {
	RestoreRequest
	// sent is the update that restores the setting, once EKS has accepted it.
	sent *api.Operation
}

// Poll gives the group its own updateConfig again, and then removes the tag. It returns a problem.NotYet until then.
// A setting that somebody else has made since stays.
func (r *Restorer) Poll(ctx context.Context, attempt *step.Attempt) error {
	err := r.poll(ctx, attempt)
	if aws.IsNotFound(err) {
		return nil // The group has been deleted.
	}
	return err
}

func (r *Restorer) poll(ctx context.Context, attempt *step.Attempt) error {
	// Updates come first, so that one that ends in between is not missed.
	running, err := r.listRunning(ctx, attempt)
	if err != nil {
		return err
	}
	group, err := attempt.AWS.NodeGroup(ctx, attempt.Name, r.Group)
	if err != nil || group.Status == types.NodegroupStatusDeleting {
		return err
	}
	_, tagged := group.Tags[plan.UpdateConfigTag]
	override, known := plan.RecordedOverride(group.Tags)
	if !tagged && r.Override != nil {
		override, known = *r.Override, true
	}
	configuring := slices.ContainsFunc(running, isConfigUpdate)
	inPlace := r.sent == nil && plan.SurgeOf(liveUpdateConfig(group)) == override.Temporary
	if !known || !inPlace && !configuring {
		if !tagged {
			return nil
		}
		return attempt.AWS.UntagEKSResource(ctx, *group.NodegroupArn, plan.UpdateConfigTag)
	}
	if !tagged {
		if err := tagOverride(ctx, attempt, *group.NodegroupArn, override); err != nil {
			return err
		}
	}
	if len(running) > 0 {
		if !configuring || attempt.Elapsed() > restorePatience {
			return problem.New(problem.Failed, "EKS takes no change to it during %s", running[0])
		}
		return problem.Await("%s", running[0])
	}
	return r.send(ctx, attempt, group, override.Own)
}

func isConfigUpdate(op api.Operation) bool { return op.Type == string(types.UpdateTypeConfigUpdate) }

// listRunning lists the group's unfinished updates. It fails if the restore's own update has failed.
func (r *Restorer) listRunning(ctx context.Context, attempt *step.Attempt) ([]api.Operation, error) {
	resource := api.Resource{Kind: api.ResourceNodeGroup, Name: r.Group}
	running, err := attempt.ListRunningUpdates(ctx, resource)
	if err != nil {
		return nil, err
	}
	for _, op := range r.Started {
		update, err := attempt.AWS.Update(ctx, attempt.UpdateScope(resource), op.UpdateID)
		switch {
		case aws.IgnoreNotFound(err) != nil:
			return nil, err
		case err != nil, !aws.IsUpdateFinished(update):
			running = append(running, op)
		case r.sent != nil && op == *r.sent && update.Status != types.UpdateStatusSuccessful:
			return nil, problem.New(problem.Failed, "%s ended %s: %s", op, update.Status, aws.UpdateErrors(update))
		}
	}
	return running, nil
}

func (r *Restorer) send(ctx context.Context, attempt *step.Attempt, group *types.Nodegroup, own api.Surge) error {
	if attempt.Elapsed() > restorePatience && group.Status != types.NodegroupStatusActive {
		return problem.New(problem.Failed, "it is %s, and EKS takes no change to it", group.Status)
	}
	want := api.NodeConfig{UpdateConfig: plan.WithSurge(liveUpdateConfig(group), own)}
	update, err := attempt.AWS.UpdateNodeGroupConfig(ctx, attempt.Name, r.Group, api.NodeConfig{}, want,
		attempt.RequestToken())
	if err != nil {
		return err
	}
	r.sent = new(observe.OperationOf(api.Resource{Kind: api.ResourceNodeGroup, Name: r.Group}, *update))
	r.Started = append(r.Started, *r.sent)
	return problem.Await("%s", r.sent)
}
