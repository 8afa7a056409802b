// Package targets tracks the instances that are registered in target groups. The groups live in moto, which has no
// deregistration delay and does not know the instances of managed node groups.
package targets

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
)

// DelayAttribute is the target group attribute that says for how many seconds a target drains.
const DelayAttribute = "deregistration_delay.timeout_seconds"

// State is an instance's state in a target group.
type State string

// A target is healthy from the moment that it is registered.
const (
	Healthy  State = "healthy"
	Draining State = "draining"
	Unused   State = "unused"
)

// Registry holds the instance targets of every target group.
type Registry struct {
	Moto   awsapi.Moto
	Events *journal.Writer[journal.Event]
	// VPC is the ID of the clusters' VPC.
	VPC string
	// DefaultVPC returns the ID of moto's default VPC.
	DefaultVPC func(context.Context, awsapi.Scope) (string, error)

	mu sync.Mutex
	// groups is keyed by ARN, and then by instance ID.
	groups map[string]map[string]target
}

type target struct {
	// drainedAt is when the deregistration ends. It is zero while the target is registered.
	drainedAt time.Time
}

func (t target) state() State {
	switch {
	case t.drainedAt.IsZero():
		return Healthy
	case time.Now().Before(t.drainedAt):
		return Draining
	}
	return Unused
}

// Register registers instances as healthy targets, including any that are draining.
func (r *Registry) Register(arn string, instances ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.groups == nil {
		r.groups = map[string]map[string]target{}
	}
	if r.groups[arn] == nil {
		r.groups[arn] = map[string]target{}
	}
	for _, id := range instances {
		r.groups[arn][id] = target{}
	}
}

// Deregister starts draining the given instances that are registered. They drain for the group's deregistration delay.
func (r *Registry) Deregister(ctx context.Context, scope awsapi.Scope, arn string, instances ...string) error {
	current := r.states(arn)
	if !slices.ContainsFunc(instances, func(id string) bool { return current[id] == Healthy }) {
		return nil
	}
	delay, err := r.deregistrationDelay(ctx, scope, arn)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range instances {
		if t, known := r.groups[arn][id]; known && t.state() == Healthy {
			r.groups[arn][id] = target{drainedAt: time.Now().Add(delay)}
		}
	}
	return nil
}

// Set registers those instances, and deregisters all others.
func (r *Registry) Set(ctx context.Context, scope awsapi.Scope, arn string, instances []string) error {
	r.Register(arn, instances...)
	others := slices.DeleteFunc(slices.Collect(maps.Keys(r.states(arn))), func(id string) bool {
		return slices.Contains(instances, id)
	})
	return r.Deregister(ctx, scope, arn, others...)
}

// RemoveGroup removes the targets of a group that has been deleted.
func (r *Registry) RemoveGroup(arn string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.groups, arn)
}

// states returns the state of each instance that is healthy or draining in a group.
func (r *Registry) states(arn string) map[string]State {
	r.mu.Lock()
	defer r.mu.Unlock()
	states := map[string]State{}
	for id, t := range r.groups[arn] {
		if state := t.state(); state != Unused {
			states[id] = state
		}
	}
	return states
}

// GroupsOf lists the groups in which an instance is healthy or draining.
func (r *Registry) GroupsOf(instance string) (arns []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for arn, group := range r.groups {
		if t, known := group[instance]; known && t.state() != Unused {
			arns = append(arns, arn)
		}
	}
	slices.Sort(arns)
	return arns
}

// RemoveInstance removes a terminated instance from every group. It journals the groups where the instance was still a
// target, except those listed in drained.
func (r *Registry) RemoveInstance(cluster, instance string, drained ...string) {
	arns := slices.DeleteFunc(r.GroupsOf(instance), func(arn string) bool { return slices.Contains(drained, arn) })
	if len(arns) > 0 {
		r.Events.Append(journal.Event{
			Time: time.Now(), Cluster: cluster, Operation: journal.TargetLost, Resource: instance,
			TargetGroups: arns, Phase: journal.Successful,
		})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, group := range r.groups {
		delete(group, instance)
	}
}

func (r *Registry) deregistrationDelay(ctx context.Context, scope awsapi.Scope, arn string) (time.Duration, error) {
	var reply struct {
		Attributes []struct{ Key, Value string } `xml:"DescribeTargetGroupAttributesResult>Attributes>member"`
	}
	err := r.query(ctx, scope, url.Values{"Action": {"DescribeTargetGroupAttributes"}, "TargetGroupArn": {arn}}, &reply)
	for _, attribute := range reply.Attributes {
		if attribute.Key == DelayAttribute {
			seconds, err := strconv.Atoi(attribute.Value)
			return time.Duration(seconds) * time.Second, err
		}
	}
	return 300 * time.Second, err
}

// IsInstanceType reports whether a group's target type is instance. It fails if there is no such group.
func (r *Registry) IsInstanceType(ctx context.Context, scope awsapi.Scope, arn string) (bool, error) {
	var reply struct {
		Type string `xml:"DescribeTargetGroupsResult>TargetGroups>member>TargetType"`
	}
	err := r.query(ctx, scope,
		url.Values{"Action": {"DescribeTargetGroups"}, "TargetGroupArns.member.1": {arn}}, &reply)
	return reply.Type == "instance", err
}

func (r *Registry) query(ctx context.Context, scope awsapi.Scope, form url.Values, out any) error {
	form.Set("Version", "2015-12-01")
	return r.Moto.Query(ctx, scope, "elasticloadbalancing", form, out)
}
