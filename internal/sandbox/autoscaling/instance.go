package autoscaling

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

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
)

type instance struct {
	// These never change.
	id, zone string
	source   *ec2api.TemplateVersion
	hold     *fault.Hit

	// state is guarded by the service's lock.
	state lifecycle

	// Only the group's passes touch these.
	node       string
	terminated bool
}

// instance is nil if the group has none of that ID. The caller holds the lock.
func (g *Group) instance(id string) *instance {
	if at := slices.IndexFunc(g.instances, func(i *instance) bool { return i.id == id }); at >= 0 {
		return g.instances[at]
	}
	return nil
}

func (g *Group) launch(ctx context.Context, source *ec2api.TemplateVersion) error {
	s := g.service
	s.mu.Lock()
	tags := append(slices.Clone(g.tags), tag{Key: "aws:autoscaling:groupName", Value: g.name, PropagateAtLaunch: true})
	join := fault.Target{Cluster: g.cluster.Name, Principal: g.writer, Operation: "JoinNode", Resource: g.name, OnlyByName: true}
	s.mu.Unlock()

	i := &instance{zone: g.zones()[g.launched%2], source: source, state: pending}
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
		return fmt.Errorf("RunInstances: %w", err)
	}
	i.id = out.ID
	g.launched++
	if g.running {
		i.hold = s.Faults.Strike(join, scenario.HoldOperation)
		g.record("RunInstances", i.id)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	g.instances = append(g.instances, i)
	return nil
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
	t.Labels[groupLabel], t.Labels[corev1.LabelTopologyZone], t.ProviderID = g.name, i.zone, "aws:///"+i.zone+"/"+i.id
	names, err := nodes.Group{Client: g.cluster.Client, Template: t}.Launch(ctx, 1)
	if err == nil {
		i.node = names[0]
	}
	return err
}

func (g *Group) terminate(ctx context.Context, i *instance) error {
	s := g.service
	if !i.terminated {
		// moto refuses an instance that someone has terminated already, which is as good.
		if _, err := s.Moto.SendEC2(ctx, g.cluster.Scope, url.Values{"Action": {"TerminateInstances"}, "InstanceId.1": {i.id}}); err != nil {
			return fmt.Errorf("TerminateInstances: %w", err)
		}
		i.terminated = true
		g.record("TerminateInstances", i.id)
	}
	if i.node != "" {
		if err := (nodes.Group{Client: g.cluster.Client}).Terminate(ctx, []string{i.node}); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	g.instances = slices.DeleteFunc(g.instances, func(other *instance) bool { return other == i })
	return nil
}

func (g *Group) record(operation, id string) {
	g.service.Events.Append(journal.Event{Time: time.Now(), Cluster: g.cluster.Name, Operation: operation, Resource: id, Phase: journal.Successful})
}
