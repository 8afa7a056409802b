package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestProfileSelectorsTakeWildcards(t *testing.T) {
	var profile api.FargateProfile
	profile.Selectors = []api.FargateSelector{{Namespace: "prod-*", Labels: map[string]string{"app.*": "we?"}}}
	require.True(t, plan.ProfileSelects(profile, "prod-eu", map[string]string{"app.kubernetes.io/name": "web"}))
	require.False(t, plan.ProfileSelects(profile, "prod-eu", map[string]string{"tier": "web"}))
	require.False(t, plan.ProfileSelects(profile, "test", map[string]string{"app.kubernetes.io/name": "web"}))
}
