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
	Instances   []launchedInstances `xml:"Instances>member"`
	Errors      []*launchError      `xml:"Errors>member"`

	// zone and count are what was requested.
	zone  string
	count int
}

type launchedInstances struct {
	Zone string   `xml:"AvailabilityZone"`
	IDs  []string `xml:"InstanceIds>member"`
}

// launchInstances launches as many instances in one zone as EC2 has capacity for, and raises the desired capacity to
// match. With a retry strategy it raises it by all that were requested, so that the group launches the rest.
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
	if first, repeated := g.launches[token]; repeated && (first.zone != zone || first.count != count) {
		return nil, awsapi.Errorf(http.StatusBadRequest, "IdempotentParameterMismatch",
			"The client token has already been used with different parameters.")
	} else if repeated {
		return first, nil
	}
	result := launchResult{Group: g.name, ClientToken: token, zone: zone, count: count}
	target := r.Target()
	target.ExplicitOnly = true
	if s.Faults.Trigger(target, scenario.FailOperation) != nil {
		result.Errors = []*launchError{noCapacityIn(zone)}
		return result, nil
	}
	if err := s.edit(r, func(g *Group) error { return g.checkLaunch(count) }); err != nil {
		return nil, err
	}
	granted, shortage := g.reserve(zone, count)
	s.mu.Lock()
	if r.form.Get("RetryStrategy") == "retry-with-group-configuration" {
		g.size.desired += count
	} else {
		g.size.desired += granted
	}
	s.mu.Unlock()
	// The launch continues even if the caller disconnects.
	ids, err := g.launchCurrent(context.WithoutCancel(r.HTTP.Context()), zone, pending, granted)
	if err != nil {
		return nil, err
	}
	if len(ids) > 0 {
		result.Instances = []launchedInstances{{zone, ids}}
	}
	if shortage != nil {
		result.Errors = []*launchError{shortage}
	}
	g.launches[token] = result
	return result, nil
}

// checkLaunch returns an error if the group cannot launch that many synchronously. The caller holds the lock.
func (g *Group) checkLaunch(count int) error {
	switch {
	case g.pool != nil:
		return awsapi.Errorf(http.StatusBadRequest, "UnsupportedOperation",
			"LaunchInstances does not support groups with a warm pool")
	case g.suspended[launchProcess]:
		return validationError("The Launch process of group %s is suspended", g.name)
	case g.size.desired+count > g.size.max:
		return validationError("The requested capacity would exceed the group's max size of %d", g.size.max)
	}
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
