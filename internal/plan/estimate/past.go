package estimate

import (
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// EKS records no end for an update, so this file infers one from what happened next. A node group's modifiedAt is of no
// use: it also moves while the group is idle.

const byDefault = "by default"

// A later event counts as the end of an update only within these limits.
const (
	maxControlPlane = 30 * time.Minute
	maxAddon        = 15 * time.Minute
	// maxBatch is above the 15 minutes that EKS allows for a drain.
	maxBatch = 20 * time.Minute
)

func from(what string, update plan.PastUpdate) string {
	return "going by " + what + " of " + update.CreatedAt.UTC().Format(time.DateOnly)
}

func isVersionUpdate(update plan.PastUpdate, of api.Resource) bool {
	return update.Succeeded && update.Resource == of && update.Version+update.TemplateVersion != ""
}

// controlPlaneDuration returns the time from the latest upgrade of the control plane to the next update of any kind,
// where one followed it closely. That is how eksflow, Terraform and eksctl work.
func controlPlaneDuration(past plan.Past) (duration time.Duration, basis string) {
	duration, basis = defaultControlPlane, byDefault
	for i, update := range past.Updates {
		if !isVersionUpdate(update, api.Resource{Kind: api.ResourceControlPlane}) || i+1 == len(past.Updates) {
			continue
		}
		if gap := past.Updates[i+1].CreatedAt.Sub(update.CreatedAt); gap <= maxControlPlane {
			duration, basis = gap, from("the time to the next update after its upgrade", update)
		}
	}
	return duration, basis
}

// addonDuration returns the time from an add-on's last update to its modifiedAt.
func addonDuration(past plan.Past, addon api.Resource) (duration time.Duration, basis string) {
	for _, update := range slices.Backward(past.Updates) {
		if update.Resource != addon {
			continue
		}
		gap := past.AddonsModified[addon.Name].Sub(update.CreatedAt)
		if update.Succeeded && gap > 0 && gap <= maxAddon {
			return gap, from("its update", update)
		}
		break
	}
	return defaultAddon, byDefault
}

// rollPace is how fast EKS rolls one managed group.
type rollPace struct {
	setup, batch time.Duration
	basis        string
}

// rollPaceOf returns the pace at which a group's last roll created its nodes. EKS launches the first of them together,
// and from then on one for each node that it has terminated.
func rollPaceOf(past plan.Past, group plan.Observed[api.NodeGroup], nodes []plan.Node) rollPace {
	defaults := rollPace{setup: defaultRollSetup, batch: defaultBatch, basis: byDefault}
	roll, surge := lastRoll(past, group)
	if surge == 0 {
		return defaults
	}
	created := createdInRoll(nodes, roll.CreatedAt)
	batch := plan.BatchSize(surge, len(nodes))
	together := max(2*len(group.Spec.Subnets), batch)
	// If most of the roll's nodes are gone, the gaps between the rest are not those of its batches.
	if len(created) < together+batch || len(created)*4 < len(nodes)*3 {
		return defaults
	}
	batches := ceilDiv(len(created)-together, batch)
	pace := created[len(created)-1].Sub(created[together-1]) / time.Duration(batches)
	if pace == 0 {
		return defaults
	}
	return rollPace{
		setup: max(created[0].Sub(roll.CreatedAt), 0) + pace, batch: pace,
		basis: from("the ages of the nodes from its roll", roll),
	}
}

// lastRoll returns a group's last successful roll, and its updateConfig at that time. That is zero if there was no
// roll, or if it is not known.
func lastRoll(past plan.Past, group plan.Observed[api.NodeGroup]) (roll plan.PastUpdate, surge api.Surge) {
	resource := api.Resource{Kind: api.ResourceNodeGroup, Name: group.ID}
	var configured api.Surge
	for _, update := range past.Updates {
		switch {
		case isVersionUpdate(update, resource):
			roll, surge = update, configured
		case update.Succeeded && update.Resource == resource && update.Surge != 0:
			configured = update.Surge
		}
	}
	if roll.Succeeded && configured == 0 { // It has never changed.
		surge = plan.SurgeOf(group.Spec.UpdateConfig)
	}
	return roll, surge
}

// createdInRoll returns when nodes were created, in order, from the start of a roll to the first gap that is too long
// for a batch. An autoscaler has added the later ones.
func createdInRoll(nodes []plan.Node, began time.Time) (created []time.Time) {
	byAge := func(a, b plan.Node) int { return a.CreatedAt.Compare(b.CreatedAt) }
	last := began.Truncate(time.Second) // A node's time has no fraction.
	for _, node := range slices.SortedFunc(slices.Values(nodes), byAge) {
		if gap := node.CreatedAt.Sub(last); gap >= 0 && gap <= maxBatch {
			last = node.CreatedAt
			created = append(created, last)
		}
	}
	return created
}
