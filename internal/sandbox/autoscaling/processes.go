package autoscaling

import (
	"slices"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

// The scaling processes that have an effect in the sandbox.
const (
	launchProcess    = "Launch"
	terminateProcess = "Terminate"
	rebalanceProcess = "AZRebalance"
	registerProcess  = "AddToLoadBalancer"
	refreshProcess   = "InstanceRefresh"
)

var allProcesses = []string{
	launchProcess, terminateProcess, rebalanceProcess, registerProcess,
	"AlarmNotification", "HealthCheck", refreshProcess, "ReplaceUnhealthy", "ScheduledActions",
}

func (s *Service) suspendProcesses(r request) (any, error) { return nil, s.setSuspended(r, true) }

func (s *Service) resumeProcesses(r request) (any, error) { return nil, s.setSuspended(r, false) }

// setSuspended suspends or resumes the processes that the request names, or all if it names none.
func (s *Service) setSuspended(r request, suspended bool) error {
	names := awsapi.List(r.form, "ScalingProcesses.member")
	if len(names) == 0 {
		names = allProcesses
	}
	for _, name := range names {
		if !slices.Contains(allProcesses, name) {
			return validationError("Scaling process %s is not valid. Valid processes are %v", name, allProcesses)
		}
	}
	return s.edit(r, func(g *Group) error {
		for _, name := range names {
			g.suspended[name] = suspended
		}
		return nil
	})
}
