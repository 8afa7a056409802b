package nodes

import (
	"context"
	"slices"
	"strconv"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/aws"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
)

// roll is one attempt's view of an Auto Scaling group that is being rolled.
type roll struct {
	*step.Attempt
	update plan.VersionUpdate

	group *aws.ScalingGroup
	state groupState
	surge surge
	// registered has each of the cluster's nodes, and who has cordoned it.
	registered map[string]cordon
}

// refresh reads the group and its nodes, and brings the surge up to date with them.
func (r *roll) refresh(ctx context.Context) (err error) {
	r.group, err = r.AWS.ScalingGroup(ctx, r.update.Name)
	if err != nil {
		return err
	}
	nodes, err := r.listNodes(ctx)
	if err != nil {
		return err
	}
	r.readState(nodes)
	var ok bool
	r.surge, ok = parseSurge(r.group.Tag(observe.SurgeTag), r.state)
	if !ok {
		return problem.New(problem.Failed,
			"the tag %s on %s has been edited; check the group's size, and delete the tag",
			observe.SurgeTag, r.update.Resource)
	}
	return r.saveSurge(ctx, r.surge.follow(r.state))
}

// listNodes returns the cluster's nodes, and records who has cordoned each.
func (r *roll) listNodes(ctx context.Context) (nodes []plan.Node, err error) {
	client, err := r.Kube(ctx)
	if err != nil {
		return nil, err
	}
	r.registered = map[string]cordon{}
	err = client.EachNode(ctx, nil, func(node *corev1.Node) {
		nodes = append(nodes, observe.NodeOf(node))
		switch {
		case !node.Spec.Unschedulable:
			r.registered[node.Name] = notCordoned
		case kube.CordonedFor(node) == "":
			r.registered[node.Name] = cordonedByOthers
		default:
			r.registered[node.Name] = cordonedByRoll
		}
	})
	if err == nil && r.update.ByImage && r.update.Image.IsSet() {
		nodes = slices.DeleteFunc(nodes, func(n plan.Node) bool { return n.Kind != plan.SelfManagedNode })
		err = r.ReadNodeImages(ctx, nodes)
	}
	return nodes, err
}

func (r *roll) readState(nodes []plan.Node) {
	byInstance := map[string]plan.Node{}
	for _, node := range nodes {
		byInstance[node.Instance] = node
	}
	r.state = groupState{
		name: r.update.Name, zones: r.group.AvailabilityZones, weight: 1,
		desired: awssdk.ToInt32(r.group.DesiredCapacity), minSize: awssdk.ToInt32(r.group.MinSize),
		maxSize: awssdk.ToInt32(r.group.MaxSize),
	}
	for _, instance := range r.group.Instances {
		m := member{
			zone: awssdk.ToString(instance.AvailabilityZone), current: r.isCurrent(instance), weight: 1,
			inService: instance.LifecycleState == types.LifecycleStateInService,
		}
		if !m.inService && !strings.HasPrefix(string(instance.LifecycleState), "Pending") {
			continue
		}
		id := awssdk.ToString(instance.InstanceId)
		if m.inService {
			m.Node = byInstance[id]
		}
		m.Instance = id
		m.old = isOutdated(m.Node, r.update) || r.hasOldImageOrTemplate(m)
		m.cordon = r.registered[m.Name]
		if weight, err := strconv.ParseInt(awssdk.ToString(instance.WeightedCapacity), 10, 32); err == nil {
			m.weight = max(int32(weight), 1)
		}
		r.state.weight = max(r.state.weight, m.weight)
		r.state.members = append(r.state.members, m)
	}
	slices.SortStableFunc(r.state.members, func(a, b member) int { return a.CreatedAt.Compare(b.CreatedAt) })
}

// hasOldImageOrTemplate reports whether a member is replaced for one of those, whatever its minor.
func (r *roll) hasOldImageOrTemplate(m member) bool {
	byImage := r.update.ByImage && r.update.Image.IsMissedBy(m.Image)
	return m.hasJoined() && (byImage || r.update.ByTemplate && !m.current)
}

// isCurrent reports false only for an instance that is known to come from another launch template version.
func (r *roll) isCurrent(instance types.Instance) bool {
	if instance.LaunchTemplate == nil {
		return true
	}
	version := awssdk.ToString(instance.LaunchTemplate.Version)
	return version == r.update.TemplateVersion || strings.HasPrefix(version, "$") ||
		strings.HasPrefix(r.update.TemplateVersion, "$")
}

// saveSurge writes a surge to the group's tag. If the surge has ended, it first restores the maximum size, as far as
// the desired capacity allows, unless someone has set another.
func (r *roll) saveSurge(ctx context.Context, s surge) error {
	if s.tag() != r.surge.tag() {
		restoredMax := max(s.originalMax, r.state.desired)
		if s.added == 0 && restoredMax < r.state.maxSize && r.state.maxSize <= s.raisedMax {
			if err := r.group.Resize(ctx, nil, restoredMax); err != nil {
				return err
			}
			r.state.maxSize = restoredMax
		}
		if err := r.group.SetTag(ctx, observe.SurgeTag, s.tag()); err != nil {
			return err
		}
	}
	r.surge = s
	return nil
}
