package plan

import "slices"

// AssetKind is a kind of AWS resource that can outlive a cluster.
type AssetKind string

// The kinds that a sweep deletes.
const (
	Instance      AssetKind = "instance"
	LoadBalancer  AssetKind = "load balancer"
	TargetGroup   AssetKind = "target group"
	Interface     AssetKind = "network interface"
	Volume        AssetKind = "volume"
	SecurityGroup AssetKind = "security group"
)

// Survivor is a resource that still exists after a teardown.
type Survivor struct {
	Kind   AssetKind `json:"kind"`
	ID     string    `json:"id"`
	Reason string    `json:"reason"`
	// Intended is false for a leak.
	Intended bool `json:"intended"`
	// NotChecked is set if eksflow could not tell whether it exists. Reason then says why.
	NotChecked bool `json:"notChecked,omitempty"`
}

// Staying returns a Survivor that is left on purpose.
func Staying(kind AssetKind, id, reason string) Survivor {
	return Survivor{Kind: kind, ID: id, Reason: reason, Intended: true}
}

// Unchecked returns the survivor marked as one that could not be looked up.
func (s Survivor) Unchecked(cause string) Survivor {
	s.Reason = "not checked, since " + cause + ". If it exists, " + s.Reason
	s.Intended = true
	s.NotChecked = true
	return s
}

// Is reports whether two entries name the same resource.
func (s Survivor) Is(other Survivor) bool { return s.Kind == other.Kind && s.ID == other.ID }

// MergeSurvivors joins two lists. For a resource that is in both, the second list's entry wins.
func MergeSurvivors(first, second []Survivor) []Survivor {
	rest := slices.DeleteFunc(slices.Clone(first), func(s Survivor) bool { return slices.ContainsFunc(second, s.Is) })
	return append(rest, second...)
}

func (s Survivor) String() string { return string(s.Kind) + " " + s.ID + ": " + s.Reason }

// Teardown lists what a teardown leaves behind.
type Teardown struct {
	// Inputs are the resources that the cluster used or its custom resources own, which no sweep deletes.
	Inputs []Survivor `json:"inputs,omitempty"`
	// Staying are the resources that a sweep would keep if it ran now.
	Staying []Survivor `json:"staying,omitempty"`
	Skipped []string   `json:"skipped,omitempty"`
	// Restore is the command that undoes the run's changes to objects, if it ends early.
	Restore string `json:"restore,omitempty"`
}

// The kinds that a teardown only lists.
const (
	Role           AssetKind = "IAM role"
	OIDCProvider   AssetKind = "OIDC provider"
	LogGroup       AssetKind = "log group"
	Stack          AssetKind = "CloudFormation stack"
	Snapshot       AssetKind = "snapshot"
	EFSFileSystem  AssetKind = "EFS file system"
	FSxFileSystem  AssetKind = "FSx file system"
	OtherStorage   AssetKind = "storage"
	LaunchTemplate AssetKind = "launch template"
	DNSRecord      AssetKind = "DNS record"
)
