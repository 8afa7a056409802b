package autoscaling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/fault"
	"github.com/eksflow/eksflow/internal/sandbox/images"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

const groupLabel = "sandbox.eksflow.io/group"

type lifecycle string

const (
	pending     lifecycle = "Pending"
	inService   lifecycle = "InService"
	terminating lifecycle = "Terminating"
	warmed      lifecycle = "Warmed:Stopped"
)

// scaleInCause is the journal's cause for an instance that was terminated because the desired capacity fell.
const scaleInCause = "ScaleIn"

type instance struct {
	// These never change.
	id, zone string
	// templateVersion is nil in a managed group.
	templateVersion *ec2api.TemplateVersion
	hold            *fault.Hit
	// bootedAt is when it can join as a node.
	bootedAt time.Time

	// These are guarded by the service's lock.
	state       lifecycle
	inServiceAt time.Time
	// cause is why the group itself terminates the instance. terminatedByEC2 is set if a caller terminated it through
	// EC2.
	cause           string
	terminatedByEC2 bool

	// Only the group's reconcile loop uses these.
	node       string
	terminated bool
}

// instance returns the instance with the given ID, or nil. The caller holds the lock.
func (g *Group) instance(id string) *instance { return findInstance(g.instances, id) }

// warmInstance returns the warm pool's instance with the given ID, or nil. The caller holds the lock.
func (g *Group) warmInstance(id string) *instance { return findInstance(g.warm, id) }

func findInstance(instances []*instance, id string) *instance {
	if at := slices.IndexFunc(instances, func(i *instance) bool { return i.id == id }); at >= 0 {
		return instances[at]
	}
	return nil
}

// removeInstance removes an instance from the group or its warm pool. The caller holds the lock.
func (g *Group) removeInstance(i *instance) {
	same := func(other *instance) bool { return other == i }
	g.instances = slices.DeleteFunc(g.instances, same)
	g.warm = slices.DeleteFunc(g.warm, same)
}

// launchCurrent launches from the template version that the group refers to now.
func (g *Group) launchCurrent(ctx context.Context, zone string, state lifecycle, count int) ([]string, error) {
	if count == 0 {
		return nil, nil
	}
	g.service.mu.Lock()
	ref := g.launchTemplate()
	g.service.mu.Unlock()
	source, err := g.service.Templates.Describe(ctx, g.cluster.Scope, ref)
	if err != nil {
		return nil, err
	}
	return g.launch(ctx, source, zone, state, count)
}

// launch adds instances to the group or, if their state is warmed, to the warm pool. It returns their IDs.
func (g *Group) launch(
	ctx context.Context, source *ec2api.TemplateVersion, zone string, state lifecycle, count int,
) ([]string, error) {
	if count == 0 {
		return nil, nil
	}
	// The boot counts from now, since the time that moto takes is no part of EC2's.
	var bootedAt time.Time
	if boot := g.cluster.Behavior().NodeBoot.Duration; g.running && boot > 0 {
		bootedAt = time.Now().Add(boot)
		time.AfterFunc(boot, g.wake)
	}
	s := g.service
	s.mu.Lock()
	tags := append(slices.Clone(g.tags), tag{Key: "aws:autoscaling:groupName", Value: g.name, PropagateAtLaunch: true})
	join := fault.Target{
		Cluster: g.cluster.Name, Principal: g.lastWriter, Operation: "JoinNode", Resource: g.name, ExplicitOnly: true,
	}
	s.mu.Unlock()

	form := url.Values{
		"Action": {"RunInstances"}, "MinCount": {strconv.Itoa(count)}, "MaxCount": {strconv.Itoa(count)},
		"InstanceType":                    {cmp.Or(source.InstanceType, "m5.large")},
		"LaunchTemplate.LaunchTemplateId": {source.ID}, "LaunchTemplate.Version": {source.Number},
		"Placement.AvailabilityZone":     {zone},
		"NetworkInterface.1.DeviceIndex": {"0"}, "NetworkInterface.1.DeleteOnTermination": {"true"},
		"TagSpecification.1.ResourceType": {"instance"},
	}
	for n, t := range slices.DeleteFunc(tags, func(t tag) bool { return !t.PropagateAtLaunch }) {
		form.Set(fmt.Sprintf("TagSpecification.1.Tag.%d.Key", n+1), t.Key)
		form.Set(fmt.Sprintf("TagSpecification.1.Tag.%d.Value", n+1), t.Value)
	}
	var out struct {
		IDs []string `xml:"instancesSet>item>instanceId"`
	}
	if err := s.Moto.EC2(ctx, g.cluster.Scope, form, &out); err != nil {
		return nil, fmt.Errorf("RunInstances: %w", err)
	}
	var launched []*instance
	for _, id := range out.IDs {
		i := &instance{id: id, zone: zone, templateVersion: source, state: state, bootedAt: bootedAt}
		if g.running {
			i.hold = s.Faults.Trigger(join, scenario.HoldOperation)
			g.recordEvent("RunInstances", i, "")
		}
		launched = append(launched, i)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range out.IDs {
		g.recordLaunch("Successful", "Launching a new EC2 instance: "+id, "")
	}
	if state == warmed {
		g.warm = append(g.warm, launched...)
	} else {
		g.instances = append(g.instances, launched...)
	}
	return out.IDs, nil
}

// registerNodes creates a Node for each instance that has booted and has none yet.
func (g *Group) registerNodes(ctx context.Context, instances []*instance) error {
	joining := slices.DeleteFunc(instances, func(i *instance) bool {
		return i.node != "" || i.hold.IsActive() || time.Now().Before(i.bootedAt)
	})
	if len(joining) == 0 {
		return nil
	}
	if mapped, err := g.cluster.IsRoleMapped(ctx); !mapped {
		return err
	}
	return nodes.ForEach(joining, func(i *instance) error { return g.registerNode(ctx, i) })
}

func (g *Group) registerNode(ctx context.Context, i *instance) error {
	t := g.cluster.NodeTemplate(i.templateVersion.KubernetesVersion(g.cluster.Version()))
	image, _ := images.Find(i.templateVersion.ImageID)
	if image.Architecture == "arm64" {
		t.Architecture = "arm64"
	}
	t.OSImage = cmp.Or(image.OS, t.OSImage)
	t.InstanceType = cmp.Or(i.templateVersion.InstanceType, t.InstanceType)
	t.Labels[groupLabel] = g.name
	t.ProviderID = "aws:///" + i.zone + "/" + i.id
	names, err := nodes.Group{Client: g.cluster.Client, Template: t}.Launch(ctx, 1)
	if err == nil {
		i.node = names[0]
	}
	return err
}

// terminate terminates those instances that have left the group's load balancers, and deletes their Nodes.
func (g *Group) terminate(ctx context.Context, instances ...*instance) (err error) {
	s := g.service
	var drained []*instance
	var ids []string
	for _, i := range instances {
		s.mu.Lock()
		terminatedByEC2 := i.terminatedByEC2
		s.mu.Unlock()
		if !terminatedByEC2 {
			if left, leaveErr := g.leaveTargetGroups(ctx, i); !left {
				err = errors.Join(err, leaveErr)
				continue
			}
		}
		drained = append(drained, i)
		if !terminatedByEC2 && !i.terminated {
			ids = append(ids, i.id)
		}
	}
	if err := g.terminateInEC2(ctx, ids...); err != nil {
		return fmt.Errorf("TerminateInstances: %w", err)
	}
	return errors.Join(err, nodes.ForEach(drained, func(i *instance) error { return g.removeTerminated(ctx, i) }))
}

func (g *Group) terminateInEC2(ctx context.Context, ids ...string) error {
	if len(ids) == 0 {
		return nil
	}
	form := url.Values{"Action": {"TerminateInstances"}}
	for n, id := range ids {
		form.Set(fmt.Sprintf("InstanceId.%d", n+1), id)
	}
	// moto stops at an instance that is already terminated, which counts as success here.
	reply, err := g.service.Moto.SendEC2(ctx, g.cluster.Scope, form)
	if err == nil && reply.Err() != nil && len(ids) > 1 {
		for _, id := range ids {
			err = errors.Join(err, g.terminateInEC2(ctx, id))
		}
	}
	return err
}

// removeTerminated removes an instance that EC2 has terminated from its target groups, the cluster and the group.
func (g *Group) removeTerminated(ctx context.Context, i *instance) error {
	s := g.service
	if !i.terminated {
		i.terminated = true
		s.mu.Lock()
		cause := i.cause
		s.mu.Unlock()
		g.cluster.Capacity.release(g.name)
		g.recordEvent("TerminateInstances", i, cause)
		s.Targets.RemoveInstance(g.cluster.Name, i.id)
	}
	if i.node != "" {
		if err := (nodes.Group{Client: g.cluster.Client}).Terminate(ctx, []string{i.node}); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	g.removeInstance(i)
	return nil
}

func (g *Group) recordEvent(operation string, i *instance, cause string) {
	g.service.Events.Append(journal.Event{
		Time: time.Now(), Cluster: g.cluster.Name, Operation: operation, Resource: i.id, Phase: journal.Successful,
		Zone: i.zone, Cause: cause,
	})
}
