package workflows_test

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/observe/planning"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/preflight"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// The add-on versions of plantest: the defaults for 1.33 and 1.34.
const oldCoreDNS, newCoreDNS = "v1.11.4-eksbuild.10", "v1.12.1-eksbuild.9"

func (c *clusters) FindCluster(_ context.Context, call call) (activities.ClusterInfo, error) {
	info := activities.ClusterInfo{Account: account, Principal: workerRole}
	c.with(call, "", func(s *plan.State) {
		if !c.absent {
			info.Identity = s.Identity
			info.Status = types.ClusterStatusActive
			info.Version = s.Version
		}
	})
	return info, nil
}

func (c *clusters) CreateCluster(_ context.Context, call call) (identity api.ClusterIdentity, err error) {
	c.with(call, "", func(s *plan.State) {
		c.absent = false
		c.plans = [][]api.Action{nil} // The fake does not keep what the rest of the apply creates.
		identity = s.Identity
	})
	return identity, nil
}

func (c *clusters) DeleteResource(_ context.Context, call call, removal plan.DeleteIntent) error {
	c.with(call, "", func(*plan.State) { c.absent = c.absent || removal.Kind == api.ResourceCluster })
	return nil
}

func (*clusters) ReadClusterFile(_ context.Context, call call) (activities.ImportedCluster, error) {
	return activities.ImportedCluster{Spec: api.Cluster{Name: call.Cluster.Name, Version: 33}}, nil
}

func (*clusters) Sweep(context.Context, call) ([]api.Survivor, error) {
	return []api.Survivor{{Kind: api.AWSVolume, ID: "vol-1", Reason: "it is kept", Intended: true}}, nil
}

func (c *clusters) FindLockHolder(_ context.Context, call call) (holder *api.LockHolder, err error) {
	c.with(call, "", func(*plan.State) {
		if id := c.holders[call.Cluster.Name]; id != "" {
			holder = &api.LockHolder{WorkflowID: id}
		}
	})
	return holder, nil
}

func (*clusters) AwaitLockRelease(_ context.Context, call call) error {
	if time.Duration(call.Timeout.Limit) < 2*updateTime {
		return failureOf(problem.TimedOut, "the lock is still held")
	}
	return nil
}

// Planning.

func (c *clusters) PlanUpgrade(_ context.Context, call call, request upgrade.Request) (p *plan.Plan, err error) {
	c.with(call, "", func(s *plan.State) { p, err = upgrade.Plan(request, *s) })
	return p, err
}

func (c *clusters) PlanRollback(_ context.Context, call call, request upgrade.Request) (p *plan.Plan, err error) {
	c.with(call, "", func(s *plan.State) {
		now := c.env.Now()
		p, err = upgrade.PlanRollback(request, *s, upgrade.UpdateHistory{
			Now: now, UpgradedAt: now, RolledBack: c.rolledBack, Addons: map[string]string{"coredns": oldCoreDNS},
		})
	})
	return p, err
}

func (c *clusters) PlanApply(_ context.Context, call call, request apply.Request) (p *plan.Plan, err error) {
	c.with(call, "", func(s *plan.State) {
		switch {
		case c.plans != nil:
			p = c.nextPlan()
		case c.absent:
			live := plan.Live{NoKubeAccess: true, Principal: workerRole}
			live.Supported = s.Supported
			live.AddonBuilds = s.AddonBuilds
			p, err = apply.Plan(request, live)
		default:
			p, err = apply.Plan(request, plan.Live{State: *s, Exists: true, Principal: workerRole})
		}
	})
	return p, err
}

func (c *clusters) PlanTeardown(
	_ context.Context, call call, options api.TeardownOptions, noKubeAccess bool,
) (p *plan.Plan, err error) {
	c.with(call, "", func(s *plan.State) {
		if c.plans != nil {
			p = c.nextPlan()
			p.Teardown = &api.TeardownPlan{}
			return
		}
		state := teardown.State{Name: call.Cluster.Name}
		state.Live = plan.Live{Exists: !c.absent, NoKubeAccess: noKubeAccess, Principal: workerRole}
		state.Identity = s.Identity
		state.Addons = s.Addons
		state.AccessEntries = []plan.Observed[api.AccessEntry]{{ID: workerRole}, {ID: workerRole + "s-friend"}}
		p = teardown.Plan(options, state)
	})
	return p, nil
}

func (c *clusters) nextPlan() *plan.Plan {
	p := &plan.Plan{Plan: api.Plan{Hash: "0123456789abcdef", Actions: c.plans[0]}, NodeChanges: c.nodeChanges}
	c.plans = c.plans[min(1, len(c.plans)-1):]
	return p
}

// BeginRefresh answers at once, even if it should wait for nodes.
func (c *clusters) BeginRefresh(
	_ context.Context, call call, request planning.RefreshRequest,
) (refresh preflight.Refresh, err error) {
	c.with(call, "", func(s *plan.State) {
		refresh = preflight.Refresh{StartedAt: c.env.Now(), Version: s.Version}
		if request.NodesOn != 0 {
			refresh.StartedAt = refresh.StartedAt.Add(c.nodesGoneAfter)
		}
	})
	return refresh, nil
}

func (c *clusters) Preflight(
	_ context.Context, call call, scope plan.PreflightScope, refresh preflight.Refresh,
) (found []api.Finding, err error) {
	c.with(call, "", func(*plan.State) {
		found = slices.Clone(c.findings)
		c.refreshAges = append(c.refreshAges, c.env.Now().Sub(refresh.StartedAt))
	})
	for i := range found {
		found[i].Waived = slices.Contains(scope.Waivers, found[i].Waiver)
	}
	return found, nil
}

// EKS updates.

func operationOf(update plan.VersionUpdate) *api.Operation {
	return &api.Operation{Resource: update.Resource, UpdateID: "update-1", Version: update.To}
}

func (c *clusters) StartControlPlaneUpgrade(
	_ context.Context, call call, update plan.VersionUpdate,
) (*api.Operation, error) {
	c.with(call, "control plane", func(*plan.State) { c.rolledBack = update.Rollback })
	return operationOf(update), nil
}

func (c *clusters) StartNodeGroupRoll(_ context.Context, call call, update plan.VersionUpdate) (*api.Operation, error) {
	event := "nodes"
	if update.Force {
		event = "nodes, by force"
	}
	c.with(call, event, func(*plan.State) {})
	return operationOf(update), nil
}

// StartAddonUpdate takes no time.
func (c *clusters) StartAddonUpdate(_ context.Context, call call, update plan.VersionUpdate) (*api.Operation, error) {
	c.with(call, update.Name+" "+update.To, func(s *plan.State) { completeUpdate(s, *operationOf(update)) })
	return nil, nil
}

func (*clusters) StartClusterUpdate(context.Context, call) (*api.Operation, error) {
	return &api.Operation{Resource: api.Resource{Kind: api.ResourceControlPlane}, UpdateID: "update-1"}, nil
}

func (c *clusters) AwaitUpdate(_ context.Context, call call, op api.Operation) (err error) {
	c.with(call, "", func(s *plan.State) {
		if c.broken[call.Cluster.Name] {
			err = failure("the update failed")
		} else {
			completeUpdate(s, op)
		}
	})
	return err
}

// Nodes that EKS does not replace.

func (c *clusters) UpdateScalingGroupTemplate(_ context.Context, call call, update plan.VersionUpdate) (string, error) {
	c.with(call, "", func(s *plan.State) { s.ScalingGroups[0].Image.Version = api.MinorOf(update.To) })
	return "2", nil
}

func (c *clusters) SurgeNodes(
	_ context.Context, call call, update plan.VersionUpdate, canary bool,
) (*nodes.Wave, error) {
	wave := &nodes.Wave{Group: update.Name}
	c.with(call, "", func(s *plan.State) {
		limit := update.MaxSurge.Of(len(s.Nodes))
		for _, node := range s.Nodes {
			isOld := node.Kind == plan.SelfManagedNode && node.Kubelet != api.MinorOf(update.To)
			if isOld && (len(wave.Nodes) == 0 || !canary && len(wave.Nodes) < limit) {
				wave.Nodes = append(wave.Nodes, nodes.OldNode{Name: node.Name})
			}
		}
	})
	if len(wave.Nodes) == 0 {
		return nil, nil
	}
	return wave, nil
}

func (*clusters) FindUnusedNodes(context.Context, call) (*nodes.Wave, error) { return nil, nil }

func (*clusters) CordonNodeGroup(context.Context, call) ([]nodes.Wave, error) {
	return []nodes.Wave{{Nodes: []nodes.OldNode{{Name: "managed-1", HasPods: true}}}}, nil
}

func (c *clusters) DrainNodes(_ context.Context, call call, wave nodes.Wave, keepLast bool) (nodes.Drained, error) {
	c.with(call, "", func(*plan.State) {
		for _, name := range wave.Names() {
			c.cordoned[name] = true
		}
	})
	return nodes.Drained{KeptPods: keepLast && c.keepsPods}, nil
}

func (c *clusters) RestoreNodes(_ context.Context, call call) error {
	c.with(call, "", func(*plan.State) { clear(c.cordoned) })
	return nil
}

func (c *clusters) TerminateNodes(_ context.Context, call call, update plan.VersionUpdate, wave nodes.Wave) error {
	c.with(call, "terminated "+strings.Join(wave.Names(), " "), func(*plan.State) {
		for _, name := range wave.Names() {
			delete(c.cordoned, name)
		}
	})
	return c.replaceNodes(call, update, func(node plan.Node) bool { return slices.Contains(wave.Names(), node.Name) })
}

func (c *clusters) RecreateFargatePods(_ context.Context, call call, update plan.VersionUpdate) error {
	return c.replaceNodes(call, update, func(node plan.Node) bool { return node.Kind == plan.FargateNode })
}

func (c *clusters) EvictProfilePods(_ context.Context, call call, request nodes.ProfileEviction) error {
	c.with(call, "", func(*plan.State) { c.evictionWaivers = request.Waived })
	return nil
}

func (c *clusters) AwaitDrift(_ context.Context, call call, update plan.VersionUpdate) error {
	return c.replaceNodes(call, update, func(node plan.Node) bool {
		return node.Kind == plan.KarpenterNode && node.Pool == ""
	})
}

func (c *clusters) replaceNodes(call call, update plan.VersionUpdate, match func(plan.Node) bool) error {
	c.with(call, "", func(s *plan.State) {
		for i, node := range s.Nodes {
			if match(node) {
				s.Nodes[i].Kubelet = api.MinorOf(update.To)
			}
		}
	})
	return nil
}

// Health.

// WatchHealth only declares the signature of its mock.
func (*clusters) WatchHealth(context.Context, call) error { return nil }

func (c *clusters) AwaitHealth(_ context.Context, call call) (err error) {
	if call.Step != "Check health" {
		return nil
	}
	c.with(call, "checked", func(*plan.State) {
		if c.sick[call.Cluster.Name] {
			err = failure("a workload is down")
		}
	})
	return err
}

func (c *clusters) ReadRolloutRecord(_ context.Context, call call) (record api.RolloutProgress, err error) {
	c.with(call, "", func(*plan.State) { record = c.rollouts[call.Cluster.Name].RolloutProgress })
	return record, nil
}

// changeRollout changes a cluster's record for a version, as the real activities do.
func (c *clusters) changeRollout(call call, version api.Version, change func(*monitor.RolloutRecord)) error {
	c.with(call, "", func(*plan.State) {
		record := c.rollouts[call.Cluster.Name].For(version)
		change(&record)
		c.rollouts[call.Cluster.Name] = record
	})
	return nil
}

func (c *clusters) BeginRollout(
	_ context.Context, call call, version api.Version, id api.RolloutID, versions api.FixedVersions,
) error {
	return c.changeRollout(call, version, func(r *monitor.RolloutRecord) { r.Begin(id, versions) })
}

func (c *clusters) RecordPass(_ context.Context, call call, pass monitor.Pass) error {
	return c.changeRollout(call, pass.Version, func(r *monitor.RolloutRecord) { r.Pass(pass) })
}

func (c *clusters) FinishRollout(_ context.Context, call call, version api.Version, id api.RolloutID) error {
	return c.changeRollout(call, version, func(r *monitor.RolloutRecord) { r.Finish(id) })
}

func (c *clusters) IsBaselineOpen(_ context.Context, call call) (open bool, err error) {
	c.with(call, "", func(*plan.State) { open = c.open[call.Cluster.Name] })
	return open, nil
}

func (c *clusters) OpenBaseline(_ context.Context, call call) (kept bool, err error) {
	c.with(call, "", func(*plan.State) {
		kept = c.open[call.Cluster.Name]
		c.open[call.Cluster.Name] = true
	})
	return kept, nil
}

func (c *clusters) CloseBaseline(_ context.Context, call call) error {
	c.with(call, "", func(*plan.State) { delete(c.open, call.Cluster.Name) })
	return nil
}
