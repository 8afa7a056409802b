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

// NodeChanges has the reach of each stage of an apply, after its hops, that takes pods off their nodes.
// Each is checked by itself, since pods find other nodes and other objects at each.
type NodeChanges struct {
	// Configure shrinks groups, or changes their taints and labels.
	Configure *Reach `json:"configure,omitempty"`
	// Remove deletes node groups and Fargate profiles.
	Remove *Reach `json:"remove,omitempty"`
}

// planReach says what the preflight is to look at, once the plan has all its actions.
func (a *applying) planReach() error {
	if !a.live.Exists {
		return nil
	}
	if a.Upgrade != nil {
		a.Upgrade.Reach.NeedsLogin = a.NeedsLogin
		a.Upgrade.Reach.Earlier = a.stepsWhere(func(action Action) bool { return action.BeforeUpgrade })
	}
	configure := Reach{From: a.target, To: a.target, Waivers: a.Waive, NeedsLogin: a.NeedsLogin}
	var err error
	if configure.After, err = a.computeChanges(); err != nil {
		return err
	}
	remove := configure
	for _, name := range spec.SortedKeys(configure.After.Configured) {
		if squeeze, tighter := squeezeOf(*find(a.live.Groups, name), configure.After.Configured[name]); tighter {
			configure.Squeezed = append(configure.Squeezed, squeeze)
		}
	}
	if len(configure.Squeezed) > 0 {
		configure.Earlier = a.stepsWhere(func(action Action) bool { return action.BeforeUpgrade })
		a.NodeChanges.Configure = &configure
	}
	remove.Retired, remove.DeletedProfiles = a.targetsOf(RetireNodeGroup.Is), a.targetsOf(DeleteProfile.Is)
	if len(remove.Retired)+len(remove.DeletedProfiles) > 0 {
		remove.Earlier = a.stepsWhere(func(Action) bool { return true })
		a.NodeChanges.Remove = &remove
	}
	return nil
}

// MayRemoveNodePool is true of an action that changes Auto Mode while it is on, or deletes a NodePool.
func MayRemoveNodePool(a Action) bool {
	isPool := func(d guard.Deletion) bool { return d.Group == "karpenter.sh" && d.Kind == "NodePool" }
	return ConfigureCluster.Is(a) && a.Disruptive || slices.ContainsFunc(a.Deletes.Objects, isPool)
}

func (p *Plan) targetsOf(is func(Action) bool) (names []string) {
	for _, action := range p.Actions {
		if is(action) {
			names = append(names, action.Target.Name)
		}
	}
	return names
}

func (a *applying) computeChanges() (ComputeChanges, error) {
	changes := ComputeChanges{Leaving: a.targetsOf(RetireNodeGroup.Is), Configured: map[string]spec.NodeConfig{}}
	var failed error
	for _, action := range a.Actions {
		switch {
		case CreateNodeGroup.Is(action):
			group, err := CreateNodeGroup.IntentOf(action)
			changes.Created, failed = append(changes.Created, group), errors.Join(failed, err)
		case CreateProfile.Is(action):
			profile, err := CreateProfile.IntentOf(action)
			changes.CreatedProfiles, failed = append(changes.CreatedProfiles, profile), errors.Join(failed, err)
		case ConfigureNodeGroup.Is(action):
			want, err := ConfigureNodeGroup.IntentOf(action)
			name := action.Target.Name
			changes.Configured[name] = ConfigAfter(find(a.live.Groups, name).Spec.NodeConfig, want.NodeConfig)
			failed = errors.Join(failed, err)
		}
	}
	return changes, failed
}

// squeezeOf is false if every pod that fits the group now will fit it with the new configuration.
func squeezeOf(group Held[spec.NodeGroup], after spec.NodeConfig) (squeeze Squeeze, tighter bool) {
	have := group.Spec.NodeConfig
	fewer := *WholeScaling(have.ScalingConfig).DesiredSize - *after.ScalingConfig.DesiredSize
	squeeze = Squeeze{Group: group.ID, Removes: max(int(fewer), 0)}
	for _, taint := range after.Taints {
		if taint.Effect != "PREFER_NO_SCHEDULE" && !slices.Contains(have.Taints, taint) {
			squeeze.Taints = append(squeeze.Taints, taint)
		}
	}
	losesLabel := slices.ContainsFunc(spec.SortedKeys(have.Labels), func(key string) bool {
		value, kept := after.Labels[key]
		return !kept || value != have.Labels[key]
	})
	return squeeze, squeeze.Removes > 0 || len(squeeze.Taints) > 0 || losesLabel
}

// stepsWhere lists what some actions change and delete in the cluster.
func (a *applying) stepsWhere(keep func(Action) bool) (steps []EarlierStep) {
	for _, action := range a.Actions {
		if !keep(action) || RetireNodeGroup.Is(action) || ConfigureNodeGroup.Is(action) {
			continue
		}
		step := EarlierStep{Title: action.Title, Changes: a.changedBy(action)}
		for _, deletion := range action.Deletes.Objects {
			if deletion.Group != guard.AWS && !slices.Contains(inertKinds, deletion.Kind) {
				step.Deletes = append(step.Deletes, deletion.String())
			}
		}
		if len(step.Changes)+len(step.Deletes) > 0 {
			steps = append(steps, step)
		}
	}
	return steps
}

func (a *applying) changedBy(action Action) []string {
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
		if namespace, release, isRelease := releaseOf(item.ID); isRelease {
			return append([]string{"release " + namespace + "/" + release}, item.Changed...)
		}
		return item.Changed
	}
	return nil
}

// inertKinds neither run nor place pods, and no check looks at them.
var inertKinds = []string{
	"ConfigMap", "Secret", "Namespace", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding",
	"Ingress", "ServiceMonitor", "PodMonitor", "PrometheusRule",
}

// objectInPath matches the "Kind namespace/name" with which the path of an object's field begins.
var objectInPath = regexp.MustCompile(`^[A-Z]\w* \S+`)

// ChangedObjects names the objects that an item's fields belong to, less those that can cure no finding.
func ChangedObjects(fields []Field) (objects []string) {
	for _, field := range fields {
		object := objectInPath.FindString(field.Path)
		if kind, _, found := strings.Cut(object, " "); found && !slices.Contains(inertKinds, kind) {
			objects = append(objects, object)
		}
	}
	return distinct(objects)
}
