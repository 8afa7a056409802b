package api

import "fmt"

// ImportInput is the input of ImportCluster.
type ImportInput struct {
	Cluster  ClusterRef `json:"cluster"`
	Timeouts Timeouts   `json:"timeouts,omitzero"`
}

// Goal describes the request in one line.
func (in ImportInput) Goal() string {
	return fmt.Sprintf("Describe %s (%s) as a file", in.Cluster.Name, in.Cluster.Region)
}
