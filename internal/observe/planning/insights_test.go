package planning

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step/steptest"
)

func TestRefreshBeginsOnlyOnceTheOldNodesAreGone(t *testing.T) {
	const start, describe = "POST /clusters/shop/insights-refresh", "GET /clusters/shop/insights-refresh"
	c := steptest.New(t)
	c.AWS.Respond(start, "{}")
	c.AWS.Respond(describe, `{"status":"COMPLETED","startedAt":3000}`)
	var node corev1.Node
	node.Name, node.Status.NodeInfo.KubeletVersion = "a", "v1.32.3"
	c.Put("nodes/a", node)
	refresher := &Refresher{Request: RefreshRequest{NodesOn: 33}}

	_, err := refresher.Poll(t.Context(), c.Attempt())
	require.ErrorContains(t, err, "every node to be on 1.33")
	require.Empty(t, c.AWS.Requests(start))

	c.Put("nodes/a", nil)
	refresher.nextList = time.Time{}
	_, err = refresher.Poll(t.Context(), c.Attempt())
	require.IsType(t, &problem.NotYet{}, err)
	c.AWS.Respond(describe, `{"status":"IN_PROGRESS","startedAt":4000}`)
	refresh, err := refresher.Poll(t.Context(), c.Attempt())
	require.NoError(t, err)
	require.EqualValues(t, 4000, refresh.StartedAt.Unix())
	require.EqualValues(t, 33, refresh.Version)
	require.Len(t, c.AWS.Requests(start), 1)
}

func TestClusterOnItsTargetGetsNoRefresh(t *testing.T) {
	refresh, err := (&Refresher{Request: RefreshRequest{Target: 33}}).Poll(t.Context(), steptest.New(t).Attempt())
	require.NoError(t, err)
	require.Zero(t, refresh)
}
