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

// newEmptyAccount returns a cluster that has been deleted, and left nothing behind.
func newEmptyAccount(t *testing.T) *steptest.Cluster {
	c := steptest.New(t)
	c.AWS.Fail("GET /clusters/shop", http.StatusNotFound, "ResourceNotFoundException", "")
	for _, kind := range []string{
		"LoadBalancers", "TargetGroups", "Instances", "NetworkInterfaces", "Volumes", "SecurityGroups",
		"Snapshots", "LogGroups",
	} {
		c.AWS.Respond("Describe"+kind, "")
	}
	return c
}

func TestTeardownOfADeletedClusterIsPlannedUnderItsFormerARN(t *testing.T) {
	p, err := Teardown(t.Context(), newEmptyAccount(t).Attempt(), api.TeardownOptions{}, false)
	require.NoError(t, err)
	require.Equal(t, "arn:aws:eks:us-west-2:"+awstest.Account+":cluster/shop", p.Cluster.ARN)
}

func TestTeardownRefusesAClusterThatAppearedDuringTheRun(t *testing.T) {
	c := newEmptyAccount(t)
	c.AWS.Respond("GET /clusters/shop", `{"cluster":{"name":"shop","status":"CREATING"}}`)
	_, err := Teardown(t.Context(), c.Attempt(), api.TeardownOptions{}, false)
	require.Equal(t, sweep.RecreatedError("shop"), err)
}
