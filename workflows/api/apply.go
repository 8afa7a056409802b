package api

import "fmt"

// CreateTag marks a cluster whose file eksflow create wrote. It is an ordinary tag of that file.
const CreateTag = "eksflow-create"

// Caller is the principalArn that stands for whoever runs the eksflow command. Only that command can replace it.
const Caller = "caller"

// ApplyInput is the input of ApplyCluster.
type ApplyInput struct {
	Spec Cluster `json:"spec"`
	// Prune removes what eksflow made and the file no longer has.
	Prune bool `json:"prune,omitempty"`
	// CreateOnly refuses an existing cluster that lacks CreateTag, and otherwise only adds what is missing.
	CreateOnly bool `json:"createOnly,omitempty"`
	// UpgradeStrategy applies if the file raises the cluster's version. MaxSurge applies to any group that is rolled
	// or deleted.
	UpgradeStrategy
	RunOptions
}

// Goal describes the request in one line.
func (in ApplyInput) Goal() string {
	if in.CreateOnly {
		return fmt.Sprintf("Create %s (%s)", in.Spec.Name, in.Spec.Region)
	}
	return fmt.Sprintf("Apply the cluster file to %s (%s)", in.Spec.Name, in.Spec.Region)
}
