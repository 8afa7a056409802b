package planning

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/cleanup/sweep"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestReferencesAreLookedUpInTheirOwnService(t *testing.T) {
	server := awstest.New(t)
	server.Respond("DescribeSubnets", "<subnetSet><item/></subnetSet>")
	server.Respond("DescribeSecurityGroups", "")
	server.Fail("GetRole", http.StatusNotFound, "NoSuchEntity", "")
	server.Fail("DescribeLaunchTemplateVersions", http.StatusBadRequest,
		"InvalidLaunchTemplateName.NotFoundException", "")
	session := server.Session()
	for ref, want := range map[plan.Reference]bool{
		{Kind: plan.SubnetReference, ID: "subnet-1"}:                                     true,
		{Kind: plan.SecurityGroupReference, ID: "sg-1"}:                                  false,
		{Kind: plan.RoleReference, ID: "arn:aws:iam::" + awstest.Account + ":role/gone"}: false,
		{Kind: plan.RoleReference, ID: "arn:aws:iam::222222222222:role/elsewhere"}:       true,
		{Kind: plan.TemplateReference, ID: "gone"}:                                       false,
	} {
		exists, _, err := lookUpReference(t.Context(), session, ref)
		require.NoError(t, err)
		require.Equal(t, want, exists, ref)
	}
}

// newEmptyAccount returns a cluster that has been deleted, and left nothing behind. The worker may not list what
// eksflow creates around a cluster.
func newEmptyAccount(t *testing.T) *steptest.Cluster {
	c := steptest.New(t)
	c.AWS.Fail("GET /clusters/shop", http.StatusNotFound, "ResourceNotFoundException", "")
	for _, kind := range []string{
		"LoadBalancers", "TargetGroups", "Instances", "NetworkInterfaces", "Volumes", "SecurityGroups",
		"Snapshots", "LogGroups", "Subnets",
	} {
		c.AWS.Respond("Describe"+kind, "")
	}
	for _, call := range []string{"DescribeVpcs", "DescribeLaunchTemplates", "ListRoles"} {
		c.AWS.Fail(call, http.StatusForbidden, "AccessDenied", "")
	}
	c.AWS.Fail("GetRole", http.StatusNotFound, "NoSuchEntity", "")
	return c
}

func TestTeardownOfADeletedClusterIsPlannedUnderItsFormerARN(t *testing.T) {
	p, err := Teardown(t.Context(), newEmptyAccount(t).Attempt(), api.TeardownOptions{}, false)
	require.NoError(t, err)
	require.Equal(t, "arn:aws:eks:us-west-2:"+awstest.Account+":cluster/shop", p.Cluster.ARN)
}

func TestDeniedListsStopATeardownOnlyWhereEksflowCreatedSomething(t *testing.T) {
	c := newEmptyAccount(t)
	p, err := Teardown(t.Context(), c.Attempt(), api.TeardownOptions{}, false)
	require.NoError(t, err)
	require.Empty(t, p.Findings)
	require.Empty(t, p.NotChecked)

	c.AWS.Respond("GetRole", "<Role><Tags><member><Key>eksflow.io/owned</Key><Value>true</Value></member>"+
		"<member><Key>eksflow.io/cluster</Key><Value>"+p.Cluster.ARN+"</Value></member></Tags></Role>")
	p, err = Teardown(t.Context(), c.Attempt(), api.TeardownOptions{}, false)
	require.NoError(t, err)
	require.Contains(t, p.Blockers()[0].Message, "IAM ListRoles was denied")
}

func TestTeardownRefusesAClusterThatAppearedDuringTheRun(t *testing.T) {
	c := newEmptyAccount(t)
	c.AWS.Respond("GET /clusters/shop", `{"cluster":{"name":"shop","status":"CREATING"}}`)
	_, err := Teardown(t.Context(), c.Attempt(), api.TeardownOptions{}, false)
	require.Equal(t, sweep.RecreatedError("shop"), err)
}
