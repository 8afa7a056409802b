package workflows_test

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// addPools gives a cluster NodePools, each with one node on the cluster's version.
func addPools(s *plan.State, names ...string) {
	for _, name := range names {
		s.NodePools = append(s.NodePools, plan.NodePool{Name: name})
		s.Nodes = append(s.Nodes, plan.Node{Name: name, Kind: plan.KarpenterNode, Pool: name, Kubelet: s.Version})
	}
}

func (c *clusters) setHold(call call, name, event string, hold plan.HoldState) {
	c.with(call, event, func(s *plan.State) {
		s.NodePools[slices.IndexFunc(s.NodePools, func(p plan.NodePool) bool { return p.Name == name })].Hold = hold
	})
}

func (c *clusters) HoldNodePools(ctx context.Context, call call, request nodes.HoldRequest) (nodes.HoldReport, error) {
	var pools []plan.NodePool
	c.with(call, "", func(s *plan.State) { pools = slices.Clone(s.NodePools) })
	for _, pool := range pools {
		if pool.Hold != plan.Held && (request.Only == nil || slices.Contains(request.Only, pool.Name)) &&
			!slices.Contains(slices.Concat(request.Expected, request.Lost), pool.Name) {
			c.setHold(call, pool.Name, "held "+pool.Name, plan.Held)
		}
	}
	return c.ReadHolds(ctx, call, request.Expected)
}

func (c *clusters) ReadHolds(_ context.Context, call call, expected []string) (nodes.HoldReport, error) {
	report := nodes.HoldReport{Lost: map[string]api.Finding{}}
	c.with(call, "", func(s *plan.State) {
		for _, pool := range s.NodePools {
			if pool.Hold == plan.Held {
				report.Held = append(report.Held, pool.Name)
			} else if slices.Contains(expected, pool.Name) {
				report.Lost[pool.Name] = plan.LostHold(pool)
			}
		}
	})
	return report, nil
}

func (c *clusters) ReleaseNodePool(_ context.Context, call call, release plan.PoolRelease) error {
	c.setHold(call, release.Pool, "released "+release.Pool, plan.Released)
	return nil
}

// AwaitNodePool takes as long as an EKS update. A wait that was cancelled finds its pool held again.
func (c *clusters) AwaitNodePool(_ context.Context, call call, release plan.PoolRelease) (err error) {
	c.with(call, "", func(s *plan.State) {
		if c.stalled[release.Pool] {
			err = failureOf(problem.TimedOut, "the pool has stalled")
		}
		for i, node := range s.Nodes {
			if err == nil && release.IsOutdated(node) && plan.FindPool(s.NodePools, node.Pool).Hold != plan.Held {
				s.Nodes[i].Kubelet = release.To
			}
		}
	})
	return err
}

func (c *clusters) LiftHold(_ context.Context, call call, pool string) error {
	c.setHold(call, pool, "", plan.NotHeld)
	return nil
}
