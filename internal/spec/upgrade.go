package spec

import (
	"maps"
	"regexp"
	"slices"

	"github.com/eksflow/eksflow/internal/strict"
)

// Words that stand for an add-on version.
const (
	DefaultAddonVersion = "default"
	LatestAddonVersion  = "latest"
)

// maxNodeGroups is well above EKS's default quota of 30.
const maxNodeGroups = 100

var (
	addonVersion    = regexp.MustCompile(`^(default|latest|v?[0-9]+\.[0-9]+\.[0-9]+[0-9A-Za-z.+-]{0,80})$`)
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
	RunOptions

	malformed strict.Problems
}

// UpgradeOptions say how to upgrade.
type UpgradeOptions struct {
	Addons     map[string]AddonChoice     `json:"addons,omitempty"`
	NodeGroups map[string]NodeGroupChoice `json:"nodeGroups,omitempty"`
	// MaxParallelNodeGroups is how many groups roll at once. The default is one.
	MaxParallelNodeGroups int `json:"maxParallelNodeGroups,omitempty"`
}

// AddonChoice overrides what an upgrade does with one add-on.
type AddonChoice struct {
	// Version is where the add-on ends up: default, latest or an exact version.
	Version string `json:"version,omitempty"`
	Skip    bool   `json:"skip,omitempty"`
}

// NodeGroupChoice overrides what an upgrade does with one managed node group.
type NodeGroupChoice struct {
	LaunchTemplateVersion string `json:"launchTemplateVersion,omitempty"`
	Skip                  bool   `json:"skip,omitempty"`
}

// UnmarshalJSON leaves mistakes for Validate. Returned from here, they would
// reach the user inside the SDK's words about payloads.
func (u *Upgrade) UnmarshalJSON(data []byte) error {
	type fields Upgrade
	u.malformed = strict.JSON(data, (*fields)(u))
	return nil
}

// Validate reports every mistake that can be seen without looking at the cluster.
func (u Upgrade) Validate() error {
	ps := slices.Clone(u.malformed)
	u.Cluster.check(&ps, "cluster.")
	if u.Version == 0 {
		ps.Add("version", "is missing; give the Kubernetes version to reach, such as \"1.34\"")
	}
	u.UpgradeOptions.check(&ps)
	u.RunOptions.check(&ps)
	return ps.Err()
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
		if choice.Skip && choice.LaunchTemplateVersion != "" {
			ps.Add("nodeGroups."+name, "has both skip and launchTemplateVersion; keep one")
		}
	}
	if o.MaxParallelNodeGroups < 0 || o.MaxParallelNodeGroups > maxNodeGroups {
		ps.Add("maxParallelNodeGroups", "is %d; give a number from 1 to %d", o.MaxParallelNodeGroups, maxNodeGroups)
	}
}

// SortedKeys is the deterministic way to walk a map.
//
//workflowcheck:ignore
func SortedKeys[V any](m map[string]V) []string {
	return slices.Sorted(maps.Keys(m))
}
