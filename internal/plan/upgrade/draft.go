package upgrade

import (
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// Draft holds an upgrade's hops while they can still be changed, before AddTo turns them into actions.
// The zero value has no hops.
type Draft struct {
	hops []draftHop
}

// draftHop is a hop with the work that has been planned for it so far.
type draftHop struct {
	plan.Hop
	controlPlane *draftUpdate
	addons       []draftUpdate
	// nodeGroups has both managed node groups and Auto Scaling groups.
	nodeGroups []draftUpdate
	// actions, of any kind, need no further change.
	actions []api.Action
}

// draftUpdate is a version update that later steps of the planner may still read or change.
type draftUpdate struct {
	plan.VersionUpdate
	kind    plan.KindOf[plan.VersionUpdate]
	deletes api.Deletes
	fields  []api.FieldChange
	oneWay  bool
}

func (d draftUpdate) action() api.Action {
	change := api.Change{Title: d.Title(), Disruptive: d.Disruptive(), OneWay: d.oneWay}
	return plan.WithDeletes(d.kind.New(d.Resource, d.VersionUpdate, plan.WithFields(change, d.fields, plan.MaxFields),
		d.To), d.deletes)
}

func (h *draftHop) updates() []draftUpdate {
	var updates []draftUpdate
	if h.controlPlane != nil {
		updates = append(updates, *h.controlPlane)
	}
	return slices.Concat(updates, h.addons, h.nodeGroups)
}

func (h *draftHop) hasWork() bool { return len(h.updates())+len(h.actions) > 0 }

// HasWork reports whether any hop changes anything.
func (d Draft) HasWork() bool {
	return slices.ContainsFunc(d.hops, func(hop draftHop) bool { return hop.hasWork() })
}

// SetAddonSettings attaches settings, and the fields that show them, to an add-on's last update.
// It reports false if no hop updates the add-on.
func (d Draft) SetAddonSettings(addon api.Resource, settings api.AddonSettings, fields []api.FieldChange) bool {
	for _, hop := range slices.Backward(d.hops) {
		for i, update := range slices.Backward(hop.addons) {
			if update.Resource == addon {
				hop.addons[i].Settings = settings
				hop.addons[i].fields = fields
				return true
			}
		}
	}
	return false
}

// AddTo adds the hops, their actions and the resulting version pins to a plan.
func (d Draft) AddTo(p *plan.Plan) {
	for _, hop := range d.hops {
		p.Hops = append(p.Hops, hop.Hop)
		var actions []api.Action
		for _, update := range hop.updates() {
			actions = append(actions, update.action())
			p.Versions = plan.UpdatePins(p.Versions, update.VersionUpdate)
		}
		for _, action := range slices.Concat(actions, hop.actions) {
			if move, err := plan.MoveRelease.IntentOf(action); err == nil {
				p.Versions = plan.UpdatePins(p.Versions, move.AsUpdate())
			}
			if release, err := plan.ReleaseNodePool.IntentOf(action); err == nil {
				p.Versions = plan.UpdatePins(p.Versions, release.AsUpdate())
			}
			action.Hop = hop.Version
			p.Add(action)
		}
	}
}
