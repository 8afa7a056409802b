package autoscaling

import (
	"context"
	"net/http"
	"slices"
	"strconv"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

type launchResult struct {
	Group       string `xml:"AutoScalingGroupName"`
	ClientToken string
	Zone        string   `xml:"Instances>member>AvailabilityZone"`
	IDs         []string `xml:"Instances>member>InstanceIds>member"`
}

type insufficientCapacityResult struct {
	Group       string `xml:"AutoScalingGroupName"`
	ClientToken string
	Zone        string `xml:"Errors>member>AvailabilityZone"`
	Code        string `xml:"Errors>member>ErrorCode"`
	Message     string `xml:"Errors>member>ErrorMessage"`
}

// launchInstances launches instances in one zone synchronously, and raises the desired capacity to match.
func (s *Service) launchInstances(r request) (any, error) {
	count, err := strconv.Atoi(r.form.Get("RequestedCapacity"))
	token := r.form.Get("ClientToken")
	if err != nil || count < 1 || count > 100 || token == "" || len(token) > 64 {
		return nil,
			validationError("RequestedCapacity must be between 1 and 100, and ClientToken have 1 to 64 characters")
	}
	var g *Group
	if err := s.editSelfManaged(r, func(found *Group) error {
		g = found
		return nil
	}); err != nil {
		return nil, err
	}
	g.scalingMu.Lock()
	defer g.scalingMu.Unlock()
	zone, err := g.network.requestedZone(r)
	if err != nil {
		return nil, err
	}
	if first, repeated := g.launches[token]; repeated && (first.Zone != zone || len(first.IDs) != count) {
		return nil, awsapi.Errorf(http.StatusBadRequest, "IdempotentParameterMismatch",
			"The client token has already been used with different parameters.")
	} else if repeated {
		return first, nil
	}
	target := r.Target()
	target.ExplicitOnly = true
	if s.Faults.Trigger(target, scenario.FailOperation) != nil {
		return insufficientCapacityResult{
			g.name, token, zone, "InsufficientInstanceCapacity", "There is no capacity in " + zone,
		}, nil
	}
	if err := s.edit(r, func(g *Group) error { return g.raiseDesiredCapacity(count) }); err != nil {
		return nil, err
	}
	result := launchResult{Group: g.name, ClientToken: token, Zone: zone}
	for range count {
		// The launch continues even if the caller disconnects.
		i, err := g.launchCurrent(context.WithoutCancel(r.HTTP.Context()), zone, pending)
		if err != nil {
			return nil, err
		}
		result.IDs = append(result.IDs, i.id)
	}
	g.launches[token] = result
	return result, nil
}

// raiseDesiredCapacity makes room for a synchronous launch. The caller holds the lock.
func (g *Group) raiseDesiredCapacity(count int) error {
	switch {
	case g.pool != nil:
		return awsapi.Errorf(http.StatusBadRequest, "UnsupportedOperation",
			"LaunchInstances does not support groups with a warm pool")
	case g.suspended[launchProcess]:
		return validationError("The Launch process of group %s is suspended", g.name)
	case g.size.desired+count > g.size.max:
		return validationError("The requested capacity would exceed the group's max size of %d", g.size.max)
	}
	g.size.desired += count
	return nil
}

func (n Network) requestedZone(r request) (string, error) {
	zones := awsapi.List(r.form, "AvailabilityZones.member")
	if len(zones) == 0 && len(n.Zones) == 1 {
		zones = n.Zones
	}
	if len(zones) != 1 || !slices.Contains(n.Zones, zones[0]) {
		return "", validationError("AvailabilityZones must be one of the group's zones, which are %v", n.Zones)
	}
	return zones[0], nil
}
