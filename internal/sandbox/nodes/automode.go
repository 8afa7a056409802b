package nodes

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

const (
	autoModePeriod = 250 * time.Millisecond
	poolLabel      = "karpenter.sh/nodepool"
)

// HasDoNotDisrupt reports whether Karpenter and Auto Mode must leave a pod running.
func HasDoNotDisrupt(pod *corev1.Pod) bool {
	return pod.Annotations["karpenter.sh/do-not-disrupt"] == "true"
}

// AutoMode manages Auto Mode's nodes, and replaces those of another version.
type AutoMode struct {
	Client kubernetes.Interface
	// IsDriftBlocked reports whether a NodePool's budgets keep its drifted nodes now.
	IsDriftBlocked func(ctx context.Context, pool string) (bool, error)

	desired atomic.Pointer[autoModeState]

	mu      sync.Mutex
	reached *autoModeState
	// draining is the node that is being replaced.
	draining string
}

type autoModeState struct {
	template Template
	size     int
	// pool is the NodePool of new nodes.
	pool string
}

// SetDesired sets the desired template and node count, and the NodePool of new nodes. It does not block.
func (a *AutoMode) SetDesired(t Template, size int, pool string) {
	t.OSImage = "Bottlerocket (EKS Auto)"
	t.Labels = map[string]string{ComputeType: "auto"}
	a.desired.Store(&autoModeState{t, size, pool})
}

// Run reconciles until ctx ends. The next reconcile retries after any failure.
func (a *AutoMode) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) { _, _ = a.Reconcile(ctx) }, autoModePeriod)
}

// WaitForDesired waits until the nodes match the desired state.
func (a *AutoMode) WaitForDesired(ctx context.Context, timeout time.Duration) error {
	return wait.PollUntilContextTimeout(ctx, autoModePeriod, timeout, true, func(ctx context.Context) (bool, error) {
		done, err := a.Reconcile(ctx)
		return done && err == nil, nil
	})
}

// Reconcile moves the nodes towards the desired state as far as their pods allow, and reports whether it is reached.
// Once it is, Reconcile makes no request.
func (a *AutoMode) Reconcile(ctx context.Context) (done bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	desired := a.desired.Load()
	if desired == a.reached {
		return true, nil
	}
	done, err = a.syncNodes(ctx, Group{Client: a.Client, Template: desired.template}, desired.size, desired.pool)
	if done && err == nil {
		a.reached = desired
	}
	return done, err
}

func (a *AutoMode) syncNodes(ctx context.Context, g Group, size int, pool string) (done bool, err error) {
	if size == 0 {
		return true, g.Scale(ctx, 0)
	}
	members, err := g.listNodes(ctx)
	if err != nil {
		return false, err
	}
	var outdated []string
	for _, node := range members {
		if node.Status.NodeInfo.KubeletVersion == g.Template.KubeletVersion {
			continue
		}
		outdated = append(outdated, node.Name)
		// A budget decides only whether a replacement starts.
		if len(members) <= size {
			if blocked, err := a.IsDriftBlocked(ctx, node.Labels[poolLabel]); blocked || err != nil {
				return false, err
			}
		}
	}
	g.Template.Labels = labels.Merge(g.Template.Labels, labels.Set{poolLabel: pool})
	// After a rollback, the node that was being drained may have the desired version again.
	if a.draining != "" && !slices.Contains(outdated, a.draining) {
		if err := g.cordon(ctx, []string{a.draining}, false); err != nil {
			return false, err
		}
		a.draining = ""
	}
	if _, err := g.Launch(ctx, size-len(members)+len(outdated)); err != nil || len(outdated) == 0 {
		return err == nil, err
	}
	a.draining = outdated[0]
	if empty, err := g.DrainOnce(ctx, a.draining, HasDoNotDisrupt); !empty {
		return false, err
	}
	return false, g.Terminate(ctx, outdated[:1])
}
