package api

import "fmt"

// ApplyInput is the input of ApplyCluster.
type ApplyInput struct {
	Spec Cluster `json:"spec"`
	// Prune removes what eksflow made and the file no longer has.
	Prune bool `json:"prune,omitempty"`
	// Manner applies if the file raises the cluster's version.
	UpgradeStrategy
	RunOptions
}

// ImportInput is the input of ImportCluster.
type ImportInput struct {
	Cluster  ClusterRef `json:"cluster"`
	Timeouts Timeouts   `json:"timeouts,omitzero"`
}

// Goal describes the request in one line.
func (in ApplyInput) Goal() string {
	return fmt.Sprintf("Apply the cluster file to %s (%s)", in.Spec.Name, in.Spec.Region)
}

// Goal describes the request in one line.
func (in ImportInput) Goal() string {
	return fmt.Sprintf("Describe %s (%s) as a file", in.Cluster.Name, in.Cluster.Region)
}
