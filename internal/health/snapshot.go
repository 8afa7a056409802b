package health

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/spec"
)

// Snapshot is a cluster's workloads at one moment.
type Snapshot struct {
	At        time.Time
	Workloads map[string]*Workload
	operated  []Operated
}

// Look returns a snapshot of the view, by workload. Brief failures are reported in one snapshot, and then forgotten.
// The baseline says which operator owners had pods.
func (v *View) Look(ctx context.Context, baseline Baseline, now time.Time) (Snapshot, error) {
	controllers, pods := v.byOwner(now)
	t := tally{View: v, controllers: controllers, Snapshot: Snapshot{At: now, Workloads: map[string]*Workload{}}}
	before := map[spec.ObjectRef]Operated{}
	for _, o := range baseline.Operated {
		before[o.Ref] = o
		if pods[o.Ref] == nil {
			pods[o.Ref] = []member{} // It is checked even with no pod left.
		}
	}
	for ref, c := range controllers {
		if err := t.addController(ctx, ref, c, pods[ref]); err != nil {
			return Snapshot{}, err
		}
	}
	for ref, members := range pods {
		if err := t.addOther(ctx, ref, members, before[ref]); err != nil {
			return Snapshot{}, err
		}
	}
	return t.Snapshot, nil
}

// takeByOwner copies the controllers, groups the pods by owner, and clears their brief failures. A Deployment replaces
// its ReplicaSets, and gets their pods.
func (v *View) byOwner(now time.Time) (map[spec.ObjectRef]controller, map[spec.ObjectRef][]member) {
	v.mu.Lock()
	defer v.mu.Unlock()
	controllers := maps.Clone(v.controllers)
	pods := map[spec.ObjectRef][]member{}
	for _, p := range v.pods {
		owner := p.owner
		node := v.nodes[p.node]
		if above := controllers[owner].owner; isRevision(owner, above) {
			owner = above
		}
		pods[owner] = append(pods[owner], member{pod: p, state: p.stateAt(now, node.Ready), on: node})
		p.faltered = false
	}
	for _, p := range v.terminating {
		if c, exists := controllers[p.owner]; exists && p.owner.Kind == "StatefulSet" {
			c.trouble = fmt.Sprintf("pod %s on node %s is still terminating", p.name, p.node)
			controllers[p.owner] = c
		}
	}
	for ref, c := range v.controllers {
		if !isRevision(ref, c.owner) {
			continue
		}
		delete(controllers, ref)
		if above, exists := controllers[c.owner]; exists && c.trouble != "" {
			above.trouble = c.trouble
			controllers[c.owner] = above
		}
	}
	return controllers, pods
}

func isRevision(ref, owner spec.ObjectRef) bool {
	return ref.Kind == "ReplicaSet" && isController(owner)
}

// snapshotBuilder builds one snapshot.
type tally struct {
	*View
	Snapshot
	controllers map[spec.ObjectRef]controller
}

func (t *tally) addController(ctx context.Context, ref spec.ObjectRef, c controller, pods []member) error {
	perNode := ref.Kind == "DaemonSet"
	if perNode {
		all := len(pods)
		pods = slices.DeleteFunc(pods, member.isNotOwed)
		c.wanted = max(c.wanted-(all-len(pods)), min(c.wanted, len(pods)))
	}
	w, err := t.add(ctx, ref, c.wanted, pods)
	if w == nil {
		return err
	}
	w.perNode = w.perNode || perNode
	w.trouble = cmp.Or(w.trouble, c.trouble)
	if ref.Kind != "ReplicaSet" {
		w.Controllers[NameOf(ref)] = c.createdAt
		w.partDown = w.partDown || c.wanted > 0 && !slices.ContainsFunc(pods, func(p member) bool { return p.state == ready })
	}
	return nil
}

// addOtherOwner adds a pod with no controller, or the pods that an operator creates.
func (t *tally) addOther(ctx context.Context, ref spec.ObjectRef, pods []member, before Operated) error {
	if isController(ref) {
		return nil
	}
	// A third-party DaemonSet loses a pod with each node, and its spec does not show that.
	if !isPod(ref) && before.Pods == 0 && len(pods) > 0 && !slices.ContainsFunc(pods, func(p member) bool { return !p.daemon }) {
		pods = slices.DeleteFunc(pods, member.isNotOwed)
		w, err := t.add(ctx, ref, len(pods), pods)
		if w != nil {
			w.perNode = true
		}
		return err
	}
	wanted := len(pods)
	if !isPod(ref) {
		operated, err := t.owners.operated(ctx, ref, len(pods), before, t.At)
		if operated == nil {
			return err
		}
		t.operated = append(t.operated, *operated)
		wanted = operated.wanted(before)
	}
	_, err := t.add(ctx, ref, wanted, pods)
	return err
}

// add counts an owner's pods towards its workload. One owner's surplus pod does not make up for another's missing pod.
func (t *tally) add(ctx context.Context, ref spec.ObjectRef, wanted int, pods []member) (*Workload, error) {
	top, err := t.owners.top(ctx, ref, t.controllers, t.At)
	if err != nil || top.Name == "" {
		return nil, err
	}
	name := NameOf(top)
	w := t.Workloads[name]
	if w == nil {
		w = &Workload{Name: name, Controllers: map[string]time.Time{}}
		t.Workloads[name] = w
	}
	before := w.count(ready)
	w.pods = append(w.pods, pods...)
	w.Wanted = w.Wanted + wanted
	w.Ready = w.Ready + min(w.count(ready)-before, wanted)
	return w, nil
}

// UnreadableKinds returns the kinds that own pods directly, and that the worker may not read.
func (s Snapshot) UnreadableKinds() (kinds []string) {
	for _, o := range s.operated {
		if o.unreadable() {
			kinds = append(kinds, o.Ref.Kind)
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}
