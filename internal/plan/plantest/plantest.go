// Package plantest has the fixtures and helpers that the planners' tests share.
package plantest

import (
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// State returns a cluster on a version, with no nodes, for which EKS offers coredns and vpc-cni.
func State(version api.Version) plan.State {
	return plan.State{
		Identity: api.ClusterIdentity{
			ARN: "arn:aws:eks:us-west-2:123456789012:cluster/shop", CreatedAt: time.Unix(1_700_000_000, 0),
		},
		Version: version, Supported: []api.Version{31, 32, 33, 34},
		AddonBuilds: map[string][]plan.AddonBuild{
			"coredns": {
				{Version: "v1.11.4-eksbuild.9", RunsOn: []api.Version{32, 33}, DefaultFor: []api.Version{32}},
				{Version: "v1.12.1-eksbuild.10", RunsOn: []api.Version{33, 34}},
				{Version: "v1.11.4-eksbuild.10", RunsOn: []api.Version{32, 33, 34}, DefaultFor: []api.Version{33}},
				{Version: "v1.12.1-eksbuild.9", RunsOn: []api.Version{33, 34}, DefaultFor: []api.Version{34}},
			},
			"vpc-cni": {
				{Version: "v1.21.0-eksbuild.1", RunsOn: []api.Version{33, 34}, DefaultFor: []api.Version{33, 34}},
				{Version: "v1.18.0-eksbuild.1", RunsOn: []api.Version{32}, DefaultFor: []api.Version{32}},
				{Version: "v1.20.0-eksbuild.1", RunsOn: []api.Version{32, 33}},
				{Version: "v1.19.0-eksbuild.1", RunsOn: []api.Version{32}},
			},
		},
	}
}

// Live returns a cluster on 1.34 whose coredns can be updated.
func Live() plan.Live {
	live := plan.Live{State: State(34), Exists: true}
	live.Identity = api.ClusterIdentity{
		ARN: "arn:aws:eks:us-west-2:123456789012:cluster/shop", CreatedAt: time.Unix(1_800_000_000, 0),
	}
	live.Cluster.Spec.ResourcesVpcConfig.SubnetIDs = []string{"a", "b"}
	live.Addons = []plan.Observed[api.Addon]{Addon("coredns", "v1.11.4-eksbuild.10")}
	return live
}

// NodeGroup returns an active managed node group.
func NodeGroup(name string, version api.Version, amiType types.AMITypes) plan.Observed[api.NodeGroup] {
	spec := api.NodeGroup{Name: name, Version: version, NodeShape: api.NodeShape{AMIType: amiType}}
	return plan.Observed[api.NodeGroup]{ID: name, Status: plan.StatusActive, Spec: spec}
}

// WithSize returns a node group with its desired size set.
func WithSize(group plan.Observed[api.NodeGroup], size int32) plan.Observed[api.NodeGroup] {
	group.Spec.ScalingConfig.DesiredSize = &size
	return group
}

// Addon returns an active managed add-on.
func Addon(name, version string) plan.Observed[api.Addon] {
	return plan.Observed[api.Addon]{ID: name, Status: plan.StatusActive, Spec: api.Addon{Name: name, Version: version}}
}

// Titles returns the titles of a plan's actions.
func Titles(p *plan.Plan) (titles []string) {
	for _, change := range p.Actions {
		titles = append(titles, change.Title)
	}
	return titles
}

// Checks formats each finding as "SEVERITY CHECK:OBJECT".
func Checks(findings []api.Finding) (checks []string) {
	for _, f := range findings {
		checks = append(checks, string(f.Severity)+" "+f.Check+":"+f.Object)
	}
	return checks
}

// Intents decodes the intents of the actions of one kind.
func Intents[T any](t require.TestingT, p *plan.Plan, kind plan.KindOf[T]) (all []T) {
	for _, action := range p.Actions {
		if kind.Is(action) {
			intent, err := kind.IntentOf(action)
			require.NoError(t, err)
			all = append(all, intent)
		}
	}
	return all
}
