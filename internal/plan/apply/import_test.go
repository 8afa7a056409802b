package apply_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestImportLeavesOutAnAddonConfigurationWithACredential(t *testing.T) {
	file := api.Cluster{Addons: []api.Addon{{Name: "agent"}, {Name: "coredns"}}}
	file.Addons[0].ConfigurationValues = []byte(`"site:\n  apiKey: hunter2\n"`)
	file.Addons[1].ConfigurationValues = []byte(`{"replicaCount":3}`)
	notes := apply.RemoveCredentials(&file)
	require.Len(t, notes, 1)
	require.Contains(t, notes[0], "add-on agent are left out, since site.apiKey")
	require.Nil(t, file.Addons[0].ConfigurationValues)
	require.NotNil(t, file.Addons[1].ConfigurationValues)
}

func TestFileImportedDuringAReplacementChangesNothing(t *testing.T) {
	old, successor := sizedGroup(2, ""), sizedGroup(2, "")
	old.ARN, successor.ARN, successor.ID = "arn:old", "arn:new", "web-abc123"
	live := liveWith(34, old, successor)

	p, err := apply.Plan(apply.Request{Spec: apply.Import(api.ClusterRef{Name: "shop"}, live)}, live)

	require.NoError(t, err)
	require.Empty(t, plantest.Titles(p))
}
