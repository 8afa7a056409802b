package protocol

import (
	"fmt"

	"github.com/eksflow/eksflow/workflows/api"
)

// LockID returns the ID of the workflow that is the cluster's lock while it is open.
func LockID(cluster api.ClusterRef) string {
	return fmt.Sprintf("eksflow/%s/%s/%s", cluster.Account, cluster.Region, cluster.Name)
}
