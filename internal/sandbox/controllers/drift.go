package controllers

import (
	"slices"
	"time"

	"github.com/robfig/cron"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/eksflow/eksflow/internal/sandbox/images"
)

// budget is an item of a NodePool's disruption budgets.
type budget struct {
	Nodes    string   `json:"nodes"`
	Schedule string   `json:"schedule"`
	Duration string   `json:"duration"`
	Reasons  []string `json:"reasons"`
}

// items reads a list. It leaves out what the real CRD would have refused.
func items[T any](o *object, path ...string) (out []T) {
	list, _ := field(o, path...).([]any)
	for _, raw := range list {
		var item T
		if content, ok := raw.(fields); ok && runtime.DefaultUnstructuredConverter.FromUnstructured(content, &item) == nil {
			out = append(out, item)
		}
	}
	return out
}

// active is true of a budget with no schedule, and for the duration that follows each of a schedule's hits.
func (b budget) active(now time.Time) bool {
	schedule, err := cron.ParseStandard(b.Schedule)
	if err != nil {
		return true
	}
	lasts, _ := time.ParseDuration(b.Duration) // without one it is never active
	return !schedule.Next(now.Add(-lasts)).After(now)
}

// frozen says whether a budget keeps a pool's drifted nodes just now.
func frozen(pool *object) bool {
	return slices.ContainsFunc(items[budget](pool, "spec", "disruption", "budgets"), func(b budget) bool {
		coversDrift := len(b.Reasons) == 0 || slices.Contains(b.Reasons, "Drifted")
		return (b.Nodes == "0" || b.Nodes == "0%") && coversDrift && (b.Schedule == "" || b.active(time.Now().UTC()))
	})
}

// drifted returns the claim to replace next, if any, and whether every claim has its Node.
func (k *karpenter) drifted(claims []*object, image images.Image) (next *object, allJoined bool) {
	allJoined = true
	for _, claim := range claims {
		switch m := k.machines[claim.GetUID()]; {
		case m == nil || !m.published:
			allJoined = false
		case m.image.ID != image.ID && next == nil:
			next = claim
		}
	}
	return next, allJoined
}
