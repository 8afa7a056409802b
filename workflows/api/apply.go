package api

import "fmt"

// ApplyInput is the input of ApplyCluster.
type ApplyInput struct {
	Spec Cluster `json:"spec"`
	// Prune removes what eksflow made and the file no longer has.
	Prune bool `json:"prune,omitempty"`
	// UpgradeStrategy applies if the file raises the cluster's version. MaxSurge applies to any group that is rolled
	// or deleted.
	UpgradeStrategy
	RunOptions
}

// Goal describes the request in one line.
func (in ApplyInput) Goal() string {
	return fmt.Sprintf("Apply the cluster file to %s (%s)", in.Spec.Name, in.Spec.Region)
}
