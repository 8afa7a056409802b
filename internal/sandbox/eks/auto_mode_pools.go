package eks

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/sandbox/controllers"
	"github.com/eksflow/eksflow/internal/sandbox/fixtures"
	"github.com/eksflow/eksflow/internal/sandbox/workloads"
)

func (c *cluster) isDriftBlocked(ctx context.Context, pool string) (bool, error) {
	return controllers.AutoModePools{Dynamic: c.workloads.Dynamic()}.IsDriftBlocked(ctx, pool)
}

// syncBuiltInPools gives the cluster a NodePool for each of Auto Mode's built-in pools that is enabled.
func (c *cluster) syncBuiltInPools(ctx context.Context, compute computeConfig) error {
	pools := controllers.AutoModePools{Dynamic: c.workloads.Dynamic()}
	if !compute.Enabled {
		return pools.SyncBuiltIn(ctx, nil)
	}
	crd, err := workloads.Parse(fixtures.NodePoolCRD)
	if err != nil {
		return err
	}
	if err := c.workloads.Apply(ctx, crd); err != nil {
		return err
	}
	return pools.SyncBuiltIn(ctx, compute.NodePools)
}

// poolOfNode returns the NodePool of Auto Mode's one node: general-purpose if it is enabled, and otherwise system.
func (c computeConfig) poolOfNode() string {
	if len(c.NodePools) == 0 {
		return ""
	}
	return slices.Min(c.NodePools)
}
