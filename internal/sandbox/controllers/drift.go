package controllers

import (
	"slices"
	"time"

	"github.com/robfig/cron"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/eksflow/eksflow/internal/sandbox/images"
)

// disruptionBudget is an item of a NodePool's disruption budgets.
type disruptionBudget struct {
	Nodes    string   `json:"nodes"`
	Schedule string   `json:"schedule"`
	Duration string   `json:"duration"`
	Reasons  []string `json:"reasons"`
}

// nestedItems decodes the list at a path. It skips items that the real CRD would have rejected.
func nestedItems[T any](o *object, path ...string) (out []T) {
	list, _ := nestedField(o, path...).([]any)
	for _, raw := range list {
		var item T
		if content, ok := raw.(fields); ok &&
			runtime.DefaultUnstructuredConverter.FromUnstructured(content, &item) == nil {
			out = append(out, item)
		}
	}
	return out
}

// isActive reports whether the budget applies: always if it has no schedule, and otherwise for its duration after each
// scheduled time.
func (b disruptionBudget) isActive(now time.Time) bool {
	schedule, err := cron.ParseStandard(b.Schedule)
	if err != nil {
		return true
	}
	duration, _ := time.ParseDuration(b.Duration) // without one it is never active
	return !schedule.Next(now.Add(-duration)).After(now)
}

// isDriftBlocked reports whether a budget currently prevents the replacement of a pool's drifted nodes.
func isDriftBlocked(pool *object) bool {
	return slices.ContainsFunc(nestedItems[disruptionBudget](pool, "spec", "disruption", "budgets"),
		func(b disruptionBudget) bool {
			coversDrift := len(b.Reasons) == 0 || slices.Contains(b.Reasons, "Drifted")
			return (b.Nodes == "0" || b.Nodes == "0%") && coversDrift &&
				(b.Schedule == "" || b.isActive(time.Now().UTC()))
		})
}

// nextDrifted returns the claim to replace next, if any, and whether every claim has its Node.
func (k *karpenter) nextDrifted(claims []*object, image images.Image) (next *object, allJoined bool) {
	allJoined = true
	for _, claim := range claims {
		switch m := k.machines[claim.GetUID()]; {
		case m == nil || !m.statusWritten:
			allJoined = false
		case m.image.ID != image.ID && next == nil:
			next = claim
		}
	}
	return next, allJoined
}
