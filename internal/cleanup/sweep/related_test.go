package sweep_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/cleanup/sweep"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestRelatedResourcesAreFoundDroppedOrReportedAsNotChecked(t *testing.T) {
	const role = "arn:aws:iam::" + awstest.Account + ":role/"
	a := newAccount(t, nil)
	a.Handle("GetRole", func(r awstest.Request) (string, *awstest.Error) {
		return "<Role/>", map[string]*awstest.Error{
			"gone":   {Status: http.StatusNotFound, Code: "NoSuchEntity"},
			"hidden": {Status: http.StatusForbidden, Code: "AccessDenied"},
		}[r.Form.Get("RoleName")]
	})
	a.Fail("DescribeStacks", http.StatusBadRequest, "ValidationError", "Stack with id s does not exist")
	found, err := sweep.FindRelated(t.Context(), a.session, "shop", teardown.RelatedResources{Resources: []api.Survivor{
		{Kind: api.AWSRole, ID: role + "exists"}, {Kind: api.AWSRole, ID: role + "gone"},
		{Kind: api.AWSRole, ID: role + "hidden"}, {Kind: api.AWSStack, ID: "s"},
	}})
	require.NoError(t, err)
	require.Len(t, found, 2)
	require.Equal(t, api.Survivor{Kind: api.AWSRole, ID: role + "exists"}, found[0])
	require.True(t, found[1].NotChecked)
	require.Contains(t, found[1].Reason, "IAM GetRole was denied")
}

func TestDNSWaitEndsWhenExternalDNSHasHadItsInterval(t *testing.T) {
	a := newAccount(t, nil)
	a.Respond("GET /2013-04-01/hostedzone",
		"<R><HostedZones><HostedZone><Id>Z</Id><Name>example.test.</Name></HostedZone></HostedZones></R>")
	a.Respond("GET /2013-04-01/hostedzone/Z/rrset",
		`<R><ResourceRecordSets><ResourceRecordSet><Name>\052.example.test.</Name>`+
			"<AliasTarget><DNSName>dualstack.lb.test.</DNSName></AliasTarget>"+
			"</ResourceRecordSet></ResourceRecordSets></R>")
	records := sweep.DNSWait{DNS: teardown.DNS{
		Hosts:       []string{"lb.test"},
		Controllers: []teardown.DNSController{{Policy: "sync", Interval: api.Duration(time.Minute)}},
	}}
	require.ErrorContains(t, records.Poll(t.Context(), a.session, 0), "*.example.test")
	require.Error(t, records.Poll(t.Context(), a.session, time.Minute))
	require.Len(t, a.Requests("GET /2013-04-01/hostedzone"), 1, "Route 53 is not read at every poll")
	require.NoError(t, records.Poll(t.Context(), a.session, 2*time.Minute))
}
