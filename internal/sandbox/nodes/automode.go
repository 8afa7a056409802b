package nodes

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

const autoModePeriod = 250 * time.Millisecond

// DoNotDisrupt says whether Karpenter and Auto Mode must leave a pod running.
func DoNotDisrupt(pod *corev1.Pod) bool {
	return pod.Annotations["karpenter.sh/do-not-disrupt"] == "true"
}

// AutoMode keeps Auto Mode's nodes, and replaces those of another version.
type AutoMode struct {
	Client kubernetes.Interface

	goal atomic.Pointer[autoGoal]

	mu      sync.Mutex
	reached *autoGoal
	// draining is the node that is being replaced.
	draining string
}

type autoGoal struct {
	template Template
	size     int
}

// Want sets the goal. It does not block.
func (a *AutoMode) Want(t Template, size int) {
	t.OSImage, t.Labels = "Bottlerocket (EKS Auto)", map[string]string{ComputeType: "auto"}
	a.goal.Store(&autoGoal{t, size})
}

// Run works until ctx ends. Any failure is repaired by the next step.
func (a *AutoMode) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) { _, _ = a.Step(ctx) }, autoModePeriod)
}

// Await waits until the goal is reached.
func (a *AutoMode) Await(ctx context.Context, timeout time.Duration) error {
	return wait.PollUntilContextTimeout(ctx, autoModePeriod, timeout, true, func(ctx context.Context) (bool, error) {
		done, err := a.Step(ctx)
		return done && err == nil, nil
	})
}

// Step goes towards the goal as far as pods allow. Once there, it makes no request.
func (a *AutoMode) Step(ctx context.Context) (done bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	goal := a.goal.Load()
	if goal == a.reached {
		return true, nil
	}
	if done, err = a.approach(ctx, Group{Client: a.Client, Template: goal.template}, goal.size); done && err == nil {
		a.reached = goal
	}
	return done, err
}

func (a *AutoMode) approach(ctx context.Context, g Group, size int) (done bool, err error) {
	if size == 0 {
		return true, g.Scale(ctx, 0)
	}
	members, err := g.members(ctx)
	if err != nil {
		return false, err
	}
	var outdated []string
	for _, node := range members {
		if node.Status.NodeInfo.KubeletVersion != g.Template.KubeletVersion {
			outdated = append(outdated, node.Name)
		}
	}
	// A rollback can make the node that was being drained the right one again.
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
	if empty, err := g.DrainOnce(ctx, a.draining, DoNotDisrupt); !empty {
		return false, err
	}
	return false, g.Terminate(ctx, outdated[:1])
}
