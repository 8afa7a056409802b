package spec

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// MaxDuration is the longest Duration that decodes.
const MaxDuration = 30 * 24 * time.Hour

// Duration is written as text, such as "90s", "1h30m" or "2d". A day is 24 hours.
type Duration time.Duration

func (d Duration) String() string {
	s := time.Duration(d).String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(data []byte) error {
	parsed, err := time.ParseDuration(leadingDays.ReplaceAllStringFunc(string(data), daysAsHours))
	if err != nil || parsed < 0 || parsed > MaxDuration {
		return fmt.Errorf("%.40q is not a duration from 0s to %s; write it like \"90s\", \"20m\", \"2h\" or \"1d\"", data, Duration(MaxDuration))
	}
	*d = Duration(parsed)
	return nil
}

var leadingDays = regexp.MustCompile(`^[0-9]{1,6}(\.[0-9]{1,6})?d`)

// daysAsHours rewrites "2d" as "48h", since time.ParseDuration has no unit for days.
func daysAsHours(days string) string {
	count, _ := strconv.ParseFloat(strings.TrimSuffix(days, "d"), 64) // leadingDays admits only numbers.
	return strconv.FormatFloat(count*24, 'f', 6, 64) + "h"
}

// Timeouts limit each kind of wait. Zero means the default.
type Timeouts struct {
	// Connect bounds the first contact with AWS and with the Kubernetes API.
	Connect Duration `json:"connect,omitempty"`
	// Read bounds any later read.
	Read Duration `json:"read,omitempty"`
	// Settle bounds the wait for operations that were running before this run.
	Settle Duration `json:"settle,omitempty"`
	// Busy bounds the wait for EKS to accept one write.
	Busy         Duration `json:"busy,omitempty"`
	ControlPlane Duration `json:"controlPlane,omitempty"`
	Addon        Duration `json:"addon,omitempty"`
	NodeGroup    Duration `json:"nodeGroup,omitempty"`
	Fargate      Duration `json:"fargate,omitempty"`
	Verify       Duration `json:"verify,omitempty"`
	// Preflight bounds the checks' wait for an answer. After it, they report "could not check".
	Preflight Duration `json:"preflight,omitempty"`
	// Stall bounds how long a drain, or the wait for one new node, may make no progress.
	Stall Duration `json:"stall,omitempty"`
	// Health bounds each part of a health gate.
	Health Duration `json:"health,omitempty"`
	// Resume bounds the wait for a resume, in a run that is blocked or paused.
	Resume Duration `json:"resume,omitempty"`
	// Item bounds one manifest, patch or release that sets no timeout of its own.
	Item Duration `json:"item,omitempty"`
	// Cleanup bounds one Kubernetes stage of a teardown, and Sweep its last stage.
	Cleanup Duration `json:"cleanup,omitempty"`
	Sweep   Duration `json:"sweep,omitempty"`
	// Finalizer is how long a finalizer may block a delete before it is removed, if that is allowed.
	Finalizer Duration `json:"finalizer,omitempty"`
}

// Bound is one timeout, and the name by which a user can raise it.
type Bound struct {
	Name  string   `json:"name"`
	Limit Duration `json:"limit"`
}

// Bounds are Timeouts with the defaults filled in.
type Bounds struct {
	Connect, Read, Settle, Busy, ControlPlane, Addon, NodeGroup, Fargate, Verify, Item, Cleanup, Sweep, Finalizer Bound
	Preflight, Stall, Health, Resume                                                                              Bound
}

// Bounds fills in the defaults, which suit production.
func (t Timeouts) Bounds() Bounds {
	bound := func(name string, given Duration, standard time.Duration) Bound {
		return Bound{Name: name, Limit: cmp.Or(given, Duration(standard))}
	}
	return Bounds{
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
