package plan

import "github.com/eksflow/eksflow/internal/spec"

// Hop is one minor version of an upgrade or a rollback. Its work is the actions whose Hop is its Version.
type Hop struct {
	Version spec.Version `json:"version"`
	// Await is set if the hop waits for Karpenter or Auto Mode to replace nodes.
	Await  *VersionUpdate `json:"await,omitempty"`
	Expect Expectation    `json:"expect"`
	// Lag is how many minors the oldest nodes are behind once the control plane is upgraded.
	Lag int `json:"lag,omitempty"`
}

// Upgrade summarizes an upgrade or a rollback.
type Upgrade struct {
	From spec.Version `json:"from"`
	To   spec.Version `json:"to"`
	// Replacements is how many nodes would be replaced with each choice of nodeRolls.
	Replacements  NodeReplacements `json:"nodeReplacements,omitzero"`
	AddonVersions spec.Offers      `json:"offers,omitempty"`
}

// NodeReplacements counts replaced nodes. It omits Karpenter and Auto Mode nodes, which are replaced at every hop.
type NodeReplacements struct {
	EveryHop int `json:"everyHop"`
	Fewest   int `json:"fewest"`
}
