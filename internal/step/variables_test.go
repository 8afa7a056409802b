package step_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/internal/variables"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestAddonValuesInYAMLKeepANumericNameAsText(t *testing.T) {
	c := steptest.New(t)
	c.AWS.Fail("GET /clusters/123", 404, "ResourceNotFoundException", "no such cluster")
	attempt := c.Attempt()
	attempt.Name = "123"
	settings, err := attempt.ExpandAddonValues(t.Context(), api.AddonSettings{ConfigurationValues: json.RawMessage(
		`"name: ${cluster:name}\naccount: ${cluster:account}\nvpc: ${cluster:vpcId}\nreplicas: 2"`)})
	require.NoError(t, err)
	require.JSONEq(t, `{"name": "123", "account": "`+awstest.Account+`", "vpc": "`+variables.UnknownVPC+`",
		"replicas": 2}`, string(settings.ConfigurationValues))
}

func TestARunWithNoFileFindsTheClustersOwnRole(t *testing.T) {
	const cluster = "arn:aws:eks:us-west-2:" + awstest.Account + ":cluster/shop"
	const role = "<RoleName>custom</RoleName><Arn>the-arn</Arn><Description>Created by eksflow for " + cluster +
		"</Description>"
	tag := func(key, value string) string {
		return "<member><Key>eksflow.io/" + key + "</Key><Value>" + value + "</Value></member>"
	}
	c := steptest.New(t)
	c.AWS.Respond("ListRoles", "<Roles><member>"+role+"</member></Roles>")
	c.AWS.Respond("GetRole",
		"<Role>"+role+"<Tags>"+tag("owned", "true")+tag("cluster", cluster)+tag("name", "web")+"</Tags></Role>")
	c.AWS.Respond("ListAttachedRolePolicies", "")
	c.AWS.Respond("ListRolePolicies", "")
	lookup := c.Attempt().Variables(t.Context())

	arn, err := variables.ExpandText("${role:web}", lookup)
	require.NoError(t, err)
	require.Equal(t, "the-arn", arn)
	_, err = variables.ExpandText("${role:wbe}", lookup)
	require.ErrorContains(t, err, "${role:wbe} names no role of cluster shop")
}
