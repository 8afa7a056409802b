package activities

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

// launchRetry is the time between two requests to zones that have no capacity.
const launchRetry = 15 * time.Second

// scalingRoll is one attempt's view of an Auto Scaling group that is being rolled.
type scalingRoll struct {
	*attempt
	move plan.Move

	group *cloud.ScalingGroup
	// weight is the capacity that one instance counts for.
	weight int32
	roster roster
	surge  surge

	// resized is set once the attempt has left the choice of a zone to Auto Scaling.
	resized bool
	// shortage is why the last request for an instance failed. shortages counts those that did.
	shortage   error
	shortageAt time.Time
	shortages  int
}

// SurgeNode returns the next node to take out of an Auto Scaling group, once a new one is Ready in its zone.
// It returns nil when no old node is left and the group has its own size.
func (a *Activities) SurgeNode(ctx context.Context, call Call, move plan.Move) (*OldNode, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (next *OldNode, err error) {
		r := &scalingRoll{attempt: t, move: move}
		err = t.await(ctx, func() (err error) {
			next, err = r.advance(ctx)
			return err
		})
		return next, err
	})
}

func (r *scalingRoll) advance(ctx context.Context) (*OldNode, error) {
	if err := r.look(ctx); err != nil {
		return nil, err
	}
	if r.surge.added == 0 && len(r.roster.old()) == 0 {
		return nil, nil
	}
	if err := r.checkArrivals(); err != nil {
		return nil, err
	}
	step, err := r.surge.next(r.roster)
	switch {
	case err != nil:
		return nil, err
	case step.launch:
		return nil, cmp.Or(r.launch(ctx, step.surge), problem.Await("%s to launch an instance", r.move.Resource))
	case step.remove == nil:
		return nil, r.record(ctx, step.surge)
	}
	if err := r.record(ctx, step.surge); err != nil {
		return nil, err
	}
	node := &OldNode{Name: step.remove.Name, Instance: step.remove.Instance, Group: r.move.Name, Force: r.move.Force}
	return node, r.steerPods(ctx, step)
}

// look reads the group and its nodes, and ends a surge whose instance has gone.
func (r *scalingRoll) look(ctx context.Context) (err error) {
	if r.group, err = r.AWS.ScalingGroup(ctx, r.move.Name); err != nil {
		return err
	}
	nodes, err := r.Nodes(ctx, "")
	if err != nil {
		return err
	}
	r.readRoster(nodes)
	var ok bool
	if r.surge, ok = parseSurge(r.group.Tag(observe.SurgeTag), r.roster); !ok {
		return problem.New(problem.Failed, "the tag %s on %s has been edited; check the group's size, and delete the tag",
			observe.SurgeTag, r.move.Resource)
	}
	return r.record(ctx, r.surge.settled(r.roster))
}

func (r *scalingRoll) readRoster(nodes []plan.Node) {
	byInstance := map[string]plan.Node{}
	for _, node := range nodes {
		byInstance[node.Instance] = node
	}
	var all members
	r.weight = 1
	for _, instance := range r.group.Instances {
		serving := instance.LifecycleState == types.LifecycleStateInService
		if !serving && !strings.HasPrefix(string(instance.LifecycleState), "Pending") {
			continue
		}
		id := aws.ToString(instance.InstanceId)
		m := member{zone: aws.ToString(instance.AvailabilityZone), current: r.isCurrent(instance)}
		if serving {
			m.Node = byInstance[id]
		}
		m.Instance, m.old = id, outOfStep(m.Node, r.move)
		all = append(all, m)
		if weight, err := strconv.ParseInt(aws.ToString(instance.WeightedCapacity), 10, 32); err == nil {
			r.weight = max(r.weight, int32(weight))
		}
	}
	slices.SortStableFunc(all, func(a, b member) int { return a.CreatedAt.Compare(b.CreatedAt) })
	instances := func(capacity *int32) int32 { return (aws.ToInt32(capacity) + r.weight - 1) / r.weight }
	r.roster = roster{
		name: r.move.Name, zones: r.group.AvailabilityZones, members: all,
		desired: instances(r.group.DesiredCapacity), minSize: instances(r.group.MinSize), maxSize: aws.ToInt32(r.group.MaxSize),
	}
}

// isCurrent is false only of an instance that is known to come from another launch template version.
func (r *scalingRoll) isCurrent(instance types.Instance) bool {
	if instance.LaunchTemplate == nil {
		return true
	}
	version := aws.ToString(instance.LaunchTemplate.Version)
	return version == r.move.TemplateVersion || strings.HasPrefix(version, "$") || strings.HasPrefix(r.move.TemplateVersion, "$")
}

// checkArrivals fails if the launch template has just given a node of the wrong version.
func (r *scalingRoll) checkArrivals() error {
	for _, m := range r.surge.arrivals(r.roster) {
		if r.surge.added > 0 && m.old && m.current && !m.CreatedAt.Before(r.began.Truncate(time.Second)) {
			return problem.New(problem.Failed,
				"the new node %s of %s runs %s, not %s. Cancel, and give a launch template version with a %[4]s image",
				m.Name, r.move.Resource, m.Kubelet, r.move.To)
		}
	}
	return nil
}

// record writes a surge to the group's tag. One that has ended first gives the group its own maximum back,
// as far as the group's size allows, unless somebody has set another.
func (r *scalingRoll) record(ctx context.Context, s surge) error {
	if s == r.surge {
		return nil
	}
	own := max(s.ownMax, aws.ToInt32(r.group.DesiredCapacity))
	if s.added == 0 && own < r.roster.maxSize && r.roster.maxSize <= s.raisedMax {
		if err := r.group.Resize(ctx, nil, own); err != nil {
			return err
		}
		r.roster.maxSize = own
	}
	if err := r.group.SetTag(ctx, observe.SurgeTag, s.tag()); err != nil {
		return err
	}
	r.surge = s
	return nil
}

// mayLaunch says what keeps a surge from asking for an instance now.
func (r *scalingRoll) mayLaunch(s surge) error {
	zone, passedOver := s.passedOver(r.roster)
	switch {
	case r.shortage != nil && time.Since(r.shortageAt) < launchRetry:
		return r.shortage
	case passedOver && r.resized:
		return problem.New(problem.Failed, "%s launches no instance in %s, where it has an old node; its activity history says why. "+
			"When the zone has capacity, %s", r.move.Resource, zone, r.again())
	case time.Since(time.Unix(s.since, 0)).Abs() < time.Second:
		// A node's time is in whole seconds, and tells the new node from the others.
		return problem.Await("%s to launch an instance", r.move.Resource)
	case r.surge.added == 0:
		return r.mayDisrupt()
	}
	return nil
}

// launch adds one instance, in the zone of an old node if Auto Scaling lets it choose.
func (r *scalingRoll) launch(ctx context.Context, s surge) error {
	if err := r.mayLaunch(s); err != nil {
		return err
	}
	desired := aws.ToInt32(r.group.DesiredCapacity) + r.weight
	maxSize := max(r.roster.maxSize, desired)
	if maxSize > r.roster.maxSize {
		if r.roster.maxSize > s.raisedMax || r.roster.maxSize < s.ownMax {
			s.ownMax = r.roster.maxSize // Somebody has set another since the surge began.
		}
		s.raisedMax = maxSize
	}
	if err := r.record(ctx, s); err != nil {
		return err
	}
	if len(r.roster.zones) > 1 && r.group.WarmPoolConfiguration == nil && !r.resized {
		if err := r.launchInZone(ctx, maxSize); !cloud.IsLaunchUnsupported(err) {
			return err
		}
	}
	r.resized = true
	return r.group.Resize(ctx, &desired, maxSize)
}

// launchInZone tries each zone that has an old node, so that one without capacity holds up only its own nodes.
func (r *scalingRoll) launchInZone(ctx context.Context, maxSize int32) error {
	if maxSize > r.roster.maxSize {
		if err := r.group.Resize(ctx, nil, maxSize); err != nil {
			return err
		}
	}
	var shortages []string
	for _, zone := range r.roster.wantedZones() {
		// The same token would get the same answer.
		token := requestToken(ctx, zone, r.surge.tag(), strconv.Itoa(r.shortages))
		shortage, err := r.group.Launch(ctx, zone, r.weight, token)
		if cloud.IsLaunchUnderWay(err) {
			return nil
		}
		if err != nil || shortage == "" {
			return err
		}
		shortages = append(shortages, fmt.Sprintf("%s (%s)", zone, shortage))
	}
	r.shortage = problem.Await("capacity for a new node of %s in %s", r.move.Resource, strings.Join(shortages, " or "))
	r.shortageAt = time.Now()
	r.shortages++
	return r.shortage
}

// steerPods has the evicted pods go to new nodes, and keeps the spare there for them.
// In a rollback, it also restores the nodes that the upgrade had begun to take out.
func (r *scalingRoll) steerPods(ctx context.Context, step surgeStep) error {
	client, err := r.Kube(ctx)
	if err != nil {
		return err
	}
	old := map[string]bool{}
	for _, m := range r.roster.members {
		old[m.Name] = m.old
	}
	return client.EditNodes(ctx, func(node *corev1.Node) {
		isOld, inGroup := old[node.Name]
		switch {
		case !inGroup, node.Name == step.remove.Name:
		case isOld:
			kube.PreferOtherNodes(node, r.move.Name)
		default:
			kube.Restore(node, r.move.Name)
			if node.Name == step.spare {
				kube.DisableScaleDown(node, r.move.Name)
			}
		}
	})
}

// TerminateNode ends a drained node's instance once load balancers have let go of it, and returns when the node is gone.
func (a *Activities) TerminateNode(ctx context.Context, call Call, move plan.Move, node OldNode) (Done, error) {
	return performOn(ctx, a, call, func(ctx context.Context, t *attempt) error {
		r := &scalingRoll{attempt: t, move: move}
		if err := r.look(ctx); err != nil {
			return err
		}
		if r.roster.has(node.Instance) {
			// Auto Scaling deregisters the instance from the group's own load balancers, and waits for that.
			own := slices.Concat(r.group.TargetGroupARNs, r.group.LoadBalancerNames)
			if err := t.awaitDeregistration(ctx, []string{node.Instance}, own); err != nil {
				return err
			}
		}
		return t.await(ctx, func() error { return r.terminate(ctx, node) })
	})
}

func (r *scalingRoll) terminate(ctx context.Context, old OldNode) error {
	if err := r.look(ctx); err != nil {
		return err
	}
	var node *corev1.Node
	if old.Name != "" {
		client, err := r.Kube(ctx)
		if err != nil {
			return err
		}
		if node, err = client.Node(ctx, old.Name); err != nil {
			return err
		}
	}
	switch {
	case !r.roster.has(old.Instance) && node == nil:
		return nil
	case !r.roster.has(old.Instance):
		return problem.Await("node %s to leave the cluster", old.Name)
	case node != nil && !node.Spec.Unschedulable:
		return problem.New(problem.Failed, "node %s was uncordoned after its drain. To drain it again, %s", old.Name, r.again())
	}
	// What an autoscaler has added meanwhile stays. If it has taken the spare, the group replaces this instance.
	s := r.surge
	s.size = max(s.size, r.roster.desired-s.added)
	if err := r.record(ctx, s); err != nil {
		return err
	}
	shrink := s.added > 0 && r.roster.desired > max(s.size, r.roster.minSize)
	return cmp.Or(r.group.Terminate(ctx, old.Instance, shrink), problem.Await("instance %s to end", old.Instance))
}
