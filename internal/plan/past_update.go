package plan

import (
	"time"

	"github.com/eksflow/eksflow/workflows/api"
)

// PastUpdate is an update that EKS has finished. EKS says when it began, and not when it ended.
type PastUpdate struct {
	api.Operation
	CreatedAt time.Time
	Succeeded bool
	// Surge is the updateConfig that it gave a node group, if any.
	Surge api.Surge
}

// Past is what a time estimate can learn from.
type Past struct {
	// Updates are those of the cluster, its node groups and its add-ons, oldest first.
	Updates []PastUpdate
	// AddonsModified has when EKS last changed each add-on.
	AddonsModified map[string]time.Time
}
