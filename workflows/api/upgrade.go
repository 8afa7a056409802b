package api

import "fmt"

// UpgradeInput is the input of UpgradeCluster.
type UpgradeInput struct {
	Cluster ClusterRef `json:"cluster"`
	Version Target     `json:"version"`
	UpgradeOptions
	// Windows are when disruptive steps may start. With none, they may at any time.
	Windows []Window `json:"windows,omitempty"`
	// Rollout is set by a fleet.
	Rollout *Rollout `json:"rollout,omitempty"`
	RunOptions
}

// Goal describes the request in one line.
func (in UpgradeInput) Goal() string {
	if in.IsPatch() {
		return fmt.Sprintf("Patch %s (%s)", in.Cluster.Name, in.Cluster.Region)
	}
	return fmt.Sprintf("Upgrade %s (%s) to %s", in.Cluster.Name, in.Cluster.Region, in.Version)
}

// IsPatch reports whether the request takes the latest node images and add-ons on the cluster's own minor.
func (in UpgradeInput) IsPatch() bool { return in.Version == Current && in.Patching == in.WithLatest() }

// Keywords for an add-on's version.
const (
	DefaultAddonVersion = "default"
	LatestAddonVersion  = "latest"
)

// UpgradeOptions say how to upgrade.
type UpgradeOptions struct {
	Addons     map[string]AddonChoice     `json:"addons,omitempty" doc:"Choices for managed add-ons, by name."`
	NodeGroups map[string]NodeGroupChoice `json:"nodeGroups,omitempty" doc:"Choices for managed node groups and Auto Scaling groups, by name."`
	ReplaceAL2 bool                       `json:"replaceAl2,omitempty" doc:"Consent to replace AL2 node groups with AL2023 ones."`
	Releases   []Release                  `json:"releases,omitempty" doc:"Helm releases that move with the cluster. Each needs versions."`
	Patching
	UpgradeStrategy
}

// UpgradeKind is an upgrade file's kind.
const UpgradeKind = "Upgrade"

// Upgrade is an upgrade file, or a fleet's upgrade block. Only the file needs APIVersion and Kind.
type Upgrade struct {
	APIVersion string `json:"apiVersion,omitempty" doc:"eksflow/v1"`
	Kind       string `json:"kind,omitempty" doc:"Upgrade"`
	UpgradeOptions
	Windows []Window `json:"windows,omitempty" doc:"When disruptive steps may start. Any time, if left out. A fleet gives them for each stage."`
}

// UpgradeStrategy has the upgrade options that an apply takes too, since its file does not give them.
type UpgradeStrategy struct {
	MaxParallelNodeGroups int           `json:"maxParallelNodeGroups,omitempty" doc:"How many groups roll at once. The default is one."`
	MaxSurge              Surge         `json:"maxSurge,omitempty" doc:"How many of a group's nodes are replaced at once: a count, or a share such as 33%. The default is 10%, and a managed group's own updateConfig."`
	NodeRolls             NodeRolls     `json:"nodeRolls,omitempty" doc:"How often nodes are replaced on the way. The default is every-hop."`
	RollSelfManaged       bool          `json:"rollSelfManaged,omitempty" doc:"Consent to roll self-managed Auto Scaling groups."`
	HealthChecks          []HealthCheck `json:"healthChecks,omitempty" doc:"Must pass before the first change and after each stage."`
	Soak                  Duration      `json:"soak,omitempty" doc:"How long to watch health after each hop."`
	Steady                *Duration     `json:"steady,omitempty" doc:"How long health must hold at each gate. The default is 30s."`
	Waive                 []string      `json:"waive,omitempty" doc:"Findings to waive, each as CHECK:OBJECT."`

	Hooks       []Hook                    `json:"hooks,omitempty" doc:"Your own steps in each hop."`
	Controllers []Controller              `json:"controllers,omitempty" doc:"Additions to the table of controllers and the versions that they support."`
	Karpenter   DriftPolicy               `json:"karpenter,omitempty" doc:"hold (the default) keeps Karpenter's and Auto Mode's nodes until the node stage."`
	NodePools   map[string]NodePoolChoice `json:"nodePools,omitempty" doc:"Choices for Karpenter's NodePools, by name."`
}

// NodeRolls says how often an upgrade of several hops replaces nodes.
type NodeRolls string

// The choices.
const (
	// RollEveryHop replaces nodes after each upgrade of the control plane.
	RollEveryHop NodeRolls = "every-hop"
	// RollFewest replaces nodes only as often as version skew demands.
	RollFewest NodeRolls = "fewest"
)

// Values lists the choices.
func (NodeRolls) Values() []NodeRolls { return []NodeRolls{RollEveryHop, RollFewest} }

// AddonChoice overrides what an upgrade does with one add-on.
type AddonChoice struct {
	// Version is where the add-on ends up: default, latest or an exact version.
	Version string `json:"version,omitempty"`
	Skip    bool   `json:"skip,omitempty"`
}

// NodeGroupChoice overrides what an upgrade does with one managed node group or Auto Scaling group.
type NodeGroupChoice struct {
	LaunchTemplateVersion string `json:"launchTemplateVersion,omitempty"`
	Skip                  bool   `json:"skip,omitempty"`
	// Force replaces its nodes even if a PodDisruptionBudget refuses an eviction.
	Force bool `json:"force,omitempty"`
	// MaxSurge takes the place of the upgrade's.
	MaxSurge Surge `json:"maxSurge,omitempty" doc:"How many of this group's nodes are replaced at once: a count, or a share such as 33%."`
}
