package spec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/strict"
)

// FleetKind is a fleet file's kind.
const FleetKind = "Fleet"

// Limits that keep a fleet and its table within one payload.
const (
	MaxFleetClusters = 1000
	MaxFleetRequest  = 700_000
	maxStages        = 50
	maxStageParallel = 200
)

// Fleet is a fleet file.
type Fleet struct {
	APIVersion string         `json:"apiVersion,omitempty" schema:"required" doc:"eksflow/v1"`
	Kind       string         `json:"kind,omitempty" schema:"required" doc:"Fleet"`
	Name       string         `json:"name" schema:"required"`
	Version    Version        `json:"version" schema:"required" doc:"The Kubernetes version for every cluster."`
	Upgrade    UpgradeOptions `json:"upgrade,omitzero" doc:"How to upgrade every cluster. Its addons apply where a cluster has them."`
	Stages     []Stage        `json:"stages" schema:"required"`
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
}

// Member is one cluster of a fleet. Its options add to the fleet's.
type Member struct {
	ClusterRef
	TaskQueue    string                     `json:"taskQueue,omitempty" doc:"The task queue of the workers that can reach it. The fleet's own, if left out."`
	Skip         bool                       `json:"skip,omitempty" doc:"Leave it alone."`
	Addons       map[string]AddonChoice     `json:"addons,omitempty"`
	NodeGroups   map[string]NodeGroupChoice `json:"nodeGroups,omitempty"`
	HealthChecks []HealthCheck              `json:"healthChecks,omitempty"`
	Waive        []string                   `json:"waive,omitempty"`
}

// KnownAccount returns the account that the reference names, directly or by its role, or "" if it names none.
func (c ClusterRef) KnownAccount() string {
	if c.Account == "" && c.AssumeRole != nil {
		if parts := strings.Split(c.AssumeRole.RoleARN, ":"); len(parts) > 4 {
			return parts[4]
		}
	}
	return c.Account
}

// Options returns the options of one member's upgrade. The fleet's add-on choices go in its Rollout.
func (f Fleet) Options(m Member) UpgradeOptions {
	o := f.Upgrade
	o.Addons, o.NodeGroups = m.Addons, m.NodeGroups
	o.HealthChecks, o.Waive = slices.Concat(o.HealthChecks, m.HealthChecks), slices.Concat(o.Waive, m.Waive)
	return o
}

// Rollout is what a fleet passes to each cluster's upgrade. Other callers leave it out.
type Rollout struct {
	Stage string `json:"stage"`
	// Addons are the fleet's add-on choices. Each applies only if the cluster has that add-on.
	Addons map[string]AddonChoice `json:"addons,omitempty"`
	Offers Offers                 `json:"offers,omitempty"`
}

// Offers records, for each add-on, the versions that EKS offered at approval, so that a new release cannot change the
// plan.
type Offers map[string]Offer

// Offer is an add-on's newest version, and its default for each minor.
type Offer struct {
	Newest   string             `json:"newest,omitempty"`
	Defaults map[Version]string `json:"defaults,omitempty"`
}

var taskQueue = regexp.MustCompile(`^[\w.@:/-]{1,200}$`)

// Check reports every mistake in the file itself.
func (f Fleet) Check() strict.Problems {
	var ps strict.Problems
	if f.APIVersion != "" && f.APIVersion != APIVersion {
		ps.Add("apiVersion", "is %.60q; this eksflow reads %s", f.APIVersion, APIVersion)
	}
	if f.Kind != "" && f.Kind != FleetKind {
		ps.Add("kind", "is %.60q; give %s", f.Kind, FleetKind)
	}
	required(&ps, "name", f.Name, resourceName, aResourceName)
	if f.Version == 0 {
		ps.Add("version", "is missing; give the Kubernetes version to reach, such as \"1.34\"")
	}
	checkOptionsUnder(&ps, "upgrade.", f.Upgrade)
	if len(f.Upgrade.NodeGroups) > 0 {
		ps.Add("upgrade.nodeGroups", "names groups of one cluster; move it to that cluster")
	}
	clusters := 0
	for _, stage := range f.Stages {
		clusters += len(stage.Clusters)
	}
	switch {
	case len(f.Stages) == 0:
		ps.Add("stages", "is missing; give at least one stage with its clusters")
	case len(f.Stages) > maxStages || clusters > MaxFleetClusters:
		ps.Add("stages", "has %d stages with %d clusters, and the limits are %d and %d; split the fleet", len(f.Stages), clusters, maxStages, MaxFleetClusters)
	case sizeOf(f) > MaxFleetRequest:
		ps.Add("", "as a request it is over the limit of %d KB; give shared health checks once, under upgrade, or split the fleet", MaxFleetRequest/1000)
	default:
		f.checkStages(&ps)
	}
	return ps
}

//workflowcheck:ignore
func sizeOf(f Fleet) int {
	data, _ := json.Marshal(f) // What does not encode has been reported as a field's mistake.
	return len(data)
}

func checkOptionsUnder(ps *strict.Problems, prefix string, options UpgradeOptions) {
	var inner strict.Problems
	options.check(&inner)
	addUnder(ps, prefix, inner)
}

// addUnder adds problems under a path prefix.
func addUnder(ps *strict.Problems, prefix string, inner strict.Problems) {
	for _, p := range inner {
		ps.Add(prefix+p.Path, "%s", p.Message)
	}
}

func (f Fleet) checkStages(ps *strict.Problems) {
	listed := map[[3]string]string{}
	eachUnique(ps, "stages", f.Stages, func(s Stage) string { return s.Name }, func(ps *strict.Problems, at string, s Stage) {
		s.check(ps, at)
		for i, m := range s.Clusters {
			at := fmt.Sprintf("%s.clusters[%d]", at, i)
			m.check(ps, at+".")
			optional(ps, at+".taskQueue", m.TaskQueue, taskQueue, "a task queue's name: letters, digits and _.@:/-")
			checkOptionsUnder(ps, at+".", UpgradeOptions{Addons: m.Addons, NodeGroups: m.NodeGroups, Manner: Manner{HealthChecks: m.HealthChecks, Waive: m.Waive}})
			f.checkSharedChecks(ps, at, m)
			key := [3]string{m.KnownAccount(), m.Region, m.Name}
			if earlier := listed[key]; earlier != "" {
				ps.Add(at, "%.100s in %.40s is also %s; keep one, or give each its account", m.Name, m.Region, earlier)
			}
			listed[key] = cmp.Or(listed[key], at)
		}
	})
}

func (f Fleet) checkSharedChecks(ps *strict.Problems, at string, m Member) {
	for _, check := range m.HealthChecks {
		if slices.ContainsFunc(f.Upgrade.HealthChecks, func(shared HealthCheck) bool { return shared.Name == check.Name }) {
			ps.Add(at+".healthChecks", "%.40s is also the name of one under upgrade; rename one", check.Name)
		}
	}
}

func (s Stage) check(ps *strict.Problems, at string) {
	required(ps, at+".name", s.Name, resourceName, aResourceName)
	if len(s.Clusters) == 0 {
		ps.Add(at+".clusters", "is missing; give at least one cluster, with its name and region")
	}
	if s.MaxParallel < 0 || s.MaxParallel > maxStageParallel {
		ps.Add(at+".maxParallel", "is %d; give a number from 1 to %d", s.MaxParallel, maxStageParallel)
	}
	if s.ToleratedFailures < 0 || s.ToleratedFailures >= max(len(s.Clusters), 1) {
		ps.Add(at+".toleratedFailures", "is %d; give a number from 0 to one less than the stage's clusters", s.ToleratedFailures)
	}
	checkWindows(ps, at+".windows", s.Windows)
}

// FleetUpgrade is the input of UpgradeFleet.
type FleetUpgrade struct {
	Fleet Fleet `json:"fleet"`
	RunOptions
}

func checkFleetInput(ps *strict.Problems, f FleetUpgrade, encrypted bool) {
	addUnder(ps, "fleet.", f.Fleet.Check())
	checkUnsigned(ps, encrypted, "fleet.upgrade.", f.Fleet.Upgrade.HealthChecks)
	for i, stage := range f.Fleet.Stages {
		for j, member := range stage.Clusters {
			checkUnsigned(ps, encrypted, fmt.Sprintf("fleet.stages[%d].clusters[%d].", i, j), member.HealthChecks)
		}
	}
	f.check(ps)
}

// Check is the input of CheckCluster.
type Check struct {
	Cluster      ClusterRef    `json:"cluster"`
	Version      Version       `json:"version"`
	Stage        string        `json:"stage,omitempty"`
	HealthChecks []HealthCheck `json:"healthChecks,omitempty"`
	Steady       *Duration     `json:"steady,omitempty"`
	Waive        []string      `json:"waive,omitempty"`
	// Watch, if set, is how long to watch the cluster's health, in place of the check.
	Watch Duration `json:"watch,omitempty"`
	// Soaked is recorded in the cluster if it is healthy.
	Soaked   Duration `json:"soaked,omitempty"`
	Timeouts Timeouts `json:"timeouts,omitzero"`
}

func checkCheckInput(ps *strict.Problems, c Check, encrypted bool) {
	upgrade := Upgrade{Cluster: c.Cluster, Version: c.Version}
	upgrade.Manner = Manner{HealthChecks: c.HealthChecks, Steady: c.Steady, Waive: c.Waive}
	checkUpgradeInput(ps, upgrade, encrypted)
}

// Goal describes the request in one line.
func (in FleetUpgrade) Goal() string {
	return fmt.Sprintf("Upgrade fleet %s to %s", in.Fleet.Name, in.Fleet.Version)
}
