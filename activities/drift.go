package activities

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// watchedDrains is how many draining nodes have their pods counted at each look.
const watchedDrains = 3

// AwaitDrift returns when Karpenter and Auto Mode have replaced every node that they are going to.
// It stalls when no node and no pod has gone for too long. Time that budgets' schedules keep closed does not count.
func (a *Activities) AwaitDrift(ctx context.Context, call Call, move plan.Move) (Done, error) {
	resolves := map[string]bool{}
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Done, error) {
		w := driftWait{attempt: t, move: move, resolves: resolves}
		var scheduled error
		err := t.await(ctx, func() error {
			closed, err := w.look(ctx)
			if closed {
				scheduled = err
				return nil // This leaves the loop that times a stall.
			}
			return err
		})
		if err != nil {
			return Done{}, err
		}
		return Done{}, scheduled
	})
}

type driftWait struct {
	*attempt
	move plan.Move
	// resolves says, of each alias that was looked up, whether it has an image for the move.
	resolves map[string]bool
}

// look is a problem.NotYet while old nodes are left. They are closed if only budgets' schedules keep them.
func (w driftWait) look(ctx context.Context) (closed bool, err error) {
	nodes, err := w.Nodes(ctx, "")
	if err != nil {
		return false, err
	}
	pools, err := w.NodePools(ctx)
	old := slices.DeleteFunc(nodes, func(n plan.Node) bool { return !plan.Drifts(n, pools) || !outOfStep(n, w.move) })
	if err != nil || len(old) == 0 {
		return false, err
	}
	var names, draining []string
	for _, node := range old {
		names = append(names, node.Name)
		if node.Leaving && len(draining) < watchedDrains {
			draining = append(draining, node.Name)
		}
	}
	causes, closed := w.causes(ctx, old, pools)
	pods, err := w.podsHolding(ctx, draining)
	if err != nil {
		return false, err
	}
	return closed && len(draining) == 0, awaitReplacement(names, draining, pods, causes)
}

// awaitReplacement words the wait. Its progress is one node fewer, another node draining, or one pod fewer on those that are.
func awaitReplacement(old, draining, pods, causes []string) error {
	parts := append([]string{text.Count(len(old), "node") + " to be replaced: " + text.Some(old, 5)}, causes...)
	if len(pods) > 0 {
		parts = append(parts, text.Count(len(pods), "pod")+" yet to be drained: "+text.Some(pods, 5))
	}
	counted := fmt.Sprintf("pods on %v, of %d old nodes", draining, len(old))
	return problem.AwaitFewer(counted, len(pods), "%s", strings.Join(parts, "; "))
}

// causes says what keeps each pool from replacing its old nodes, and whether that is a schedule for every node.
func (w driftWait) causes(ctx context.Context, old []plan.Node, pools []plan.NodePool) (causes []string, closed bool) {
	scheduled := 0
	for _, pool := range pools {
		left := len(slices.DeleteFunc(slices.Clone(old), func(n plan.Node) bool { return n.Pool != pool.Name }))
		switch {
		case left == 0:
		case pool.NotReady != "":
			causes = append(causes, fmt.Sprintf("NodePool %s is not Ready (%s)", pool.Name, pool.NotReady))
		case w.lacksImage(ctx, pool.Alias):
			causes = append(causes, fmt.Sprintf("NodePool %s does not drift, since its alias %s has no image for %s", pool.Name, pool.Alias, w.move.To))
		case !pool.ClosedUntil.IsZero():
			scheduled += left
			until := pool.ClosedUntil.UTC().Format("Mon 15:04 UTC")
			causes = append(causes, fmt.Sprintf("NodePool %s has a disruption budget that is closed until %s", pool.Name, until))
		}
	}
	return causes[:min(len(causes), 5)], scheduled == len(old)
}

// lacksImage asks SSM, since Karpenter reports nothing when a dated alias is missing. A failure only costs the explanation.
func (w driftWait) lacksImage(ctx context.Context, alias string) bool {
	if _, asked := w.resolves[alias]; !asked && cloud.Alias(alias).Known() {
		found, err := w.AWS.HasImage(ctx, cloud.Alias(alias), spec.MinorOf(w.move.To))
		w.resolves[alias] = found || err != nil
	}
	found, asked := w.resolves[alias]
	return asked && !found
}

func (w driftWait) podsHolding(ctx context.Context, nodes []string) (pods []string, err error) {
	client, err := w.Kube(ctx)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		some, err := client.PodsHolding(ctx, node)
		if err != nil {
			return nil, err
		}
		pods = append(pods, some...)
	}
	return pods, nil
}
