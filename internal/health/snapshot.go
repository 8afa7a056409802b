package health

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/eksflow/eksflow/workflows/api"
)

// Snapshot is a cluster's workloads at one moment.
type Snapshot struct {
	At             time.Time
	Workloads      map[string]*Workload
	operatorOwners []OperatorOwner
}

// TakeSnapshot returns a snapshot of the view, by workload. Brief failures are reported in one snapshot, and then
// forgotten. The baseline says which operator owners had pods.
func (v *View) TakeSnapshot(ctx context.Context, baseline Baseline, now time.Time) (Snapshot, error) {
	controllers, pods := v.takeByOwner(now)
	b := snapshotBuilder{
		View: v, controllers: controllers, Snapshot: Snapshot{At: now, Workloads: map[string]*Workload{}},
	}
	before := map[api.ObjectRef]OperatorOwner{}
	for _, o := range baseline.OperatorOwners {
		before[o.Ref] = o
		if pods[o.Ref] == nil {
			pods[o.Ref] = []snapshotPod{} // It is checked even with no pod left.
		}
	}
	for ref, c := range controllers {
		if err := b.addController(ctx, ref, c, pods[ref]); err != nil {
			return Snapshot{}, err
		}
	}
	for ref, owned := range pods {
		if err := b.addOtherOwner(ctx, ref, owned, before[ref]); err != nil {
			return Snapshot{}, err
		}
	}
	return b.Snapshot, nil
}

// takeByOwner copies the controllers, groups the pods by owner, and clears their brief failures. A Deployment replaces
// its ReplicaSets, and gets their pods.
func (v *View) takeByOwner(now time.Time) (map[api.ObjectRef]controller, map[api.ObjectRef][]snapshotPod) {
	v.mu.Lock()
	defer v.mu.Unlock()
	controllers := maps.Clone(v.controllers)
	pods := map[api.ObjectRef][]snapshotPod{}
	for _, p := range v.pods {
		owner := p.owner
		node := v.nodes[p.node]
		if above := controllers[owner].owner; isOwnedReplicaSet(owner, above) {
			owner = above
		}
		pods[owner] = append(pods[owner], snapshotPod{pod: p, status: p.statusAt(now, node.Ready), onNode: node})
		p.failedSinceSnapshot = false
	}
	for _, p := range v.terminating {
		if c, exists := controllers[p.owner]; exists && p.owner.Kind == "StatefulSet" {
			c.createError = fmt.Sprintf("pod %s on node %s is still terminating", p.name, p.node)
			controllers[p.owner] = c
		}
	}
	for ref, c := range v.controllers {
		if !isOwnedReplicaSet(ref, c.owner) {
			continue
		}
		delete(controllers, ref)
		if above, exists := controllers[c.owner]; exists && c.createError != "" {
			above.createError = c.createError
			controllers[c.owner] = above
		}
	}
	return controllers, pods
}

func isOwnedReplicaSet(ref, owner api.ObjectRef) bool {
	return ref.Kind == "ReplicaSet" && isController(owner)
}

// snapshotBuilder builds one snapshot.
type snapshotBuilder struct {
	*View
	Snapshot
	controllers map[api.ObjectRef]controller
}

func (b *snapshotBuilder) addController(
	ctx context.Context, ref api.ObjectRef, c controller, pods []snapshotPod,
) error {
	perNode := ref.Kind == "DaemonSet"
	if perNode {
		all := len(pods)
		pods = slices.DeleteFunc(pods, snapshotPod.isExemptDaemon)
		c.desired = max(c.desired-(all-len(pods)), min(c.desired, len(pods)))
	}
	w, err := b.add(ctx, ref, c.desired, pods)
	if w == nil {
		return err
	}
	w.perNode = w.perNode || perNode
	w.createError = cmp.Or(w.createError, c.createError)
	if ref.Kind != "ReplicaSet" {
		w.Controllers[workloadName(ref)] = c.createdAt
		w.hasControllerDown = w.hasControllerDown ||
			c.desired > 0 && !slices.ContainsFunc(pods, func(p snapshotPod) bool { return p.status == ready })
	}
	return nil
}

// addOtherOwner adds a pod with no controller, or the pods that an operator creates.
func (b *snapshotBuilder) addOtherOwner(
	ctx context.Context, ref api.ObjectRef, pods []snapshotPod, before OperatorOwner,
) error {
	if isController(ref) {
		return nil
	}
	// A third-party DaemonSet loses a pod with each node, and its spec does not show that.
	if !isPod(ref) && before.Pods == 0 && len(pods) > 0 &&
		!slices.ContainsFunc(pods, func(p snapshotPod) bool { return !p.pinned }) {
		pods = slices.DeleteFunc(pods, snapshotPod.isExemptDaemon)
		w, err := b.add(ctx, ref, len(pods), pods)
		if w != nil {
			w.perNode = true
		}
		return err
	}
	wanted := len(pods)
	if !isPod(ref) {
		operated, err := b.owners.operatorOwner(ctx, ref, len(pods), before, b.At)
		if operated == nil {
			return err
		}
		b.operatorOwners = append(b.operatorOwners, *operated)
		wanted = operated.desiredPods(before)
	}
	_, err := b.add(ctx, ref, wanted, pods)
	return err
}

// add counts an owner's pods towards its workload. One owner's surplus pod does not make up for another's missing pod.
func (b *snapshotBuilder) add(
	ctx context.Context, ref api.ObjectRef, wanted int, pods []snapshotPod,
) (*Workload, error) {
	top, err := b.owners.topOwner(ctx, ref, b.controllers, b.At)
	if err != nil || top.Name == "" {
		return nil, err
	}
	name := workloadName(top)
	w := b.Workloads[name]
	if w == nil {
		w = &Workload{Name: name, Controllers: map[string]time.Time{}}
		b.Workloads[name] = w
	}
	before := w.count(ready)
	w.pods = append(w.pods, pods...)
	w.Wanted += wanted
	w.Ready += min(w.count(ready)-before, wanted)
	return w, nil
}

// UnreadableKinds returns the kinds that own pods directly, and that the worker may not read.
func (s Snapshot) UnreadableKinds() (kinds []string) {
	for _, o := range s.operatorOwners {
		if o.isUnreadable() {
			kinds = append(kinds, o.Ref.Kind)
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}
