package plan

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// planPreflightScopes sets what the preflight checks. It must run after all the actions are added.
func (a *applyPlanner) planPreflightScopes() error {
	if !a.live.Exists {
		return nil
	}
	if a.Upgrade != nil {
		a.Upgrade.Reach.NeedsLogin = a.NeedsLogin
		a.Upgrade.Reach.Earlier = a.earlierSteps(func(action Action) bool { return action.BeforeUpgrade })
	}
	configure := Reach{From: a.target, To: a.target, Waivers: a.Waive, NeedsLogin: a.NeedsLogin}
	var err error
	if configure.After, err = a.computeChanges(); err != nil {
		return err
	}
	remove := configure
	for _, name := range spec.SortedKeys(configure.After.Configured) {
		if reduction, tighter := capacityReduction(*FindObserved(a.live.Groups, name), configure.After.Configured[name]); tighter {
			configure.Squeezed = append(configure.Squeezed, reduction)
		}
	}
	if len(configure.Squeezed) > 0 {
		configure.Earlier = a.earlierSteps(func(action Action) bool { return action.BeforeUpgrade })
		a.NodeChanges.Configure = &configure
	}
	remove.Retired = a.targetsOf(RetireNodeGroup.Is)
	remove.DeletedProfiles = a.targetsOf(DeleteProfile.Is)
	if len(remove.Retired)+len(remove.DeletedProfiles) > 0 {
		remove.Earlier = a.earlierSteps(func(Action) bool { return true })
		a.NodeChanges.Remove = &remove
	}
	return nil
}

func (a *applyPlanner) targetsOf(is func(Action) bool) (names []string) {
	for _, action := range a.Actions {
		if is(action) {
			names = append(names, action.Target.Name)
		}
	}
	return names
}

func (a *applyPlanner) computeChanges() (ComputeChanges, error) {
	changes := ComputeChanges{Leaving: a.targetsOf(RetireNodeGroup.Is), Configured: map[string]spec.NodeConfig{}}
	var failed error
	for _, action := range a.Actions {
		switch {
		case CreateNodeGroup.Is(action):
			group, err := CreateNodeGroup.IntentOf(action)
			changes.Created = append(changes.Created, group)
			failed = errors.Join(failed, err)
		case CreateProfile.Is(action):
			profile, err := CreateProfile.IntentOf(action)
			changes.CreatedProfiles = append(changes.CreatedProfiles, profile)
			failed = errors.Join(failed, err)
		case ConfigureNodeGroup.Is(action):
			want, err := ConfigureNodeGroup.IntentOf(action)
			name := action.Target.Name
			changes.Configured[name] = ConfigAfter(FindObserved(a.live.Groups, name).Spec.NodeConfig, want.NodeConfig)
			failed = errors.Join(failed, err)
		}
	}
	return changes, failed
}

// capacityReduction describes how a new configuration reduces a group's capacity. It reports false if every pod that fits now
// will still fit.
func capacityReduction(group Held[spec.NodeGroup], after spec.NodeConfig) (reduction Squeeze, tighter bool) {
	have := group.Spec.NodeConfig
	fewer := *WholeScaling(have.ScalingConfig).DesiredSize - *after.ScalingConfig.DesiredSize
	reduction = Squeeze{Group: group.ID, Removes: max(int(fewer), 0)}
	for _, taint := range after.Taints {
		if taint.Effect != "PREFER_NO_SCHEDULE" && !slices.Contains(have.Taints, taint) {
			reduction.Taints = append(reduction.Taints, taint)
		}
	}
	losesLabel := slices.ContainsFunc(spec.SortedKeys(have.Labels), func(key string) bool {
		value, kept := after.Labels[key]
		return !kept || value != have.Labels[key]
	})
	return reduction, reduction.Removes > 0 || len(reduction.Taints) > 0 || losesLabel
}

// earlierSteps lists what the matching actions change and delete in the cluster.
func (a *applyPlanner) earlierSteps(keep func(Action) bool) (steps []EarlierStep) {
	for _, action := range a.Actions {
		if !keep(action) || RetireNodeGroup.Is(action) || ConfigureNodeGroup.Is(action) {
			continue
		}
		step := EarlierStep{Title: action.Title, Changes: a.changedBy(action)}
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

func (a *applyPlanner) changedBy(action Action) []string {
	name := action.Target.Name
	switch {
	case ConfigureAddon.Is(action), InstallAddon.Is(action):
		workload := cmp.Or(addonWorkloads[name], name)
		return []string{"Deployment kube-system/" + workload, "Deployment " + name + "/" + workload}
	case MoveCoreDNS.Is(action):
		return []string{"Deployment kube-system/coredns"}
	case action.Target.Part != ItemPart || RemoveItem.Is(action):
		return nil
	}
	for _, item := range a.Items {
		if item.Name != name {
			continue
		}
		if namespace, release, isRelease := ParseReleaseID(item.ID); isRelease {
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
func ChangedObjects(fields []Field) (objects []string) {
	for _, field := range fields {
		object := objectInPath.FindString(field.Path)
		if kind, _, found := strings.Cut(object, " "); found && !slices.Contains(uncheckedKinds, kind) {
			objects = append(objects, object)
		}
	}
	return SortedUnique(objects)
}
