// Package autoscaling is the sandbox's Auto Scaling API. It serves a scenario's self-managed groups, whose instances
// and launch templates live in moto, and the groups behind managed node groups.
//
// One mutex guards all groups. Nothing calls moto or Kubernetes while holding it.
package autoscaling

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/ec2api"
	"github.com/eksflow/eksflow/internal/sandbox/fault"
	"github.com/eksflow/eksflow/internal/sandbox/journal"
	"github.com/eksflow/eksflow/internal/sandbox/targets"
)

// Service holds every account's groups.
type Service struct {
	Moto      awsapi.Moto
	Templates *ec2api.Templates
	Targets   *targets.Registry
	Faults    *fault.Set
	Events    *journal.Writer[journal.Event]

	mu     sync.Mutex
	groups []*Group
}

// request is a call and its parameters.
type request struct {
	*awsapi.Call
	form url.Values
}

// handlers return the content of the reply's Result element, or nil if it has none.
var handlers = map[string]func(*Service, request) (any, error){
	"DescribeAutoScalingGroups":           (*Service).describeGroups,
	"DescribeAutoScalingInstances":        (*Service).describeInstances,
	"DescribeScalingActivities":           (*Service).describeActivities,
	"UpdateAutoScalingGroup":              (*Service).updateGroup,
	"TerminateInstanceInAutoScalingGroup": (*Service).terminateInstance,
	"CreateOrUpdateTags":                  (*Service).putTags,
	"DeleteTags":                          (*Service).deleteTags,
	"LaunchInstances":                     (*Service).launchInstances,
	"StartInstanceRefresh":                (*Service).startRefresh,
	"DescribeInstanceRefreshes":           (*Service).describeRefreshes,
	"CancelInstanceRefresh":               (*Service).cancelRefresh,
	"SuspendProcesses":                    (*Service).suspendProcesses,
	"ResumeProcesses":                     (*Service).resumeProcesses,
	"DescribeWarmPool":                    (*Service).describeWarmPool,
	"PutWarmPool":                         (*Service).putWarmPool,
	"DeleteWarmPool":                      (*Service).deleteWarmPool,
	"AttachLoadBalancerTargetGroups":      (*Service).attachTargetGroups,
	"AttachLoadBalancers":                 (*Service).attachLoadBalancers,
	"DetachLoadBalancerTargetGroups":      (*Service).detachTargetGroups,
}

// Route implements awsapi.Service.
func (s *Service) Route(call *awsapi.Call) func() (awsapi.Reply, error) {
	form := call.Form()
	call.Operation = form.Get("Action")
	call.Write = !strings.HasPrefix(call.Operation, "Describe")
	call.Cluster, call.Resource = s.FindOwner(cmp.Or(
		form.Get("AutoScalingGroupName"), form.Get("AutoScalingGroupNames.member.1"),
		form.Get("Tags.member.1.ResourceId"),
		form.Get("InstanceId"), form.Get("InstanceIds.member.1")))
	return func() (awsapi.Reply, error) {
		handle := handlers[call.Operation]
		if handle == nil {
			return awsapi.Reply{}, awsapi.Errorf(http.StatusBadRequest, "InvalidAction",
				"The sandbox does not implement the Auto Scaling operation %q", call.Operation)
		}
		result, err := handle(s, request{call, form})
		if err != nil {
			return awsapi.Reply{}, err
		}
		return awsapi.XML(response{call.Operation, result})
	}
}

// FindOwner returns the cluster and group for a group name, instance ID or launch template. Both are empty if no group
// matches.
func (s *Service) FindOwner(id string) (cluster, group string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.groups {
		usesTemplate := !g.managed && (id == g.template.ID || id == g.template.Name)
		if id == g.name || usesTemplate || g.instance(id) != nil || g.warmInstance(id) != nil {
			return g.cluster.Name, g.name
		}
	}
	return "", ""
}

// MarkTerminated makes groups replace the instances that were terminated through EC2.
func (s *Service) MarkTerminated(ids []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.groups {
		for _, id := range ids {
			if i := g.instance(id); i != nil && !g.managed {
				i.state, i.terminatedByEC2 = terminating, true
			} else if i := g.warmInstance(id); i != nil {
				g.removeInstance(i)
			}
		}
	}
}

// listGroups returns the groups of an account and region. The caller holds the lock.
func (s *Service) listGroups(scope awsapi.Scope) []*Group {
	return slices.DeleteFunc(slices.Clone(s.groups), func(g *Group) bool { return g.cluster.Scope != scope })
}

// findGroup returns the group with the given name. The caller holds the lock.
func (s *Service) findGroup(scope awsapi.Scope, name string) (*Group, error) {
	for _, g := range s.listGroups(scope) {
		if g.name == name {
			return g, nil
		}
	}
	return nil, validationError("AutoScalingGroup name not found - AutoScalingGroup %s not found", name)
}

// edit changes the group that a request names, under the lock.
func (s *Service) edit(r request, change func(*Group) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, err := s.findGroup(r.Scope(), r.form.Get("AutoScalingGroupName"))
	if err != nil {
		return err
	}
	g.lastWriter = r.Principal
	return change(g)
}

// editSelfManaged is like edit, but rejects a managed node group's Auto Scaling group.
func (s *Service) editSelfManaged(r request, change func(*Group) error) error {
	return s.edit(r, func(g *Group) error {
		if g.managed {
			return errManaged
		}
		return change(g)
	})
}

var errManaged = validationError(
	"The sandbox launches and terminates a managed node group's instances only through EKS")

func validationError(format string, args ...any) error {
	return awsapi.Errorf(http.StatusBadRequest, "ValidationError", format, args...)
}
