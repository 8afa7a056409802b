package nodes

import (
	"context"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/internal/text"
)

// Terminate terminates a drained wave's instances once they have left their load balancers, and waits for the nodes to
// be gone.
func Terminate(ctx context.Context, attempt *step.Attempt, update plan.VersionUpdate, wave Wave) error {
	r := &roll{Attempt: attempt, update: update}
	if err := r.refresh(ctx); err != nil {
		return err
	}
	if running := r.stillRunning(wave); len(running) > 0 {
		instances := r.newWave(running, false).instances()
		if err := waitForDeregistration(ctx, attempt, instances, r.group.LoadBalancerIDs()); err != nil {
			return err
		}
	}
	return attempt.Wait(ctx, func() error { return r.terminate(ctx, wave) })
}

// stillRunning returns the wave's members. It leaves out one that has joined since it was chosen, and so was never
// drained.
func (r *roll) stillRunning(wave Wave) (running members) {
	for _, node := range wave.Nodes {
		if m, found := r.state.members.find(node.Instance); found && (node.Name != "" || !m.hasJoined()) {
			running = append(running, m)
		}
	}
	return running
}

func (r *roll) terminate(ctx context.Context, wave Wave) error {
	if err := r.refresh(ctx); err != nil {
		return err
	}
	if running := r.stillRunning(wave); len(running) > 0 {
		return r.terminateInstances(ctx, running)
	}
	var leaving []string
	for _, name := range wave.Names() {
		if _, registered := r.registered[name]; registered {
			leaving = append(leaving, name)
		}
	}
	if len(leaving) > 0 {
		return problem.AwaitFewer("nodes to leave", len(leaving), "%s to leave the cluster", kube.NameNodes(leaving))
	}
	// From now on, growth beyond the nodes that are booting is somebody else's.
	s := r.surge
	s.added = s.extra(r.state)
	return r.saveSurge(ctx, s)
}

func (r *roll) terminateInstances(ctx context.Context, running members) error {
	for _, m := range running {
		if m.hasJoined() && m.cordon == notCordoned {
			return problem.New(problem.Failed,
				"node %s was uncordoned after its drain. To drain it again, %s", m.Name, r.RetryHint())
		}
	}
	extra := r.surge.extra(r.state)
	var instances []string
	for _, m := range running {
		// If an autoscaler has removed a spare, the group replaces this instance itself.
		shrink := m.weight <= extra
		if shrink {
			extra -= m.weight
		}
		if err := r.group.Terminate(ctx, m.Instance, shrink); err != nil {
			return err
		}
		instances = append(instances, m.Instance)
	}
	return problem.Await("instance %s to terminate", text.JoinFirst(instances, 3))
}
