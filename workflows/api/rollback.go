package api

import "fmt"

// RollbackInput is the input of RollbackCluster.
type RollbackInput struct {
	Cluster ClusterRef `json:"cluster"`
	UpgradeOptions
	RunOptions
}

// Goal describes the request in one line.
func (in RollbackInput) Goal() string {
	return fmt.Sprintf("Roll back %s (%s)", in.Cluster.Name, in.Cluster.Region)
}
