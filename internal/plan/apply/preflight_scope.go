package apply

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// planPreflightScopes sets what the preflight checks. It must run after all the actions are added.
func (a *planner) planPreflightScopes(changes plan.ComputeChanges) {
	if !a.live.Exists {
		return
	}
	if a.Upgrade != nil {
		a.HopScope.NeedsLogin = a.NeedsLogin
		a.HopScope.EarlierSteps = a.earlierSteps(func(action api.Action) bool { return action.BeforeUpgrade })
	}
	configure := plan.PreflightScope{From: a.target, To: a.target, Waivers: a.Waive, NeedsLogin: a.NeedsLogin}
	configure.After = changes
	remove := configure
	for _, name := range spec.SortedKeys(configure.After.Configured) {
		group := plan.FindObserved(a.live.NodeGroups, name)
		if reduction, tighter := capacityReduction(*group, configure.After.Configured[name]); tighter {
			configure.Reduced = append(configure.Reduced, reduction)
		}
	}
	if len(configure.Reduced) > 0 {
		configure.EarlierSteps = a.earlierSteps(func(action api.Action) bool { return action.BeforeUpgrade })
		a.NodeChanges.Configure = &configure
	}
	remove.Retired = a.targetsOf(plan.RetireNodeGroup.Is)
	remove.DeletedProfiles = a.targetsOf(plan.DeleteFargateProfile.Is)
	if len(remove.Retired)+len(remove.DeletedProfiles) > 0 {
		remove.EarlierSteps = a.earlierSteps(func(api.Action) bool { return true })
		a.NodeChanges.Remove = &remove
	}
}

func (a *planner) targetsOf(is func(api.Action) bool) (names []string) {
	for _, action := range a.Actions {
		if is(action) {
			names = append(names, action.Target.Name)
		}
	}
	return names
}

func (a *planner) computeChanges() (plan.ComputeChanges, error) {
	changes := plan.ComputeChanges{
		Leaving: a.targetsOf(plan.RetireNodeGroup.Is), Configured: map[string]api.NodeConfig{},
	}
	var failed error
	for _, action := range a.Actions {
		switch {
		case plan.CreateNodeGroup.Is(action):
			group, err := plan.CreateNodeGroup.IntentOf(action)
			changes.Created = append(changes.Created, group)
			failed = errors.Join(failed, err)
		case plan.CreateFargateProfile.Is(action):
			profile, err := plan.CreateFargateProfile.IntentOf(action)
			changes.CreatedProfiles = append(changes.CreatedProfiles, profile)
			failed = errors.Join(failed, err)
		case plan.ConfigureNodeGroup.Is(action):
			want, err := plan.ConfigureNodeGroup.IntentOf(action)
			name := action.Target.Name
			changes.Configured[name] = plan.ConfigAfter(plan.FindObserved(a.live.NodeGroups, name).Spec.NodeConfig,
				want.NodeConfig)
			failed = errors.Join(failed, err)
		}
	}
	return changes, failed
}

// capacityReduction describes how a new configuration reduces a group's capacity. It reports false if every pod that
// fits now will still fit.
func capacityReduction(
	group plan.Observed[api.NodeGroup], after api.NodeConfig,
) (reduction plan.CapacityReduction, tighter bool) {
	have := group.Spec.NodeConfig
	fewer := *plan.ScalingWithDefaults(have.ScalingConfig).DesiredSize - *after.ScalingConfig.DesiredSize
	reduction = plan.CapacityReduction{Group: group.ID, RemovedNodes: max(int(fewer), 0)}
	for _, taint := range after.Taints {
		if taint.Effect != "PREFER_NO_SCHEDULE" && !slices.Contains(have.Taints, taint) {
			reduction.Taints = append(reduction.Taints, taint)
		}
	}
	losesLabel := slices.ContainsFunc(spec.SortedKeys(have.Labels), func(key string) bool {
		value, kept := after.Labels[key]
		return !kept || value != have.Labels[key]
	})
	return reduction, reduction.RemovedNodes > 0 || len(reduction.Taints) > 0 || losesLabel
}

// earlierSteps lists what the matching actions change and delete in the cluster.
func (a *planner) earlierSteps(keep func(api.Action) bool) (steps []plan.EarlierStep) {
	for _, action := range a.Actions {
		if !keep(action) || plan.RetireNodeGroup.Is(action) || plan.ConfigureNodeGroup.Is(action) {
			continue
		}
		step := plan.EarlierStep{Title: action.Title, Changes: a.changedBy(action)}
		for _, deletion := range action.Deletes.Objects {
			if deletion.Group != guard.AWS && !slices.Contains(uncheckedKinds, deletion.Kind) {
				step.Deletes = append(step.Deletes, deletion.String())
			}
		}
		if len(step.Changes)+len(step.Deletes) > 0 {
			steps = append(steps, step)
		}
	}
	return steps
}

func (a *planner) changedBy(action api.Action) []string {
	name := action.Target.Name
	switch {
	case plan.ConfigureAddon.Is(action), plan.InstallAddon.Is(action):
		workload := cmp.Or(addonWorkloads[name], name)
		return []string{"Deployment kube-system/" + workload, "Deployment " + name + "/" + workload}
	case plan.MoveCoreDNS.Is(action):
		return []string{"Deployment kube-system/coredns"}
	case action.Target.Kind != api.ResourceItem || plan.RemoveItem.Is(action):
		return nil
	}
	for _, item := range a.Items {
		if item.Name != name {
			continue
		}
		if namespace, release, isRelease := plan.ParseReleaseID(item.ID); isRelease {
			return append([]string{"release " + namespace + "/" + release}, item.Changed...)
		}
		return item.Changed
	}
	return nil
}

// uncheckedKinds neither run nor schedule pods, and no check reads them.
var uncheckedKinds = []string{
	"ConfigMap", "Secret", "Namespace", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding",
	"Ingress", "ServiceMonitor", "PodMonitor", "PrometheusRule",
}

// objectInPath matches the "Kind namespace/name" with which the path of an object's field begins.
var objectInPath = regexp.MustCompile(`^[A-Z]\w* \S+`)

// ChangedObjects names the objects that an item's fields belong to, except those whose change cannot fix a finding.
func ChangedObjects(fields []api.FieldChange) (objects []string) {
	for _, field := range fields {
		object := objectInPath.FindString(field.Path)
		if kind, _, found := strings.Cut(object, " "); found && !slices.Contains(uncheckedKinds, kind) {
			objects = append(objects, object)
		}
	}
	return plan.SortedUnique(objects)
}
