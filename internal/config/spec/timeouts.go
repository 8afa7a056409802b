package spec

import (
	"cmp"
	"time"

	"github.com/eksflow/eksflow/workflows/api"
)

// Timeout is one timeout, and the name by which a user can raise it.
type Timeout struct {
	Name  string       `json:"name"`
	Limit api.Duration `json:"limit"`
}

// Timeouts has each field of api.Timeouts, with its name and with the default filled in.
type Timeouts struct {
	Connect      Timeout
	Read         Timeout
	Settle       Timeout
	Busy         Timeout
	ControlPlane Timeout
	Addon        Timeout
	NodeGroup    Timeout
	Fargate      Timeout
	Verify       Timeout
	Preflight    Timeout
	Stall        Timeout
	Health       Timeout
	Resume       Timeout
	Item         Timeout
	Hook         Timeout
	Cleanup      Timeout
	Sweep        Timeout
	Finalizer    Timeout
}

// TimeoutsOf returns a request's timeouts with the defaults filled in. The defaults suit production.
func TimeoutsOf(t api.Timeouts) Timeouts {
	timeout := func(name string, given api.Duration, fallback time.Duration) Timeout {
		return Timeout{Name: name, Limit: cmp.Or(given, api.Duration(fallback))}
	}
	return Timeouts{
		Connect:      timeout("connect", t.Connect, 15*time.Second),
		Read:         timeout("read", t.Read, 15*time.Minute),
		Settle:       timeout("settle", t.Settle, 12*time.Hour),
		Busy:         timeout("busy", t.Busy, time.Hour),
		ControlPlane: timeout("controlPlane", t.ControlPlane, 2*time.Hour),
		Addon:        timeout("addon", t.Addon, time.Hour),
		NodeGroup:    timeout("nodeGroup", t.NodeGroup, 12*time.Hour),
		Fargate:      timeout("fargate", t.Fargate, time.Hour),
		Item:         timeout("item", t.Item, 15*time.Minute),
		Hook:         timeout("hook", t.Hook, time.Hour),
		Cleanup:      timeout("cleanup", t.Cleanup, time.Hour),
		Sweep:        timeout("sweep", t.Sweep, 15*time.Minute),
		Finalizer:    timeout("finalizer", t.Finalizer, 5*time.Minute),
		Preflight:    timeout("preflight", t.Preflight, 10*time.Minute),
		Stall:        timeout("stall", t.Stall, 15*time.Minute),
		Health:       timeout("health", t.Health, 15*time.Minute),
		Resume:       timeout("resume", t.Resume, 7*24*time.Hour),
		// EKS can take 15 minutes to notice that an add-on has recovered.
		Verify: timeout("verify", t.Verify, 20*time.Minute),
	}
}

// ApprovalTimeout returns how long a run waits for approval.
func ApprovalTimeout(o api.RunOptions) api.Duration {
	return cmp.Or(o.ApprovalTimeout, api.Duration(24*time.Hour))
}

// DefaultSteady is long enough to catch a pod that crashes at its first liveness probes.
const DefaultSteady = api.Duration(30 * time.Second)

// SteadyOrDefault returns how long health must hold. Zero is valid, so only nil means the default.
func SteadyOrDefault(given *api.Duration) api.Duration { return *cmp.Or(given, new(DefaultSteady)) }
