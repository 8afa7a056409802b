package upgrade_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestScalingGroupIsRolledIfItsNextNodeWouldBeOld(t *testing.T) {
	published := func(v api.Version) ami.Image {
		return ami.Image{Parameter: "/eks/%s/amazon-linux-2023/image_id", Version: v}
	}
	const warning = "warning node-group-ami:Auto Scaling group own"
	for name, test := range map[string]struct {
		group    plan.ScalingGroup
		choice   api.NodeGroupChoice
		moves    int
		findings []string
	}{
		"an empty one moves":  {group: plan.ScalingGroup{Image: published(33)}, moves: 1},
		"unless it has moved": {group: plan.ScalingGroup{Image: published(34)}},
		"or is skipped": {
			group: plan.ScalingGroup{Image: published(28)}, choice: api.NodeGroupChoice{Skip: true},
			findings: []string{warning},
		},
		"a custom image blocks nothing": {findings: []string{warning}},
		"and moves to a given version":  {choice: api.NodeGroupChoice{LaunchTemplateVersion: "2"}, moves: 1},
		"once":                          {choice: api.NodeGroupChoice{LaunchTemplateVersion: "1"}},
		"new nodes hide no old template": {
			group: plan.ScalingGroup{Image: published(33), Instances: []string{"i-1"}}, moves: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			state := plantest.State(33)
			request := upgrade.Request{Version: 34}
			test.group.Name = "own"
			test.group.TemplateVersion = "1"
			state.ScalingGroups = []plan.ScalingGroup{test.group}
			for _, instance := range test.group.Instances {
				state.Nodes = append(state.Nodes, plan.Node{
					Name: instance, Instance: instance, Kind: plan.SelfManagedNode, Kubelet: 34, Ready: true,
				})
			}
			request.RollSelfManaged = true
			request.NodeGroups = map[string]api.NodeGroupChoice{"own": test.choice}

			p := planUpgrade(t, request, state)

			require.Len(t, rollTitles(p), test.moves)
			require.Equal(t, test.findings, plantest.Checks(p.Findings))
		})
	}
}

func TestGivenTemplateVersionRollsAScalingGroupOnItsOwnMinor(t *testing.T) {
	for name, test := range map[string]struct {
		given, instance, unsupported string
		rolls                        int
		findings                     []string
	}{
		"a later one":                 {given: "4", instance: "3", rolls: 1},
		"an earlier one":              {given: "2", instance: "3", rolls: 1},
		"one that only the group has": {given: "3", instance: "2", rolls: 1},
		"not one that its nodes have": {given: "3", instance: "3"},
		"not if none is given":        {instance: "2"},
		"a launch configuration blocks": {
			given: "4", unsupported: "it has a launch configuration",
			findings: []string{"blocker node-group-ami:Auto Scaling group own"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			state := plantest.State(34)
			state.ScalingGroups = []plan.ScalingGroup{{
				Name: "own", TemplateVersion: "3", UnsupportedReason: test.unsupported,
				Instances: []string{"i-1"}, InstanceTemplates: map[string]string{"i-1": test.instance},
			}}
			state.Nodes = append(state.Nodes,
				plan.Node{Name: "i-1", Instance: "i-1", Kind: plan.SelfManagedNode, Kubelet: 34, Ready: true})
			request := upgrade.Request{Version: 34}
			request.RollSelfManaged = true
			request.NodeGroups = map[string]api.NodeGroupChoice{"own": {LaunchTemplateVersion: test.given}}

			p := planUpgrade(t, request, state)

			require.Len(t, rollTitles(p), test.rolls)
			require.Equal(t, test.findings, plantest.Checks(p.Findings))
		})
	}
}
