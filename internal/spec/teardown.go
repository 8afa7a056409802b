package spec

import (
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/strict"
)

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

// Teardown is the input of TeardownCluster.
type Teardown struct {
	Cluster ClusterRef `json:"cluster"`
	// Confirm is the cluster's name, typed again.
	Confirm string `json:"confirm,omitempty"`
	TeardownOptions
	RunOptions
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
}

func checkTeardownInput(ps *strict.Problems, t Teardown) {
	t.Cluster.check(ps, "cluster.")
	if t.Confirm == "" && !t.DryRun {
		ps.Add("confirm", "is missing; give the cluster's name again, to show that you mean this one")
	}
	if t.Volumes != "" && !slices.Contains(t.Volumes.Values(), t.Volumes) {
		ps.Add("volumes", "is %.40q; give keep or delete", t.Volumes)
	}
	if policy := t.ExternalResources; policy != "" && !slices.Contains(policy.Values(), policy) {
		ps.Add("externalResources", "is %.40q; give keep or delete", policy)
	}
	checkWaivers(ps, t.Waive)
	t.check(ps)
}

// Goal describes the request in one line.
func (in Teardown) Goal() string {
	return fmt.Sprintf("Tear down %s (%s)", in.Cluster.Name, in.Cluster.Region)
}
