package nodes

import (
	"cmp"
	"context"
	"maps"
	"slices"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// CreateGroup starts creating a managed node group. A group that replaces another starts with at least as many nodes.
func CreateGroup(ctx context.Context, attempt *step.Attempt, want plan.NewNodeGroup) error {
	group := want.NodeGroup
	if want.HopLimit != 0 {
		var err error
		group, err = withHopLimit(ctx, attempt, want)
		if err != nil {
			return err
		}
	}
	if want.Replaces != "" {
		old, err := attempt.AWS.NodeGroup(ctx, attempt.Name, want.Replaces)
		if err != nil {
			return err
		}
		group.ScalingConfig.DesiredSize = new(max(awssdk.ToInt32(group.ScalingConfig.DesiredSize),
			awssdk.ToInt32(old.ScalingConfig.DesiredSize)))
	}
	group.ScalingConfig = plan.ScalingWithDefaults(group.ScalingConfig)
	return attempt.AWS.CreateNodeGroup(ctx, attempt.Name, group, attempt.RequestToken())
}

// withHopLimit returns the group with a launch template that sets a metadata hop limit: its own template if that sets
// one, and otherwise a new template or version.
func withHopLimit(ctx context.Context, attempt *step.Attempt, want plan.NewNodeGroup) (api.NodeGroup, error) {
	group := want.NodeGroup
	token := attempt.RequestToken("launch template")
	template, err := attempt.AWS.NodeGroupTemplate(ctx, group.LaunchTemplate)
	switch {
	case err != nil, template.HopLimit() != 0:
		return group, err
	case template.ID == "":
		template, err = attempt.AWS.EnsureHopLimitTemplate(ctx, attempt.Name, want.HopLimit, *group.DiskSize, token)
	default:
		var oldLimit int32
		oldLimit, err = groupHopLimit(ctx, attempt, want.Replaces)
		if err == nil {
			template, err = attempt.AWS.EnsureHopLimitVersion(ctx, template, cmp.Or(oldLimit, want.HopLimit), token)
		}
	}
	group.LaunchTemplate = api.LaunchTemplate{ID: template.ID, Version: template.Version}
	group.DiskSize = nil
	return group, err
}

// groupHopLimit returns the hop limit that a node group's launch template sets, or zero.
func groupHopLimit(ctx context.Context, attempt *step.Attempt, name string) (int32, error) {
	group, err := attempt.AWS.NodeGroup(ctx, attempt.Name, name)
	if err != nil {
		return 0, err
	}
	template, err := attempt.AWS.NodeGroupTemplate(ctx, observe.NodeGroupOf(*group).Spec.LaunchTemplate)
	return template.HopLimit(), err
}

// CopyAttachments gives the successor's Auto Scaling group the old group's target groups, Classic Load Balancers and
// tags. It returns a problem.NotYet until each target group that uses the old nodes has health-checked a new one.
func CopyAttachments(ctx context.Context, attempt *step.Attempt, retired plan.Retirement) error {
	old, err := attempt.AWS.NodeGroupScalingGroup(ctx, attempt.Name, retired.Name)
	if aws.IsDenied(err) {
		return nil // The plan reported this as a finding, so the operator has waived it.
	}
	if old == nil || old.Attachments(attempt.Name).String() == "" {
		return err
	}
	successor, err := attempt.AWS.NodeGroupScalingGroup(ctx, attempt.Name, retired.Successor)
	if successor == nil {
		return cmp.Or(err, problem.Await("node group %s to have an Auto Scaling group", retired.Successor))
	}
	if err := successor.AddAttachments(ctx, old.Attachments(attempt.Name)); err != nil ||
		len(successor.InServiceInstances()) == 0 {
		return err
	}
	for _, targetGroup := range old.TargetGroupARNs {
		checked, err := attempt.AWS.HealthCheckedTargets(ctx, targetGroup)
		if aws.IgnoreAnyNotFound(err) != nil {
			return err
		}
		isChecked := func(instance string) bool { return slices.Contains(checked, instance) }
		if slices.ContainsFunc(old.InServiceInstances(), isChecked) &&
			!slices.ContainsFunc(successor.InServiceInstances(), isChecked) {
			return problem.Await("target group %s to check a node of %s", targetGroup, retired.Successor)
		}
	}
	return nil
}

// SuccessorRequest asks for capacity in a new group for the pods of one wave.
type SuccessorRequest struct {
	Successor string `json:"successor"`
	Wave      Wave   `json:"wave"`
	// Size is how many nodes the successor should have by now. Added counts those added for this wave.
	Size  int32 `json:"size"`
	Added int   `json:"added,omitempty"`
}

// RequiredSize returns the size that a successor must grow to before a wave is drained, or zero if it has enough
// capacity. It waits for the successor's nodes to be Ready, and stops Cluster Autoscaler from removing those that are
// still empty.
func RequiredSize(ctx context.Context, attempt *step.Attempt, request SuccessorRequest) (int32, error) {
	if err := CheckGroupReady(ctx, attempt, request.Successor); err != nil {
		return 0, err
	}
	group, err := attempt.AWS.NodeGroup(ctx, attempt.Name, request.Successor)
	if err != nil {
		return 0, err
	}
	client, err := attempt.Kube(ctx)
	if err != nil {
		return 0, err
	}
	capacity := zoneCapacity{inSuccessor: map[string]bool{}, anywhere: map[string]bool{}}
	err = client.EditNodes(ctx, func(node *corev1.Node) {
		capacity.add(node, request.Successor)
		if node.Labels[kube.NodeGroupLabel] == request.Successor {
			kube.DisableScaleDown(node, request.Wave.Group)
		}
	})
	if err != nil {
		return 0, err
	}
	if size := min(request.Size,
		awssdk.ToInt32(group.ScalingConfig.MaxSize)); awssdk.ToInt32(group.ScalingConfig.DesiredSize) < size {
		return size, nil
	}
	for _, node := range request.Wave.Nodes {
		if capacity.inSuccessor[node.Zone] {
			continue
		}
		if size, err := sizeForZone(ctx, attempt, group, request, node, capacity); size > 0 || err != nil {
			return size, err
		}
	}
	return 0, nil
}

// zoneCapacity says which zones have a node for evicted pods, in the successor or anywhere.
type zoneCapacity struct {
	inSuccessor, anywhere map[string]bool
	// onDemand is set if Karpenter or Auto Mode launches a node wherever a pod needs one.
	onDemand bool
}

func (c *zoneCapacity) add(node *corev1.Node, successor string) {
	observed := observe.NodeOf(node)
	zone := node.Labels[corev1.LabelTopologyZone]
	c.onDemand = c.onDemand || observed.Pool != ""
	if observed.Ready && !node.Spec.Unschedulable && observed.Kind != plan.FargateNode {
		c.anywhere[zone] = true
		c.inSuccessor[zone] = c.inSuccessor[zone] || observed.Group == successor
	}
}

// sizeForZone returns the successor's size plus one while it has no node in a zone that a pod needs, since Auto
// Scaling fills the emptiest zone first. If the successor has no subnet there, the preflight reports that, and the
// health gate keeps the old node if pods stay Pending.
func sizeForZone(
	ctx context.Context, attempt *step.Attempt, group *types.Nodegroup, request SuccessorRequest, node OldNode,
	capacity zoneCapacity,
) (int32, error) {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return 0, err
	}
	pod, err := client.FindZoneBoundPod(ctx, node.Name)
	if pod == "" {
		return 0, err
	}
	zoneBySubnet, err := attempt.AWS.SubnetZones(ctx, group.Subnets)
	zones := slices.Collect(maps.Values(zoneBySubnet))
	if err != nil || !slices.Contains(zones, node.Zone) {
		return 0, err
	}
	desired := awssdk.ToInt32(group.ScalingConfig.DesiredSize)
	fix := "Raise its maximum size"
	switch {
	case request.Added >= len(zones):
		fix = "See why its Auto Scaling group launches none"
	case desired < awssdk.ToInt32(group.ScalingConfig.MaxSize):
		return desired + 1, nil
	}
	if capacity.onDemand || capacity.anywhere[node.Zone] {
		return 0, nil
	}
	return 0, problem.New(problem.Failed,
		"pod %s can run only in %s, where node group %s has no node. %s, or add a node in that zone, and %s",
		pod, node.Zone, request.Successor, fix, attempt.RetryHint())
}
