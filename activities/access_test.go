package activities

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/cloud/awstest"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/step/steptest"
)

func TestAccessEntryGainsNewPoliciesBeforeItLosesOldOnes(t *testing.T) {
	const policies = "/clusters/shop/access-entries/ops/access-policies"
	c := steptest.New(t)
	ctx := awstest.WriteContext(t, guard.Approval{})
	have := spec.AccessEntry{PrincipalARN: "ops", AccessPolicies: []spec.AccessPolicy{{PolicyARN: "old"}}}
	want := spec.AccessEntry{PrincipalARN: "ops", AccessPolicies: []spec.AccessPolicy{{PolicyARN: "new"}}}
	c.AWS.Respond("DELETE "+policies+"/old", "{}")

	require.NoError(t, updateAccessEntry(ctx, c.Attempt(), spec.AccessEntry{PrincipalARN: "ops"}, have), "a file that lists no policies keeps them")
	c.AWS.Fail("POST "+policies, http.StatusForbidden, "AccessDeniedException", "")
	require.Error(t, updateAccessEntry(ctx, c.Attempt(), want, have))
	require.Empty(t, c.AWS.Requests("DELETE "+policies+"/old"))

	c.AWS.Respond("POST "+policies, "{}")
	require.NoError(t, updateAccessEntry(ctx, c.Attempt(), want, have))
	require.Len(t, c.AWS.Requests("DELETE "+policies+"/old"), 1)
}
