// Package estimate says how long a plan will take, and how much of that a run has left. It makes no calls.
package estimate

import (
	"fmt"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// The defaults, for what the cluster's past does not show. docs/upgrades.md lists them.
const (
	defaultControlPlane = 10 * time.Minute
	defaultAddon        = time.Minute
	// A managed roll grows the group before its first batch, and shrinks it after its last.
	defaultRollSetup = 10 * time.Minute
	defaultBatch     = 5 * time.Minute
	defaultBoot      = 3 * time.Minute
	// defaultDrain lasts until the moved pods are Ready and the node is terminated.
	defaultDrain      = 2 * time.Minute
	defaultFargatePod = 90 * time.Second
	defaultNATGateway = 2 * time.Minute
	// defaultChange is for a step that waits for EKS, a workload or a hook. defaultWrite is for any other.
	defaultChange = time.Minute
	defaultWrite  = 5 * time.Second
)

// sideBySide is how many add-ons, new node groups or items run at once.
const sideBySide = 8

// estimator holds the state of estimating one plan.
type estimator struct {
	plan     *plan.Plan
	state    plan.State
	steady   time.Duration
	parallel int
	details  []string
}

// lane is a set of actions that run side by side. The zero lane runs one at a time.
type lane struct {
	hop   api.Version
	name  string
	limit int
}

// Add gives a plan that has changes, and each of its actions, an estimate.
func Add(p *plan.Plan, state plan.State, strategy api.UpgradeStrategy) {
	if !p.HasChanges() {
		return
	}
	e := &estimator{
		plan: p, state: state, steady: time.Duration(spec.SteadyOrDefault(strategy.Steady)),
		parallel: strategy.MaxParallelNodeGroups,
	}
	lanes := make([]lane, len(p.Actions))
	costs := make([]time.Duration, len(p.Actions))
	byLane := map[lane][]time.Duration{}
	for i, action := range p.Actions {
		costs[i] = e.durationOf(action)
		p.Actions[i].Estimate.Duration = encodable(costs[i])
		if plan.UpdateControlPlane.Is(action) || action.Disruptive && plan.IsGated(action) {
			costs[i] += e.steady
		}
		lanes[i] = e.laneOf(action)
		byLane[lanes[i]] = append(byLane[lanes[i]], costs[i])
	}
	var total time.Duration
	for i, l := range lanes {
		share := scale(costs[i], elapsed(byLane[l], l.limit), elapsed(byLane[l], 1))
		p.Actions[i].Estimate.Share = encodable(share)
		total += share
	}
	p.Estimate = &api.Estimate{AfterHops: map[api.Version]api.Duration{}}
	for _, hop := range p.Hops {
		after := time.Duration(strategy.Soak) + e.steady + e.selfReplacement(hop)
		p.Estimate.AfterHops[hop.Version] = encodable(after)
		total += after
	}
	if strategy.Soak > 0 && len(p.Hops) > 0 {
		e.explain("Soak: %s after each hop.", strategy.Soak)
	}
	p.Estimate.Total, p.Estimate.Details = encodable(total), e.details
}

// explain adds a line to the details, unless an earlier hop has.
func (e *estimator) explain(format string, args ...any) {
	if line := fmt.Sprintf(format, args...); !slices.Contains(e.details, line) {
		e.details = append(e.details, line)
	}
}

func (e *estimator) laneOf(a api.Action) lane {
	switch {
	case plan.RollNodeGroup.Is(a), plan.ReplaceNodeGroup.Is(a), plan.RollScalingGroup.Is(a):
		return lane{a.Hop, "groups", e.parallel}
	case plan.UpdateAddon.Is(a) && plan.IsIndependentAddon(a.Target.Name):
		return lane{a.Hop, "add-ons", sideBySide}
	case plan.CreateNodeGroup.Is(a):
		return lane{a.Hop, "new groups", sideBySide}
	case plan.PutNATGateway.Is(a):
		return lane{a.Hop, "NAT gateways", sideBySide}
	case a.Target.Kind == api.ResourceItem && len(a.After) == 0:
		return lane{a.Hop, "items", sideBySide}
	}
	return lane{}
}

func (e *estimator) durationOf(a api.Action) time.Duration {
	if duration, replacesNodes := e.nodesDuration(a); replacesNodes {
		return duration
	}
	switch {
	case plan.UpdateControlPlane.Is(a):
		duration, basis := controlPlaneDuration(e.state.Past)
		e.explain("Control plane: %s a hop, %s.", rounded(duration), basis)
		return duration
	case plan.UpdateAddon.Is(a), plan.ConfigureAddon.Is(a):
		duration, basis := addonDuration(e.state.Past, a.Target)
		e.explain("Add-on %s: %s an update, %s.", a.Target.Name, rounded(duration), basis)
		return duration
	case plan.CreateCluster.Is(a):
		e.explain("A new cluster: %s, %s.", rounded(defaultControlPlane), byDefault)
		return defaultControlPlane
	case plan.PutNATGateway.Is(a):
		e.explain("A NAT gateway: %s, %s.", rounded(defaultNATGateway), byDefault)
		return defaultNATGateway
	case plan.CreateNodeGroup.Is(a), plan.CreateFargateProfile.Is(a), plan.DeleteFargateProfile.Is(a):
		e.explain("A new node group, or a change of Fargate profiles: %s, %s.", rounded(defaultBoot), byDefault)
		return defaultBoot
	case slices.ContainsFunc(waitingKinds, func(is func(api.Action) bool) bool { return is(a) }):
		e.explain("Any other step that waits for EKS, a workload or a hook: %s, %s.", rounded(defaultChange), byDefault)
		return defaultChange
	}
	return defaultWrite
}

var waitingKinds = []func(api.Action) bool{
	plan.EnableAccessEntries.Is, plan.ConfigureCluster.Is, plan.DisableAwsAuth.Is, plan.RestrictEndpoint.Is,
	plan.DeleteFailed.Is, plan.ConfigureNodeGroup.Is, plan.RestoreUpdateConfig.Is, plan.MoveCoreDNS.Is,
	plan.InstallNetworkAddon.Is, plan.InstallAddon.Is, plan.DeleteAddon.Is, plan.DeleteNATGateways.Is,
	plan.ApplyManifest.Is, plan.DeployRelease.Is, plan.MoveRelease.Is, plan.RunHook.Is,
}

// elapsed returns how long some jobs take if they start in order, with at most limit at once.
func elapsed(jobs []time.Duration, limit int) time.Duration {
	ends := make([]time.Duration, max(limit, 1))
	for _, job := range jobs {
		ends[slices.Index(ends, slices.Min(ends))] += job
	}
	return slices.Max(ends)
}

// scale returns d times part over whole, or d if whole is zero.
func scale(d, part, whole time.Duration) time.Duration {
	if whole == 0 {
		return d
	}
	return time.Duration(float64(d) * (float64(part) / float64(whole)))
}

// encodable returns a duration in whole seconds, and within what a plan can hold.
func encodable(d time.Duration) api.Duration {
	return api.Duration(min(d.Round(time.Second), api.MaxDuration))
}

func rounded(d time.Duration) api.Duration { return plan.RoundEstimate(d) }
