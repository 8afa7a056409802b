package workflows

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestRepeatedCreateMayOnlyFinishItsCluster(t *testing.T) {
	group := plan.CreateNodeGroup.New(api.Resource{}, plan.NewNodeGroup{}, api.Change{Title: "Create a group"})
	copies := plan.DeleteDuplicates.New(api.Resource{}, struct{}{}, api.Change{Title: "Delete copies"})
	change := func(dropped string, actions ...api.Action) string {
		p := &plan.Plan{}
		p.Actions, p.Dropped = actions, []string{dropped}
		return changeToExisting(p)
	}

	require.Empty(t, change("add-on metrics-server", group, copies))
	require.Equal(t, "Create a group", change("node group web", group))
	require.Equal(t, "Delete NAT gateway nat-1", change("NAT gateway nat-1"))
}
