package autoscaling

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/eksflow/eksflow/internal/sandbox/awsapi"
)

func (s *Service) describeGroups(r request) (any, error) {
	names := awsapi.List(r.form, "AutoScalingGroupNames.member")
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []groupShape
	for _, g := range s.listGroups(r.Scope()) {
		if (len(names) == 0 || slices.Contains(names, g.name)) && r.matchesFilters(g.tags) {
			found = append(found, g.shape())
		}
	}
	found, next, err := page(r, found, 100, func(g groupShape) string { return g.Name })
	return struct {
		Groups    []groupShape `xml:"AutoScalingGroups>member"`
		NextToken string       `xml:",omitempty"`
	}{found, next}, err
}

// matchesFilters reports whether a group with the given tags passes every filter of the request.
func (r request) matchesFilters(tags []tag) bool {
	for n := 1; r.form.Has(fmt.Sprintf("Filters.member.%d.Name", n)); n++ {
		name := r.form.Get(fmt.Sprintf("Filters.member.%d.Name", n))
		values := awsapi.List(r.form, fmt.Sprintf("Filters.member.%d.Values.member", n))
		if !slices.ContainsFunc(tags, func(t tag) bool {
			return name == "tag-key" && slices.Contains(values, t.Key) ||
				(name == "tag-value" || name == "tag:"+t.Key) && slices.Contains(values, t.Value)
		}) {
			return false
		}
	}
	return true
}

func (g *Group) shape() groupShape {
	shape := groupShape{
		Name: g.name, ARN: g.arn, MinSize: g.size.min, MaxSize: g.size.max, DesiredCapacity: g.size.desired,
		DefaultCooldown: 300, HealthCheckType: "EC2", CreatedTime: g.created,
		GracePeriod: g.gracePeriod, DefaultWarmup: g.defaultWarmup,
		Subnets: strings.Join(g.network.Subnets, ","), Zones: g.network.Zones, Tags: slices.Clone(g.tags),
		TargetGroups: g.targetGroups, Balancers: g.balancers, WarmPool: g.pool, WarmPoolSize: len(g.warm),
	}
	if !g.managed {
		shape.LaunchTemplate = new(g.template)
	}
	for _, name := range allProcesses {
		if g.suspended[name] {
			shape.Suspended = append(shape.Suspended, process{name})
		}
	}
	for _, i := range g.instances {
		shape.Instances = append(shape.Instances, i.shape())
	}
	return shape
}

func (i *instance) shape() instanceShape {
	shape := instanceShape{ID: i.id, AvailabilityZone: i.zone, LifecycleState: i.state, HealthStatus: "Healthy"}
	if i.templateVersion != nil {
		shape.InstanceType = i.templateVersion.InstanceType
		shape.LaunchTemplate = i.templateVersion.Ref()
	}
	return shape
}

func (s *Service) describeInstances(r request) (any, error) {
	ids := awsapi.List(r.form, "InstanceIds.member")
	if len(ids) > 50 {
		return nil, validationError("The number of instance ids that may be passed in is limited to 50")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []instanceShape
	for _, g := range s.listGroups(r.Scope()) {
		for _, i := range slices.Concat(g.instances, g.warm) {
			if len(ids) == 0 || slices.Contains(ids, i.id) {
				shape := i.shape()
				shape.Group, shape.HealthStatus = g.name, "HEALTHY" // this operation uses upper case
				found = append(found, shape)
			}
		}
	}
	found, next, err := page(r, found, 50, func(i instanceShape) string { return i.ID })
	return struct {
		Instances []instanceShape `xml:"AutoScalingInstances>member"`
		NextToken string          `xml:",omitempty"`
	}{found, next}, err
}

// page returns the requested page of items and the next page's token.
func page[T any](r request, items []T, limit int, name func(T) string) ([]T, string, error) {
	size, err := strconv.Atoi(cmp.Or(r.form.Get("MaxRecords"), "50"))
	if err != nil || size < 1 || size > limit {
		return nil, "", validationError("MaxRecords must be between 1 and %d", limit)
	}
	last, err := base64.StdEncoding.DecodeString(r.form.Get("NextToken"))
	if err != nil {
		return nil, "", awsapi.Errorf(http.StatusBadRequest, "InvalidNextToken", "The token is invalid.")
	}
	items = slices.DeleteFunc(items, func(item T) bool { return name(item) <= string(last) })
	slices.SortFunc(items, func(a, b T) int { return strings.Compare(name(a), name(b)) })
	if len(items) <= size {
		return items, "", nil
	}
	return items[:size], base64.StdEncoding.EncodeToString([]byte(name(items[size-1]))), nil
}
