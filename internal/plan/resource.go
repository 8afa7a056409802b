package plan

import "github.com/eksflow/eksflow/workflows/api"

// ThisCluster is the target of an action on the cluster as a whole.
var ThisCluster = api.Resource{Kind: api.ResourceCluster}
