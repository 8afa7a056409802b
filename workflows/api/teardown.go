package api

import "fmt"

// TeardownInput is the input of TeardownCluster.
type TeardownInput struct {
	Cluster ClusterRef `json:"cluster"`
	// Confirm is the cluster's name, typed again.
	Confirm string `json:"confirm,omitempty"`
	TeardownOptions
	RunOptions
}

// Goal describes the request in one line.
func (in TeardownInput) Goal() string {
	if in.Preview != "" {
		return fmt.Sprintf("Tear down %s (%s) at the end of its ttl", in.Cluster.Name, in.Cluster.Region)
	}
	return fmt.Sprintf("Tear down %s (%s)", in.Cluster.Name, in.Cluster.Region)
}

// TeardownOptions say how to tear down.
type TeardownOptions struct {
	// Volumes is keep, if left out.
	Volumes VolumePolicy `json:"volumes,omitempty"`
	// ExternalResources is keep, if left out.
	ExternalResources ExternalPolicy `json:"externalResources,omitempty"`
	// Waive names findings to waive and data that may be deleted, each as CHECK:OBJECT.
	Waive []string `json:"waive,omitempty"`
	// AWSOnly is for a cluster whose Kubernetes API cannot be reached.
	AWSOnly bool `json:"awsOnly,omitempty"`
	// StripFinalizers allows removing an object's finalizers once they have blocked its deletion for
	// timeouts.finalizer.
	StripFinalizers bool `json:"stripFinalizers,omitempty"`
	// Preview, if set, limits the teardown to a cluster with this value of PreviewTag. A timer sets it.
	Preview string `json:"preview,omitempty"`
}

// VolumePolicy says what a teardown does with volumes.
type VolumePolicy string

// The policies. Neither deletes a volume whose reclaim policy is Retain.
const (
	KeepVolumes   VolumePolicy = "keep"
	DeleteVolumes VolumePolicy = "delete"
)

// Values lists the policies.
func (VolumePolicy) Values() []VolumePolicy { return []VolumePolicy{KeepVolumes, DeleteVolumes} }

// ExternalPolicy says what a teardown does with custom resources that own something outside the cluster.
type ExternalPolicy string

// The policies.
const (
	KeepExternal   ExternalPolicy = "keep"
	DeleteExternal ExternalPolicy = "delete"
)

// Values lists the policies.
func (ExternalPolicy) Values() []ExternalPolicy {
	return []ExternalPolicy{KeepExternal, DeleteExternal}
}
