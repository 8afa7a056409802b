package autoscaling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/catalog"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/images"
	"github.com/eksflow/eksflow/internal/sandbox/nodes"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// Cluster is what a group knows of the cluster that its instances join.
type Cluster struct {
	Name    string
	Scope   awsapi.Scope
	Subnets []string
	Client  kubernetes.Interface
	// Version is the cluster's present minor.
	Version func() string
	// NodeTemplate describes a plain node of that minor.
	NodeTemplate func(version string) nodes.Template
	// Mapped says whether the instances' role can log in as a node.
	Mapped func(context.Context) (bool, error)
}

// Group is one Auto Scaling group.
type Group struct {
	// These never change.
	service   *Service
	cluster   Cluster
	name, arn string
	created   time.Time

	// These are guarded by the service's lock.
	template  ec2api.TemplateRef
	size      size
	tags      []tag
	instances []*instance
	// writer is who last changed the group, for faults that match a principal.
	writer string

	// running is false for the first instances, which know no faults or journal.
	running  bool
	launched int
}

// Add creates a group and its launch template, and returns once its instances
// have joined. Unless it fails, the caller must call Run.
func (s *Service) Add(ctx context.Context, cluster Cluster, spec scenario.AutoScalingGroup) (*Group, error) {
	template, err := s.createTemplate(ctx, cluster, spec)
	if err != nil {
		return nil, err
	}
	g := &Group{
		service: s, cluster: cluster, name: spec.Name, created: time.Now().UTC().Truncate(time.Millisecond),
		arn:      fmt.Sprintf("arn:aws:autoscaling:%s:%s:autoScalingGroup:%s:autoScalingGroupName/%s", cluster.Scope.Region, cluster.Scope.Account, uuid.NewString(), spec.Name),
		template: ec2api.TemplateRef{ID: template.ID, Name: template.Name, Version: cmp.Or(spec.LaunchTemplateVersion, "1")},
		size:     size{spec.Size, spec.Size, spec.Size},
		tags:     []tag{{spec.Name, groupResource, "kubernetes.io/cluster/" + cluster.Name, "owned", true}},
	}
	if err := s.register(g); err != nil {
		return nil, err
	}
	// From version 1 whatever the group refers to, as they were launched before any later one was made.
	for range spec.Size {
		err = cmp.Or(err, g.launch(ctx, template))
	}
	if err = cmp.Or(err, g.pass(ctx)); err != nil {
		s.forget(g)
		return nil, err
	}
	return g, nil
}

// createTemplate returns the first version of a new launch template.
func (s *Service) createTemplate(ctx context.Context, cluster Cluster, spec scenario.AutoScalingGroup) (*ec2api.TemplateVersion, error) {
	version, userData := cluster.Version(), fmt.Sprintf(nodeConfig, cluster.Name)
	content := []ec2api.TemplateContent{{ImageID: images.Optimized(version).ID, UserData: userData}}
	if spec.CustomAMI {
		content = []ec2api.TemplateContent{
			{ImageID: images.Custom(version).ID, UserData: userData},
			{ImageID: images.Custom(catalog.Step(version, 1)).ID, UserData: userData},
		}
	}
	name, err := s.Templates.Create(ctx, cluster.Scope, cluster.Name+"-"+spec.Name, content...)
	if err != nil {
		return nil, err
	}
	return s.Templates.Describe(ctx, cluster.Scope, ec2api.TemplateRef{Name: name, Version: "1"})
}

const nodeConfig = `apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec: {cluster: {name: %q}}
`

func (s *Service) register(g *Group) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if other, err := s.named(g.cluster.Scope, g.name); err == nil {
		return fmt.Errorf("cluster %s has a group of that name; names are unique in an account and region", other.cluster.Name)
	}
	s.groups = append(s.groups, g)
	return nil
}

func (s *Service) forget(g *Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups = slices.DeleteFunc(s.groups, func(other *Group) bool { return other == g })
}

// Run keeps the group at its desired capacity until ctx ends. The group then goes, and its instances stay in moto.
func (g *Group) Run(ctx context.Context) {
	defer g.service.forget(g)
	g.running = true
	// Any failure, such as an upgrade, is repaired by the next pass. A pass with nothing to do makes no request.
	wait.UntilWithContext(ctx, func(ctx context.Context) { _ = g.pass(ctx) }, 200*time.Millisecond)
}

func (g *Group) pass(ctx context.Context) (err error) {
	g.service.mu.Lock()
	missing, ref := g.scaleIn(), g.template
	var staying, leaving []*instance
	for _, i := range g.instances {
		if i.state == terminating {
			leaving = append(leaving, i)
		} else {
			i.state, staying = inService, append(staying, i)
		}
	}
	g.service.mu.Unlock()

	for _, i := range leaving {
		err = errors.Join(err, g.terminate(ctx, i))
	}
	for _, i := range staying {
		err = errors.Join(err, g.join(ctx, i))
	}
	if missing > 0 {
		source, describeErr := g.service.Templates.Describe(ctx, g.cluster.Scope, ref)
		if describeErr != nil {
			return errors.Join(err, describeErr)
		}
		// One a pass, so that the capacity is read again before each.
		err = errors.Join(err, g.launch(ctx, source))
	}
	return err
}

// scaleIn marks surplus instances, those of the oldest template version first, and says how many are missing.
// As in AWS, nothing drains them. The caller holds the lock.
func (g *Group) scaleIn() (missing int) {
	live := slices.DeleteFunc(slices.Clone(g.instances), func(i *instance) bool { return i.state == terminating })
	slices.SortStableFunc(live, func(a, b *instance) int {
		return cmp.Or(cmp.Compare(len(a.source.Number), len(b.source.Number)), cmp.Compare(a.source.Number, b.source.Number))
	})
	for _, i := range live[:max(0, len(live)-g.size.desired)] {
		i.state = terminating
	}
	return g.size.desired - len(live)
}

func (g *Group) zones() []string {
	return []string{g.cluster.Scope.Region + "a", g.cluster.Scope.Region + "b"}
}
