package spec

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/eksflow/eksflow/internal/strict"
)

// Keywords for an add-on's version.
const (
	DefaultAddonVersion = "default"
	LatestAddonVersion  = "latest"
)

// maxNodeGroups is well above EKS's default quota of 30.
const maxNodeGroups = 100

var (
	addonVersion    = regexp.MustCompile(`^(default|latest|v?[0-9]+\.[0-9]+\.[0-9]+[0-9A-Za-z.+-]{0,80})$`)
	waiver          = regexp.MustCompile(`^[a-z0-9-]{1,40}:.{1,600}$`)
	templateVersion = regexp.MustCompile(`^[1-9][0-9]{0,8}$`)
)

const (
	anAddonVersion   = "default, latest or an exact version such as v1.19.2-eksbuild.1"
	aTemplateVersion = "a launch template version number, such as 7"
)

// Upgrade is the input of UpgradeCluster.
type Upgrade struct {
	Cluster ClusterRef `json:"cluster"`
	Version Version    `json:"version"`
	UpgradeOptions
	// Windows are when disruptive steps may start. With none, they may at any time.
	Windows []Window `json:"windows,omitempty"`
	// Rollout is set by a fleet.
	Rollout *Rollout `json:"rollout,omitempty"`
	RunOptions
}

// UpgradeOptions say how to upgrade.
type UpgradeOptions struct {
	Addons     map[string]AddonChoice     `json:"addons,omitempty" doc:"Choices for managed add-ons, by name."`
	NodeGroups map[string]NodeGroupChoice `json:"nodeGroups,omitempty" doc:"Choices for managed node groups and Auto Scaling groups, by name."`
	ReplaceAL2 bool                       `json:"replaceAl2,omitempty" doc:"Consent to replace AL2 node groups with AL2023 ones."`
	Manner
}

// Manner has the upgrade options that an apply takes too, since its file does not give them.
type Manner struct {
	MaxParallelNodeGroups int           `json:"maxParallelNodeGroups,omitempty" doc:"How many groups roll at once. The default is one."`
	NodeRolls             NodeRolls     `json:"nodeRolls,omitempty" doc:"How often nodes are replaced on the way. The default is every-hop."`
	RollSelfManaged       bool          `json:"rollSelfManaged,omitempty" doc:"Consent to roll self-managed Auto Scaling groups."`
	HealthChecks          []HealthCheck `json:"healthChecks,omitempty" doc:"Must pass before the first change and after each stage."`
	Soak                  Duration      `json:"soak,omitempty" doc:"How long to watch health after each hop."`
	Steady                *Duration     `json:"steady,omitempty" doc:"How long health must hold at each gate. The default is 30s."`
	Waive                 []string      `json:"waive,omitempty" doc:"Findings to waive, each as CHECK:OBJECT."`
}

// NodeRolls says how often an upgrade of several hops replaces nodes.
type NodeRolls string

// The choices.
const (
	EveryHop NodeRolls = "every-hop"
	// Fewest rolls only as often as version skew demands.
	Fewest NodeRolls = "fewest"
)

// Values lists the choices.
func (NodeRolls) Values() []NodeRolls { return []NodeRolls{EveryHop, Fewest} }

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
}

func checkUpgradeInput(ps *strict.Problems, u Upgrade, encrypted bool) {
	u.Cluster.check(ps, "cluster.")
	if u.Version == 0 {
		ps.Add("version", "is missing; give the Kubernetes version to reach, such as \"1.34\"")
	}
	u.UpgradeOptions.check(ps)
	checkUnsigned(ps, encrypted, "", u.HealthChecks)
	checkWindows(ps, "windows", u.Windows)
	if u.Rollout != nil {
		optional(ps, "rollout.stage", u.Rollout.Stage, resourceName, aResourceName)
		checkOptionsUnder(ps, "rollout.", UpgradeOptions{Addons: u.Rollout.Addons})
	}
	u.RunOptions.check(ps)
}

func (o UpgradeOptions) check(ps *strict.Problems) {
	for _, name := range SortedKeys(o.Addons) {
		choice := o.Addons[name]
		optional(ps, "addons."+name+".version", choice.Version, addonVersion, anAddonVersion)
		if choice.Skip && choice.Version != "" {
			ps.Add("addons."+name, "has both skip and version; keep one")
		}
	}
	for _, name := range SortedKeys(o.NodeGroups) {
		choice := o.NodeGroups[name]
		optional(ps, "nodeGroups."+name+".launchTemplateVersion", choice.LaunchTemplateVersion, templateVersion, aTemplateVersion)
		if choice.Skip && choice != (NodeGroupChoice{Skip: true}) {
			ps.Add("nodeGroups."+name, "has skip, and also launchTemplateVersion or force; keep one")
		}
	}
	o.Manner.check(ps)
}

func (o Manner) check(ps *strict.Problems) {
	if o.NodeRolls != "" && !slices.Contains(o.NodeRolls.Values(), o.NodeRolls) {
		ps.Add("nodeRolls", "is %.40q; give every-hop or fewest", o.NodeRolls)
	}
	checkWaivers(ps, o.Waive)
	checkHealthChecks(ps, o.HealthChecks)
	checkSteady(ps, o.Steady)
	if o.MaxParallelNodeGroups < 0 || o.MaxParallelNodeGroups > maxNodeGroups {
		ps.Add("maxParallelNodeGroups", "is %d; give a number from 1 to %d", o.MaxParallelNodeGroups, maxNodeGroups)
	}
}

func checkWaivers(ps *strict.Problems, waivers []string) {
	const most = 500
	if len(waivers) > most {
		ps.Add("waive", "has %d items; give at most %d", len(waivers), most)
		return
	}
	for _, w := range waivers {
		required(ps, "waive", w, waiver, "CHECK:OBJECT, as a finding gives it")
	}
}

// Rollback is the input of RollbackCluster.
type Rollback struct {
	Cluster ClusterRef `json:"cluster"`
	UpgradeOptions
	RunOptions
}

func checkRollbackInput(ps *strict.Problems, r Rollback, encrypted bool) {
	r.Cluster.check(ps, "cluster.")
	if r.ReplaceAL2 || r.NodeRolls != "" || r.Soak != 0 {
		ps.Add("", "replaceAl2, nodeRolls and soak mean nothing to a rollback; leave them out")
	}
	r.UpgradeOptions.check(ps)
	checkUnsigned(ps, encrypted, "", r.HealthChecks)
	r.RunOptions.check(ps)
}

// SortedKeys returns a map's keys in order, so that workflow code can range over it deterministically.
//
//workflowcheck:ignore
func SortedKeys[V any](m map[string]V) []string {
	return slices.Sorted(maps.Keys(m))
}

// Goal describes the request in one line.
func (in Upgrade) Goal() string {
	return fmt.Sprintf("Upgrade %s (%s) to %s", in.Cluster.Name, in.Cluster.Region, in.Version)
}

// Goal describes the request in one line.
func (in Rollback) Goal() string {
	return fmt.Sprintf("Roll back %s (%s)", in.Cluster.Name, in.Cluster.Region)
}
