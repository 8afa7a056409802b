package spec

import (
	"cmp"
	"time"

	"github.com/eksflow/eksflow/workflows/api"
)

// TimeoutsOf fills in the defaults, which suit production.
func TimeoutsOf(t api.Timeouts) Timeouts {
	bound := func(name string, given api.Duration, standard time.Duration) Timeout {
		return Timeout{Name: name, Limit: cmp.Or(given, api.Duration(standard))}
	}
	return Timeouts{
		Connect:      bound("connect", t.Connect, 15*time.Second),
		Read:         bound("read", t.Read, 15*time.Minute),
		Settle:       bound("settle", t.Settle, 12*time.Hour),
		Busy:         bound("busy", t.Busy, time.Hour),
		ControlPlane: bound("controlPlane", t.ControlPlane, 2*time.Hour),
		Addon:        bound("addon", t.Addon, time.Hour),
		NodeGroup:    bound("nodeGroup", t.NodeGroup, 12*time.Hour),
		Fargate:      bound("fargate", t.Fargate, time.Hour),
		Item:         bound("item", t.Item, 15*time.Minute),
		Cleanup:      bound("cleanup", t.Cleanup, time.Hour),
		Sweep:        bound("sweep", t.Sweep, 15*time.Minute),
		Finalizer:    bound("finalizer", t.Finalizer, 5*time.Minute),
		Preflight:    bound("preflight", t.Preflight, 10*time.Minute),
		Stall:        bound("stall", t.Stall, 15*time.Minute),
		Health:       bound("health", t.Health, 15*time.Minute),
		Resume:       bound("resume", t.Resume, 7*24*time.Hour),
		// EKS can take 15 minutes to notice that an add-on has recovered.
		Verify: bound("verify", t.Verify, 20*time.Minute),
	}
}

// ApprovalTimeout returns how long a run waits for approval.
func ApprovalTimeout(o api.RunOptions) api.Duration {
	return cmp.Or(o.ApprovalTimeout, api.Duration(24*time.Hour))
}

// Timeout is one timeout, and the name by which a user can raise it.
type Timeout struct {
	Name  string       `json:"name"`
	Limit api.Duration `json:"limit"`
}

// Timeouts are Timeouts with the defaults filled in.
type Timeouts struct {
	Connect, Read, Settle, Busy, ControlPlane, Addon, NodeGroup, Fargate, Verify, Item, Cleanup, Sweep, Finalizer Timeout
	Preflight, Stall, Health, Resume                                                                              Timeout
}

// DefaultSteady is long enough to catch a pod that crashes at its first liveness probes.
const DefaultSteady = api.Duration(30 * time.Second)

// SteadyOrDefault returns how long health must hold. Zero is valid, so only nil means the default.
func SteadyOrDefault(given *api.Duration) api.Duration { return *cmp.Or(given, new(DefaultSteady)) }
