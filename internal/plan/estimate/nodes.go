package estimate

import (
	"fmt"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// suggestedSurge is the updateConfig that terraform-aws-eks gives a managed group.
var suggestedSurge = api.SurgePercent(33)

// nodesDuration returns how long an action takes to replace nodes. It reports false for any other action.
func (e *estimator) nodesDuration(a api.Action) (time.Duration, bool) {
	if update, err := plan.RollNodeGroup.IntentOf(a); err == nil {
		return e.managedRoll(update), true
	}
	if update, err := plan.RollScalingGroup.IntentOf(a); err == nil {
		return e.selfManagedRoll(update), true
	}
	if update, err := plan.ReplaceNodeGroup.IntentOf(a); err == nil {
		return defaultBoot + e.retirement(update.Replacement.Old), true
	}
	if old, err := plan.RetireNodeGroup.IntentOf(a); err == nil {
		return e.retirement(old), true
	}
	if update, err := plan.RecreateFargatePods.IntentOf(a); err == nil {
		return e.fargatePods(update), true
	}
	if release, err := plan.ReleaseNodePool.IntentOf(a); err == nil {
		return e.drift(a.Target.String(), e.state.NodesWhere(release.IsOutdated)), true
	}
	return 0, false
}

// managedGroup returns a group, or the one that it replaces if the plan has yet to create it.
func (e *estimator) managedGroup(name string) plan.Observed[api.NodeGroup] {
	for _, action := range e.plan.Actions {
		if update, err := plan.ReplaceNodeGroup.IntentOf(action); err == nil && update.Replacement.New.Name == name {
			name = update.Replacement.Old.Name
		}
	}
	if group := plan.FindObserved(e.state.NodeGroups, name); group != nil {
		return *group
	}
	return plan.Observed[api.NodeGroup]{}
}

// alreadyReplaced counts the nodes that an interrupted roll has brought to its version.
func alreadyReplaced(nodes []plan.Node, update plan.VersionUpdate) (count int) {
	for _, node := range nodes {
		if update.From != update.To && node.Kubelet.String() == update.To {
			count++
		}
	}
	return count
}

func (e *estimator) managedRoll(update plan.VersionUpdate) time.Duration {
	group := e.managedGroup(update.Name)
	nodes := e.state.NodesWhere(func(n plan.Node) bool { return n.Group == group.ID })
	size := plan.DesiredSize(group)
	count := max(size-alreadyReplaced(nodes, update), 0)
	if size == 0 {
		return defaultChange
	}
	pace := rollPaceOf(e.state.Past, group, nodes)
	at := func(surge api.Surge) time.Duration {
		return pace.setup + time.Duration(ceilDiv(count, plan.BatchSize(surge, size)))*pace.batch
	}
	surge, source, advice := update.MaxSurge, "", ""
	given := func(surge api.Surge) api.Surge {
		override, _ := plan.OverrideFor(group, surge)
		return override.Temporary
	}
	if surge != 0 {
		surge = given(surge)
	} else {
		surge, source = plan.SurgeOf(group.Spec.UpdateConfig), " by its own updateConfig"
		if faster := at(given(suggestedSurge)); faster <= at(surge)/2 {
			advice = fmt.Sprintf(" With --max-surge %s: %s.", suggestedSurge, rounded(faster))
		}
	}
	e.explain("Node group %s: %s a roll, for %s, %d at a time%s. A batch takes %s, %s.%s", update.Name,
		rounded(at(surge)), text.Count(count, "node"), plan.BatchSize(surge, size), source, rounded(pace.batch),
		pace.basis, advice)
	return at(surge)
}

// waves returns how many waves replace some of a group's nodes or pods: the canary, and then the rest.
func waves(count, size int, surge api.Surge) int {
	if count == 0 {
		return 0
	}
	return 1 + ceilDiv(count-1, surge.Of(size))
}

func (e *estimator) selfManagedRoll(update plan.VersionUpdate) time.Duration {
	var instances []string
	for _, group := range e.state.ScalingGroups {
		if group.Name == update.Name {
			instances = group.Instances
		}
	}
	nodes := e.state.NodesWhere(func(n plan.Node) bool { return slices.Contains(instances, n.Instance) })
	count := len(nodes) - alreadyReplaced(nodes, update)
	n := waves(count, len(nodes), update.MaxSurge)
	if n == 0 {
		return defaultWrite
	}
	// Each wave's nodes boot while the wave before it drains.
	wave := defaultDrain + e.steady
	duration := defaultBoot + time.Duration(n-1)*max(defaultBoot, wave) + wave
	e.explain("%s: %s a roll, for %s in %s. A node boots in %s and drains in %s, %s.", update.Resource,
		rounded(duration), text.Count(count, "node"), text.Count(n, "wave"), rounded(defaultBoot),
		rounded(defaultDrain), byDefault)
	return duration
}

func (e *estimator) retirement(old plan.Retirement) time.Duration {
	size := plan.DesiredSize(e.managedGroup(old.Name))
	n := waves(size, size, old.MaxSurge)
	duration := time.Duration(n)*(defaultDrain+e.steady) + defaultBoot
	e.explain("Node group %s: %s to drain %s in %s and delete it. A node drains in %s, %s.", old.Name,
		rounded(duration), text.Count(size, "node"), text.Count(n, "wave"), rounded(defaultDrain), byDefault)
	return duration
}

// fargatePods returns the time of the largest workload, since they go side by side.
func (e *estimator) fargatePods(update plan.VersionUpdate) time.Duration {
	pods := e.state.LargestFargateWorkload
	n := waves(pods, pods, update.MaxSurge)
	if n == 0 {
		return defaultWrite
	}
	duration := time.Duration(n) * (defaultFargatePod + e.steady)
	e.explain("Fargate pods: %s a hop, for the largest workload's %s in %s. A pod starts in %s, %s.", rounded(duration),
		text.Count(pods, "pod"), text.Count(n, "wave"), rounded(defaultFargatePod), byDefault)
	return duration
}

// drift returns how long Karpenter takes to replace some nodes within its default disruption budget.
func (e *estimator) drift(subject string, nodes []plan.Node) time.Duration {
	if len(nodes) == 0 {
		return defaultWrite
	}
	batch := api.SurgePercent(10).Of(len(nodes))
	duration := time.Duration(ceilDiv(len(nodes), batch)) * (defaultBoot + defaultDrain)
	e.explain("%s: %s a hop, for %s, %d at a time by Karpenter's default budget. A batch takes %s, %s.", subject,
		rounded(duration), text.Count(len(nodes), "node"), batch, rounded(defaultBoot+defaultDrain), byDefault)
	return duration
}

// selfReplacement returns how long a hop waits for the nodes of Karpenter and Auto Mode that no hold controls.
func (e *estimator) selfReplacement(hop plan.Hop) time.Duration {
	if hop.Await == nil {
		return 0
	}
	return e.drift("Karpenter and Auto Mode", e.state.NodesWhere(func(n plan.Node) bool {
		return plan.WillDrift(n, e.state.NodePools, hop.Version) && n.Kubelet != hop.Version &&
			!slices.Contains(hop.HeldPools, n.Pool)
	}))
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
