package workflows

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestRepeatedCreateMayOnlyFinishItsCluster(t *testing.T) {
	group := plan.CreateNodeGroup.New(api.Resource{}, plan.NewNodeGroup{}, api.Change{Title: "Create a group"})
	cluster := plan.CreateCluster.New(api.Resource{}, plan.CreateClusterIntent{}, api.Change{})
	copies := plan.DeleteDuplicates.New(api.Resource{}, struct{}{}, api.Change{Title: "Delete copies"})
	refusal := func(created time.Time, dropped string, actions ...api.Action) string {
		p := &plan.Plan{}
		p.Cluster.CreatedAt, p.Actions, p.Dropped = created, actions, []string{dropped}
		blockChanges(p, "shop")
		return fmt.Sprint(p.Blockers())
	}
	exists, absent := time.Unix(1, 0), time.Time{}

	require.Equal(t, "[]", refusal(exists, "add-on metrics-server", group, copies))
	require.Contains(t, refusal(exists, "node group web", group), "Create a group")
	require.Equal(t, "[]", refusal(absent, "role old", cluster))
	require.Contains(t, refusal(exists, "NAT gateway nat-1"), "nat-1")
	require.Contains(t, refusal(absent, "Elastic IP address eipalloc-1", cluster), "eipalloc-1")
}
