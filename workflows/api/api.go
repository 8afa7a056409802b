// Package api is eksflow's public Go API: the input of each workflow, the cluster and fleet files, and the plan,
// status and result of a run. It holds only data, and imports nothing else of eksflow.
//
// Start a workflow by its type name, with Temporal's own client:
//
//	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: api.DefaultTaskQueue},
//		api.UpgradeClusterType, api.UpgradeInput{Cluster: cluster, Version: 34})
//
// The workflow validates its input. ResultFromError returns the result of a run that failed.
package api

// The default task queue, the workflow types, and the names of queries, updates and signals.
const (
	DefaultTaskQueue = "eksflow"

	UpgradeClusterType  = "UpgradeCluster"
	ApplyClusterType    = "ApplyCluster"
	TeardownClusterType = "TeardownCluster"
	RollbackClusterType = "RollbackCluster"
	UpgradeFleetType    = "UpgradeFleet"
	// CheckClusterType is the health check that a fleet runs on one cluster.
	CheckClusterType  = "CheckCluster"
	ImportClusterType = "ImportCluster"

	// StatusQuery returns a Status.
	StatusQuery = "status"
	// These are both updates and signals. Their optional arguments are an Approval, a Pause and a Resumption.
	ApproveName = "approve"
	PauseName   = "pause"
	ResumeName  = "resume"
	// SkipName leaves one cluster out of a fleet's run. Its argument is a Skip.
	SkipName = "skip"
)

// The search attributes, both of type Keyword, that runs set where the namespace has them.
const (
	ClusterAttribute = "EksflowCluster"
	StageAttribute   = "EksflowStage"
)
