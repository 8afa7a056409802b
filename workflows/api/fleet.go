package api

import "fmt"

// FleetInput is the input of UpgradeFleet.
type FleetInput struct {
	Fleet Fleet `json:"fleet"`
	// SkipBlocked leaves out the clusters whose plans are blocked, instead of refusing the whole fleet.
	SkipBlocked bool `json:"skipBlocked,omitempty"`
	// UntilStage names the last stage to plan and run.
	UntilStage string `json:"untilStage,omitempty"`
	// Fresh resolves node images and add-on versions again, even if an unfinished rollout has fixed them.
	Fresh bool `json:"fresh,omitempty"`
	// Scheduled marks a schedule's run.
	Scheduled bool `json:"scheduled,omitempty"`
	RunOptions
}

// Goal describes the request in one line.
func (in FleetInput) Goal() string {
	goal := fmt.Sprintf("Upgrade fleet %s to %s", in.Fleet.Name, in.Fleet.Version)
	switch in.Fleet.Version {
	case Current:
		goal = "Patch fleet " + in.Fleet.Name
	case Next:
		goal = "Upgrade fleet " + in.Fleet.Name + " by one minor"
	}
	if in.UntilStage != "" {
		goal += ", up to stage " + in.UntilStage
	}
	return goal
}

// FleetKind is a fleet file's kind.
const FleetKind = "Fleet"

// Fleet is a fleet file.
type Fleet struct {
	APIVersion string   `json:"apiVersion,omitempty" schema:"required" doc:"eksflow/v1"`
	Kind       string   `json:"kind,omitempty" schema:"required" doc:"Fleet"`
	Name       string   `json:"name" schema:"required"`
	Version    Target   `json:"version" schema:"required" doc:"The Kubernetes version for every cluster, or current or next."`
	Upgrade    Upgrade  `json:"upgrade,omitzero" doc:"How to upgrade every cluster. Its addons, releases and nodePools apply where a cluster has them."`
	Freezes    []Freeze `json:"freezes,omitempty" doc:"Dates on which no disruptive step starts, in any stage."`
	Stages     []Stage  `json:"stages" schema:"required"`
}

// AsPatch returns the fleet with the latest node images and add-on versions, at each cluster's own minor.
func (f Fleet) AsPatch() Fleet {
	f.Version = Current
	f.Upgrade.Patching = f.Upgrade.WithLatest()
	return f
}

// Patches reports whether the fleet can roll out more than once on the same minor.
func (f Fleet) Patches() bool {
	return f.Version == Current || f.Upgrade.NodeImages == Latest || f.Upgrade.AddonVersions == Latest
}

// Stage is a set of clusters that must be upgraded and healthy before the next stage starts.
type Stage struct {
	Name              string   `json:"name" schema:"required"`
	Clusters          []Member `json:"clusters" schema:"required"`
	MaxParallel       int      `json:"maxParallel,omitempty" doc:"How many clusters are upgraded at once. The default is one."`
	ToleratedFailures int      `json:"toleratedFailures,omitempty" doc:"How many clusters may fail before the stage does. The default is none."`
	Soak              Duration `json:"soak,omitempty" doc:"How long to watch the stage's clusters before their health check."`
	Approval          bool     `json:"approval,omitempty" doc:"Wait for approval before the stage's first change."`
	Windows           []Window `json:"windows,omitempty" doc:"When disruptive steps may start. Any time, if left out."`
	Freezes           []Freeze `json:"freezes,omitempty" doc:"Dates on which no disruptive step starts in this stage."`
}

// Member is one cluster of a fleet. Its options add to the fleet's.
type Member struct {
	ClusterRef
	TaskQueue    string                     `json:"taskQueue,omitempty" doc:"The task queue of the workers that can reach it. The fleet's own, if left out."`
	Skip         bool                       `json:"skip,omitempty" doc:"Leave it alone."`
	MaxSurge     Surge                      `json:"maxSurge,omitempty" doc:"Takes the place of the fleet's maxSurge."`
	Addons       map[string]AddonChoice     `json:"addons,omitempty"`
	NodeGroups   map[string]NodeGroupChoice `json:"nodeGroups,omitempty"`
	NodePools    map[string]NodePoolChoice  `json:"nodePools,omitempty"`
	HealthChecks []HealthCheck              `json:"healthChecks,omitempty"`
	Waive        []string                   `json:"waive,omitempty"`
}

// Rollout is what a fleet passes to each cluster's upgrade. Other callers leave it out.
type Rollout struct {
	ID      RolloutID `json:"id,omitzero"`
	Stage   string    `json:"stage"`
	Freezes []Freeze  `json:"freezes,omitempty"`
	// Addons are the fleet's add-on choices. Each applies only if the cluster has that add-on.
	Addons        map[string]AddonChoice `json:"addons,omitempty"`
	AddonVersions AddonVersions          `json:"offers,omitempty"`
	ImageReleases ImageReleases          `json:"imageReleases,omitempty"`
}

// AddonVersions records, for each add-on, the versions that EKS offered at approval, so that a new
// release cannot change the plan.
type AddonVersions map[string]AddonVersion

// AddonVersion is an add-on's newest version and its default, for each minor.
type AddonVersion struct {
	// Newest is the newest for any minor. It limits the minors that Latest lacks.
	Newest   string             `json:"newest,omitempty"`
	Latest   map[Version]string `json:"latest,omitempty"`
	Defaults map[Version]string `json:"defaults,omitempty"`
}
