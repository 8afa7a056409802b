package nodes

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/health"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/text"
)

// stragglerWait is how long a wave waits for the rest of its new nodes, after the last one that became Ready.
const stragglerWait = 30 * time.Second

// wavePlanner is one attempt's work towards an Auto Scaling group's next wave.
type wavePlanner struct {
	launcher
	canary bool
	// ready is the most replacements that have been Ready, and readyAt when that was first seen.
	ready   int
	readyAt time.Time
	// wave is set once it has been chosen.
	wave *Wave
}

// Surge adds nodes to an Auto Scaling group, waits for them to be Ready, and returns the nodes to remove next: one if
// it is the canary. It also asks for the following wave's nodes, which boot meanwhile. It returns nil when no old node
// is left and the group is back to its own size.
func Surge(ctx context.Context, attempt *step.Attempt, update plan.VersionUpdate, canary bool) (*Wave, error) {
	w := &wavePlanner{launcher: newLauncher(&roll{Attempt: attempt, update: update}), canary: canary}
	if err := attempt.Wait(ctx, func() error { return w.advance(ctx) }); err != nil {
		return nil, err
	}
	return w.wave, nil
}

// advance takes the next step. It returns a problem.NotYet until the wave is chosen, or there is none.
func (w *wavePlanner) advance(ctx context.Context) error {
	if err := w.refresh(ctx); err != nil {
		return err
	}
	if err := w.checkNewMembers(); err != nil {
		return err
	}
	if abandoned := w.surge.abandoned(w.state); len(abandoned) > 0 {
		w.wave = w.newWave(abandoned, true)
		return nil
	}
	old := w.state.oldMembers()
	if len(old) > 0 {
		if err := w.CheckWindow(); err != nil {
			return err
		}
		if err := w.awaitReplacements(ctx); err != nil {
			return err
		}
		if err := w.launchNextWave(ctx); err != nil {
			return err
		}
	}
	surplus := w.surge.surplus(w.state, old)
	if len(old)+len(surplus) == 0 {
		return w.endSurge(ctx)
	}
	return w.choose(ctx, surplus)
}

func (r *roll) maxSurge() int { return r.update.MaxSurge.Of(r.state.instancesFor(r.surge.size)) }

// limit returns the most old nodes that the wave may have.
func (w *wavePlanner) limit() int {
	if w.canary {
		return 1
	}
	return min(w.maxSurge(), len(w.state.oldMembers()))
}

// hasNewNode reports whether the surge has produced a usable node. If not, the old nodes that may go are those that an
// upgrade added before it was rolled back or given another template.
func (r *roll) hasNewNode() bool {
	return slices.ContainsFunc(r.state.members, func(m member) bool {
		return !m.old && m.Ready && !r.surge.predates(m)
	})
}

// launchNextWave asks for the nodes of the wave after this one.
func (w *wavePlanner) launchNextWave(ctx context.Context) error {
	if !w.hasNewNode() {
		return nil
	}
	all := func(member) bool { return true }
	leaving := pickAcrossZones(w.surge.replaceable(w.state), w.limit(), member.zoneName, all)
	return w.launch(ctx, w.maxSurge(), leaving)
}

// awaitReplacements launches the wave's new nodes. It returns nil once they are Ready, or some are and the others are
// not coming.
func (w *wavePlanner) awaitReplacements(ctx context.Context) error {
	want := w.limit()
	if err := w.launch(ctx, want, nil); err != nil {
		return err
	}
	ready := len(w.surge.replaceable(w.state))
	if ready > w.ready {
		w.ready, w.readyAt = ready, time.Now()
	}
	patience := stragglerWait
	if limit := time.Duration(w.StallTimeout.Limit); limit > 0 {
		patience = min(patience, limit/4)
	}
	missing := min(w.surge.expected(w.state), want) - ready
	if ready > 0 && (missing <= 0 || time.Since(w.readyAt) >= patience) {
		return nil
	}
	var starting []string
	for _, m := range w.state.members.filter(w.surge.isStarting) {
		starting = append(starting, m.Instance)
	}
	switch {
	case missing <= 0 && len(w.shortages) > 0:
		return w.awaitCapacity()
	case len(starting) == 0:
		return problem.Await("%s to launch an instance; its activity history says what is blocking it",
			w.update.Resource)
	}
	return problem.AwaitFewer("starting nodes", len(starting), "a new node of %s to join and be Ready (%s)",
		w.update.Resource, text.JoinFirst(starting, 3))
}

// checkNewMembers returns an error if the launch template has just produced a node of the wrong version.
func (r *roll) checkNewMembers() error {
	for _, m := range r.state.oldMembers().filter(r.joinedMeanwhile) {
		switch {
		case !m.current:
		case !isOutdated(m.Node, r.update):
			return problem.New(problem.Failed, "the new node %s of %s runs the image %s, not release %s. "+
				"Cancel, and check its launch template", m.Name, r.update.Resource, m.Image.Name,
				r.update.Image.Release)
		default:
			return problem.New(problem.Failed,
				"the new node %s of %s runs %s, not %s. Cancel, and give a launch template version with a %[4]s image",
				m.Name, r.update.Resource, m.Kubelet, r.update.To)
		}
	}
	return nil
}

// choose makes the wave from old nodes whose replacements are Ready, so that every workload keeps Ready pods. Surplus
// nodes go with them, while they have few pods.
func (w *wavePlanner) choose(ctx context.Context, surplus members) error {
	client, err := w.Kube(ctx)
	if err != nil {
		return err
	}
	placement, err := health.ReadPlacement(ctx, client)
	if err != nil {
		return err
	}
	candidates, limit := w.surge.inRemovalOrder(w.state), w.maxSurge()
	interrupted := w.surge.replaceable(w.state).filter(func(m member) bool { return m.cordon == cordonedByRoll })
	switch {
	case len(interrupted) > 0:
		candidates, limit = interrupted, len(interrupted)
	case w.canary && w.hasNewNode():
		// An empty node would prove nothing.
		candidates = candidates.firstThose(func(m member) bool { return !m.Ready || placement.HasPods(m.Name) })
		limit = 1
	}
	disruption := placement.NewDisruption()
	excess := w.surge.excess(w.state, w.surge.counts)
	replaced := members(pickAcrossZones(candidates, limit, member.zoneName, func(m member) bool {
		return disruption.Admit(m.Name, func() bool { return excess.take(m) })
	}))
	chosen := slices.Concat(replaced, surplus.filter(func(m member) bool {
		return disruption.Admit(m.Name, func() bool { return true })
	}))
	if err := w.markNodes(ctx, client, chosen); err != nil {
		return err
	}
	w.wave = w.newWave(chosen, !w.hasNewNode() || len(replaced) == 0)
	return nil
}

func (r *roll) newWave(chosen members, surplus bool) *Wave {
	wave := &Wave{Group: r.update.Name, Force: r.update.Force, Surplus: surplus}
	for _, m := range chosen {
		wave.Nodes = append(wave.Nodes, OldNode{Name: m.Name, Instance: m.Instance})
	}
	return wave
}

// markNodes taints old nodes so that evicted pods prefer new ones, and protects the spares from scale-down. In a
// rollback, it also restores the nodes that the upgrade had begun to remove.
func (r *roll) markNodes(ctx context.Context, client *kube.Client, wave members) error {
	spares := r.surge.surplus(r.state, nil)
	return client.EditNodes(ctx, func(node *corev1.Node) {
		isNode := func(m member) bool { return m.Name == node.Name }
		i := slices.IndexFunc(r.state.members, isNode)
		switch {
		case i < 0, slices.ContainsFunc(wave, isNode):
		case r.state.members[i].old:
			kube.PreferOtherNodes(node, r.update.Name)
		default:
			kube.RestoreNode(node, r.update.Name)
			if slices.ContainsFunc(spares, isNode) {
				kube.DisableScaleDown(node, r.update.Name)
			}
		}
	})
}

// endSurge takes back the capacity that Auto Scaling could not launch, and restores the group's maximum size.
func (r *roll) endSurge(ctx context.Context) error {
	if err := r.dropUnfilled(ctx); err != nil {
		return err
	}
	return r.saveSurge(ctx, r.surge.ended())
}

func (r *roll) dropUnfilled(ctx context.Context) error {
	unfilled := min(r.state.unfilled(), r.surge.extra(r.state))
	if unfilled == 0 {
		return nil
	}
	r.state.desired -= unfilled
	return r.group.Resize(ctx, &r.state.desired, r.state.maxSize)
}

// UnusedNodes returns the nodes that were launched for a wave that will not start now, as far as they have no pods. It
// returns nil if there are none.
func UnusedNodes(ctx context.Context, attempt *step.Attempt, update plan.VersionUpdate) (*Wave, error) {
	r := &roll{Attempt: attempt, update: update}
	if err := r.refresh(ctx); err != nil {
		return nil, err
	}
	client, err := r.Kube(ctx)
	if err != nil {
		return nil, err
	}
	var unused members
	for _, m := range r.surge.surplus(r.state, nil) {
		var pods []string
		if m.hasJoined() {
			if pods, err = client.PodNamesToEvict(ctx, m.Name); err != nil {
				return nil, err
			}
		}
		if m.inService && len(pods) == 0 {
			unused = append(unused, m)
		}
	}
	if err := r.dropUnfilled(ctx); err != nil || len(unused) == 0 {
		return nil, err
	}
	return r.newWave(unused, true), nil
}
