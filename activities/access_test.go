package activities

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestAccessEntryGainsNewPoliciesBeforeItLosesOldOnes(t *testing.T) {
	const policies = "/clusters/shop/access-entries/ops/access-policies"
	c := steptest.New(t)
	ctx := awstest.WriteContext(t, guard.Approval{})
	have := api.AccessEntry{PrincipalARN: "ops", AccessPolicies: []api.AccessPolicy{{PolicyARN: "old"}}}
	want := api.AccessEntry{PrincipalARN: "ops", AccessPolicies: []api.AccessPolicy{{PolicyARN: "new"}}}
	c.AWS.Respond("DELETE "+policies+"/old", "{}")

	require.NoError(t, updateAccessEntry(ctx, c.Attempt(), api.AccessEntry{PrincipalARN: "ops"}, have),
		"a file that lists no policies keeps them")
	c.AWS.Fail("POST "+policies, http.StatusForbidden, "AccessDeniedException", "")
	require.Error(t, updateAccessEntry(ctx, c.Attempt(), want, have))
	require.Empty(t, c.AWS.Requests("DELETE "+policies+"/old"))

	c.AWS.Respond("POST "+policies, "{}")
	require.NoError(t, updateAccessEntry(ctx, c.Attempt(), want, have))
	require.Len(t, c.AWS.Requests("DELETE "+policies+"/old"), 1)
}
