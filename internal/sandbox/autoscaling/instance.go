package autoscaling

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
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

// scaleInCause is the journal's cause for an instance that a lower desired capacity ended.
const scaleInCause = "ScaleIn"

type instance struct {
	// These never change.
	id, zone string
	// source is nil in a managed group.
	source *ec2api.TemplateVersion
	hold   *fault.Hit

	// These are guarded by the service's lock.
	state lifecycle
	// cause is why the group itself ends the instance. dead says that someone has ended it through EC2.
	cause string
	dead  bool

	// Only the group's passes touch these.
	node       string
	terminated bool
}

// instance is nil if the group has none of that ID. The caller holds the lock.
func (g *Group) instance(id string) *instance { return find(g.instances, id) }

// warmInstance is the same for the warm pool.
func (g *Group) warmInstance(id string) *instance { return find(g.warm, id) }

func find(instances []*instance, id string) *instance {
	if at := slices.IndexFunc(instances, func(i *instance) bool { return i.id == id }); at >= 0 {
		return instances[at]
	}
	return nil
}

// drop forgets an instance. The caller holds the lock.
func (g *Group) drop(i *instance) {
	same := func(other *instance) bool { return other == i }
	g.instances, g.warm = slices.DeleteFunc(g.instances, same), slices.DeleteFunc(g.warm, same)
}

// launchCurrent launches from the template version that the group refers to now.
func (g *Group) launchCurrent(ctx context.Context, zone string, state lifecycle) (*instance, error) {
	g.service.mu.Lock()
	ref := g.template
	g.service.mu.Unlock()
	source, err := g.service.Templates.Describe(ctx, g.cluster.Scope, ref)
	if err != nil {
		return nil, err
	}
	return g.launch(ctx, source, zone, state)
}

// launch adds an instance to the group or, if its state is warmed, to the warm pool.
func (g *Group) launch(ctx context.Context, source *ec2api.TemplateVersion, zone string, state lifecycle) (*instance, error) {
	s := g.service
	s.mu.Lock()
	tags := append(slices.Clone(g.tags), tag{Key: "aws:autoscaling:groupName", Value: g.name, PropagateAtLaunch: true})
	join := fault.Target{Cluster: g.cluster.Name, Principal: g.writer, Operation: "JoinNode", Resource: g.name, OnlyByName: true}
	s.mu.Unlock()

	i := &instance{zone: zone, source: source, state: state}
	form := url.Values{
		"Action": {"RunInstances"}, "MinCount": {"1"}, "MaxCount": {"1"}, "InstanceType": {cmp.Or(source.InstanceType, "m5.large")},
		"LaunchTemplate.LaunchTemplateId": {source.ID}, "LaunchTemplate.Version": {source.Number}, "Placement.AvailabilityZone": {i.zone},
		"NetworkInterface.1.DeviceIndex": {"0"}, "NetworkInterface.1.DeleteOnTermination": {"true"},
		"TagSpecification.1.ResourceType": {"instance"},
	}
	for n, t := range slices.DeleteFunc(tags, func(t tag) bool { return !t.PropagateAtLaunch }) {
		form.Set(fmt.Sprintf("TagSpecification.1.Tag.%d.Key", n+1), t.Key)
		form.Set(fmt.Sprintf("TagSpecification.1.Tag.%d.Value", n+1), t.Value)
	}
	var out struct {
		ID string `xml:"instancesSet>item>instanceId"`
	}
	if err := s.Moto.EC2(ctx, g.cluster.Scope, form, &out); err != nil {
		return nil, fmt.Errorf("RunInstances: %w", err)
	}
	i.id = out.ID
	if g.running {
		i.hold = s.Faults.Strike(join, scenario.HoldOperation)
		g.record("RunInstances", i, "")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if state == warmed {
		g.warm = append(g.warm, i)
	} else {
		g.instances = append(g.instances, i)
	}
	return i, nil
}

// join registers an instance's Node, once.
func (g *Group) join(ctx context.Context, i *instance) error {
	if i.node != "" || i.hold.InForce() {
		return nil
	}
	if mapped, err := g.cluster.Mapped(ctx); !mapped {
		return err
	}
	t := g.cluster.NodeTemplate(i.source.Kubernetes(g.cluster.Version()))
	image, _ := images.Find(i.source.ImageID)
	if image.Architecture == "arm64" {
		t.Architecture = "arm64"
	}
	t.OSImage, t.InstanceType = cmp.Or(image.OS, t.OSImage), cmp.Or(i.source.InstanceType, t.InstanceType)
	t.Labels[groupLabel], t.ProviderID = g.name, "aws:///"+i.zone+"/"+i.id
	names, err := nodes.Group{Client: g.cluster.Client, Template: t}.Launch(ctx, 1)
	if err == nil {
		i.node = names[0]
	}
	return err
}

func (g *Group) terminate(ctx context.Context, i *instance) error {
	s := g.service
	s.mu.Lock()
	cause, dead := i.cause, i.dead
	s.mu.Unlock()
	if !dead {
		if drained, err := g.leaveTargetGroups(ctx, i); !drained {
			return err
		}
	}
	if !i.terminated {
		// moto refuses an instance that someone has terminated already, which is as good.
		if _, err := s.Moto.SendEC2(ctx, g.cluster.Scope, url.Values{"Action": {"TerminateInstances"}, "InstanceId.1": {i.id}}); err != nil {
			return fmt.Errorf("TerminateInstances: %w", err)
		}
		i.terminated = true
		g.record("TerminateInstances", i, cause)
		s.Targets.Ended(g.cluster.Name, i.id)
	}
	if i.node != "" {
		if err := (nodes.Group{Client: g.cluster.Client}).Terminate(ctx, []string{i.node}); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	g.drop(i)
	return nil
}

func (g *Group) record(operation string, i *instance, cause string) {
	g.service.Events.Append(journal.Event{
		Time: time.Now(), Cluster: g.cluster.Name, Operation: operation, Resource: i.id, Phase: journal.Successful,
		Zone: i.zone, Cause: cause,
	})
}
