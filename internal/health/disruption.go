package health

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/workflows/api"
)

// Placement says which nodes have each workload's Ready pods, so that nodes can be chosen to drain together.
type Placement struct {
	byNode map[string][]*replicas
	all    []*replicas
}

// replicas are pods that stand in for each other: those of one workload, or of one controller within it.
type replicas struct {
	wanted int
	ready  []snapshotPod
	onNode map[string]int
	// quorum is set if the pods have identities, as a database's members do.
	quorum bool
}

// mayLose returns how many Ready pods may be down at once: all but one, or fewer than half of a quorum.
func (r *replicas) mayLose() int {
	if r.quorum {
		return (len(r.ready) - 1) / 2
	}
	return len(r.ready) - 1
}

// ReadPlacement lists a cluster's workloads.
func ReadPlacement(ctx context.Context, client *kube.Client) (*Placement, error) {
	view, err := List(ctx, client)
	if err != nil {
		return nil, err
	}
	defer view.Close()
	snapshot, err := view.TakeSnapshot(ctx, Baseline{}, time.Now())
	return snapshot.Placement(), err
}

// Placement returns where the snapshot's pods are. It leaves out those that do not move, and placeholders.
func (s Snapshot) Placement() *Placement {
	p := &Placement{byNode: map[string][]*replicas{}}
	for _, w := range s.Workloads {
		pods := slices.DeleteFunc(slices.Clone(w.pods), func(p snapshotPod) bool {
			return p.expendable || p.pinned || p.owner.Kind == "DaemonSet"
		})
		p.add(&replicas{wanted: w.Wanted - (len(w.pods) - len(pods))}, pods)
		byOwner := map[api.ObjectRef][]snapshotPod{}
		for _, pod := range pods {
			byOwner[pod.owner] = append(byOwner[pod.owner], pod)
		}
		for owner, owned := range byOwner {
			p.add(&replicas{wanted: len(owned), quorum: owner.Kind != "ReplicaSet"}, owned)
		}
	}
	return p
}

func (p *Placement) add(r *replicas, pods []snapshotPod) {
	r.onNode = map[string]int{}
	for _, pod := range pods {
		if pod.status != ready {
			continue
		}
		if r.onNode[pod.node] == 0 {
			p.byNode[pod.node] = append(p.byNode[pod.node], r)
		}
		r.onNode[pod.node]++
		r.ready = append(r.ready, pod)
	}
	p.all = append(p.all, r)
}

// HasPods reports whether a drain of the node would move a Ready pod.
func (p *Placement) HasPods(node string) bool { return len(p.byNode[node]) > 0 }

// LastPods returns one Ready pod of each replicated workload that has none outside the given nodes. A workload whose
// pods must share a node is left out, since a replacement could not start until the last had gone.
func (p *Placement) LastPods(nodes []string) (last []types.UID) {
	elsewhere := func(pod snapshotPod) bool { return !slices.Contains(nodes, pod.node) }
	isTied := func(pod snapshotPod) bool { return pod.tied }
	// Controllers come after their workload, and a pod that is kept for one of them does for the workload too.
	for _, r := range slices.Backward(p.all) {
		isKept := func(pod snapshotPod) bool { return slices.Contains(last, pod.uid) }
		if r.wanted < 2 || len(r.ready) == 0 || slices.ContainsFunc(r.ready, elsewhere) ||
			slices.ContainsFunc(r.ready, isTied) || slices.ContainsFunc(r.ready, isKept) {
			continue
		}
		// Every attempt must choose the same pod.
		first := slices.MinFunc(r.ready, func(a, b snapshotPod) int { return cmp.Compare(a.name, b.name) })
		last = append(last, first.uid)
	}
	return last
}

// Disruption counts the Ready pods that workloads lose to one wave of drains.
type Disruption struct {
	placement *Placement
	lost      map[*replicas]int
}

// NewDisruption returns the disruption of a wave with no nodes.
func (p *Placement) NewDisruption() Disruption {
	return Disruption{placement: p, lost: map[*replicas]int{}}
}

// Admit adds a node to the wave if the workloads can spare its pods and then reserve succeeds, and reports whether it
// did. A workload can always spare its first node, since no wave is smaller.
func (d Disruption) Admit(node string, reserve func() bool) bool {
	tooMany := func(r *replicas) bool { return d.lost[r] > 0 && d.lost[r]+r.onNode[node] > r.mayLose() }
	if slices.ContainsFunc(d.placement.byNode[node], tooMany) || !reserve() {
		return false
	}
	for _, r := range d.placement.byNode[node] {
		d.lost[r] += r.onNode[node]
	}
	return true
}
