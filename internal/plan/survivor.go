package plan

import "slices"

// AWSResourceKind is a kind of AWS resource that can outlive a cluster.
type AWSResourceKind string

// The kinds that a sweep deletes.
const (
	AWSInstance         AWSResourceKind = "instance"
	AWSLoadBalancer     AWSResourceKind = "load balancer"
	AWSTargetGroup      AWSResourceKind = "target group"
	AWSNetworkInterface AWSResourceKind = "network interface"
	AWSVolume           AWSResourceKind = "volume"
	AWSSecurityGroup    AWSResourceKind = "security group"
)

// Survivor is a resource that still exists after a teardown.
type Survivor struct {
	Kind   AWSResourceKind `json:"kind"`
	ID     string          `json:"id"`
	Reason string          `json:"reason"`
	// Intended is false for a leak.
	Intended bool `json:"intended"`
	// NotChecked is set if eksflow could not tell whether it exists. Reason then says why.
	NotChecked bool `json:"notChecked,omitempty"`
}

// NewIntendedSurvivor returns a Survivor that is left on purpose.
func NewIntendedSurvivor(kind AWSResourceKind, id, reason string) Survivor {
	return Survivor{Kind: kind, ID: id, Reason: reason, Intended: true}
}

// UncheckedSurvivor returns the survivor marked as one that could not be looked up.
func UncheckedSurvivor(s Survivor, cause string) Survivor {
	s.Reason = "not checked, since " + cause + ". If it exists, " + s.Reason
	s.Intended = true
	s.NotChecked = true
	return s
}

// SameResource reports whether two entries name the same resource.
func (s Survivor) SameResource(other Survivor) bool { return s.Kind == other.Kind && s.ID == other.ID }

// MergeSurvivors joins two lists. For a resource that is in both, the second list's entry wins.
func MergeSurvivors(first, second []Survivor) []Survivor {
	rest := slices.DeleteFunc(slices.Clone(first), func(s Survivor) bool { return slices.ContainsFunc(second, s.SameResource) })
	return append(rest, second...)
}

func (s Survivor) String() string { return string(s.Kind) + " " + s.ID + ": " + s.Reason }

// Teardown lists what a teardown leaves behind.
type Teardown struct {
	// Inputs are the resources that the cluster used or its custom resources own, which no sweep deletes.
	Inputs []Survivor `json:"inputs,omitempty"`
	// Kept are the resources that a sweep would keep if it ran now.
	Kept    []Survivor `json:"staying,omitempty"`
	Skipped []string   `json:"skipped,omitempty"`
	// Restore is the command that undoes the run's changes to objects, if it ends early.
	Restore string `json:"restore,omitempty"`
}

// The kinds that a teardown only lists.
const (
	AWSRole           AWSResourceKind = "IAM role"
	AWSOIDCProvider   AWSResourceKind = "OIDC provider"
	AWSLogGroup       AWSResourceKind = "log group"
	AWSStack          AWSResourceKind = "CloudFormation stack"
	AWSSnapshot       AWSResourceKind = "snapshot"
	AWSEFSFileSystem  AWSResourceKind = "EFS file system"
	AWSFSxFileSystem  AWSResourceKind = "FSx file system"
	AWSOtherStorage   AWSResourceKind = "storage"
	AWSLaunchTemplate AWSResourceKind = "launch template"
	AWSDNSRecord      AWSResourceKind = "DNS record"
)
