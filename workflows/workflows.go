// Package workflows holds eksflow's runbooks: the order in which each workflow type does its work. Callers need only
// package api. What all runbooks share, such as approval, the lock and the health gate, is in internal/run.
package workflows

import (
	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// acts is nil, and only names activities. The worker calls them on its own value.
var acts *activities.Activities

// Register adds every workflow to a worker or a replayer.
func Register(registry interface{ RegisterWorkflow(any) }) {
	registry.RegisterWorkflow(UpgradeCluster)
	registry.RegisterWorkflow(ApplyCluster)
	registry.RegisterWorkflow(TeardownCluster)
	registry.RegisterWorkflow(RollbackCluster)
	registry.RegisterWorkflow(UpgradeFleet)
	registry.RegisterWorkflow(CheckCluster)
	registry.RegisterWorkflow(ImportCluster)
	registry.RegisterWorkflow(ListClusters)
	registry.RegisterWorkflow(ReadVersions)
	registry.RegisterWorkflow(ExpireCluster)
	registry.RegisterWorkflow(ReplaceWaves)
	registry.RegisterWorkflow(DrainWaves)
	registry.RegisterWorkflow(run.ClusterLock)
	registry.RegisterWorkflow(run.SendNotification)
}
