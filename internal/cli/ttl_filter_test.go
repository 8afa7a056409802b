package cli

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestTimerIDIsMatchedByNameRegionAndAccount(t *testing.T) {
	id := api.TimerID(api.ClusterRef{Name: "shop", Region: "us-west-2", Account: "123456789012"})
	for filter, want := range map[runFilter]bool{
		{}:             true,
		{name: "shop"}: true,
		{name: "shop", region: "us-west-2", account: "123456789012"}: true,
		{name: "hop"}:                           false,
		{name: "shop", region: "eu-west-1"}:     false,
		{name: "shop", account: "210987654321"}: false,
	} {
		require.Equal(t, want, filter.matchesTimerID(id), "%+v", filter)
	}
}
