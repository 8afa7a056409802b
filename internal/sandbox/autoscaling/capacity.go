package autoscaling

import (
	"maps"
	"sync"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// Capacity counts what EC2 can still launch for a cluster's groups. The zero value has no limit.
type Capacity struct {
	mu   sync.Mutex
	left scenario.Capacity
}

// launchError is why EC2 launched fewer instances than were requested.
type launchError struct {
	Zone    string `xml:"AvailabilityZone"`
	Code    string `xml:"ErrorCode"`
	Message string `xml:"ErrorMessage"`
}

func noCapacityIn(zone string) *launchError {
	return &launchError{zone, "InsufficientInstanceCapacity",
		"We currently do not have sufficient capacity in the Availability Zone you requested (" + zone + ")."}
}

func overQuotaIn(zone string) *launchError {
	return &launchError{zone, "VcpuLimitExceeded",
		"You have requested more vCPU capacity than your current vCPU limit allows for the instance bucket that the " +
			"specified instance type belongs to."}
}

// Set replaces the limits.
func (c *Capacity) Set(limits scenario.Capacity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.left = scenario.Capacity{Group: limits.Group, Zones: maps.Clone(limits.Zones)}
	if limits.Quota != nil {
		c.left.Quota = new(*limits.Quota)
	}
}

// appliesTo reports whether the limits apply to a group. The caller holds c.mu.
func (c *Capacity) appliesTo(group string) bool { return c.left.Group == "" || c.left.Group == group }

// take uses up capacity for at most count instances. If it grants fewer, it also returns why.
func (c *Capacity) take(group, zone string, count int) (granted int, shortage *launchError) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.appliesTo(group) {
		return count, nil
	}
	if quota := c.left.Quota; quota != nil && *quota < count {
		count, shortage = *quota, overQuotaIn(zone)
	}
	letter := zone[len(zone)-1:]
	if left, limited := c.left.Zones[letter]; limited {
		if left < count {
			count, shortage = left, noCapacityIn(zone)
		}
		c.left.Zones[letter] -= count
	}
	if c.left.Quota != nil {
		*c.left.Quota -= count
	}
	return count, shortage
}

// release gives a terminated instance's share of the quota back.
func (c *Capacity) release(group string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.appliesTo(group) && c.left.Quota != nil {
		*c.left.Quota++
	}
}
