package apply_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

var webGroup = api.Resource{Kind: api.ResourceNodeGroup, Name: "web"}

func TestReplacementPlannedDuringARollEqualsTheOnePlannedAfterIt(t *testing.T) {
	onTemplate := func(version string) plan.Live {
		group := plantest.NodeGroup("web", 34, "AL2023_x86_64_STANDARD")
		group.Spec.LaunchTemplate = api.LaunchTemplate{ID: "lt-1", Version: version}
		return liveWith(34, group)
	}
	during := onTemplate("1")
	during.Running = []api.Operation{{Resource: webGroup, UpdateID: "1", TemplateVersion: "2"}}

	const file = `{"nodeGroups":[{"name":"web","instanceTypes":["m7i.large"]}]}`
	p := planFile(t, file, during)
	require.Equal(t, "2", plantest.Intents(t, p, plan.CreateNodeGroup)[0].LaunchTemplate.Version)
	require.Equal(t, planFile(t, file, onTemplate("2")).Hash, p.Hash)
	require.Equal(t, "1", during.NodeGroups[0].Spec.LaunchTemplate.Version, "the planner's input is unchanged")
}

func TestFileCannotHoldAGroupOnTheVersionThatItIsLeaving(t *testing.T) {
	request := apply.Request{Spec: api.Cluster{NodeGroups: []api.NodeGroup{{Name: "web", Version: 33}}}}
	live := liveWith(34, plantest.NodeGroup("web", 33, ""))
	p, err := apply.Plan(request, live)
	require.NoError(t, err)
	require.Empty(t, p.Blockers())

	live.Running = []api.Operation{{Resource: webGroup, UpdateID: "1", Version: "1.34"}}
	p, err = apply.Plan(request, live)
	require.NoError(t, err)
	require.Equal(t, []string{"blocker " + plan.CheckSkew + ":node group web"}, plantest.Checks(p.Blockers()))
}

func TestGroupThatIsBeingDeletedIsNotPrunedAndKeepsItsMapping(t *testing.T) {
	const role = "arn:aws:iam::123456789012:role/node"
	group := plantest.NodeGroup("web", 34, "")
	group.Status = plan.StatusDeleting
	group.Tags = plan.OwnedTags("web", nil)
	group.Spec.NodeRole = role
	live := liveWith(34, group)
	live.Mappings = []api.AwsAuthMapping{{RoleARN: role, Groups: []string{"system:nodes"}}}
	live.OwnedMappings = []string{role}

	p, err := apply.Plan(apply.Request{Prune: true}, live)
	require.NoError(t, err)
	require.Empty(t, p.Actions)

	live.NodeGroups = nil
	p, err = apply.Plan(apply.Request{Prune: true}, live)
	require.NoError(t, err)
	require.True(t, p.HasAction(plan.RemoveMappings.Is))
}
