package validate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/workflows/api"
)

// Limits that keep a fleet and its table within one payload.
const (
	MaxFleetClusters = 1000
	MaxFleetRequest  = 700_000
	maxStages        = 50
	maxStageParallel = 200
)

var taskQueue = regexp.MustCompile(`^[\w.@:/-]{1,200}$`)

// Fleet reports every mistake in the file itself.
func Fleet(f api.Fleet) strict.Problems {
	var ps strict.Problems
	if f.APIVersion != "" && f.APIVersion != api.APIVersion {
		ps.Add("apiVersion", "is %.60q; this eksflow reads %s", f.APIVersion, api.APIVersion)
	}
	if f.Kind != "" && f.Kind != api.FleetKind {
		ps.Add("kind", "is %.60q; give %s", f.Kind, api.FleetKind)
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
		ps.Add("stages", "has %d stages with %d clusters, and the limits are %d and %d; split the fleet", len(f.Stages),
			clusters, maxStages, MaxFleetClusters)
	case sizeOf(f) > MaxFleetRequest:
		ps.Add("", "as a request it is over the limit of %d KB; give shared health checks once, under upgrade, "+
			"or split the fleet", MaxFleetRequest/1000)
	default:
		checkStages(f, &ps)
	}
	return ps
}

//workflowcheck:ignore
func sizeOf(f api.Fleet) int {
	data, _ := json.Marshal(f) // What does not encode has been reported as a field's mistake.
	return len(data)
}

func checkOptionsUnder(ps *strict.Problems, prefix string, options api.UpgradeOptions) {
	var inner strict.Problems
	checkUpgradeOptions(options, &inner)
	addUnder(ps, prefix, inner)
}

// addUnder adds problems under a path prefix.
func addUnder(ps *strict.Problems, prefix string, inner strict.Problems) {
	for _, p := range inner {
		ps.Add(prefix+p.Path, "%s", p.Message)
	}
}

func checkStages(f api.Fleet, ps *strict.Problems) {
	listed := map[[3]string]string{}
	eachUnique(ps, "stages", f.Stages, func(s api.Stage) string { return s.Name },
		func(ps *strict.Problems, at string, s api.Stage) {
			checkStage(s, ps, at)
			for i, m := range s.Clusters {
				at := fmt.Sprintf("%s.clusters[%d]", at, i)
				checkClusterRef(m.ClusterRef, ps, at+".")
				optional(ps, at+".taskQueue", m.TaskQueue, taskQueue, "a task queue's name: letters, digits and _.@:/-")
				checkOptionsUnder(ps, at+".", api.UpgradeOptions{
					Addons: m.Addons, NodeGroups: m.NodeGroups,
					UpgradeStrategy: api.UpgradeStrategy{HealthChecks: m.HealthChecks, Waive: m.Waive},
				})
				checkSharedChecks(f, ps, at, m)
				key := [3]string{m.KnownAccount(), m.Region, m.Name}
				if earlier := listed[key]; earlier != "" {
					ps.Add(at,
						"%.100s in %.40s is also %s; keep one, or give each its account", m.Name, m.Region, earlier)
				}
				listed[key] = cmp.Or(listed[key], at)
			}
		})
}

func checkSharedChecks(f api.Fleet, ps *strict.Problems, at string, m api.Member) {
	for _, check := range m.HealthChecks {
		if slices.ContainsFunc(f.Upgrade.HealthChecks, func(shared api.HealthCheck) bool {
			return shared.Name == check.Name
		}) {
			ps.Add(at+".healthChecks", "%.40s is also the name of one under upgrade; rename one", check.Name)
		}
	}
}

func checkStage(s api.Stage, ps *strict.Problems, at string) {
	required(ps, at+".name", s.Name, resourceName, aResourceName)
	if len(s.Clusters) == 0 {
		ps.Add(at+".clusters", "is missing; give at least one cluster, with its name and region")
	}
	if s.MaxParallel < 0 || s.MaxParallel > maxStageParallel {
		ps.Add(at+".maxParallel", "is %d; give a number from 1 to %d", s.MaxParallel, maxStageParallel)
	}
	if s.ToleratedFailures < 0 || s.ToleratedFailures >= max(len(s.Clusters), 1) {
		ps.Add(at+".toleratedFailures",
			"is %d; give a number from 0 to one less than the stage's clusters", s.ToleratedFailures)
	}
	checkWindows(ps, at+".windows", s.Windows)
}

func checkFleetInput(ps *strict.Problems, f api.FleetInput, encrypted bool) {
	addUnder(ps, "fleet.", Fleet(f.Fleet))
	checkUnsigned(ps, encrypted, "fleet.upgrade.", f.Fleet.Upgrade.HealthChecks)
	for i, stage := range f.Fleet.Stages {
		for j, member := range stage.Clusters {
			checkUnsigned(ps, encrypted, fmt.Sprintf("fleet.stages[%d].clusters[%d].", i, j), member.HealthChecks)
		}
	}
	checkRunOptions(f.RunOptions, ps)
}

func checkCheckInput(ps *strict.Problems, c api.CheckInput, encrypted bool) {
	upgrade := api.UpgradeInput{Cluster: c.Cluster, Version: c.Version}
	upgrade.UpgradeStrategy = api.UpgradeStrategy{HealthChecks: c.HealthChecks, Steady: c.Steady, Waive: c.Waive}
	checkUpgradeInput(ps, upgrade, encrypted)
}
